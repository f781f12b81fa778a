"""Helpers for tests. Their failures are AssertionErrors, so they suit pytest, which they do not need."""

import warnings
from collections.abc import Sequence

from . import _core
from ._core import Device, Tensor, TensorOptions
from ._layers import check
from ._library import tolerance_from

__all__ = ["assert_checks", "assert_close", "devices", "random_tensor"]


def devices() -> list[Device]:
    """The CPU, and each device of each loaded backend whose driver works. It suits `pytest.mark.parametrize`."""
    return _core.usable_devices()


def assert_checks(device: object = "cpu", only: str = "", *, large: bool = False) -> None:
    """Runs `keyway.check`, and fails with its report if any case does. It warns of what could not be checked."""
    __tracebackhide__ = True
    result = check(device, only, large=large)
    if result.failures:
        raise AssertionError(f"{device} failed {len(result.failures)} of the cases.\n{result}")
    unchecked = [f"{op} has no samples, so it was not checked." for op in result.without_samples] if only else []
    for note in unchecked + result.notes:
        warnings.warn(note, stacklevel=2)


def assert_close(
    got: object, expected: object, *, ulps: float | None = None, rtol: float | None = None, atol: float | None = None
) -> None:
    """Fails unless two values agree in shape, dtype and numbers, and names the worst element.

    They may be tensors or arrays on any devices, numbers, or lists, tuples and dicts of them. A floating number is
    close if it is within `ulps` units in the expected one's last place, or within `atol + rtol * abs(expected)`. With
    none of the three, each dtype has the check's default.
    """
    __tracebackhide__ = True
    difference = _core.find_difference((got, expected), tolerance_from(ulps, rtol, atol))
    if difference is not None:
        raise AssertionError(difference)


def random_tensor(shape: Sequence[int], dtype: object = None, device: object = None, *, seed: int = 0) -> Tensor:
    """The same values for the same seed, on any device and in any release. They are `float32` unless `dtype` is given.

    Floats are normally distributed. Integers are spread evenly over -9 to 9, or 0 to 9 if unsigned.
    """
    return _core.random_tensor(shape, TensorOptions(dtype, device), seed)
