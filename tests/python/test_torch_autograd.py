"""keyway.torch.expose: gradients and torch.func."""

import keyway as kw
import numpy as np
import pytest
from generated_ops import leaves

torch = pytest.importorskip("torch")
from keyway.torch import expose  # noqa: E402
from torch_support import TRACED, random  # noqa: E402

core = kw.ops.core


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
    torch.testing.assert_close(torch.autograd.grad(gradient.sum(), x), (0 * x,))  # since y is proportional to x


def test_an_operator_with_no_derivative_says_so_in_backward(plugins):
    y = expose("myop::myop").default(random(2, grad=True))
    with pytest.raises(kw.NoKernelError, match=r"myop::myop.*no derivative"):
        y.sum().backward()


def test_a_random_composite_is_an_error_in_backward_and_not_a_wrong_gradient(lib):
    noise = lib.op("noise(int n) -> Tensor", backend="CPU")(lambda n: np.random.default_rng().random(n))
    y = expose(lib.op("jitter(Tensor x) -> Tensor")(lambda x: core.mul(x, noise(x.size))))(random(8, grad=True))
    with pytest.raises(kw.KernelError, match="another result"):
        y.sum().backward()


def test_a_composite_that_rounds_unlike_the_cpus_kernel_is_not_taken_for_random(lib):
    op = lib.op("rough(Tensor x) -> Tensor")(lambda x: core.add(core.add(x, 1e6), -1e6))
    lib.impl(op, "CPU")(lambda x: core.clone(x))
    x = torch.tensor([0.01], requires_grad=True)
    assert torch.autograd.grad(expose(op)(x), x)[0] == 1


@pytest.mark.parametrize(("type_text", "wrap"), [("Tensor[]?", lambda x: [x]), ("Tensor[][]", lambda x: [[], [x]])])
def test_tensors_that_pytorchs_dispatcher_does_not_see_are_right_or_refused(lib, type_text, wrap):
    op = lib.op(f"deep({type_text} xs) -> Tensor")(lambda xs: core.square(leaves(xs, kw.Tensor)[0]))
    deep, x = expose(op), random(3, grad=True)

    def loss(x):
        return (deep(wrap(x)) + x).sum()

    torch._dynamo.reset()
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    for run in (loss, compiled) if type_text in TRACED else (loss,):
        torch.testing.assert_close(torch.autograd.grad(run(x), x)[0], 2 * x + 1)
    assert deep(wrap(torch.tensor(1 + 2j).conj())) == -3 - 4j
    for transform in (torch.func.grad, torch.func.jacfwd, torch.vmap):
        with pytest.raises(kw.ArgumentError, match=r"t::deep .* cannot follow"):
            transform(loss)(x)
    with pytest.raises(kw.ArgumentError, match="cannot follow"):
        torch.func.grad(lambda factor: factor * loss(x))(torch.ones(()))
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(kw.NoKernelError, match="forward-mode"):
        loss(forward_ad.make_dual(x.detach(), x.detach()))
    with pytest.raises(kw.RegistrationError, match="autocast does not see"):
        expose(op, autocast="lower")

    written = type_text.replace("Tensor", "Tensor(a!)")
    fill = lib.op(f"fill({written} xs) -> ()")(lambda xs: core.fill_(leaves(xs, kw.Tensor)[0], 2) and None)
    expose(fill)(wrap(y := torch.ones(1)))
    assert (y, y._version) == (2, 1)
    with torch.inference_mode():
        torch.ops.t.fill(wrap(y))
    assert y._version == 2


def test_a_write_in_inference_mode_is_counted_under_a_mode_too():
    x = torch.ones(1)
    with torch.inference_mode(), torch.device("cpu"):
        expose("core::square_")(x)
    assert x._version > 0


