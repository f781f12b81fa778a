"""keyway.jax.expose."""

import inspect
import itertools
import random
from pathlib import Path

import keyway as kw
import numpy as np
import pytest

jax = pytest.importorskip("jax")
import jax.numpy as jnp  # noqa: E402
from keyway.jax import TARGET, expose  # noqa: E402

core = kw.ops.core
X = jnp.arange(1.0, 7).reshape(2, 3) / 4


def assert_close(got, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=2e-5, strict=True), got, expected)


def export(function, *shapes):
    specs = [jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), jnp.float32) for shape in shapes]
    checks = [jax.export.DisabledSafetyCheck.custom_call(TARGET)]
    return jax.export.export(jax.jit(function), disabled_checks=checks)(*specs)


@pytest.fixture
def exp(lib):
    op = lib.op("exp(Tensor x) -> Tensor", backend="CPU", shapes="x[...] -> x[...]")(lambda x: np.exp(x.numpy()))
    lib.derivative(op, reads=["result"])(lambda call: core.mul(call.grad(), call.result()))
    return expose(op)


def test_it_has_the_operators_arguments_defaults_and_overloads(lib):
    scale = expose(lib.op("scale(Tensor x, float by=2, *, int k=1) -> Tensor")(lambda x, by, k: core.mul(x, by * k)))
    assert str(inspect.signature(scale)) == "(x, by=2.0, *, k=1)"
    assert_close([scale(X), jax.jit(scale, static_argnames=["by", "k"])(X, 3, k=2)], [2 * X, 6 * X])
    power = expose("core::pow")
    assert_close([power(X, 2), power(2, X), power(X, X), power.Tensor_Scalar(X, 2)], [X**2, 2**X, X**X, X**2])
    assert_close(expose("core::to")(X, kw.int8), X.astype(jnp.int8))
    assert_close(expose("core::zeros")([2]), jnp.zeros(2))
    with pytest.raises(kw.ArgumentTypeError, match="static_argnames"):
        jax.jit(scale)(X, 3.0)


def test_numbers_and_dtypes_are_taken_as_jax_takes_them():
    square, add = expose("core::square"), expose("core::add")
    assert_close(
        [square(2.0), square(np.float32(2)), expose("core::to")(X, jnp.int8)], [jnp.float32(4)] * 2 + [X.astype("i1")]
    )
    assert_close([add(jnp.uint8(200), 100), jax.jit(add)(jnp.uint8(200), 100)], [jnp.uint8(44)] * 2)


def test_a_composite_may_detach(lib):
    half = expose(lib.op("half(Tensor x) -> Tensor")(lambda x: core.mul(x, kw.detach(x))))
    with jax.checking_leaks():
        assert_close(jax.grad(lambda x: half(x).sum())(X), X)


def test_gradients_through_shard_map(run_python):
    script = """
        import jax, keyway.jax
        jax.config.update("jax_num_cpu_devices", 2)
        mesh = jax.make_mesh((2,), ("i",), axis_types=(jax.sharding.AxisType.Auto,))
        x, w, each, shared = jax.numpy.arange(1.0, 5), jax.numpy.float32(2), jax.P("i"), jax.P()
        for multiply in (jax.numpy.multiply, keyway.jax.expose("core::mul")):
            outer = jax.shard_map(multiply, mesh=mesh, in_specs=(each, shared), out_specs=each)
            slope = jax.grad(lambda x, w: multiply(x, w).sum(), 1)
            inner = jax.shard_map(slope, mesh=mesh, in_specs=(each, shared), out_specs=shared)
            print(*jax.grad(lambda x, w: outer(x, w).sum(), (0, 1))(x, w), jax.jit(inner)(x, w))
    """
    assert run_python(script) == "[2. 2. 2. 2.] 10.0 10.0\n" * 2


TRANSFORMS = {
    "jit": jax.jit,
    "vmap": lambda f: lambda x: jax.vmap(f)(jnp.stack([x, x / 2], 0)).sum(0),
    "scan": lambda f: lambda x: jax.lax.scan(lambda y, _: (f(y) / 8 + x / 2, None), x, length=2)[0],
    "grad": lambda f: jax.grad(lambda x: (f(x) * x).sum() / 4),
    "remat": jax.checkpoint,
}


