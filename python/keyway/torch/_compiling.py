"""What a call becomes as PyTorch's compilers make a graph functional, where the call alone would not be safe."""

from collections.abc import Callable
from typing import Any

from .._bridge import items_in
from ._overload import Overload


def checking_rule(check_shape: Callable[..., None], overload: Overload, mode: Any, *call: Any) -> Any:
    """Follows a call whose shapes were guessed with a check of them, since this step drops the fake kernel's."""
    returned = mode.__torch_dispatch__(*call)
    if overload.has_guessed:
        with mode:
            for tensor in overload.result_tensors(overload.listed(returned)):
                check_shape(tensor, tensor.shape, overload.name)
    return returned


def ordering_rule(
    ordered_copy: Callable[[Any], Any], overload: Overload, mode: Any, function: Any, types: Any, args: Any, kwargs: Any
) -> Any:
    """For an operator that writes and is not pure, since PyTorch would take its writes for all that it does.

    It writes to copies instead, which an operator that is not pure makes before it and reads after it. So the call can
    be neither dropped nor merged.
    """
    values = overload.values(args, kwargs)
    originals = items_in([values[i] for i in overload.written])
    with mode:
        copies = {id(tensor): ordered_copy(tensor) for tensor in originals}
    values = overload.with_tensors(values, (copies.get(id(tensor), tensor) for tensor in overload.tensors(values)))
    returned = mode.__torch_dispatch__(function, types, *overload.split(values))
    with mode:
        for tensor in originals:
            tensor.copy_(ordered_copy(copies[id(tensor)]))
    return returned