def test_a_list_of_lists_as_a_result_has_a_gradient_but_not_under_torch_func(lib):
    deep, x = expose(lib.op("deeper(Tensor x) -> Tensor[][]")(lambda x: [[core.square(x)]])), random(grad=True)
    torch.testing.assert_close(torch.autograd.grad(deep(x)[0][0], x)[0], 2 * x)
    with pytest.raises(kw.ArgumentError, match="cannot follow"):
        torch.func.grad(lambda x: deep(x)[0][0])(x)


def test_a_composite_that_is_not_pure_needs_a_derivative(lib):
    y = expose(lib.op("noisy(Tensor x) -> Tensor", pure=False)(core.square))(random(2, grad=True))
    with pytest.raises(kw.KernelError, match="Give it a derivative"):
        y.sum().backward()


def define_exp(lib, derivative):
    exp = lib.op("exp(Tensor x) -> Tensor", backend="CPU", shapes="x[...] -> x[...]")(lambda x: np.exp(x.numpy()))
    lib.derivative(exp, reads=["result"])(derivative)
    return expose(exp)


@pytest.fixture
def exp(lib):
    return define_exp(lib, lambda call: core.mul(call.grad(), call.result()))


ROIS = [[0, 0, 0, 3, 3], [1, 0.5, 1, 4, 2.5]]


def test_gradients_of_any_order(exp, plugins):
    pool, rois = expose("vision::roi_pool"), torch.tensor(ROIS, requires_grad=True)
    for function, args in [
        (exp, (random(3, grad=True),)),
        (expose("core::square"), (random(3, grad=True),)),
        (expose("core::pow"), (random(2, 3, grad=True), random(3, grad=True))),
        (lambda x: torch.ops.core.pow(x, x) + torch.ops.core.pow(x, 3), (random(2, grad=True),)),
        (lambda x: pool(x, rois, 2, 1) ** 2, (random(2, 1, 3, 4, grad=True),)),
    ]:
        assert torch.autograd.gradcheck(function, args)
        assert torch.autograd.gradgradcheck(function, args)
    grad, x = torch.func.grad, torch.tensor(0.5, dtype=torch.float64)
    torch.testing.assert_close(grad(grad(grad(lambda x: exp(2 * x))))(x), 8 * (2 * x).exp())


def test_a_derivative_that_reads_memory_has_no_second_derivative(lib):
    exp = define_exp(lib, lambda call: call.grad().numpy() * call.result().numpy())
    x = random(2, grad=True)
    (slope,) = torch.autograd.grad(exp(x).sum(), x, create_graph=True)
    torch.testing.assert_close(slope, x.exp())
    with pytest.raises(kw.NoKernelError, match="second derivative"):
        slope.sum().backward()


def test_only_what_the_derivative_reads_is_saved_and_checked(exp, plugins):
    x, rois = random(2, 1, 3, 4, grad=True) * 1, torch.tensor(ROIS)
    for call, read in [
        (lambda: exp(x), lambda y: [y]),
        (lambda: expose("core::add")(x, x), lambda y: []),
        (lambda: expose("core::square")(x), lambda y: [x]),
        (lambda: expose("vision::roi_pool")(x, rois, 1, 1), lambda y: [rois]),
    ]:
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t, saved=saved: saved.append(t.data_ptr()), id):
            y = call()
        assert saved == [each.data_ptr() for each in read(y)]
    y = exp(x)
    x.add_(1)
    y.sum().backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.relu_().sum().backward()


def test_an_argument_that_changes_after_the_call_does_not_change_the_gradient(lib):
    op = expose(lib.op("scale(Tensor x, int[] ks, float k) -> Tensor")(lambda x, ks, k: core.mul(x, ks[0] * k)))
    x, ks, k = random(1, grad=True), [2], torch.tensor(3.0)
    y = op(x, ks, k)
    ks[0] = k[()] = 0
    assert torch.autograd.grad(y, x)[0] == 6