@pytest.mark.parametrize(
    "names", [*itertools.product(TRANSFORMS, repeat=2), *itertools.permutations(TRANSFORMS, 3)][::2], ids="-".join
)
def test_transforms_nest(exp, names):
    power, square, total = map(expose, ("core::pow", "core::square", "core::sum_to_size"))
    ours = lambda x: power(exp(x / 4), x) / total(square(x), [2, 1])  # noqa: E731
    theirs = lambda x: jnp.exp(x / 4) ** x / (x * x).sum(1, keepdims=True)  # noqa: E731
    for name in ("grad", *names):
        ours, theirs = TRANSFORMS[name](ours), TRANSFORMS[name](theirs)
    with jax.enable_x64(True):
        x = X.astype(jnp.float64) + 1
        np.testing.assert_allclose(ours(x), theirs(x), rtol=1e-8)


USES = {
    "plain": lambda f: f,
    "remat": jax.checkpoint,
    "scan": lambda f: lambda x, w: jax.lax.scan(lambda y, _: (f(y, w), None), x, length=2)[0],
    "cond": lambda f: lambda x, w: jax.lax.cond(x.sum() > 0, f, jnp.add, x, w),
}


@pytest.mark.parametrize("seed", range(4))
def test_a_gradient_does_not_depend_on_those_that_were_taken_before(seed):
    steps = list(itertools.product(USES.values(), [0, 1, (0, 1)]))
    random.Random(seed).shuffle(steps)
    multiply = expose("core::mul")
    for use, argnums in steps:
        got, expected = (
            jax.grad(lambda x, w, f=f: f(x, w).sum(), argnums)(X, X + 2) for f in map(use, (multiply, jnp.multiply))
        )
        assert_close(got, expected)


def test_only_what_the_derivative_reads_is_kept(exp):
    for function, count in [(exp, 1), (lambda x: expose("core::add")(x, x), 0)]:
        assert sum(each.size for each in jax.tree.leaves(jax.vjp(function, X)[1])) == count * X.size


def test_an_unused_result_and_an_argument_that_is_not_differentiated_have_no_effect(lib):
    both = lib.op("both(Tensor x, Tensor y) -> (Tensor, Tensor)")(lambda x, y: (core.mul(x, y), core.pow(x, 0.5)))
    assert_close(jax.grad(lambda x: expose(both)(x, jnp.int32(3))[0].sum())(-X), jnp.full_like(X, 3))


def test_a_number_result_is_an_array_that_the_derivative_can_read(lib):
    define = lib.op("share(Tensor x) -> (Tensor, int)", backend="CPU", shapes="x[*s] -> x[*s], ?")
    share = define(lambda x: (core.mul(x, count := int((x.numpy() > 1).sum())), count))
    lib.derivative(share, reads=[])(lambda call: core.mul(call.grad(), call.result(1)))
    assert_close(jax.jit(expose(share))(X), (2 * X, jnp.int32(2)))
    assert_close(jax.grad(lambda x: expose(share)(x)[0].sum())(X), jnp.full_like(X, 2))
    assert jax.jit(expose("core::equal"))(X, X)


@pytest.mark.parametrize(
    ("rule", "in_axes", "count"),
    [("x[..., d], w[d]", (1, None), 1), ("x[..., d], w[d]", (1, 0), 5), ("x[..., d], w[..., d]", (None, 0), 1)],
)
def test_vmap_passes_a_batch_through_where_the_rule_allows(lib, rule, in_axes, count):
    calls = []
    define = lib.op("weigh(Tensor x, Tensor w) -> Tensor", backend="CPU", shapes=f"{rule} -> x[..., d]")
    op, uniform = expose(define(lambda x, w: calls.append(1) or core.mul(x, w))), np.random.default_rng(0).random
    x, w = uniform((2, 3) if in_axes[0] is None else (2, 5, 3), "f"), uniform(3 if in_axes[1] is None else (5, 3), "f")
    assert_close(jax.vmap(op, in_axes)(x, w), jax.vmap(jnp.multiply, in_axes)(x, w))
    assert len(calls) == count


def test_a_write_gives_the_new_value_and_changes_no_array(lib, plugins):
    add_, x = expose("core::add_"), X + 0
    for run in (lambda f: f, jax.jit):
        assert_close(run(lambda x: (add_(x, x), add_(y := x + 1, y[::-1]), x))(x), (2 * X, X + X[::-1] + 2, X))
        assert_close(run(jax.vmap(add_, (None, 0)))(x[0], x), X[0] + X)
    normalized = expose("llm::rms_norm")(jnp.zeros_like(x), x, jnp.ones(3), 0.0)
    assert_close(normalized, X / jnp.sqrt((X * X).mean(1, keepdims=True)))

    @lib.op("mixed(Tensor(a!) a, Tensor(b!)[] bs, Tensor(c!) c) -> (Tensor(c!), Tensor)")
    def mixed(a, bs, c):
        for value, tensor in enumerate([a, *bs, c]):
            tensor.numpy()[...] = value
        return c, core.square(c)

    lib.meta(mixed)(lambda a, bs, c: (c, core.empty_like(c)))
    assert jax.tree.map(lambda y: y.max().item(), expose(mixed)(x, [x, x], x)) == (3, 9, 0, [1, 2])
    assert_close(x, X)
    with pytest.raises(kw.ArgumentError, match="would resize"):
        expose("core::add")(x, x, out=jnp.zeros(0))
    with pytest.raises(kw.ArgumentError, match="functional form"):
        jax.grad(lambda x: add_(x, 1).sum())(x)


