"""`torch.vmap` of an exposed operator."""

from typing import Any

import torch
from torch._functorch.pyfunctorch import retrieve_current_functorch_interpreter

from .._bridge import as_returned, map_items
from .._errors import ArgumentError, as_runtime_error
from ._overload import Overload


def _refuse(overload: Overload, problem: str) -> Exception:
    return as_runtime_error(ArgumentError(f"vmap: {overload.name} {problem}."))


def _dims_of(value: Any, dims: Any) -> list[int | None]:
    """The batch's dimension in each tensor of an argument."""
    if isinstance(value, list | tuple):
        return [dim for item, its_dims in zip(value, dims, strict=True) for dim in _dims_of(item, its_dims)]
    return [] if value is None else [dims]


def _looped(overload: Overload, values: list[Any], is_batched: list[bool], count: int) -> list[Any]:
    if count == 0:
        raise _refuse(overload, "runs once for each of a batch, which therefore cannot be empty")
    pairs = zip(overload.tensors(values), is_batched, strict=True)
    columns = [tensor.unbind() if flag else [tensor] * count for tensor, flag in pairs]
    calls = [overload.call(overload.with_tensors(values, row)) for row in zip(*columns, strict=True)]
    forms = [map_items(lambda item: item.shape if isinstance(item, torch.Tensor) else item, each) for each in calls]
    if any(form != forms[0] for form in forms):
        raise _refuse(overload, "gives results whose shapes or numbers differ within the batch")
    stacks = map(torch.stack, zip(*map(overload.result_tensors, calls), strict=True))
    return overload.with_result_tensors(calls[0], stacks)


def vmap_rule(overload: Overload, info: Any, in_dims: Any, /, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    """Passes the batch through one call where the operator allows that, and otherwise makes a call for each."""
    if overload.may_be_random and info.randomness != "different":
        raise _refuse(overload, 'is not pure, so each call may differ. Give vmap randomness="different"')
    values = overload.values(args, kwargs)
    given = [i for i in overload.tensor_arguments if i < len(args)]
    dims = {i: _dims_of(args[i], in_dims[i]) for i in given}
    if any(None in dims.get(i, ()) for i in overload.written):
        raise _refuse(overload, "would write a whole batch to a tensor that is not batched")
    pairs = list(zip(overload.tensors(values), (dim for i in given for dim in dims[i]), strict=True))
    tensors = [tensor if dim is None else tensor.movedim(dim, 0) for tensor, dim in pairs]
    is_batched = [dim is not None for _, dim in pairs]
    values = overload.with_tensors(values, tensors)
    if (ranks := overload.batch_ranks(values, is_batched)) is None:
        results = _looped(overload, values, is_batched, info.batch_size)
    else:
        padded = [
            tensor if rank == tensor.ndim else tensor[(slice(None), *[None] * (rank - tensor.ndim))]
            for tensor, rank in zip(tensors, ranks, strict=True)
        ]
        results = overload.call(overload.with_tensors(values, padded))
    out_dims = map_items(lambda item: 0 if isinstance(item, torch.Tensor) else None, results)
    return as_returned(results), as_returned(out_dims)


def unbatched_call_kernel(overload: Overload, keyset: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For an operator that is not pure. If no argument is batched, PyTorch would make one call for the whole batch."""
    interpreter = retrieve_current_functorch_interpreter()
    levels = map(torch._C._functorch.maybe_get_level, overload.tensors(overload.values(args, kwargs)))
    is_from_rule = torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.FuncTorchBatched)
    if not is_from_rule and interpreter.level() not in levels and interpreter.randomness() != "same":
        raise _refuse(overload, 'is not pure, but has no batched argument. Pass one, or give vmap randomness="same"')
    return overload.function.redispatch(keyset.remove(torch._C.DispatchKey.FuncTorchVmapMode), *args, **kwargs)
