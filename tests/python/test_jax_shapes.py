"""Symbolic shapes over JAX's own symbolic dimensions, which have no example value to fall back on."""

import subprocess
import sys
from pathlib import Path

import keyway as kw
import pytest
from keyway.shapes import Sizes, StandIn, infer
from shape_cases import builtin_overloads, calls_of, with_symbols

jax = pytest.importorskip("jax")
import keyway.jax  # noqa: E402

core = kw.ops.core


class JaxSizes(Sizes):
    def minimum(self, a, b):
        return jax.core.min_dim(a, b)

    def maximum(self, a, b):
        return jax.core.max_dim(a, b)


def symbols():
    return dict(zip(range(2, 7), jax.export.symbolic_shape("s2, s3, s4, s5, s6"), strict=True))


@pytest.mark.parametrize("name", sorted(set(builtin_overloads()) - {"core::equal", "core::sparse_values"}))
def test_a_symbolic_shape_is_right_or_is_an_error(name):
    agreed = 0
    for overload, args, real in calls_of(name, 100):
        known = symbols()
        try:
            got = infer(
                overload, [], with_symbols(args, lambda size, known=known: known.get(size, size)), sizes=JaxSizes()
            )
        except (kw.Error, jax.errors.InconclusiveDimensionOperation):
            continue
        if not isinstance(real, kw.Error):
            values = {f"s{value}": value for value in known} | {"floordiv": int.__floordiv__, "mod": int.__mod__}
            shape = [eval(str(size).replace("^", "**"), values) for size in got.shape]
            assert (shape, got.dtype) == (list(real.shape), real.dtype), args
            agreed += 1
    assert agreed >= 3


def test_a_meta_kernel_in_python_gives_a_list_of_symbolic_shapes(lib):
    regroup = lib.define("regroup(Tensor[] parts, int[] groups) -> Tensor[]")

    @lib.meta(regroup)
    def _(parts, groups):
        assert isinstance(parts[0], kw.Tensor)
        widths = [sum(part.shape[1] for part, each in zip(parts, groups, strict=True) if each == i) for i in (0, 1)]
        return [core.empty([parts[0].shape[0], width], parts[0].options) for width in widths]

    n, a, b = jax.export.symbolic_shape("n, a, b")
    parts = [StandIn([n, width], kw.int16) for width in (a, b, 3)]
    assert [(each.shape, each.dtype) for each in infer(regroup, [parts, [0, 1, 0]])] == [
        ((n, a + 3), kw.int16),
        ((n, b), kw.int16),
    ]


def test_a_symbolic_size_may_be_given_for_a_float(lib):
    define = lib.op("scale(Tensor x, float by, float[] more) -> Tensor", backend="CPU", shapes="x[n] -> x[n]")
    scale = keyway.jax.expose(define(lambda x, by, more: core.mul(x, by + sum(more))))
    allowed = [jax.export.DisabledSafetyCheck.custom_call(keyway.jax.TARGET)]
    export = jax.export.export(jax.jit(lambda x: scale(x, x.shape[0], [0.5, x.shape[0]])), disabled_checks=allowed)
    exported = export(jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "float32"))
    assert exported.call(jax.numpy.ones(2)).tolist() == [4.5, 4.5]


def test_nothing_is_guessed(plugin_path):
    kw.load_plugin(plugin_path("llm"))
    n, m = jax.export.symbolic_shape("n, m")
    with pytest.raises(kw.NoKernelError, match="llm::softmax has no shape rule"):
        infer("llm::softmax", [StandIn([n], kw.float32)])
    with pytest.raises(kw.ArgumentError, match="n meets m"):
        infer(core.add, [StandIn([n], kw.float32), StandIn([m], kw.float32)])
    with pytest.raises(jax.errors.InconclusiveDimensionOperation):
        infer(core.squeeze, [StandIn([n], kw.float32)])


def test_the_manuals_example():
    example = Path(__file__).parents[2] / "examples/python/symbolic.py"
    assert subprocess.check_output([sys.executable, "-B", example], text=True) == "(batch, length)\n"
