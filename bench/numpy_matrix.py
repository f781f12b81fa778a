"""NumPy's side of the kernel matrix. It reads and writes lines as matrix.h does, and answers 0 for bfloat16."""

import sys
import time
import timeit
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray


@cache
def flat(role: str, data: str, dtype: str, count: int) -> NDArray[Any]:
    """`role` tells apart arrays that would otherwise be one."""
    index = np.arange(1, count + 1)
    normal = np.sqrt(-2 * np.log(index * np.sqrt(2) % 1)) * np.cos(2 * np.pi * (index * np.sqrt(3) % 1))
    integer = dtype == "int32"
    signed = np.round(8 * normal) if integer else normal
    values: NDArray[Any] = {
        "whole": np.round(np.abs(3 * normal) if integer else 2 * normal),
        "positive": np.abs(signed) + (1 if integer else 0.01),
        "zeros": np.maximum(signed, 0),
        "signed": signed,
    }[data]
    return values.astype(dtype)


def work(op: str, dtype: str, data: str, arrangement: str, rows: int, columns: int) -> Callable[[], object]:
    def array(role: str, data: str, arrangement: str, dtype: str) -> NDArray[Any]:
        steps = {
            "transposed": (1, rows),
            "alternate": (2 * columns, 2),
            "broadcast": (0, 1),
            "contiguous": (columns, 1),
        }
        values = flat(role, data, dtype, 2 * rows * columns)
        return as_strided(values, (rows, columns), [step * values.itemsize for step in steps[arrangement]])

    x = array("x", data, "contiguous" if arrangement == "broadcast" and op != "to" else arrangement, dtype)
    whole = op == "pow" and (data != "positive" or dtype == "int32")
    y = array(
        "y",
        "whole" if whole else "signed",
        "contiguous" if arrangement == "transposed" and op != "equal" else arrangement,
        dtype,
    )
    other = "float16" if dtype == "float32" else "float32"
    out = array("out", "signed", arrangement if op == "fill" else "contiguous", other if op == "to" else dtype)
    if op.startswith("pow_"):
        exponent = float(op.removeprefix("pow_"))
        return partial(np.power, x, int(exponent) if exponent.is_integer() else exponent, out)
    works: dict[str, Callable[[], object]] = {
        "square": partial(np.square, x, out),
        "pow": partial(np.power, x, y, out),
        "add": partial(np.add, x, y, out),
        "mul": partial(np.multiply, x, y, out),
        "to": partial(np.copyto, out, x, "unsafe"),
        "fill": partial(out.fill, 3),
        "equal": partial(np.array_equal, x, y),
        "sum_row": partial(np.add.reduce, x, 0),
        "sum_column": partial(np.add.reduce, x, 1),
        "sum_all": partial(np.add.reduce, x, None),
    }
    return works[op]


def best_time(call: Callable[[], object]) -> float:
    timer = timeit.Timer(call)
    call()
    best = timer.timeit(1)
    calls = int(1e-4 / best) + 1
    end = time.perf_counter() + 0.004
    while time.perf_counter() < end:
        best = min(best, timer.timeit(calls) / calls)
    return best * 1e9


def main() -> None:
    np.seterr(all="ignore")
    for line in sys.stdin:
        op, dtype, data, arrangement, *sizes = line.split()
        rows, columns = map(int, sizes)
        took = 0 if dtype == "bfloat16" else best_time(work(op, dtype, data, arrangement, rows, columns))
        print(took / (rows * columns))


if __name__ == "__main__":
    main()
