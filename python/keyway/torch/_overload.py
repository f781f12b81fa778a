"""One overload of Keyway's, as PyTorch must be told of it."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from .. import _core
from .._errors import ArgumentError, RegistrationError
from .._ops import find_op

_ALIAS_MARK = re.compile(r"\([^()]*\)|!")
_SHARED_TYPE = re.compile(
    r"(Tensor|(Sym)?(Bool|Int|Float)|bool|int|float|complex|Scalar|str|Device|DeviceIndex|ScalarType|MemoryFormat)"
    r"(\?|\[\d*\])*"
)


def map_tensors(change: Callable[[Any], Any], value: Any) -> Any:
    """`value`, with `change` applied to each of PyTorch's or Keyway's tensors in its lists and tuples."""
    if isinstance(value, torch.Tensor | _core.Tensor):
        return change(value)
    if isinstance(value, list | tuple):
        items = [map_tensors(change, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def tensors_in(value: Any) -> Iterator[Any]:
    """In the order in which `map_tensors` meets them."""
    found: list[Any] = []
    map_tensors(found.append, value)
    return iter(found)


def strides_without_gaps(shape: Sequence[int], strides: Sequence[int]) -> Sequence[int]:
    """Those that `clone` would give: the same ones, unless elements overlap or have gaps between them."""
    result: Sequence[int] = torch.empty_like(torch.empty_strided(shape, strides, device="meta")).stride()
    return result


class Overload:
    """Its schema in PyTorch, and how calls and results pass between the two."""

    def __init__(self, schema: _core.Schema) -> None:
        self.name = schema.full_name
        self.namespace, _, self.local_name = self.name.partition("::")
        self.op = find_op(self.name if "." in self.name else f"{self.name}.default")
        self.arguments = schema.arguments
        self._all_results = schema.results
        self.results = [result for result in schema.results if not result.writes]
        self.mutates = any(argument.writes for argument in self.arguments)
        takes, gives = (any("Tensor" in each.type for each in part) for part in (self.arguments, self.results))
        self.has_gradients = takes and gives and not self.mutates
        # PyTorch differentiates only what is passed by position. Such a tensor can still be passed by name.
        self._positional = self.has_gradients and any(
            each.keyword_only and "Tensor" in each.type for each in self.arguments
        )
        self.signature = self._signature()

    def type_text(self, part: _core.Argument) -> str:
        """With no alias mark."""
        text = _ALIAS_MARK.sub("", part.type)
        if not _SHARED_TYPE.fullmatch(text):
            raise RegistrationError(f"{self.name} cannot be exposed: PyTorch's custom operators have no {part.type}.")
        return text

    def _signature(self) -> str:
        texts: list[str] = []
        for index, argument in enumerate(self.arguments):
            if argument.keyword_only and not self._positional and "*" not in texts:
                texts.append("*")
            type_text = self.type_text(argument)
            if argument.writes:
                type_text = type_text.replace("Tensor", f"Tensor(a{index}!)")
            name, default = argument.name, argument.default_text
            if self._positional and not default and any("=" in text for text in texts):
                # By position, all that follows a default needs one. Keyway still refuses the None.
                type_text, default = type_text.removesuffix("?") + "?", "None"
            if self.mutates and name == "self" and all(each.name != "input" for each in self.arguments):
                name = "input"  # PyTorch's compiler warns of a `self` in an operator that writes
            texts.append(f"{type_text} {name}={default}" if default else f"{type_text} {name}")
        return f"({', '.join(texts)}) -> ({', '.join(map(self.type_text, self.results))})"

    def in_torch(self) -> Any:
        """The overload under `torch.ops`."""
        name, _, overload = self.local_name.partition(".")
        return getattr(getattr(getattr(torch.ops, self.namespace), name), overload or "default")

    def exists_in_torch(self) -> bool:
        try:
            self.in_torch()
        except AttributeError:
            return False
        return True

    def split(self, values: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """Values in the schema's order, as a call passes them by position and by name."""
        pairs = list(zip(self.arguments, values, strict=False))
        named = {argument.name: value for argument, value in pairs if argument.keyword_only}
        return [value for argument, value in pairs if not argument.keyword_only], named

    def call(self, values: Sequence[Any], named: dict[str, Any]) -> list[Any]:
        """Calls Keyway's operator, and gives those of its results that PyTorch's has."""
        args, kwargs = self.split(values)
        returned = self.op(*args, **kwargs, **named)
        results = [returned] if len(self._all_results) == 1 else returned or ()
        return [value for declared, value in zip(self._all_results, results, strict=True) if not declared.writes]

    def as_returned(self, results: Sequence[Any]) -> Any:
        """None, the one result, or a tuple."""
        return tuple(results) if len(results) > 1 else results[0] if results else None

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        """The kernel that PyTorch calls."""
        if (
            self.mutates
            and torch.is_grad_enabled()
            and any(each.requires_grad for each in tensors_in((args, *kwargs.values())))
        ):
            raise ArgumentError(f"{self.name} writes to a tensor, so it has no gradient. Use its functional form.")
        with torch.no_grad():
            results = self.call(args, kwargs)
        taken = [tensor.untyped_storage() for tensor in tensors_in((args, *kwargs.values()))]

        def own(result: Any) -> Any:
            """PyTorch needs results that share memory with nothing, and the fake kernel promises no gaps."""
            tensor = _in_torch(result)
            is_shared = any(_overlap(tensor.untyped_storage(), each) for each in taken)
            if is_shared or not (
                tensor.is_contiguous() or tensor.stride() == strides_without_gaps(tensor.shape, tensor.stride())
            ):
                tensor = tensor.detach().clone()
            taken.append(tensor.untyped_storage())
            return tensor

        return self.as_returned(map_tensors(own, results))


def _overlap(first: Any, second: Any) -> bool:
    """Of two storages. One with no bytes overlaps itself."""
    low, high = sorted((first, second), key=lambda storage: storage.data_ptr())
    return bool(high.data_ptr() < low.data_ptr() + max(low.nbytes(), 1))


def _in_torch(tensor: Any) -> Any:
    """A call with no tensor arguments gives Keyway's tensors, as does one whose result is read-only."""
    if isinstance(tensor, torch.Tensor):
        return tensor
    return torch.from_dlpack(find_op("core::clone")(tensor) if tensor.is_read_only else tensor)
