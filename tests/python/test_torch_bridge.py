"""keyway.torch.expose: calls, memory, threads and errors."""

import itertools
import sys
from pathlib import Path

import keyway as kw
import numpy as np
import pytest

torch = pytest.importorskip("torch")
from keyway.torch import expose  # noqa: E402
from torch_support import random  # noqa: E402

core = kw.ops.core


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


def test_exposing_again_follows_a_new_definition(lib):
    expose(lib.op("again(Tensor x) -> Tensor")(lambda x: core.add(x, 1)))
    expose(lib.op("again(Tensor x, int k) -> Tensor")(lambda x, k: core.add(x, k)))
    assert torch.ops.t.again(torch.zeros(1), 5).item() == 5


def test_what_cannot_be_exposed_says_why(lib):
    for op, words in [
        ("core::to", "no TensorOptions"),
        ("core::as_strided", "core::as_strided cannot be exposed"),
        ("core::resize_", "core::resize_ cannot be exposed"),
        (lib.define("aten::relu(Tensor self) -> Tensor"), "PyTorch already has"),
        (lib.define("kind(Tensor x) -> ScalarType"), "t::kind cannot be exposed.* ScalarType result"),
        (lib.define("pair(Tensor x, (int, int) p) -> Tensor"), r"no \(int, int\)"),
        (lib.define("limit(Tensor x, float? top=inf) -> Tensor"), "t::limit cannot be exposed"),
    ]:
        with pytest.raises(kw.RegistrationError, match=words):
            expose(op)
    assert not hasattr(torch.ops.t, "kind")


def test_a_call_runs_no_python_but_that_of_torch_ops(plugins):
    softmax, x, files = expose("llm::softmax").default, torch.ones(2, 3), []
    softmax(x)
    sys.setprofile(lambda frame, event, arg: event == "call" and files.append(Path(frame.f_code.co_filename).name))
    softmax(x)
    sys.setprofile(None)
    assert files == ["_ops.py"]


@pytest.mark.parametrize("more", [(), (2,)], ids=["native", "packed"])
def test_a_result_is_in_pytorchs_memory_with_no_copy(lib, more):
    addresses = []

    def kernel(x, *unused):
        results = [core.square(x), core.reshape(core.square(x), [-1]), core.resize_(core.empty([0]), [40])]
        addresses[:] = [each.numpy().ctypes.data for each in results]
        return results

    results = expose(lib.op(f"fresh(Tensor x{', Scalar k' * len(more)}) -> Tensor[]")(kernel))(random(2, 3), *more)
    assert [each.data_ptr() for each in results] == addresses
    assert [each.shape for each in results] == [(2, 3), (6,), (40,)]
    for each in results:
        each.resize_(1000).untyped_storage().resize_(0)


def test_a_result_that_the_kernel_keeps_is_copied_and_an_argument_that_it_keeps_stays_valid(lib):
    kept = []

    @lib.op(backend="CPU", pure=False)
    def first_seen(x: kw.Tensor) -> kw.Tensor:
        kept.extend([x, core.square(x)])
        return kept[1]

    op, x = expose(first_seen), torch.full([100_000], 3.0)
    op(x).zero_()
    x.data = torch.zeros(100_000)
    assert op(x)[0] == 9
    assert kept[0].numpy()[-1] == 3


def test_pytorchs_thread_count_is_followed(lib, helper):
    threads, square = expose(lib.op("threads() -> int")(kw.get_num_threads)), expose("core::square")
    before, x = (torch.get_num_threads(), kw.get_num_threads()), torch.rand(1 << 20)
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            assert threads() == count
            assert torch.equal(square(x), x * x)
    finally:
        torch.set_num_threads(before[0])
    assert kw.get_num_threads() == before[1]
    fails = lib.op("fails(int i) -> ()")(lambda i: {}[i] if i == 7 else None)
    with pytest.raises(KeyError):
        expose("helper::fan_out")(fails.name, 8)


