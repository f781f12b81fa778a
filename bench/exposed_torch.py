"""Times keyway.torch.expose beside native operators and torch.library.custom_op. It takes the folder of the plugins."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keyway as kw
import torch
from keyway.torch import expose

from python_side import Case, seconds_of
from report import digits, table


def custom_op(op: kw.Operator, backward: Callable[..., Any], saved: int) -> Any:
    """What a user would write by hand over Keyway's operator. It saves that many of the first arguments."""

    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.save_for_backward(*inputs[:saved])
        ctx.others = inputs[saved:] if saved else inputs[1:]

    schema = "(" + op.schemas[0].partition("(")[2]
    name = "by_hand::" + op.name.partition("::")[2]
    wrapped = torch.library.custom_op(name, lambda *args: op(*args), mutates_args=(), schema=schema)
    wrapped.register_autograd(
        lambda ctx, dy: backward(dy, *ctx.saved_tensors, *ctx.others), setup_context=setup_context
    )
    return wrapped


def against_native() -> dict[str, tuple[Case, Case]]:
    x, out = torch.ones(2, 2), torch.ones(2, 2)
    calls: dict[str, tuple[str, Callable[[Any], object]]] = {
        "(Tensor) -> Tensor": ("twice", lambda op: op(x)),
        "The same on transposed float64": ("twice", partial(lambda given, op: op(given), x.double().t())),
        "(Tensor! out, Tensor, Tensor) -> ()": ("multiply_into", lambda op: op(out, x, x)),
        "Six arguments of six types, and two results": ("many", lambda op: op(x, x, [0, 1], 0.5, True, mode="sum")),
        "A list of four tensors in, and four out": ("each", lambda op: op([x, x, x, x])),
        "Two overloads: the first": ("times", lambda op: op(x, x)),
        "Two overloads: the second": ("times", lambda op: op(x, 2.0)),
        "(Tensor, Scalar) -> Tensor, through Python": ("by_scalar", lambda op: op(x, 2)),
    }
    return {
        label: (Case(call, expose(f"exposed::{name}")), Case(call, getattr(torch.ops.native, name)))
        for label, (name, call) in calls.items()
    }


def against_custom_op() -> dict[str, tuple[Case, Case]]:
    own, core, lib = kw.ops.exposed, kw.ops.core, kw.Library("exposed")
    composite = lib.op("composite(Tensor x) -> Tensor")(lambda x: core.square(x))
    x, y, dy = torch.ones(2, 2, requires_grad=True), torch.ones(2, 2, requires_grad=True), torch.ones(2, 2)
    operators: dict[str, tuple[kw.Operator, tuple[object, ...], Callable[..., Any], int]] = {
        "reads nothing": (own.scale, (x, 2.0), lambda dy, factor: (own.scale(dy, factor), None), 0),
        "reads two tensors": (own.multiply, (x, y), lambda dy, x, y: (own.multiply(dy, y), own.multiply(dy, x)), 2),
        "a composite kernel": (composite, (x,), lambda dy, x: core.mul(core.mul(dy, x), 2), 1),
    }
    cases = {}
    for words, (op, args, backward, saved) in operators.items():
        pair = (expose(op), custom_op(op, backward, saved))
        forward = partial(lambda args, op: op(*args), args)
        steps = {
            "Forward": forward,
            "Forward and backward": partial(lambda args, op: op(*args).backward(dy), args),
        }
        for step, call in steps.items():
            cases[f"{step}: {words}"] = (Case(call, pair[0]), Case(call, pair[1]))
        if saved == 2:
            ours, theirs = (Case(forward, each, torch.no_grad) for each in pair)
            cases["Forward under no_grad"] = (ours, theirs)
    return cases


def compared(rival: str, pairs: dict[str, tuple[Case, Case]]) -> str:
    seconds = seconds_of({f"{side}{label}": case for label, pair in pairs.items() for side, case in enumerate(pair)})
    rows = [["A call on 2 × 2 tensors", "Exposed", rival, "Exposed takes"]]
    for label in pairs:
        ours, theirs = (1e6 * seconds[f"{side}{label}"] for side in range(2))
        rows.append([label, f"{digits(ours)} µs", f"{digits(theirs)} µs", f"{ours / theirs:.2f}× as long"])
    return table(rows)


def main() -> None:
    folder = Path(sys.argv[1])
    kw.load_plugin(folder / "libbench_exposed_ops.so")
    torch.ops.load_library(folder / "libbench_native_ops.so")
    print(compared("TORCH_LIBRARY", against_native()), compared("custom_op", against_custom_op()), sep="\n", end="")


if __name__ == "__main__":
    main()
