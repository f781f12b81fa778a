"""keyway.torch.backend, against the same models in plain PyTorch."""

import copy
import gc
import random as randomness

import keyway as kw
import numpy as np
import pytest

torch = pytest.importorskip("torch")
from keyway.torch import backend, define, expose  # noqa: E402
from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402

core = kw.ops.core


@pytest.fixture(autouse=True)
def chip(plugin_path):
    """The scaffold's backend, which can only allocate and copy."""
    kw.load_plugin(plugin_path("mychip"))
    kw.reset_fallback("mychip")
    torch._dynamo.reset()
    gc.collect()
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def give_kernel(lib, op, change=lambda result: result):
    """Gives the chip a kernel that is as a vendor's might be: its results are contiguous, whatever PyTorch's are."""

    def moved(value, device):
        if isinstance(value, list | tuple):
            return [moved(item, device) for item in value]
        if isinstance(value, kw.Tensor):
            return core.to(core.contiguous(value), device)
        return device if isinstance(value, kw.Device) else value

    def kernel(*args, **kwargs):
        results = define(op)(*moved(args, "cpu"), **{name: moved(each, "cpu") for name, each in kwargs.items()})
        return moved(change(results), "mychip")

    lib.impl(op, "mychip")(kernel)


def compiled(model, device="mychip", **options):
    return torch.compile(model, backend=backend(device), fullgraph=True, **options)


def counts(device="mychip"):
    return {each.op: each for each in kw.fallback_counts(device)}


def give_kernels_for_what_fell_back(lib, keep=lambda op: True):
    for op in counts():
        if op.startswith("aten::") and keep(op):
            give_kernel(lib, op)
    kw.reset_fallback("mychip")


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.cell = nn.Embedding(9, 6), nn.GRUCell(6, 5)

    def forward(self, tokens):
        state = torch.zeros(tokens.shape[0], 5)
        for column in self.embed(tokens).unbind(1):
            state = self.cell(column, state)
        return state.log_softmax(-1), state.argmax(-1), state.topk(2).values


def convolutional():
    layers = [nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.SiLU(), nn.MaxPool2d(2), nn.GroupNorm(2, 4)]
    return nn.Sequential(
        *layers, nn.Upsample(scale_factor=1.5), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, 3)
    )