def test_calls_that_are_not_pure_are_neither_dropped_nor_merged(lib):
    seen = []
    note = expose(lib.op("note(Tensor x) -> ()", backend="CPU")(lambda x: seen.append("note")))
    define = lib.op("tick(Tensor x) -> Tensor", backend="CPU", shapes="x[...] -> x[...]", pure=False)
    tick = define(lambda x: seen.append("tick") or core.add(x, len(seen)))
    lib.derivative(tick, reads=[])(lambda call: call.grad())
    tick = expose(tick)

    def model(x):
        note(x)
        tick(x)
        jax.lax.scan(lambda y, _: (y, tick(x)), x, length=3)
        jax.vmap(tick)(jnp.stack([x, x]))
        return tick(x) - tick(x)

    for run in (jax.jit(model), jax.jit(lambda x: jax.value_and_grad(model)(x)[0])):
        seen.clear()
        assert run(jnp.float32(0)) != 0
        jax.effects_barrier()
        assert (seen.count("note"), seen.count("tick")) == (1, 8)


def test_a_loop_with_a_call_that_is_not_pure_has_the_right_gradient(lib):
    ticks = itertools.count(1)
    define = lib.op("tick(Tensor x) -> Tensor", backend="CPU", shapes="x[...] -> x[...]", pure=False)
    tick = expose(define(lambda x: core.add(x, next(ticks))))

    def model(w):
        return jax.lax.scan(lambda y, _: (y * w * tick(jnp.float32(0)), None), jnp.float32(1), length=3)[0]

    assert_close(jax.value_and_grad(model)(jnp.float32(2)), (jnp.float32(48), jnp.float32(72)))
    checkpointed = jax.value_and_grad(jax.checkpoint(model))
    if jax.__version_info__ >= (0, 12, 2):
        assert_close(checkpointed(jnp.float32(2)), (jnp.float32(960), jnp.float32(1440)))
    else:
        with pytest.raises(NotImplementedError, match="Effects"):
            checkpointed(jnp.float32(2))


def test_a_cpp_kernel_writes_into_xlas_buffer_from_its_second_call(helper):
    for _ in range(2):
        result = jax.jit(expose("helper::own_address"))(jnp.zeros(2, jnp.uint32))
    assert np.asarray(result).view(np.uint64) == result.unsafe_buffer_pointer()


def test_a_cache_that_a_kernel_makes_is_not_in_xlas_buffer(helper):
    assert [expose("helper::plus_table")(jnp.ones(1000))[-1] for _ in range(4)] == [11] * 4


def test_results_that_are_views_or_in_another_order_are_right(helper):
    for _ in range(2):
        assert_close(expose("helper::shuffled")(x := X[:, :2]), (x.T + 2, x + 1, x + 1, x))


def test_what_a_kernel_keeps_stays_valid(lib):
    kept, big = [], jnp.arange(100_000.0)
    keep = expose(lib.op("keep(Tensor x, Tensor y) -> ()", backend="CPU")(lambda x, y: kept.extend([x, y.numpy()])))
    jax.jit(lambda x: keep(x + 1, x + 2))(big)
    jax.effects_barrier()
    jax.jit(lambda x: jnp.sort(x - 1) * jnp.sort(x - 2))(big).block_until_ready()
    assert_close([kept[0].numpy(), kept[1]], [big + 1, big + 2])
    assert not kept[1].flags.writeable
    leak = expose(lib.op("leak(Tensor! x) -> ()", backend="CPU")(lambda x: kept.append(x.numpy())))
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"t::leak.*Keep a copy"):
        leak(big).block_until_ready()
    kept.clear()


