"""What `torch.autocast` does to an exposed operator's arguments."""

import functools
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import torch

from .._bridge import as_returned
from .._errors import RegistrationError
from ._overload import Overload

Policy: TypeAlias = torch.dtype | Literal["lower", "widest"] | None


def check_policy(policy: Policy, overloads: Sequence[Overload]) -> None:
    """Raises an error unless `policy` can serve at least one of an operator's overloads."""
    if policy is None:
        return
    if policy not in ("lower", "widest") and not (isinstance(policy, torch.dtype) and policy.is_floating_point):
        raise RegistrationError(
            f'autocast must be a floating torch.dtype, "lower", "widest" or None, but is {policy!r}.'
        )
    if all(overload.written for overload in overloads):
        raise RegistrationError(f"{overloads[0].name} writes to a tensor, so autocast cannot cast its arguments.")
    if any(overload.nested_arguments for overload in overloads):
        raise RegistrationError(
            f"{overloads[0].name} takes tensors in an optional list or a list of lists, which autocast does not see."
        )


def autocast_kernel(policy: Policy, device: str, overload: Overload, /, *args: Any, **kwargs: Any) -> Any:
    """Like PyTorch's own, it leaves alone float64 tensors and those on other devices. So it does 8-bit floats."""
    values = overload.values(args, kwargs)
    tensors = overload.tensors(values)
    dtypes = (torch.float16, torch.bfloat16, torch.float32)
    is_cast = [tensor.dtype in dtypes and tensor.device.type == device for tensor in tensors]
    dtype = torch.get_autocast_dtype(device) if policy == "lower" else policy
    if policy == "widest":
        present = [tensor.dtype for tensor, flag in zip(tensors, is_cast, strict=True) if flag]
        dtype = functools.reduce(torch.promote_types, present) if present else None
    key = getattr(torch._C.DispatchKey, f"Autocast{device.upper()}")
    with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(key)):
        cast = [tensor.to(dtype) if flag else tensor for tensor, flag in zip(tensors, is_cast, strict=True)]
        return as_returned(overload.call(overload.with_tensors(values, cast)))