MODELS = {
    "convolutional": (convolutional, lambda n: torch.randn(n, 3, 8, 8)),
    "channels last": (convolutional, lambda n: torch.randn(n, 3, 8, 8).to(memory_format=torch.channels_last)),
    "attention": (lambda: nn.TransformerEncoderLayer(8, 2, 16, activation="gelu"), lambda n: torch.randn(n, 2, 8)),
    "recurrent": (Recurrent, lambda n: torch.randint(9, (n, 2))),
    "bfloat16": (lambda: nn.Linear(4, 4, dtype=torch.bfloat16), lambda n: torch.randn(n, 9).bfloat16()[:, 1::2]),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_runs_with_no_kernels_with_some_and_with_all_as_its_sizes_change(lib, name):
    make, make_input = MODELS[name]
    model = make().eval()
    run = compiled(model, dynamic=True)
    for keep in (lambda op: len(op) % 2, lambda op: True, None):
        for size in (3, 5):
            x = make_input(size)
            torch.testing.assert_close(run(x), model(x))
        if keep is not None:
            give_kernels_for_what_fell_back(lib, keep)
    assert not [op for op in counts() if op.startswith("aten::")]


STEPS = [
    lambda x, y: x.transpose(0, -1),
    lambda x, y: x.flatten()[1:],
    lambda x, y: x.unsqueeze(0).expand(2, *x.shape).sum(0),
    lambda x, y: x.split(2, -1)[-1],
    lambda x, y: x.repeat_interleave(3, -1).unfold(-1, 2, 1),
    lambda x, y: x[None, ..., None].diagonal(0, 0, -1),
    lambda x, y: torch.cat([x, x.flip(0)]).reshape(2, -1),
    lambda x, y: (1.5 - x) * 2 + y.mean(),
    lambda x, y: torch.add(x, x.sin(), alpha=3) / (x.shape[0] + 1),
    lambda x, y: x.clone().index_fill_(0, torch.tensor([0]), 2.0),
    lambda x, y: x.repeat_interleave(2, 0)[torch.tensor([1, 0])],
    lambda x, y: torch.where(x > 0, x, 0.25).pow(2),
    lambda x, y: (x.double() + (x > 0).long() * 0.5).float(),
    lambda x, y: (x.contiguous().view(torch.int32) & -256).view(torch.float32),
    lambda x, y: torch.complex(x, x + 1).conj().imag,
    lambda x, y: functional.pad(x, (1, 0)).cumsum(-1),
    lambda x, y: torch.cat([x[:0], x]),
    lambda x, y: torch.as_strided_scatter(x.sin(), torch.ones(1), [1], [1], x.numel() // 2),
    lambda x, y: torch.linalg.inv(torch.eye(2) * 9 + x.mean().tanh()),
]


@pytest.mark.parametrize("seed", range(24))
def test_generated_programs_give_pytorchs_values(lib, seed):
    choices = randomness.Random(seed)
    steps = [STEPS[seed % len(STEPS)], *choices.choices(STEPS, k=4)]

    def program(x):
        values = [x]
        for step in steps:
            values.append(step(values[-1], values[len(values) // 2]))
        return values[2:]

    run = compiled(program, dynamic=seed % 2 == 1)
    for start in range(3):
        x = torch.randn(7, 9)[start : start + 3, start : start + 4].t()
        torch.testing.assert_close(run(x), program(x))
        give_kernels_for_what_fell_back(lib, lambda op: choices.random() < 0.6 and op != "aten::_conj")


def test_values_stay_on_the_device_and_are_freed_after_their_last_use(lib):
    give_kernel(lib, "aten::sin")
    give_kernel(lib, "aten::cos")
    x = torch.randn(256, 256)

    def chain(x):
        for _ in range(10):
            x = x.sin().view(-1).cos().view(256, 256)
        return x.exp().sin()

    run = compiled(chain)
    kw.reset_peak_memory("mychip")
    before = kw.memory_stats("mychip").used_bytes
    torch.testing.assert_close(run(x), chain(x))
    assert [(each.op, each.calls, each.bytes_to_cpu, each.bytes_from_cpu) for each in counts().values()] == [
        ("aten::exp", 1, x.nbytes, x.nbytes)
    ]
    assert kw.memory_stats("mychip").peak_used_bytes - before <= 2 * x.nbytes
    assert kw.memory_stats("mychip").used_bytes == before


@pytest.mark.parametrize("frozen_weights", [True, False])
def test_a_weight_crosses_once_and_again_only_if_it_has_changed(lib, frozen_weights):
    give_kernel(lib, "aten::addmm")
    model, chosen = nn.Linear(16, 4), backend("mychip", frozen_weights=frozen_weights)
    run, used = torch.compile(model, backend=chosen), kw.memory_stats("mychip").used_bytes

    def sent_by_a_call(rows=2):
        before, x = chosen.weight_bytes_sent, torch.randn(rows, 16)
        torch.testing.assert_close(run(x), model(x))
        return chosen.weight_bytes_sent - before

    assert [sent_by_a_call(), sent_by_a_call(), sent_by_a_call(rows=3)] == [272, 0, 0]
    model.bias.add_(1)
    assert sent_by_a_call() == 16
    model.weight.data = torch.randn(4, 16)
    assert sent_by_a_call() == 256
    if not frozen_weights:
        model.weight.data[3, 15] = 7
        model.bias.detach().numpy()[0] = 7
        assert [sent_by_a_call(), sent_by_a_call()] == [272, 0]
    model = run = None
    torch._dynamo.reset()
    gc.collect()
    assert kw.memory_stats("mychip").used_bytes == used


def test_a_tensor_of_a_closure_is_a_weight_and_one_that_no_kernel_reads_never_crosses(lib):
    give_kernel(lib, "aten::mm")
    with torch.inference_mode():
        weight, table, chosen = torch.randn(4, 4), torch.randn(9, 4), backend("mychip")
        run, before = torch.compile(lambda i: table[i] @ weight, backend=chosen), chosen.weight_bytes_sent
        for sent in (64, 64, 128):
            torch.testing.assert_close(run(torch.tensor([1, 2])), table[1:3] @ weight)
            assert chosen.weight_bytes_sent - before == sent
            weight.mul_(1 if counts()["aten::index.Tensor"].calls == 1 else 2)


def test_buffers_and_inputs_that_the_model_writes_are_written_back(lib):
    model = nn.Sequential(nn.ReLU(inplace=True), nn.BatchNorm1d(3))
    twin, run = copy.deepcopy(model), compiled(model)
    for _ in range(3):
        x = torch.randn(5, 3)
        torch.testing.assert_close(run(written := x.clone()), twin(x))
        torch.testing.assert_close((written, model.state_dict()), (x, twin.state_dict()))
        give_kernels_for_what_fell_back(lib)


class Attention(nn.Linear):
    def forward(self, x):
        return functional.scaled_dot_product_attention(*super().forward(x).chunk(3, -1), is_causal=True)


@pytest.mark.parametrize("make", [convolutional, lambda: Attention(8, 12)])
def test_training_gives_pytorchs_weights(lib, make):
    model = make()
    twin, x = copy.deepcopy(model), torch.randn(4, 3, 8, 8)
    for run, weights in ((compiled(model), model), (twin, twin)):
        optimizer = torch.optim.SGD(weights.parameters(), lr=0.1, fused=True)
        for _ in range(3):
            optimizer.zero_grad()
            with torch.enable_grad():
                run(x).square().mean().backward()
            optimizer.step()
            give_kernels_for_what_fell_back(lib)
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def gradients(run, model, x):
    with torch.enable_grad():
        return torch.autograd.grad(run(x).abs().square().mul(x.flip(0)).sum(), list(model.parameters()))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_hook_may_change_the_strides_of_saved_tensors(dynamic):
    class Model(nn.Linear):
        def forward(self, x):
            return super().forward(super().forward(x).tanh()) * self.bias.sin().expand(x.shape)

    model, x = Model(4, 4), torch.randn(5, 4)
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.contiguous, lambda saved: saved):
        torch.testing.assert_close(gradients(compiled(model, dynamic=dynamic), model, x), gradients(model, model, x))


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("norm", [lambda: nn.LayerNorm(4), lambda: nn.GroupNorm(2, 4), lambda: nn.BatchNorm1d(4)])
def test_a_kernel_may_give_pytorchs_own_dtype_where_the_trace_has_another(lib, norm, whole):
    for name in ("layer", "group", "batch") if whole else ():
        give_kernel(lib, f"aten::native_{name}_norm_backward")
    model, x = nn.Sequential(nn.Linear(4, 4), norm()), torch.randn(3, 4, 4)
    run = torch.autocast("cpu")(compiled(model))
    on_host = gradients(run, model, x)
    give_kernels_for_what_fell_back(lib)
    with kw.Compare() as compare:
        torch.testing.assert_close(gradients(run, model, x), on_host, rtol=0.02, atol=0.02)
    assert (compare.differences(), compare.calls() > 10) == ([], True)


def test_backward_graphs_with_complex_numbers_and_zeros_that_have_no_memory(lib):
    class Model(nn.Linear):
        def forward(self, x):
            return torch.exp(1j * super().forward(x)).real + super().forward(x).sgn()

    model, x = Model(4, 4), torch.randn(5, 4)
    run = compiled(model)
    for _ in range(2):
        torch.testing.assert_close(gradients(run, model, x), gradients(model, model, x))
        give_kernels_for_what_fell_back(lib, lambda op: op != "aten::_conj")


def test_a_changing_size_wraps_around_in_a_narrow_dtype():
    def program(x):
        return x.shape[0] - x

    x = torch.arange(300).to(torch.uint8)
    torch.testing.assert_close(compiled(program, dynamic=True)(x), program(x))


def test_a_backward_graph_may_be_given_none():
    x, eigenvalues = torch.randn(3, 3, dtype=torch.complex128, requires_grad=True), torch.linalg.eigvals
    with torch.enable_grad():
        runs = (compiled(lambda x: eigenvalues(x)), eigenvalues)
        torch.testing.assert_close(*(torch.autograd.grad(run(x).abs().sum(), x) for run in runs))


@pytest.mark.parametrize("default", [torch.float32, torch.float64])
@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int8, torch.float16, torch.bfloat16, torch.float32])
def test_numbers_and_casts_mean_what_they_do_in_pytorch(dtype, default):
    def program(x):
        cube = x.float() ** 3
        powers = (x**0.3, x**True, 1e5**x, 0.999 ** (x * 18), x.float() * 2**63, torch.div(300, x))
        return *powers, (-cube).to(torch.int8), cube.to(torch.uint8), 256 - (x * 1)

    kw.load_plugin("opencl")
    x = torch.tensor([0.3, 2, 7]).to(dtype)
    torch.set_default_dtype(default)
    try:
        torch.testing.assert_close(compiled(program, "opencl")(x), program(x))
    finally:
        torch.set_default_dtype(torch.float32)


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True)
def test_sizes_and_branches_that_depend_on_the_data(lib):
    def program(x):
        chosen = x[x > 0]
        count = (x > 1).sum().item()
        branch = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))
        return chosen.unsqueeze(0) * 2, x.nonzero().t() + count, branch

    run = compiled(program)
    for shift in (0, -9, 9):
        x = torch.randn(3, 4) + shift
        torch.testing.assert_close(run(x), program(x))
        assert "higher_order::cond" in counts()
        give_kernels_for_what_fell_back(lib)