def test_symbolic_shapes(lib, exp, plugins):
    define = lib.op("head(Tensor x, int k) -> Tensor", backend="CPU", shapes="x[n, d] -> x[min(n, k), d]")
    head, total = expose(define(lambda x, k: x.numpy()[:k].copy())), expose("core::sum_to_size")
    ours = export(lambda x: (head(x, 3), jax.grad(lambda x: (total(exp(x), [x.shape[0], 1]) ** 2).sum())(x)), "b, 3")
    for x in (X, jnp.tile(X, (3, 1))):
        assert_close(ours.call(x), (x[:3], 2 * jnp.exp(x).sum(1, keepdims=True) * jnp.exp(x)))
    with pytest.raises(kw.NoKernelError, match="Give it a rule"):
        export(expose("llm::softmax"), "b, 3")


def test_a_call_in_format_1_still_runs_after_the_operator_gains_an_argument(lib):
    seen = []
    schema = "saved(Tensor x, int? a, bool b, int[] c, float d, complex e, str f, ScalarType g, TensorOptions h"
    lib.op(f"{schema}, int i, float j, int added=7) -> Tensor")(lambda x, *others: seen.append(others) or x)
    text = "1 t::saved 0 t n b 1 l 2 i -3 i 4 f 4602678819172646912 c 0 4607182418800017408 s xc3a9 s x696e7438 o z r"
    call = jax.ffi.ffi_call(TARGET, X)
    assert_close(call(X, jnp.zeros((0, 5)), jnp.float32(1.5), call=text), X)
    assert seen == [(None, True, [-3, 4], 0.5, 1j, "é", kw.int8, kw.TensorOptions(), 5, 1.5, 7)]
    for bad, words in [
        ("2 t::saved 0", "newer Keyway"),
        ("1 t::saved 0 t l 9", "not a call"),
        ("1 t::gone 0", "t::gone"),
    ]:
        with pytest.raises(jax.errors.JaxRuntimeError, match=words):
            call(X, call=bad).block_until_ready()


def test_every_dtype_that_both_have_passes_unchanged():
    with jax.enable_x64(True):
        for dtype in (each for each in vars(kw).values() if isinstance(each, kw.DType) and "x2" not in each.name):
            x = jnp.array([1, 2], dtype.name)
            y = expose("core::clone")(x)
            assert (y.dtype, y.tolist()) == (x.dtype, x.tolist())


def test_nothing_is_narrowed_silently(lib, plugins):
    big = expose(lib.op("big(Tensor x) -> int", backend="CPU", shapes="-> ?")(lambda x: 2**40))
    for call, kind, words in [
        (lambda: expose("vision::nms")(jnp.ones((2, 4)), X[:, 0], 0.5), kw.NoKernelError, "depends on the data"),
        (lambda: expose("core::square")(np.ones(2)), kw.ArgumentTypeError, "float64, which JAX has turned off"),
        (lambda: expose("core::sum_to_size")(jnp.arange(2), []), kw.ArgumentTypeError, "int64, which JAX has turned"),
        (lambda: big(X).block_until_ready(), jax.errors.JaxRuntimeError, "needs int64"),
    ]:
        with pytest.raises(kind, match=words):
            call()


def test_errors_reach_the_caller(lib, plugins):
    def define(name, kernel):
        return expose(lib.op(f"{name}(Tensor x) -> Tensor", backend="CPU", shapes="x[...] -> x[...]")(kernel))

    for call, words in [
        (
            lambda: expose("vision::roi_pool")(X[None, None], jnp.full((1, 5), 9.0), 1, 1),
            "roi_pool: there is no image 9",
        ),
        (lambda: define("fails", lambda x: {}["my key"])(X), "t::fails: KeyError: 'my key'"),
        (lambda: define("lies", lambda x: x.numpy().T)(X), r"t::lies: .* gave float32\[3, 2\].* said float32\[2, 3\]"),
        (lambda: define("writes", core.square_)(X), "read-only"),
        (lambda: jax.grad(lambda x: expose("myop::myop")(x).sum())(X), "myop::myop: it has no derivative"),
    ]:
        with pytest.raises(jax.errors.JaxRuntimeError, match=words):
            call().block_until_ready()
    with pytest.raises(kw.ArgumentError, match="rows of even length"):
        expose("llm::silu_and_mul")(X)
    for schema in ("text(Tensor x) -> str", "any(Any x) -> Tensor", "pair((Tensor, int) x) -> Tensor"):
        with pytest.raises(kw.RegistrationError, match="cannot be exposed"):
            expose(lib.define(schema))


def test_importing_keyway_does_not_import_jax(run_python):
    assert run_python("import sys, keyway; print('jax' in sys.modules)") == "False\n"


def test_the_example_runs(run_python):
    assert run_python((Path(__file__).parents[2] / "examples/python/in_jax.py").read_text())
