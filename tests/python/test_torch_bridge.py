"""keyway.torch.expose."""

import sys
from pathlib import Path

import keyway as kw
import numpy as np
import pytest

torch = pytest.importorskip("torch")
from keyway.torch import expose  # noqa: E402
from torch._dynamo.testing import CompileCounterWithBackend  # noqa: E402

core = kw.ops.core


def random(*shape, grad=False):
    return (torch.rand(shape, dtype=torch.float64) + 0.5).requires_grad_(grad)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch._dynamo.reset()


@pytest.fixture
def plugins(plugin_path):
    return [kw.load_plugin(plugin_path(name)) for name in ("myop", "llm")]


def test_built_in_operators_pass_opcheck():
    x = random(3, 4, grad=True)
    power, square_, transpose = map(expose, ("core::pow", "core::square_", "core::transpose"))
    for op, args, kwargs in [
        (expose(core.square).default, (x.t().detach().requires_grad_(),), {}),
        (power.Tensor_Tensor, (x, random(4, grad=True)), {}),
        (power.Tensor_Scalar, (x, 2.5), {}),
        (power.Scalar, (2, x), {}),
        (power.Tensor_Scalar_out, (random(4), 3), {"out": random(4)}),
        (square_.default, (random(2, 3),), {}),
        (transpose.default, (x, 0, 1), {}),
        (expose("core::sum_to_size").default, (x, [3, 1]), {}),
        (expose("core::mul").Tensor, (torch.arange(4), random(3, 1)), {}),
    ]:
        assert set(torch.library.opcheck(op, args, kwargs).values()) == {"SUCCESS"}
    assert torch.autograd.gradcheck(power, (x, random(4, grad=True)))
    assert str(square_.default._schema) == "core::square_(Tensor(a0!) input) -> ()"


def test_a_write_needs_no_gradient_and_is_counted():
    square_, x = expose("core::square_"), random(2)
    square_(x)
    assert x._version > 0
    with pytest.raises(kw.ArgumentError, match="functional form"):
        square_(random(2, grad=True) * 1)


def test_a_plugins_operators_write_and_give_several_results(plugins):
    x = random(3, 8).float()
    torch.library.opcheck(expose("llm::rms_norm").default, (torch.zeros(3, 8), x, x[0].clone(), 1e-6))
    quantize = expose("llm::quantize_fp8").default
    # The test of schemas compares with arithmetic, which PyTorch's 8-bit floats lack.
    torch.library.opcheck(quantize, (x,), test_utils=["test_faketensor", "test_aot_dispatch_dynamic"])
    values, scales = quantize(x)
    torch.testing.assert_close(values.float() * scales.view(3, 1), x, rtol=0.07, atol=0)


def test_lists_options_keywords_and_several_results(lib):
    @lib.op
    def mix(
        xs: list[kw.Tensor], k: int, bias: kw.Tensor | None = None, *, scale: kw.Tensor
    ) -> tuple[kw.Tensor, list[kw.Tensor]]:
        total = core.mul(core.mul(xs[0], scale), k)
        return total if bias is None else core.add(total, bias), [core.square(xs[1]), core.to(xs[0], kw.int64)]

    op = expose(mix)
    a, b, unused, scale = (random(3, grad=True) for _ in range(4))
    torch.library.opcheck(op.default, ([a, b], 2), {"scale": scale})
    first, (second, _) = op([a, b, unused], 2, scale=scale)
    gradients = torch.autograd.grad((first + second).sum(), [a, b, unused, scale])
    torch.testing.assert_close(gradients, (2 * scale, 2 * b, 0 * unused, 2 * a))


