"""keyway.torch.expose: torch.compile, torch.export and AOTInductor."""

import os
import subprocess
import sys

import keyway as kw
import pytest

torch = pytest.importorskip("torch")
from keyway.torch import expose  # noqa: E402
from torch._dynamo.testing import CompileCounterWithBackend  # noqa: E402
from torch_support import random  # noqa: E402

core = kw.ops.core


@pytest.fixture(autouse=True)
def fresh_compiler(monkeypatch):
    # conda's PyTorch keeps its headers in its own environment, where Inductor does not look from a virtual one.
    monkeypatch.setenv("CPATH", f"{sys.base_prefix}/include")
    torch._dynamo.reset()


def module_of(function):
    return type("Model", (torch.nn.Module,), {"forward": lambda self, x: function(x)})()


def exported(function, x):
    """For any size of the first dimension."""
    return torch.export.export(module_of(function), (x,), dynamic_shapes=({0: torch.export.Dim("n")},))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_elementwise_operators_compile_once_for_a_dozen_shapes(lib, plugins, backend):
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


def detections(count):
    """Rows of an image's number and a box."""
    corners = torch.rand(count, 2) * 4
    return torch.cat([torch.zeros(count, 1), corners, corners + 2], 1)


def detector():
    nms, pool, image = expose("vision::nms"), expose("vision::roi_pool"), torch.rand(1, 2, 6, 6)
    return lambda rois: pool(image, rois[nms(rois[:, 1:], rois[:, 2], 0.3)], 2, 3).sum(0) / rois.shape[0]


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_rule_gives_one_compilation_for_all_sizes_even_those_from_data(plugins, backend):
    model, counter = detector(), CompileCounterWithBackend(backend)
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=counter)
    program = exported(model, detections(7)).module()
    for count in range(7, 40, 3):
        rois = detections(count)
        torch.testing.assert_close([compiled(rois), program(rois)], [model(rois)] * 2)
    assert counter.frame_count == 1


def test_the_example_operators_pass_opcheck(plugins):
    rois, x = detections(5), torch.rand(3, 8)
    for name, args in [
        ("vision::nms", (rois[:, 1:], rois[:, 2], 0.3)),
        ("vision::roi_pool", (random(1, 2, 6, 6, grad=True), rois, 2, 3)),
        ("vision::roi_pool_backward", (random(5, 2, 2, 3, grad=True), rois, 1, 6, 6)),
        ("llm::softmax", (x.t(),)),
        ("llm::silu_and_mul", (x,)),
        ("myop::myop", (x,)),
    ]:
        assert set(torch.library.opcheck(expose(name).default, args).values()) == {"SUCCESS"}


def test_ints_and_scalars_may_change(lib):
    define = lib.op("first(Tensor x, int k) -> Tensor", backend="CPU", shapes="x[n] -> x[min(n, k)]")
    first, power = expose(define(lambda x, k: x.numpy()[:k].copy())), expose("core::pow")
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(lambda x, k: power(first(x, k), k).mean(), fullgraph=True, dynamic=True, backend=counter)
    for k in range(2, 14):
        torch.testing.assert_close(compiled(x := random(20 - k), k), (x[:k] ** k).mean())
    assert counter.frame_count == 1


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor", "export"])
def test_a_guess_about_a_meta_kernel_in_cpp_is_checked_when_the_code_runs(helper, backend):
    def prepared(function):
        if backend == "export":
            return exported(function, random(5, grad=True)).module()
        return torch.compile(function, fullgraph=True, dynamic=True, backend=counter)

    counter, op = None if backend == "export" else CompileCounterWithBackend(backend), expose("helper::first_512")
    mean = prepared(lambda x: (y := op(x)).sum() / y.shape[0])
    for size in (5, 9, 300):
        torch.testing.assert_close(mean(x := random(size, grad=True)), x.mean())
    assert counter is None or counter.frame_count == 1
    with pytest.raises((kw.ArgumentError, AssertionError), match=r"Give it a shape rule|expected size"):
        mean(random(600, grad=True))
    if counter is not None:
        torch._dynamo.reset()
        expose("helper::first_512", symbolic=False)
        mean = prepared(lambda x: (y := op(x)).sum() / y.shape[0])
        assert [mean(torch.ones(size)).item() for size in (5, 600)] == [1, 1]


def test_a_guess_serves_a_batch_of_one_vmap_and_sizes_from_data(plugins):
    softmax, x = expose("llm::softmax"), torch.rand(6, 3, 4)
    torch.testing.assert_close(exported(softmax, x).module()(x[:1]), x[:1].softmax(-1))
    batched = torch.compile(lambda x: torch.vmap(softmax)(x), fullgraph=True, backend="aot_eager")
    masked = torch.compile(lambda x: softmax(y := x[x[:, 0, 0] > 0]) * y, fullgraph=True, backend="aot_eager")
    for each in (x, x[:, :2], x[:, :, :3]):
        torch.testing.assert_close([batched(each), masked(each)], [each.softmax(-1), each.softmax(-1) * each])


@torch._dynamo.config.patch(compiled_autograd=True)
def test_compiled_autograd():
    multiply, x = expose("core::mul"), random(3, grad=True)
    y = multiply(x, x).sum()
    torch.compile(lambda: y.backward(), backend="aot_eager")()
    torch.testing.assert_close(x.grad, 2 * x)


