"""Operators with generated schemas in JAX, against the direct call: eager, compiled, batched and exported."""

import numpy as np
import pytest
from generated_ops import TYPES, generate, leaves, mapped

jax = pytest.importorskip("jax")
from keyway.jax import TARGET, expose  # noqa: E402


@pytest.fixture(autouse=True)
def with_64_bits():
    with jax.enable_x64(True):
        yield


def batched(function):
    """Makes the call the second of a batch, whose first has other values."""

    def run(*arrays):
        stacks = [jax.numpy.stack([each + 1, each], -1) for each in arrays]
        return [each[1] for each in jax.vmap(function, -1)(*stacks)]

    return run


def exported(function):
    def run(*arrays):
        export = jax.export.export(
            jax.jit(function), disabled_checks=[jax.export.DisabledSafetyCheck.custom_call(TARGET)]
        )
        return export(*(jax.ShapeDtypeStruct(each.shape, each.dtype) for each in arrays)).call(*arrays)

    return run


@pytest.mark.parametrize("seed", range(4 * len(TYPES)))
def test_values_and_gradients(lib, seed):
    case = generate(lib, seed)
    op, transform = expose(case.op), [lambda function: function, jax.jit, batched, exported][seed // len(TYPES)]

    def model(*arrays):
        remaining = list(arrays)
        args, kwargs = mapped(lambda x: remaining.pop(0) if isinstance(x, np.ndarray) else x, (case.args, case.kwargs))
        return leaves(op(*args, **kwargs), jax.Array)

    def assert_all_close(got, expected):
        for each, wanted in zip(got, expected, strict=True):
            np.testing.assert_allclose(each, wanted, rtol=1e-12, strict=True)

    originals = leaves((case.args, case.kwargs), np.ndarray)
    arrays = list(map(jax.numpy.array, originals))
    expected, expected_gradients = case.direct()
    assert_all_close(transform(model)(*arrays), expected)
    assert_all_close(arrays, originals)
    if expected_gradients is not None:
        gradients = jax.grad(lambda arrays: (transform(model)(*arrays)[0] ** 2).sum())(arrays)
        assert_all_close(gradients, expected_gradients)
