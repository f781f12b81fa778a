"""Exposed operators with generated schemas, against the direct call: eager, compiled and exported."""

import io

import keyway as kw
import numpy as np
import pytest
from generated_ops import TYPES, generate, leaves, mapped

torch = pytest.importorskip("torch")
from keyway.torch import expose  # noqa: E402
from torch_support import TRACED  # noqa: E402

FORMATS = {0: torch.contiguous_format, 2: torch.channels_last}
# PyTorch cannot save a program with these types, whoever defines the operator.
NOT_SAVED = {"complex", "Scalar[]", "int[][]", "Tensor?[]", "Tensor[][]"}


class Model(torch.nn.Module):
    """Takes only the call's tensors, and returns those of its results and the one that it writes."""

    def __init__(self, case):
        super().__init__()
        self.op, self.writes = expose(case.op), case.kind == "writer"
        types = {each.name: each.type for each in kw._core.find_schemas(case.op.name)[0].arguments}

        def converted(name, value):
            if types[name] == "MemoryFormat":
                return FORMATS[value]
            if isinstance(value, kw.DType):
                return getattr(torch, value.name)
            if isinstance(value, kw.Device):
                return torch.device("cpu")
            return mapped(lambda x: ... if isinstance(x, np.ndarray) else x, value)

        self.args = list(map(converted, types, case.args))
        self.kwargs = {name: converted(name, value) for name, value in case.kwargs.items()}

    def forward(self, *tensors):
        remaining = list(tensors)
        args, kwargs = mapped(lambda x: remaining.pop(0) if x is ... else x, (self.args, self.kwargs))
        results = leaves(self.op(*args, **kwargs), torch.Tensor)
        return [*results, args[1] * 1] if self.writes else results


def assert_agrees(case, run):
    expected, expected_gradients = case.direct()
    tensors = [torch.tensor(each) for each in leaves((case.args, case.kwargs), np.ndarray)]
    results = run(*(each.requires_grad_(case.kind != "writer") for each in tensors))
    torch.testing.assert_close(list(results), list(map(torch.tensor, expected)), rtol=1e-13, atol=0)
    if expected_gradients is not None:
        gradients = torch.autograd.grad(results[0].square().sum(), tensors)
        torch.testing.assert_close(list(gradients), list(map(torch.tensor, expected_gradients)), rtol=1e-12, atol=0)


@pytest.mark.parametrize("seed", range(8 * len(TYPES)))
def test_eager(lib, seed):
    case = generate(lib, seed)
    assert_agrees(case, Model(case))


@pytest.mark.parametrize("seed", range(2 * len(TYPES)))
def test_compiled(lib, seed):
    torch._dynamo.reset()
    case = generate(lib, seed, TRACED)
    assert_agrees(case, torch.compile(Model(case), fullgraph=True, dynamic=seed % 3 > 0, backend="aot_eager"))


@pytest.mark.parametrize("seed", range(2 * len(TYPES), 4 * len(TYPES)))
def test_exported(lib, seed):
    case = generate(lib, seed, TRACED)
    tensors = tuple(torch.tensor(each) for each in leaves((case.args, case.kwargs), np.ndarray))
    program = torch.export.export(Model(case), tensors)
    if not NOT_SAVED & set(case.types):
        torch.export.save(program, file := io.BytesIO())
        program = torch.export.load(file)
    assert_agrees(case, program.module())