def test_backward_uses_the_saved_result_and_runs_no_kernel_again(lib):
    calls = []

    @lib.op(backend="CPU")
    def noisy(x: kw.Tensor, *, low: float = 1) -> kw.Tensor:
        calls.append(low)
        return np.asarray(x) * np.random.default_rng().uniform(low, 9, x.shape)

    lib.derivative(noisy)(lambda call: core.mul(call.grad(), core.mul(call.result(), core.pow(call.arg(0), -1))))
    x = random(5, grad=True)
    y = expose(noisy)(x, low=2)
    (gradient,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    torch.testing.assert_close(gradient, y / x)
    assert calls == [2]
    with pytest.raises(kw.NoKernelError, match="second derivative"):
        gradient.sum().backward()


def test_an_operator_with_no_derivative_says_so_in_backward(plugins):
    y = expose("myop::myop").default(random(2, grad=True))
    with pytest.raises(kw.NoKernelError, match=r"myop::myop.*no derivative"):
        y.sum().backward()


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_elementwise_operators_compile_once_for_a_dozen_shapes(lib, plugins, backend, monkeypatch):
    # conda's PyTorch keeps its headers in its own environment, where Inductor does not look from a virtual one.
    monkeypatch.setenv("CPATH", f"{sys.base_prefix}/include")

    @lib.op
    def scale(x: kw.Tensor, by: float = 2) -> kw.Tensor:
        return core.mul(x, by)

    scaled, power, softsign, square_ = map(expose, (scale, "core::pow", "myop::myop", "core::square_"))

    def model(x, row, z):
        square_(z := softsign(z))
        return scaled(power(x.t(), row)) + z.t()

    counter = CompileCounterWithBackend(backend)
    compiled = torch.compile(model, fullgraph=True, backend=counter)
    for rows in range(3, 15):
        args = (random(rows, 40 - rows, grad=True), random(rows), random(rows, 40 - rows))
        got, expected = compiled(*args), model(*args)
        torch.testing.assert_close(got, expected)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), args[0]) for y in (got, expected)))
    assert counter.frame_count == 2  # for the first shape, and then for any


def test_other_shapes_are_compiled_exactly(lib):
    @lib.op
    def head(x: kw.Tensor) -> kw.Tensor:
        return core.clone(core.slice(x, 0, 0, 6))

    op = expose(head)
    compiled = torch.compile(lambda x: torch.zeros(op(x).shape), fullgraph=True, dynamic=True, backend="aot_eager")
    assert [len(compiled(random(size))) for size in (4, 5, 9)] == [4, 5, 6]


def test_sizes_that_happen_to_be_equal_do_not_make_an_operator_elementwise():
    transpose = expose("core::transpose")
    compiled = torch.compile(lambda x: torch.zeros(transpose(x, 0, 1).shape), fullgraph=True, backend="aot_eager")
    assert [compiled(random(*shape)).shape for shape in [(3, 5), (4, 4), (6, 2)]] == [(5, 3), (4, 4), (2, 6)]


@pytest.mark.parametrize("shape", [(2, 3), (0, 3)])
def test_no_result_shares_memory_with_an_argument_or_another_result(lib, shape):
    @lib.op
    def views(x: kw.Tensor) -> tuple[kw.Tensor, kw.Tensor, kw.Tensor, kw.Tensor, kw.Tensor]:
        y = core.square(x)
        return x, core.reshape(x, [-1]), core.slice(y, 1, 1), y, core.expand(y, [2, *x.shape])

    op, x = expose(views).default, random(*shape)
    torch.library.opcheck(op, (x,))
    results, before = op(x), x.clone()
    for result in results:
        result.add_(1)
    torch.testing.assert_close((x, results[3]), (before, before**2 + 1))


def test_a_random_composite_is_an_error_in_backward_and_not_a_wrong_gradient(lib):
    noise = lib.op("noise(int n) -> Tensor", backend="CPU")(lambda n: np.random.default_rng().random(n))
    y = expose(lib.op("jitter(Tensor x) -> Tensor")(lambda x: core.mul(x, noise(x.size))))(random(8, grad=True))
    with pytest.raises(kw.KernelError, match="another result"):
        y.sum().backward()


def test_exposing_again_follows_a_new_definition(lib):
    expose(lib.op("again(Tensor x) -> Tensor")(lambda x: core.add(x, 1)))
    expose(lib.op("again(Tensor x, int k) -> Tensor")(lambda x, k: core.add(x, k)))
    assert torch.ops.t.again(torch.zeros(1), 5).item() == 5


def test_what_cannot_be_exposed_says_why(lib):
    with pytest.raises(kw.RegistrationError, match="no TensorOptions"):
        expose("core::to")
    with pytest.raises(kw.RegistrationError, match="PyTorch already has"):
        expose(lib.define("aten::relu(Tensor self) -> Tensor"))


def test_the_example_runs(run_python):
    assert run_python((Path(__file__).parents[2] / "examples/python/in_pytorch.py").read_text())