@pytest.mark.parametrize("grad", [False, True])
def test_errors_keep_their_classes(lib, plugins, grad):
    x = torch.ones(3, requires_grad=grad)
    for call, kind, code in [
        (lambda: expose("llm::silu_and_mul")(x), kw.ArgumentError, "InvalidArgument"),
        (lambda: expose("core::mul")(x, torch.ones(2)), kw.ArgumentError, "ShapeMismatch"),
        (lambda: expose("core::pow")(x.to(torch.float8_e5m2), 2), kw.ArgumentTypeError, "TypeMismatch"),
        (lambda: expose(lib.define("bare(Tensor x) -> Tensor"))(x), kw.NoKernelError, "NoKernel"),
    ]:
        with pytest.raises(kind) as caught:
            call()
        assert isinstance(caught.value, RuntimeError)
        assert caught.value.code == code
    for error in (KeyError("mine"), KeyboardInterrupt()):

        def kernel(*args, error=error):
            raise error

        for schema, more in [("raises(Tensor x) -> Tensor", ()), ("raises_too(Tensor x, Scalar k) -> Tensor", (1,))]:
            with pytest.raises(type(error)) as caught:
                expose(lib.op(schema)(kernel))(x, *more)
            assert caught.value is error


def test_tensors_that_are_not_plain_are_right_or_refused(lib):
    total = expose(lib.op("total(Tensor?[] xs) -> Tensor")(lambda xs: core.add(xs[0], xs[-1])))
    square, square_, z = expose("core::square"), expose("core::square_"), torch.tensor([1 + 2j])
    assert total([z.conj(), None, z]).item() == 2
    assert total([z.conj().imag, torch._efficientzerotensor(1)]).item() == -2
    assert square(z.conj()).item() == -3 - 4j
    assert square(torch.frombuffer(bytearray(b"\0" + np.float32(3).tobytes()), dtype=torch.float32, offset=1)) == 9
    assert square(torch.ones(2, 3, device="meta")).device.type == "meta"
    (freed := torch.ones(8)[4:]).untyped_storage().resize_(0)
    for call, words in [
        (lambda: square_(z.conj()), "conjugated"),
        (lambda: square(torch.eye(2).to_sparse()), "dense"),
        (lambda: square(freed), "does not hold|no memory|null data"),
        (lambda: square(torch.ones(2), out=torch.ones(0)), "grow|resized"),
        (
            lambda: expose(lib.op("cut(Tensor! x) -> ()")(lambda x: core.resize_(x, [1]) and None))(torch.ones(2)),
            "resized",
        ),
    ]:
        with pytest.raises(kw.ArgumentError, match=words):
            call()


def test_the_overload_is_the_one_that_keyway_chooses(lib):
    for name, type_text in [("a", "float"), ("b", "int"), ("c", "Tensor"), ("d", "int[]"), ("e", "bool")]:
        lib.op(f"which.{name}(Tensor x, {type_text} k) -> Tensor")(lambda x, k, name=name: core.add(x, ord(name)))
    which, x = expose("t::which"), torch.zeros(())
    compiled = torch.compile(lambda k: which(x, k), fullgraph=True, dynamic=True, backend="aot_eager")
    for k in (1.5, 5, torch.tensor(2.0), [1], (), True):
        assert which(x, k) == which(k=k, x=x) == compiled(k) == kw.ops.t.which(x, k)
    assert which(x, np.int64(3)) == ord("b")


def test_a_tensor_that_stands_for_a_number_chooses_the_overload_of_its_kind(lib):
    for name, type_text in [("a", "int"), ("b", "float"), ("c", "bool")]:
        lib.op(f"of_kind.{name}(Tensor x, {type_text} k) -> Tensor")(lambda x, k: core.mul(x, k))
    lib.op("of_kind.d(Tensor x, Tensor k, Tensor more) -> Tensor")(lambda x, k, more: more)
    of_kind, x = expose("t::of_kind"), torch.tensor(True)
    for k in (2.5, 3, True):
        torch.testing.assert_close([of_kind(x, torch.tensor(k)), of_kind(x, k=torch.tensor(k))], [x * k, x * k])
    assert of_kind(x, torch.tensor([2.5])) == of_kind(x, np.array(2.5)) == 2.5