def test_an_absolute_offset_follows_the_input(lib):
    give_kernel(lib, "aten::sin")
    run, whole = compiled(lambda x: x.as_strided([2], [1], 3).sin()), torch.arange(12.0)
    for start in (1, 2, 5):
        torch.testing.assert_close(run(whole[start : start + 6]), whole[3:5].sin())


def test_core_kernels_and_exposed_operators_serve_their_nodes(plugins, lib):
    kw.load_plugin("opencl")
    kw.reset_fallback("opencl")
    x, cube = torch.rand(3, 4), expose("core::pow")

    def program(x):
        return cube((x.pow(2.5).t().contiguous() ** x.t()).double(), x.t().double()).sqrt()

    torch.testing.assert_close(compiled(program, "opencl")(x), program(x))
    edges = torch.tensor([-torch.inf, -0.0])
    torch.testing.assert_close(compiled(lambda x: x**-0.5, "opencl")(edges), edges**-0.5, equal_nan=True)
    assert counts("opencl").keys() - {"aten::pow.Tensor_Scalar"} <= {"aten::sqrt", "aten::_to_copy"}
    used = []
    lib.impl("core::add.Tensor", "mychip")(lambda a, b: used.append(1) or kw.tensor(2 * x, device="mychip"))
    torch.testing.assert_close(compiled(lambda x: (x + x, torch.add(x, x, alpha=2)))(x), (2 * x, 3 * x))
    assert (used, counts()["aten::add.Tensor"].calls) == ([1], 1)