def test_a_derivative_may_come_after_expose(lib):
    double = lib.op("double(Tensor x) -> Tensor", backend="CPU")(lambda x: core.mul(x, 2))
    op, x = expose(double), random(1, grad=True)
    early = op(x)
    lib.derivative(double)(lambda call: core.mul(call.grad(), core.mul(call.result(), core.pow(call.arg(0), -1))))
    torch.testing.assert_close(torch.autograd.grad(op(x), x)[0].item(), 2.0)
    with pytest.raises(kw.ArgumentError, match="changed since the forward pass"):
        early.backward()


def test_unused_results_and_zeros_with_no_memory(lib):
    three = lib.op("three(Tensor x) -> (Tensor, Tensor, Tensor)")
    op = expose(three(lambda x: (core.square(x), core.pow(x, 0.5), core.to(x, kw.float8_e4m3fn))))
    x = torch.tensor([0.0, -1.0], requires_grad=True)
    assert torch.autograd.grad(op(x)[0].sum(), x)[0].tolist() == [0, -2]
    assert torch.autograd.grad(op(x)[0].sgn().sum(), x)[0].tolist() == [0, 0]


def test_a_composites_result_may_come_only_from_an_argument_that_needs_no_gradient(lib):
    op = expose(lib.op("two(Tensor x, Tensor y) -> (Tensor, Tensor)")(lambda x, y: (core.square(x), core.square(y))))
    x = random(1, grad=True)
    torch.testing.assert_close(torch.autograd.grad(sum(op(x, random(1))), x), (2 * x,))


def test_an_optional_result_may_be_none(lib):
    nothing = expose(lib.op("nothing(Tensor x) -> Tensor?")(lambda x: None))
    assert torch.func.grad(lambda x: (nothing(x) or x).sum())(random(1)) == 1


def test_reverse_mode_transforms_agree_with_pytorchs_own(exp):
    func, power, x, w = torch.func, expose("core::pow"), random(3, 2), random(2, grad=True)
    ours, theirs = (lambda x: power(exp(x), w).sum()), (lambda x: (x.exp() ** w).sum())
    for transform in [
        func.grad,
        lambda f: func.vmap(func.grad(f)),
        lambda f: func.grad(lambda x: func.vmap(f)(x).sum()),
        lambda f: func.jacrev(func.jacrev(f)),
        lambda f: lambda x: func.vjp(f, x)[1](torch.tensor(2.0).double())[0],
        lambda f: func.functionalize(func.grad(f)),
        lambda f: lambda x: torch.utils.checkpoint.checkpoint(f, x, use_reentrant=False),
    ]:
        got, expected = transform(ours)(x), transform(theirs)(x)
        torch.testing.assert_close(got, expected)
        torch.testing.assert_close(*(torch.autograd.grad(each.sum(), w) for each in (got, expected)))
    compiled = torch.compile(func.grad(ours), fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(x), func.grad(theirs)(x))


def test_a_tensor_that_outlives_a_transform_keeps_its_gradient():
    w, escaped = random(1, grad=True), []
    torch.func.grad(lambda x: escaped.append(w * 1) or x.sum())(random(1))
    torch.testing.assert_close(torch.autograd.grad(expose("core::square")(escaped[0]), w), (2 * w,))


def test_forward_mode_is_an_error(exp, plugins):
    x, square_, forward_ad = random(2), expose("core::square_"), torch.autograd.forward_ad
    for function in (exp, expose("myop::myop"), torch.func.vmap(exp), lambda x: square_(x := x * 1) or x):
        with pytest.raises(kw.NoKernelError, match="forward-mode"):
            torch.func.jacfwd(function)(x)
        with pytest.raises(kw.NoKernelError, match="forward-mode"), torch.no_grad(), forward_ad.dual_level():
            function(forward_ad.make_dual(x, x))
    with pytest.raises(kw.NoKernelError, match="forward-mode"):
        torch.func.hessian(lambda x: exp(x).sum())(x)
    torch.testing.assert_close(torch.func.jvp(lambda y: y * exp(x), (x,), (x,))[1], x * x.exp())


