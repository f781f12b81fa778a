"""One overload of Keyway's, or one of its backwards, as an operator of PyTorch's."""

from collections.abc import Sequence
from typing import Any, Self

import torch

from .._bridge import Bridged, base_type
from .._core import TorchRecorder
from .._errors import ArgumentError, RegistrationError, as_runtime_error
from .._ops import find_op


def find_in_torch(target: str) -> Any:
    """The overload `"ns::name.overload"` under `torch.ops`, or None."""
    namespace, _, local_name = target.partition("::")
    name, _, overload = local_name.partition(".")
    packet = getattr(getattr(torch.ops, namespace), name, None)
    return None if packet is None else getattr(packet, overload or "default", None)


def _is_nested(part: Any) -> bool:
    """Whether an argument or a result of PyTorch's has a list inside an optional or another list."""
    return "[List[" in str(part.type)


class Overload(Bridged):
    """Its name and schema in PyTorch, and how calls pass between the two."""

    function: Any
    """The overload under `torch.ops`, once it has been registered."""
    recorder: TorchRecorder
    """What records a call for the backward pass, once it has been registered."""

    def __init__(self, name: str, order: int = 0) -> None:
        super().__init__(name, order)
        self.target = f"keyway_backward{order}_{name}" if order else name
        self.signature, self.packed_signature = find_op("pytorch::signatures")(name, order)
        try:
            schema = torch._C.parse_schema(self.target + self.signature)
        except (RuntimeError, IndexError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise RegistrationError(
                f"{name} cannot be exposed: PyTorch cannot read {self.signature}: {reason}"
            ) from None
        declared = schema.arguments
        self.positional_count = sum(not each.kwarg_only for each in declared)
        self.names = [each.name for each in declared]
        self._defaults = [each.default_value for each in declared]
        self.nested_arguments = [i for i in self.tensor_arguments if _is_nested(declared[i])]
        self.has_nested_result = any(_is_nested(schema.returns[i]) for i in self.tensor_results)

    @property
    def may_be_random(self) -> bool:
        """Whether two calls with the same arguments may give or write different values."""
        return not self.is_pure and bool(self.results or self.written)

    def refusal(self, problem: str) -> Exception:
        """The error for a call that cannot be served. `problem` follows the overload's name in its message."""
        return as_runtime_error(ArgumentError(f"{self.name} {problem}."))

    def backward(self) -> Self:
        """The next order, which is registered."""
        raise NotImplementedError

    def values(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """From what PyTorch passes to a kernel, which leaves out defaults, a value for each argument."""
        if len(args) == len(self.names):
            return list(args)
        return [*args, *map(kwargs.get, self.names[len(args) :], self._defaults[len(args) :])]

    def by_name(self, values: Sequence[Any]) -> dict[str, Any]:
        """Also leaves out a dtype's default, which PyTorch holds as a bare number."""
        dtypes = {each.name for each in self.arguments if base_type(each) == "ScalarType"}
        return {
            name: value
            for name, value in super().by_name(values).items()
            if name not in dtypes or type(value) is not int
        }

    def split(self, values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Undoes `values`."""
        count = self.positional_count
        return tuple(values[:count]), dict(zip(self.names[count:], values[count:], strict=True))

    def call(self, values: Sequence[Any]) -> list[Any]:
        """Calls PyTorch's operator, and gives a list of its results."""
        args, kwargs = self.split(values)
        return self.listed(self.function(*args, **kwargs))

    def listed(self, returned: Any) -> list[Any]:
        """What PyTorch's operator returns, as a list of its results."""
        return [returned] if len(self.results) == 1 else list(returned or ())