def test_an_operator_stays_whole_if_the_device_has_its_kernel(lib):
    x = torch.randn(4)
    compiled(lambda x: functional.silu(x))(x)
    assert "aten::sigmoid" in counts()
    kw.reset_fallback("mychip")
    torch._dynamo.reset()
    give_kernel(lib, "aten::silu")
    torch.testing.assert_close(compiled(lambda x: functional.silu(x))(x), functional.silu(x))
    assert counts() == {}


def test_attention_for_inference_is_only_its_parts():
    compiled(Attention(8, 12))(torch.randn(2, 3, 8, 8))
    assert "aten::bmm" in counts()
    assert not [op for op in counts() if "attention" in op]


def test_the_policy_and_trace_see_what_falls_back(lib, capfd):
    lib.impl("aten::sin", "mychip")(lambda x: x)
    run, x = compiled(lambda x: x.sin().cos() + torch.arange(3)), torch.ones(3)
    with kw.Trace() as trace:
        torch.testing.assert_close(run(x), x.cos() + torch.arange(3))
    seen = [(each.op, each.backend, each.fell_back) for each in trace.events() if each.op.startswith("aten::")]
    assert seen[:2] == [("aten::sin", "mychip", False), ("aten::cos", "mychip", True)]
    assert [each.calls for each in counts().values()] == [1, 1, 1]
    kw.set_fallback_policy("mychip", "warn_once")
    run(x), run(x)
    assert capfd.readouterr().err.count("aten::cos has no kernel for mychip") == 1
    kw.set_fallback_policy("mychip", "deny", "aten::cos")
    with pytest.raises(kw.NoKernelError, match=r"aten::cos .* denied"):
        run(x)


def test_compare_names_a_planted_bug_and_its_calls_become_samples(lib):
    model, x = MODELS["attention"][0]().eval(), torch.randn(5, 2, 8)
    run = compiled(model)
    run(x)
    give_kernels_for_what_fell_back(lib)
    with kw.Compare() as compare:
        run(x)
    assert (compare.differences(), compare.calls() > 10) == ([], True)

    give_kernel(lib, "aten::gelu", lambda y: core.mul(y, 1.001))
    with kw.Compare() as compare:
        run(x)
    (found,) = compare.differences()
    assert (found.op, found.backend) == ("aten::gelu", "mychip")
    assert "test_torch_models.py:" in found.kernel
    assert f"Call {found.call}, aten::gelu on mychip" in compare.report()
    assert "aten::gelu" in compare.add_samples(lib)
    result = kw.check("mychip", "aten::*")
    assert {each.op for each in result.failures} == {"aten::gelu"}, str(result)