@pytest.mark.parametrize("type_text", ["int", "int[]", "float"])
def test_a_number_from_a_meta_kernel_is_not_trusted(lib, type_text):
    wrap = {"int": int, "int[]": lambda n: [int(n)], "float": float}[type_text]
    count = lib.op(f"count(Tensor x) -> (Tensor, {type_text})", backend="CPU")(lambda x: (x, wrap(x.numpy().sum())))
    lib.meta(count)(lambda x: (core.empty_like(x), wrap(0)))
    op = expose(count)

    def model(x):
        y, n = op(x)
        return y + (n[0] if type_text == "int[]" else n)

    compiled = torch.compile(model, fullgraph=type_text != "float", backend="aot_eager")
    assert [compiled(torch.full([2], value))[0] for value in (1.0, 2.0)] == [3, 6]
    if type_text == "float":
        torch._dynamo.reset()
        with pytest.raises(Exception, match="could be a tensor instead"):
            torch.compile(model, fullgraph=True, backend="aot_eager")(torch.ones(2))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_calls_that_are_not_pure_are_neither_dropped_nor_merged(lib, backend):
    seen = []
    note = expose(lib.op("note(Tensor x) -> ()", backend="CPU")(lambda x: seen.append(x.item())))
    define = lib.op("tick(Tensor x) -> Tensor", backend="CPU", shapes="x[...] -> x[...]", pure=False)
    tick = define(lambda x: seen.append("tick") or core.add(x, len(seen)))
    lib.derivative(tick)(lambda call: call.grad())
    stamp = lib.op("stamp(Tensor! x) -> ()", backend="CPU", pure=False)(
        lambda x: seen.append("stamp") or (core.add_(x, len(seen)) and None)
    )
    tick, stamp = expose(tick), expose(stamp)

    def model(x):
        note(x)
        tick(x)
        note(x + 1)
        return tick(x) - tick(x)

    y = torch.compile(model, fullgraph=True, backend=backend)(torch.ones(1, requires_grad=True))
    y.backward()
    assert (y, seen) == (-1, [1, "tick", 2, "tick", "tick"])

    def stamped(x):
        stamp(x + 1)
        stamp(a := x + 1)
        stamp(b := x + 1)
        return a - b

    assert torch.compile(stamped, fullgraph=True, backend=backend)(torch.ones(1)) == -1
    assert seen[5:] == ["stamp"] * 3


def test_overlapping_writes_of_a_call_that_is_not_pure_are_refused(lib):
    define = lib.op("bump(Tensor(a!) a, Tensor(b!) b) -> ()", backend="CPU", pure=False)
    bump = expose(define(lambda a, b: core.add_(a, 1) and core.add_(b, 2) and None))

    def model(x, start):
        y = x + 1
        bump(y[:1], y[start:])
        return y

    run = torch.compile(model, fullgraph=True, backend="aot_eager", dynamic=False)
    assert run(torch.zeros(2), 1).tolist() == [2, 3]
    with pytest.raises(Exception, match=r"t::bump .* may overlap"):
        run(torch.ones(2), 0)
    with pytest.raises(Exception, match="may overlap"):
        torch.compile(lambda x: bump((y := x + 1)[1:], y.view(torch.int16)[2:]), backend="aot_eager")(torch.ones(2))


def test_a_derivative_that_comes_after_expose_changes_the_key_of_pytorchs_cache(lib):
    op = lib.op("late(Tensor a, Tensor b) -> Tensor", backend="CPU", shapes="a[n], b[n] -> a[n]")(
        lambda a, b: core.add(a, b)
    )
    late, tags = expose(op), []

    def note_tag(module, inputs):
        tags.append(torch.compiler.config.cache_key_tag)
        return module

    for constant in ([], ["b"]):
        lib.derivative(op, constant=constant)(lambda call: [call.grad(), call.grad()])
        torch._dynamo.reset()
        torch.compile(lambda x: late(x, x), backend=note_tag)(torch.ones(2))
    assert tags[0] != tags[1]


def test_a_changed_rule_changes_the_key_of_pytorchs_cache(lib):
    op, tags = lib.define("ruled(Tensor x) -> Tensor"), []
    for rule in ("x[n] -> x[n]", "x[n] -> x[2 * n]", "x[n] -> x[n]"):
        lib.shapes(op, rule)
        expose(op)
        tags.append(torch.compiler.config.cache_key_tag)
    assert tags[0] == tags[2] != tags[1]


def test_a_cpp_program_runs_an_aotinductor_package(plugins, plugin_path, tmp_path):
    model, rois = detector(), detections(30)
    package = torch._inductor.aoti_compile_and_package(exported(model, rois[:7]), package_path=str(tmp_path / "a.pt2"))
    command = [f"{os.environ['KEYWAY_BUILD']}/bin/run_package", plugin_path("vision"), package]
    done = subprocess.run(command, input=" ".join(map(str, rois.flatten().tolist())), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    torch.testing.assert_close(torch.tensor(list(map(float, done.stdout.split()))), model(rois).flatten())