def test_the_choice_of_overload_does_not_depend_on_the_call_before(lib):
    for name, type_text in [("a", "float"), ("b", "int[]"), ("c", "str"), ("d", "Tensor"), ("e", "float[]")]:
        lib.op(f"again.{name}(Tensor x, {type_text} k) -> Tensor")(lambda x, k, name=name: core.add(x, ord(name)))
    again, x = expose("t::again"), torch.zeros(())
    for pair in itertools.product([1.5, 2, [1], [1.5], "text", x], repeat=2):
        for k in pair:
            assert again(x, k) == kw.ops.t.again(x, k)
        for k in pair:
            assert again(x, k=k) == kw.ops.t.again(x, k)


def test_the_contexts_layers_see_a_call(lib):
    define = lib.op("wrong(Tensor x, int[2] k) -> Tensor", backend="CPU", shapes="x[n] -> x[n]")
    wrong = expose(define(lambda x, k: core.zeros(k)))
    with kw.Trace() as trace:
        assert wrong(torch.ones(2), 3).shape == (3, 3)
    assert trace.events()[0].op == "t::wrong"
    with kw.include("Verify"), pytest.raises(kw.KernelError, match="Verify"):
        wrong(torch.ones(2), 3)


def test_results_that_are_not_tensors(lib):
    values = ([1, 2**62], 0.5, True, "é", [True, -(2**63), 1.5, 2j], None, kw.Device("cpu"))
    schema = "all(Tensor x) -> (Tensor, int[], float, bool, str, Scalar[], Scalar?, Device)"
    y, *others = expose(lib.op(schema)(lambda x: (core.square(x), *values)))(x := random(1, grad=True))
    assert repr(others) == repr([*values[:-1], torch.device("cpu")])
    torch.testing.assert_close(torch.autograd.grad(y, x), (2 * x,))


def test_autocast_follows_the_policy(lib):
    both = lib.op("both(Tensor x, Tensor[] ys) -> Tensor[]")(lambda x, ys: [core.clone(each) for each in (x, *ys)])
    x, others = torch.ones(1, requires_grad=True), [torch.ones(1).half(), torch.ones(1).double(), torch.ones(1).long()]
    for policy, expected in [
        (None, [torch.float32, torch.float16]),
        ("lower", [torch.bfloat16] * 2),
        ("widest", [torch.float32] * 2),
        (torch.float16, [torch.float16] * 2),
    ]:
        op = expose(both, autocast=policy)
        for run in (op, torch.compile(lambda *args, op=op: op(*args), fullgraph=True, backend="aot_eager")):
            torch._dynamo.reset()
            with torch.autocast("cpu", torch.bfloat16):
                results = run(x, others)
            assert [each.dtype for each in results] == [*expected, torch.float64, torch.int64]
            torch.testing.assert_close(torch.autograd.grad(results[0], x), (torch.ones(1),))
        assert op(x, others)[0].dtype == torch.float32
    for op, policy in [(both, "half"), ("core::square_", "lower")]:
        with pytest.raises(kw.RegistrationError, match="autocast"):
            expose(op, autocast=policy)


def test_torchscript_and_fx_see_the_operator():
    expose("core::pow")

    def cube(x):
        return torch.ops.core.pow(x, 3)

    x = random(2, grad=True)
    models = [torch.fx.symbolic_trace(cube)]
    if hasattr(torch.jit, "script"):
        models += [torch.jit.script(cube), torch.jit.trace(cube, x)]
    for model in models:
        y = random(3, grad=True)
        torch.testing.assert_close(torch.autograd.grad(model(y).sum(), y), (3 * y**2,))


def test_the_example_runs(run_python):
    assert run_python((Path(__file__).parents[2] / "examples/python/in_pytorch.py").read_text())
