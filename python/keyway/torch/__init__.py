"""Makes Keyway's operators PyTorch's, and runs PyTorch's models on Keyway's devices. Importing this imports PyTorch."""

from typing import Any

import torch

from .. import _core
from .._core import Operator
from .._errors import NotFoundError, RegistrationError
from .._ops import name_of
from .._plugins import load_plugin

__all__ = ["backend", "define", "expose"]


def _check_version() -> None:
    """This module's functions import the rest of the package only after this, since it uses what older ones lack."""
    if torch.__version__ < "2.10":
        raise RegistrationError(f"keyway.torch needs PyTorch 2.10 or later, but this is {torch.__version__}.")


def backend(device: object, *, frozen_weights: bool = False) -> Any:
    """A backend for `torch.compile` that runs a model on a Keyway device. Its inputs and results stay CPU tensors.

    Each node of the model's graph runs the device's kernel for its `aten::` operator, or else PyTorch's on the host,
    which `fallback_counts` counts. A tensor crosses only when the other side needs it.

    A weight crosses again only if it has changed. PyTorch does not count every write, so each call reads the weights to
    see. `frozen_weights` spares that, and is your promise that nothing changes them between calls.

    The result's `weight_bytes_sent` is the bytes of weights that have gone to the device.
    """
    _check_version()
    from ._models.backend import Backend

    return Backend(device, frozen_weights)


def define(op: Any) -> Operator:
    """Defines an overload of PyTorch's in Keyway, such as `"aten::add.Tensor"`, as `backend` does when it meets one.

    PyTorch's kernel serves it on the CPU and on Meta. Use it to call or check a kernel with no model.
    """
    _check_version()
    from ._models import operators
    from ._overload import find_in_torch

    found = find_in_torch(op) if isinstance(op, str) else op
    if not isinstance(found, torch._ops.OpOverload):
        raise NotFoundError(f"{op} is not one overload of an operator of PyTorch's, as aten::add.Tensor is.")
    return _core.find_op(operators.define(found))


def expose(op: Operator | str, *, symbolic: bool = True, autocast: Any = None) -> Any:
    """Makes `torch.ops.ns.name` from `"ns::name"`, with all its overloads or the one named, and returns it.

    It runs Keyway's kernels on PyTorch's own memory, threads and current stream. Its shapes come from the shape rule,
    or else the Meta or composite kernel, and its backward from Keyway's derivative or composite kernel. Exposing it
    again replaces it.

    PyTorch lets no custom operator return an alias. So a result that is a written argument is left out, which makes the
    in-place and `out` forms return None, and a result that shares memory is copied.

    `autocast` is what `torch.autocast` does to its floating tensors. It casts them to a dtype that is given here, to
    autocast's own dtype with `"lower"`, or to the widest among them with `"widest"`. By default it leaves them alone.

    A Meta kernel in C or C++ cannot take symbolic sizes. If it looks elementwise, compiled code takes it to be so, and
    checks that as it runs. Turn off `symbolic` to compile again for each size instead.

    What PyTorch cannot serve, such as a `TensorOptions` argument, is a `RegistrationError`, and nothing is changed.
    """
    _check_version()
    from ._autocast import check_policy
    from ._registration import ExposedOverload, is_foreign

    load_plugin("pytorch")
    overloads = [ExposedOverload(schema.full_name) for schema in _core.find_schemas(name_of(op))]
    for overload in overloads:
        if is_foreign(overload.target):
            raise RegistrationError(f"PyTorch already has an operator {overload.name}.")
    check_policy(autocast, overloads)
    # TorchScript tries overloads in this order, and would take a 0-d tensor for a number.
    for overload in sorted(overloads, key=lambda overload: -len(overload.tensor_arguments)):
        overload.register(symbolic, autocast)
    return overloads[0].function.overloadpacket
