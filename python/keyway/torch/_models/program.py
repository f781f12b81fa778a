"""Turning a graph into a Python function, with a line for each node.

Nothing of the model's is written into that function's text: it has only names of our own, and sizes.
"""

import math
import operator
from collections.abc import Callable, Collection
from typing import Any

import sympy
import torch
from torch.fx import GraphModule, Node
from torch.utils._sympy.printers import PythonPrinter

from ..._bridge import items_in
from ..._errors import ArgumentError
from .steps import Step, is_plain, is_variable, keyway_dtype, tensors_of
from .values import Target, Value, as_traced, form_of

aten = torch.ops.aten

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_SIZE_QUERIES = (aten.sym_size, aten.sym_stride, aten.sym_numel, aten.sym_storage_offset)


def _expression(number: Any) -> Any:
    return number.node.expr if isinstance(number, _SYMBOLIC) else sympy.sympify(number)


def _is_strided(fake: Any) -> bool:
    return isinstance(fake, torch.Tensor) and fake.layout == torch.strided


def _geometry(tensor: Any) -> list[Any]:
    return [_expression(each) for each in (*tensor.shape, *tensor.stride(), tensor.storage_offset())]


def _makes_views(node: Node) -> bool:
    """Whether a node's results are its first argument's elements, with other sizes and strides."""
    if node.target is operator.getitem:
        return _makes_views(node.args[0])
    is_view = isinstance(node.target, torch._ops.OpOverload) and node.target.namespace == "aten" and node.target.is_view
    if not is_view and node.target is not aten._unsafe_view.default:
        return False
    # This changes values, though the trace does not mark its result as conjugated if it was given a number.
    if node.target is aten._conj.default:
        return False
    # This can reach any part of an input's storage, of which the device gets only the input's own elements.
    if node.target is aten.as_strided.default and _owner_of(node.args[0]).op != "call_function":
        return False
    tensors = tensors_of(node)
    # A view may have a size that depends on the data, which only running it can find.
    is_known = not node.meta.get("unbacked_bindings")
    return is_known and all(map(is_plain, tensors)) and len({each.dtype for each in tensors}) == 1


def _owner_of(node: Node) -> Node:
    """The node whose memory this one's results have."""
    while node.op == "call_function" and _makes_views(node):
        node = node.args[0]
    return node


def _relies_on_strides(user: Node) -> bool:
    """Whether a node may need its arguments to have PyTorch's own strides, as any but a plain ATen operator may."""
    op = user.target
    if not isinstance(op, torch._ops.OpOverload):
        return bool(user.op != "output")
    is_special = op.is_view or "as_strided" in op.name() or "view" in op.name()
    return bool(is_special or op.namespace != "aten")


def _source_of(node: Node) -> tuple[Node, tuple[int, ...]]:
    """The call whose result a node is, and the indices that lead to it among that call's results."""
    if node.target is not operator.getitem:
        return node, ()
    call, path = _source_of(node.args[0])
    return call, (*path, node.args[1])


