"""Times keyway.jax.expose beside jax.pure_callback and jax-tvm-ffi. It takes the folder of the plugins."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import jax_tvm_ffi
import keyway as kw
import numpy as np
import tvm_ffi
from keyway.jax import expose

from python_side import Case, seconds_of
from report import digits, table

# Each compiled function makes this many calls, one after another, so that its own cost hardly counts.
CALLS = 200


def chained(step: Callable[[Any], Any], x: Any) -> Case:
    def chain(x: Any) -> Any:
        for _ in range(CALLS):
            x = step(x)
        return x

    compiled = jax.jit(chain)
    return Case(lambda x: compiled(x).block_until_ready(), x)


def callback(function: Callable[..., Any], *args: Any) -> Any:
    return jax.pure_callback(lambda *arrays: function(*map(np.asarray, arrays)), args[0], *args)


def main() -> None:
    folder = Path(sys.argv[1])
    kw.load_plugin(folder / "libbench_exposed_ops.so")
    module = tvm_ffi.load_module(folder / "libbench_tvm_square.so")
    for name in ("square_into", "multiply_into"):
        jax_tvm_ffi.register_ffi_target(name, getattr(module, name))

    def tvm(name: str, *args: Any) -> Any:
        return jax.ffi.ffi_call(name, args[0])(*args)

    names = ("twice", "multiply", "multiply_into", "many")
    twice, multiply, into, many = (expose(f"exposed::{name}") for name in names)
    structured, square, x = expose("exposed::product"), expose("core::square"), jnp.ones((2, 2))
    one = (lambda x: callback(np.square, x), lambda x: tvm("square_into", x))
    two = (lambda x: callback(np.multiply, x, x), lambda x: tvm("multiply_into", x, x))
    rows: dict[str, tuple[Callable[[Any], Any], ...]] = {
        "(Tensor) -> Tensor": (twice, *one),
        "(Tensor, Tensor) -> Tensor": (lambda x: multiply(x, x), *two),
        "The same as a structured operator": (lambda x: structured(x, x), *two),
        "(Tensor! out, Tensor, Tensor) -> ()": (lambda y: into(y, x, x), *two),
        "core::square": (square, *one),
        "Six arguments, and two results": (lambda x: many(x, x, [0, 1], 1.0, True, "sum")[0], two[0]),
    }
    cases = {f"{side}{label}": chained(step, x) for label, steps in rows.items() for side, step in enumerate(steps)}
    cases["bfloat16"] = chained(square, x.astype(jnp.bfloat16))
    nanoseconds = {name: 1e9 * each / CALLS for name, each in seconds_of(cases, turns=20).items()}
    lines = [["A call inside jit, on 2 × 2 arrays", "Keyway", "pure_callback", "jax-tvm-ffi"]]
    for label in rows:
        ours, *theirs = (nanoseconds.get(f"{side}{label}", 0) for side in range(3))
        cells = [f"{digits(each)} ({digits(each / ours)}×)" if each else "" for each in theirs]
        lines.append([label, f"{digits(ours)} ns", *cells])
    print(table([*lines, ["core::square of bfloat16", f"{digits(nanoseconds['bfloat16'])} ns", "", ""]]), end="")


if __name__ == "__main__":
    main()
