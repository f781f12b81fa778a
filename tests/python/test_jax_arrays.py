"""JAX's arrays as arguments of Keyway's own calls."""

import keyway as kw
import numpy as np
import pytest

jax = pytest.importorskip("jax")
jnp = jax.numpy
core = kw.ops.core


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int32", "float16", "bfloat16", "float32", "complex64"])
@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (2, 3, 4)])
def test_an_array_goes_in_and_comes_back(dtype, shape):
    x = jnp.arange(int(np.prod(shape))).reshape(shape).astype(dtype)
    result = core.mul(x, x)
    assert isinstance(result, jax.Array) and (result.dtype, result.shape) == (x.dtype, shape)
    assert np.array_equal(result, x * x)


def test_any_view_comes_back_with_its_values():
    expected = np.arange(24, dtype=np.float32).reshape(4, 6)
    x = jnp.asarray(expected)
    for result, view in [
        (core.transpose(x, 0, 1), expected.T),
        (core.slice(x, 1, 1, 6, 2), expected[:, 1::2]),
        (core.select(x, 0, 1), expected[1]),
        (core.expand(x, [2, 4, 6]), np.broadcast_to(expected, (2, 4, 6))),
    ]:
        assert isinstance(result, jax.Array) and np.array_equal(result, view)


def test_a_dtype_that_jax_has_turned_off_is_never_narrowed():
    x = jnp.full(4, 2**30, jnp.int32)
    for result, dtype, value in [
        (core.sum_to_size(x, []), kw.int64, 2**32),
        (core.add(jnp.zeros(1), np.array([0.1])), kw.float64, 0.1),
    ]:
        assert (type(result), result.dtype, result.item()) == (kw.Tensor, dtype, value)
    with jax.enable_x64(True):
        total = core.sum_to_size(x, [])
        assert isinstance(total, jax.Array) and total.item() == 2**32


def test_an_array_never_changes(lib):
    x = jnp.ones(64)
    for write in (lambda: core.fill_(x, 5), lambda: core.square(x, out=x), lambda: core.mul_(kw.from_dlpack(x), 5)):
        with pytest.raises(kw.ArgumentError, match="read-only"):
            write()

    state = kw.tensor([1.0] * 64)

    @lib.op("peek(Tensor x) -> Tensor", backend="CPU")
    def peek(x):
        return state

    seen = peek(x)
    core.fill_(state, 5)
    assert x.sum() == seen.sum() == 64


def test_a_tracer_and_a_deleted_array_are_errors():
    for transform in (jax.jit, jax.grad, jax.vmap):
        with pytest.raises(jax.errors.ConcretizationTypeError, match=r"through keyway\.jax\.expose"):
            transform(core.square)(jnp.ones(2))
    x = jnp.ones(2)
    x.delete()
    with pytest.raises((TypeError, RuntimeError)):  # JAX itself refuses to export it
        core.square(x)