def test_compare_checks_attention_and_names_the_random_kernels_that_it_leaves_out(lib):
    attention = "aten::_scaled_dot_product_flash_attention_for_cpu"
    give_kernel(lib, attention, lambda results: (core.mul(results[0], 2), results[1]))
    give_kernel(lib, "aten::native_dropout")
    with kw.Compare() as compare:
        compiled(nn.Sequential(Attention(8, 12), nn.Dropout()))(torch.randn(2, 3, 8, 8))
    assert [each.op for each in compare.differences()] == [attention]
    assert "aten::native_dropout is not pure, so it was not compared" in compare.report()


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (lambda x: core.unsqueeze(x, 0), r"returned float32\[1, 3\], but PyTorch's returns float32\[3\]"),
        (lambda x: core.to(x, kw.float64), "returned float64"),
        (lambda x: core.to(x, "cpu"), "on cpu"),
    ],
)
def test_a_result_of_the_wrong_form_is_an_error(lib, kernel, words):
    lib.impl("aten::sin", "mychip")(kernel)
    with pytest.raises(kw.KernelError, match=f"aten::sin.*{words}"):
        compiled(lambda x: x.sin())(torch.ones(3))


def test_a_kernel_may_reuse_its_result_but_not_write_to_its_argument(lib):
    scratch, x = core.empty([3], "mychip"), torch.randn(3)
    lib.impl("aten::sin", "mychip")(lambda x: core.copy_(scratch, np.sin(core.to(x, "cpu").numpy())))
    torch.testing.assert_close(compiled(lambda x: x.sin() - x.exp().sin())(x), x.sin() - x.exp().sin())
    lib.impl("aten::sin", "mychip")(lambda x: core.copy_(x, np.sin(core.to(x, "cpu").numpy())))
    with kw.Compare() as compare:
        compiled(lambda x: x.sin())(x)
    assert "'self', which it must not write" in compare.report()


def test_calls_with_effects_run_in_order_and_writes_are_counted_by_name(lib):
    seen = []
    note = expose(
        lib.op("note(Tensor x) -> (Tensor, int)", backend="CPU", shapes="x[*s] -> x[*s], 1", pure=False)(
            lambda x: (seen.append(x.item()) or core.clone(x), 1)
        )
    )
    square_ = expose("core::square_")

    def program(x):
        note(x)
        y = note(x + 1)[0]
        square_(y)
        return y

    assert (compiled(program)(torch.tensor(2.0)), seen) == (9, [2, 3])
    assert {"t::note", "core::square_"} <= counts().keys()


def test_a_slip_in_the_name_of_an_operator_is_an_error(lib):
    for name in ("aten::adm", "aten::add.tensor"):
        with pytest.raises(kw.NotFoundError, match=name):
            lib.impl(name, "mychip")(print)
        with pytest.raises(kw.NotFoundError, match=name):
            kw.set_fallback_policy("mychip", "deny", name)


def test_what_cannot_run_is_refused():
    with pytest.raises(kw.NotFoundError, match="no device 'nochip'"):
        backend("nochip")
    with pytest.raises(kw.ArgumentError, match="no device mychip:9"):
        backend("mychip:9")
    with pytest.raises(kw.ArgumentError, match="meta"):
        backend("meta")
    with pytest.raises(kw.NotFoundError, match=r"aten::add\.Nothing is not one overload"):
        define("aten::add.Nothing")
    with pytest.raises(Exception, match="must be on the CPU"):
        compiled(lambda x: x.sin())(torch.ones(3, device="meta"))


def test_the_example_plugin_multiplies_any_layout_and_declines_the_rest(plugin_path, capfd):
    kw.load_plugin("opencl")
    plugin = kw.load_plugin(plugin_path("opencl_matmul"))
    kw.reset_fallback("opencl")

    def products(a, b, bias):
        poisoned = torch.addmm(bias * torch.nan, a[0], b[0], beta=0)
        return a @ b, a[1] @ b[1], b.mT @ a.mT, torch.addmm(bias, a[0, :1], b[0], beta=2, alpha=3), poisoned

    run = compiled(products, "opencl")
    for a, b in [
        (torch.randn(2, 3, 4), torch.randn(2, 5, 4).mT),
        (torch.randn(2, 3, 9)[..., 1::2], torch.randn(2, 4, 5)),
    ]:
        with kw.Compare() as compare:
            torch.testing.assert_close(run(a, b, a[0, 0, 0].expand(5)), products(a, b, a[0, 0, 0].expand(5)))
        assert compare.differences() == []
    assert not [op for op in counts("opencl") if "mm" in op]
    kw.set_fallback_policy("opencl", "warn_once", "aten::mm")
    torch.testing.assert_close(compiled(lambda a: a @ a, "opencl")(torch.eye(2).double()), torch.eye(2).double())
    assert "aten::mm has a kernel for OpenCL, but that declined" in capfd.readouterr().err
    plugin.unload()
