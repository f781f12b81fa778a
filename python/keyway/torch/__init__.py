"""Makes Keyway's operators PyTorch's. Importing this imports PyTorch."""

from typing import Any

import torch

from .. import _core
from .._core import Operator
from .._errors import RegistrationError
from .._ops import name_of
from ._backward import register_backward
from ._fake import fake_kernel
from ._overload import Overload

__all__ = ["expose"]

# By overload. PyTorch undoes a library's registrations when it is dropped.
_libraries: dict[str, Any] = {}


def _register(overload: Overload, symbolic: bool) -> None:
    if (old := _libraries.pop(overload.name, None)) is not None:
        for library in old:
            library._destroy()
    library = torch.library.Library(overload.namespace, "FRAGMENT")
    _libraries[overload.name] = [library]
    library.define(overload.local_name + overload.signature, tags=(torch.Tag.pt2_compliant_tag,))
    library.impl(overload.local_name, overload.run, "CompositeExplicitAutograd")
    if overload.results:
        torch.library.register_fake(overload.name, fake_kernel(overload, symbolic), lib=library)
    else:
        torch.library.register_fake(overload.name, lambda *args, **kwargs: None, lib=library)
    if overload.has_gradients:
        _libraries[overload.name].append(register_backward(overload, library))


def expose(op: Operator | str, *, symbolic: bool = True) -> Any:
    """Makes `torch.ops.ns.name` from `"ns::name"`, with all its overloads or the one named, and returns it.

    It runs Keyway's kernels on PyTorch's own memory and current stream. Its fake kernel comes from the Meta kernel, and
    its backward from Keyway's derivative or composite kernel, to the first order. Exposing it again replaces it.

    PyTorch lets no custom operator return an alias. So a result that is a written argument is left out, which makes the
    in-place and `out` forms return None, and a result that shares memory is copied.

    Where the Meta kernel shows that the results have the arguments' broadcast shape, `torch.compile` gets symbolic
    shapes, and need not compile again for each size. Turn off `symbolic` if that holds only for some sizes.

    An overload with a type that PyTorch lacks, such as `TensorOptions`, is a `RegistrationError`.
    """
    overloads = [Overload(schema) for schema in _core.find_schemas(name_of(op))]
    namespace, _, name = overloads[0].name.partition(".")[0].partition("::")
    for overload in overloads:
        if overload.name not in _libraries and overload.exists_in_torch():
            raise RegistrationError(f"PyTorch already has an operator {overload.name}.")
    for overload in overloads:
        _register(overload, symbolic)
    return getattr(getattr(torch.ops, namespace), name)