class _Writer:
    def __init__(self, module: GraphModule, target: Target, weights: Collection[int], is_backward: bool) -> None:
        self._module, self._target, self._weights, self._is_backward = module, target, weights, is_backward
        self.lines: list[str] = []
        self.names: dict[str, Any] = {"Value": Value, "math": math, "torch": torch, "as_traced": as_traced}
        self._variables: dict[Node, str] = {}
        self._steps: dict[Node, Step] = {}
        self._sizes: dict[Any, str] = {}  # the variable that holds each symbol or expression

    def _constant(self, value: Any) -> str:
        name = f"c{len(self.names)}"
        self.names[name] = value
        return name

    def _assign(self, text: str) -> str:
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def _number(self, expression: Any) -> str:
        if expression.is_Integer:
            return str(int(expression))
        if expression not in self._sizes:
            if unknown := expression.free_symbols - self._sizes.keys():
                raise ArgumentError(f"The graph has a size, {expression}, but nothing in it gives {unknown.pop()}.")
            self._sizes[expression] = self._assign(PythonPrinter().doprint(expression))
        return self._sizes[expression]

    def _numbers(self, numbers: Any) -> str:
        return f"({''.join(f'{self._number(_expression(each))}, ' for each in numbers)})"

    def _learn(self, number: Any, text: str) -> None:
        """If a number is a symbol that has no value yet, it takes that of `text`."""
        symbol = _expression(number)
        if symbol.is_Symbol and symbol not in self._sizes:
            self._sizes[symbol] = str(symbol)
            self.lines.append(f"{symbol} = {text}")

    def _argument(self, value: Any) -> str:
        if isinstance(value, Node):
            return self._variables[value]
        if not is_variable(value):
            return self._constant(value)
        items = "".join(f"{self._argument(item)}, " for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"

    def _learn_sizes(self, fake: Any, given: str) -> None:
        if isinstance(fake, _SYMBOLIC):
            self._learn(fake, given)
        for dim, size in enumerate(fake.shape if _is_strided(fake) else ()):
            self._learn(size, f"{given}.size({dim})")

    def _learn_strides(self, fake: Any, given: str) -> bool:
        """Returns whether they had been known."""
        if not _is_strided(fake):
            return True
        known = len(self._sizes)
        for dim, stride in enumerate(fake.stride()):
            self._learn(stride, f"{given}.stride({dim})")
        were_known = len(self._sizes) == known
        self._learn(fake.storage_offset(), f"{given}.storage_offset()")
        return were_known

    def _input(self, fake: Any, index: int, has_known_strides: bool) -> str:
        given = f"inputs[{index}]"
        if not isinstance(fake, torch.Tensor):
            return self._assign(given)
        # PyTorch checks the strides of a forward graph's inputs, but a hook may have changed those of a saved tensor.
        if self._is_backward and _is_strided(fake):
            given = f"as_traced({given}, {self._numbers(fake.stride())}, {has_known_strides})"
        maker: Any = ""
        if index in self._weights and is_plain(fake):
            maker = None if any(each.free_symbols for each in _geometry(fake)) else form_of(fake)
        return self._assign(f"Value({self._constant([self._target, maker])}, {given})")

    def _view(self, node: Node) -> str:
        owner = _owner_of(node)
        fake, base = node.meta["val"], self._variables[owner]
        if not isinstance(fake, torch.Tensor):
            return self._assign("None")  # each of these views has a node of its own
        offset = self._number(_geometry(fake)[-1] - _geometry(owner.meta["val"])[-1])
        return self._assign(f"Value(({base}, {self._form(fake)}, {offset}))")

    def _form(self, fake: Any) -> str:
        return f"{self._numbers(fake.shape)}, {self._numbers(fake.stride())}"

    def _result(self, node: Node, text: str) -> str:
        """Takes what a step has returned, or one item of that."""
        fake, name = node.meta.get("val"), self._assign(text)
        if isinstance(fake, _SYMBOLIC):
            self._learn(fake, name)
        if isinstance(fake, torch.Tensor) and is_plain(fake) and node.users:
            for dim, size in enumerate(fake.shape):
                self._learn(size, f"{name}.sizes()[{dim}]")
            strides = self._numbers(fake.stride()) if any(map(_relies_on_strides, node.users)) else "None"
            check = (
                f"{name}.checked({self._constant(keyway_dtype(fake.dtype))}, {self._numbers(fake.shape)}, {strides})"
            )
            call, path = _source_of(node)
            step = self._steps[call]
            self.lines.append(f"{check} or {self._constant(step.check_dtype)}({name}, {path}, {self._operands(step)})")
        return name

    def _call(self, node: Node) -> str:
        if _makes_views(node):
            return self._view(node)
        if node.target is operator.getitem and node.meta.get("val") is None:
            return self._assign("None")  # a kernel gives some tensor even for a result that was not asked for
        if node.target is operator.getitem:
            return self._result(node, f"{self._argument(node.args[0])}[{self._argument(node.args[1])}]")
        if getattr(node.target, "overloadpacket", None) in _SIZE_QUERIES:
            return self._assign(self._number(_expression(node.meta["val"])))
        if not tensors_of(node):  # arithmetic on sizes, or a check of them
            kwargs = "".join(f"{self._constant(key)}: {self._argument(each)}, " for key, each in node.kwargs.items())
            return self._result(node, f"{self._constant(node.target)}(*{self._argument(node.args)}, **{{{kwargs}}})")
        if not isinstance(node.target, torch._ops.OperatorBase) or (
            isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable
        ):
            raise ArgumentError(f"The graph has {node.target}, which is not a functional operator.")
        step = self._steps[node] = Step(node, self._target)
        return self._result(node, f"{self._constant(step.run)}({self._operands(step)})")

    def _operands(self, step: Step) -> str:
        return ", ".join(map(self._argument, step.operands))

    def _output(self, item: Any) -> str:
        fake = item.meta.get("val") if isinstance(item, Node) else None
        if not isinstance(fake, torch.Tensor):
            return self._argument(item)
        if item.op == "placeholder":
            return f"{self._variables[item]}.host"
        if not is_plain(fake):
            return f"{self._variables[item]}.on_host()"
        return f"{self._variables[item]}.as_output({self._numbers(fake.stride())})"

    def _attribute(self, node: Node) -> str:
        value = operator.attrgetter(node.target)(self._module)
        if not isinstance(value, torch.Tensor):
            return self._assign(self._constant(value))
        return self._assign(f"Value({self._constant([self._target, None])}, {self._constant(value)})")

    def write(self) -> None:
        """Writes a line or a few for each node, and drops each value after its last use."""
        *nodes, output = self._module.graph.nodes
        last_use = {node: node for node in nodes}
        for node in (*nodes, output):
            used = [*node.all_input_nodes, *_source_of(node)[0].all_input_nodes, _owner_of(node)]
            last_use.update(dict.fromkeys(used, node))
        del last_use[output]
        dropped: dict[Node, list[Node]] = {}
        for node, user in last_use.items():
            dropped.setdefault(user, []).append(node)

        inputs = self._module.graph.find_nodes(op="placeholder")
        fakes = {f"inputs[{index}]": node.meta.get("val") for index, node in enumerate(inputs)}
        for given, fake in fakes.items():
            self._learn_sizes(fake, given)
        were_known = [self._learn_strides(fake, given) for given, fake in fakes.items()]
        for index, node in enumerate(inputs):
            self._variables[node] = self._input(node.meta.get("val"), index, were_known[index])
        self.lines.append("inputs.clear()")
        for node in nodes:
            if node.op != "placeholder":
                self._variables[node] = self._attribute(node) if node.op == "get_attr" else self._call(node)
            if node in dropped:
                self.lines.append(f"del {', '.join(self._variables[each] for each in dropped[node])}")
        self.lines.append(f"return [{', '.join(map(self._output, output.args[0]))}]")


def program_of(
    module: GraphModule, target: Target, weights: Collection[int], is_backward: bool
) -> Callable[[list[Any]], list[Any]]:
    """A function that takes over the list of a functional graph's inputs. `weights` has the indices of those."""
    for node in module.graph.nodes:
        for value in items_in(node.meta.get("val")):
            if isinstance(value, torch.Tensor) and value.device.type != "cpu":
                raise ArgumentError(f"The model's tensors must be on the CPU, but {node.name} is on {value.device}.")
    writer = _Writer(module, target, weights, is_backward)
    writer.write()
    exec(compile("\n ".join(["def run(inputs):", *writer.lines]), "<keyway model>", "exec"), writer.names)
    function = writer.names["run"]
    function._boxed_call = True
    return function  # type: ignore[no-any-return]