@pytest.mark.parametrize(
    ("rule", "in_dims", "count"),
    [("x[..., d], w[d]", (1, None), 1), ("x[..., d], w[d]", (1, 0), 5), ("x[..., d], w[..., d]", (None, 0), 1)],
)
def test_vmap_passes_a_batch_through_where_the_rule_allows(lib, rule, in_dims, count):
    calls = []
    define = lib.op("weigh(Tensor x, Tensor w) -> Tensor", backend="CPU", shapes=f"{rule} -> x[..., d]")
    op = expose(define(lambda x, w: calls.append(1) or core.mul(x, w)))
    x, w = random(2, 3) if in_dims[0] is None else random(2, 5, 3), random(3) if in_dims[1] is None else random(5, 3)
    torch.testing.assert_close(torch.vmap(op, in_dims)(x, w), torch.vmap(torch.mul, in_dims)(x, w))
    assert len(calls) == count


def test_vmap_keeps_dtypes_writes_batches_and_refuses_what_it_cannot_do(lib, plugins):
    multiply, square_, x = expose("core::mul"), expose("core::square_"), random(3, 2)
    assert torch.vmap(multiply, (0, None))(random(3), torch.ones(2)).dtype == torch.float32
    torch.vmap(lambda row: square_(row) or row, 1)(y := x.clone())
    torch.testing.assert_close(y, x**2)
    noise = expose(lib.op("noise(Tensor x) -> Tensor", pure=False)(lambda x: np.random.default_rng().random(x.shape)))
    assert torch.vmap(noise, randomness="different")(x).unique().numel() == 6
    noise_ = expose(
        lib.op("noise_(Tensor! x) -> ()", pure=False)(
            lambda x: core.copy_(x, np.random.default_rng().random(x.shape)) and None
        )
    )
    boxes = torch.tensor([[[0, 0, 1, 1.0], [0, 0, 1, 1]], [[0, 0, 1, 1], [2, 2, 3, 3]]])
    for call, words in [
        (lambda: torch.vmap(noise)(x), "not pure"),
        (lambda: torch.vmap(lambda row: noise_(row) or row, randomness="same")(x), "not pure"),
        (lambda: torch.vmap(lambda row: noise_(y) or row, randomness="different")(x), "no batched argument"),
        (lambda: torch.vmap(lambda row: noise(y), randomness="different")(x), "no batched argument"),
        (lambda: torch.vmap(lambda row: expose("core::add_")(y[0], row) or row)(x), "not batched"),
        (lambda: torch.vmap(expose("vision::nms"), (0, None, None))(boxes, torch.ones(2), 0.5), "differ"),
    ]:
        with pytest.raises(kw.ArgumentError, match=words):
            call()


def test_the_examples_train_a_model_to_the_same_loss_as_pytorch(plugins):
    pool, power, rois = (
        expose("vision::roi_pool"),
        expose("core::pow"),
        torch.tensor([[i, 0, 0, 4, 4.0] for i in range(8)]),
    )

    def train(pooled, raised):
        torch.manual_seed(0)
        images, labels = torch.randn(8, 1, 6, 6), torch.randn(8, 1)
        convolve, head = torch.nn.Conv2d(1, 3, 3), torch.nn.Linear(12, 1)
        optimizer, losses = torch.optim.SGD([*convolve.parameters(), *head.parameters()], lr=0.1), []
        for _ in range(40):
            optimizer.zero_grad()
            loss = raised(head(pooled(convolve(images)).tanh().flatten(1)) - labels, 2).mean()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return losses

    expected = train(torch.nn.AvgPool2d(2), torch.pow)
    assert expected[-1] < expected[0] / 2
    for pooled in (plain := lambda x: pool(x, rois, 2, 2), torch.compile(plain, fullgraph=True, backend="aot_eager")):
        torch.testing.assert_close(train(pooled, power), expected, rtol=1e-4, atol=0)
