"""The calls from Python, for one side. It takes the side and a filter, and prints JSON as the other programs do."""

import json
import os
import re
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Case(NamedTuple):
    function: Callable[[Any], object]
    argument: object
    scope: Callable[[], AbstractContextManager[Any]] = nullcontext


def keyway_cases() -> dict[str, Case]:
    import keyway as kw
    import torch

    square, own, lib = kw.ops.core.square, kw.tensor([1.0]), kw.Library("bench")
    kernel = lib.op("f(Tensor x) -> Tensor", backend="CPU")(lambda x: square(x))
    layer = lib.layer("Pass")(lambda op, below, *args: op.redispatch(below, *args))
    power, out = kw.ops.core.pow, np.ones(1, np.float32)
    return {
        "py_own": Case(square, own),
        "py_numpy": Case(square, np.ones(1, np.float32)),
        "py_torch": Case(square, torch.ones(1)),
        "py_keywords": Case(lambda x: power(x, exponent=3, out=out), np.ones(1, np.float32)),
        "py_torch_write": Case(kw.ops.core.square_, torch.ones(1)),
        "py_kernel": Case(kernel, own),
        "py_layer": Case(square, own, lambda: kw.include(layer)),
    }


def pytorch_cases() -> dict[str, Case]:
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    square, x, out = torch.ops.aten.square.default, torch.ones(1), torch.ones(1)
    kernel = torch.library.custom_op("bench::f", lambda x: square(x), mutates_args=(), schema="(Tensor x) -> Tensor")

    class Pass(TorchDispatchMode):  # type: ignore[misc]
        def __torch_dispatch__(self, op: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
            return op(*args, **(kwargs or {}))

    power = torch.ops.aten.pow.Tensor_Scalar_out
    return {
        **dict.fromkeys(("py_own", "py_numpy", "py_torch"), Case(square, x)),
        "py_keywords": Case(lambda x: power(x, exponent=3, out=out), x),
        "py_torch_write": Case(torch.ops.aten.square_.default, x),
        "py_kernel": Case(kernel, x),
        "py_layer": Case(square, x, Pass),
    }


def tvm_cases() -> dict[str, Case]:
    """Its function chooses no overload and no kernel, and gives its own tensor back for a NumPy array."""
    import keyway
    import torch
    import tvm_ffi

    square = tvm_ffi.load_module(Path(keyway.prefix(), "lib/libbench_tvm_square.so")).square
    array = np.ones(1, np.float32)
    return {
        "py_own": Case(square, tvm_ffi.from_dlpack(array)),
        "py_numpy": Case(square, array),
        "py_torch": Case(square, torch.ones(1)),
    }


def seconds_of(cases: dict[str, Case], turns: int = 200) -> dict[str, float]:
    """The best of many short turns, taken in rotation, so that a slow spell of the host's spoils no case whole."""
    best: dict[str, float] = {}
    for turn in range(turns):
        for name, case in cases.items():
            calls = 10 if turn < 2 else max(1, round(2e-3 / best[name]))
            with case.scope():
                seconds = timeit.timeit("f(x)", "f, x = case[:2]", number=calls, globals={"case": case}) / calls
            best[name] = min(seconds, best.get(name, seconds))
    return best


def seconds_to_import(module: str) -> float:
    """With compiled bytecode, as pip leaves a package. The first run writes it, whatever the environment says."""
    script = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        return min(float(subprocess.check_output([sys.executable, "-c", script], env=environment)) for _ in range(6))


def main() -> None:
    side, wanted = sys.argv[1:]
    makers = {"keyway": keyway_cases, "pytorch": pytorch_cases, "tvm": tvm_cases}
    cases = makers[side]() if side in makers else {}
    seconds = seconds_of({name: case for name, case in cases.items() if re.search(wanted, name + "/")})
    if side in ("keyway", "numpy") and re.search(wanted, "py_import/"):
        seconds["py_import"] = seconds_to_import(side) / 1e6  # so that it is reported in milliseconds
    rows = [{"name": name, "items_per_second": 1 / each, "threads": 1} for name, each in seconds.items()]
    print(json.dumps({"benchmarks": rows}))


if __name__ == "__main__":
    main()
