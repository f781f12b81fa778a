"""PyTorch's tensors as arguments of Keyway's own calls."""

import gc
import weakref

import keyway as kw
import pytest

torch = pytest.importorskip("torch")
core = kw.ops.core
DTYPES = ["bool", "uint8", "uint32", "int16", "int64", "float16", "bfloat16", "float64", "complex64", "float8_e5m2"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_shared_both_ways(dtype):
    x = torch.arange(24).to(getattr(torch, dtype)).view(2, 3, 4)[:, ::2, 1:]
    view = core.transpose(x, 0, 2)
    assert (type(view), view.dtype, view.data_ptr(), view.stride()) == (torch.Tensor, x.dtype, x.data_ptr(), (1, 8, 12))
    assert torch.from_dlpack(kw.from_dlpack(x)).data_ptr() == x.data_ptr()


def test_empty_and_0d_tensors_and_pytorchs_own_names():
    assert core.square(torch.ones(0, 3)).shape == (0, 3)
    assert core.to(torch.tensor(2.5), torch.int8).item() == 2
    assert core.empty(torch.Size([2, 3]), torch.device("meta")).shape == (2, 3)
    last = core.contiguous(torch.ones(2, 3, 4, 5), memory_format=torch.channels_last)
    assert last.is_contiguous(memory_format=torch.channels_last)


def test_a_tensor_that_needs_a_gradient_is_refused():
    weight = torch.nn.Parameter(torch.ones(2))
    with pytest.raises(kw.ArgumentError, match=r"argument 1.*keyway\.torch\.expose"):
        core.square(weight)
    with torch.no_grad():
        assert core.mul_(weight, 3) is weight and weight.tolist() == [3, 3]


def test_pytorchs_autograd_sees_a_write():
    x, saved = torch.ones(2, requires_grad=True), torch.ones(2)
    y = (x * saved).sum()
    core.fill_(saved, 5)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()
    with torch.inference_mode():
        assert core.fill_(torch.ones(1), 2).item() == 2


def test_conjugated_and_negated_views_are_read_right_and_never_written():
    z = torch.tensor([1 + 2j]).conj()
    assert (core.add(z, 0).item(), core.add(z.imag, 0).item()) == (1 - 2j, -2)
    for view in (z, z.imag):
        with pytest.raises(kw.ArgumentError, match="conjugated or negated"):
            core.fill_(view, 0)


@pytest.mark.filterwarnings("ignore")
def test_a_tensor_with_no_plain_memory_is_refused():
    with torch._subclasses.FakeTensorMode():
        fake = torch.ones(2)
    for x in (torch.ones(2, device="meta"), torch.ones(2).to_sparse(), fake, torch._efficientzerotensor(2)):
        with pytest.raises(kw.Error, match="argument 1"):
            core.square(x)


def test_a_tensor_lives_as_long_as_its_views_and_no_longer():
    x = torch.arange(4.0)
    alive = weakref.ref(x)
    view = core.slice(x, 0, 1)
    del x
    gc.collect()
    assert view.tolist() == [1, 2, 3]
    del view
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("imports", ["keyway, torch", "torch, keyway"])
def test_either_may_be_imported_first(run_python, imports):
    script = (
        f"import {imports}; x = torch.full([1 << 21], 2.0); y = keyway.ops.core.pow(x, 3); print((y * y).mean().item())"
    )
    assert run_python(script) == "64.0\n"


@pytest.mark.parametrize(
    "replace",
    [
        lambda layer: layer.double(),
        lambda layer: layer.weight.set_(torch.zeros(3)),
        lambda layer: setattr(layer.weight, "data", torch.zeros(3)),
    ],
)
@torch.no_grad()
def test_a_view_keeps_its_memory_when_the_tensor_is_given_other_memory(replace):
    layer = torch.nn.Linear(32, 32, bias=False)
    layer.weight.fill_(1)
    own = kw.from_dlpack(layer.weight)
    views = [own, core.select(own, 0, 1), core.transpose(layer.weight, 0, 1), core.view(layer.weight, kw.int32)]
    replace(layer)
    others = [torch.full((1024,), 7.0) for _ in range(20)]
    assert [core.sum_to_size(view, []).item() for view in views] == [1024, 32, 1024, 1024 * 0x3F800000]
    assert len(others) == 20


@pytest.mark.parametrize(
    "move", [lambda x: x.resize_(1 << 20), lambda x: x.share_memory_(), lambda x: x.untyped_storage().resize_(0)]
)
def test_a_tensor_whose_memory_pytorch_has_moved_is_refused(move):
    x = torch.ones(4)
    own = kw.from_dlpack(x)
    part = core.slice(own, 0, 1)
    move(x)
    for use in (lambda: core.square(own), lambda: core.fill_(part, 0), part.tolist, part.numpy, lambda: repr(own)):
        with pytest.raises(kw.ArgumentError, match="moved or freed"):
            use()


def test_a_view_with_no_memory_behind_it_is_refused():
    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            return args[0]

    freed, shrunk = torch.ones(8)[4:], torch.ones(8)[4:]
    freed.untyped_storage().resize_(0)
    shrunk.untyped_storage().resize_(20)
    for x in (torch.Tensor._make_wrapper_subclass(Wrapper, (6,), strides=(1,), storage_offset=4), freed, shrunk):
        with pytest.raises(kw.ArgumentError, match="no memory"):
            core.square(x)


@pytest.mark.parametrize("write", [lambda x: core.fill_(x, 5), lambda x: core.copy_(x, kw.tensor(5))])
@pytest.mark.parametrize(
    "view",
    [
        lambda x: core.view(x, [2, 1]),
        lambda x: core.view(x, kw.int16),
        kw.from_dlpack,
        kw.detach,
        lambda x: torch.from_dlpack(kw.from_dlpack(x)),
        lambda x: kw.from_dlpack(x).numpy(),
        lambda x: core.slice(kw.from_dlpack(x), 0, 1),
    ],
)
def test_pytorchs_autograd_sees_a_write_through_a_view(view, write):
    x, saved = torch.ones(2, requires_grad=True), torch.ones(2)
    made = view(saved)
    y = (x * saved).sum()
    write(made)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


@pytest.mark.filterwarnings("ignore")
def test_a_call_that_pytorch_would_take_for_a_constant_is_refused():
    from torch.fx.experimental.proxy_tensor import make_fx

    def forward_mode(function, x):
        with torch.autograd.forward_ad.dual_level():
            function(torch.autograd.forward_ad.make_dual(x, x))

    for transform in (
        *([torch.jit.trace] if hasattr(torch.jit, "trace") else []),
        forward_mode,
        lambda function, x: make_fx(function)(x),
        lambda function, x: make_fx(function, pre_dispatch=True)(x),
        lambda function, x: torch.func.jvp(function, (x,), (x,)),
        lambda function, x: torch.func.grad(lambda y: function(y).sum())(x),
        lambda function, x: torch.vmap(function)(x),
    ):
        with pytest.raises(kw.ArgumentError, match=r"keyway\.torch\.expose"):
            transform(lambda y: core.square(y), torch.ones(2))
    with torch.autograd.forward_ad.dual_level():
        assert core.square(torch.full((1,), 3.0)).item() == 9


if hasattr(torch.jit, "trace"):  # which PyTorch 2.16 lacks

    @pytest.mark.filterwarnings("ignore")
    def test_an_autograd_function_may_call_keyway_while_it_is_traced():
        class Square(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return core.square(x)

        assert torch.jit.trace(lambda x: Square.apply(x) + 1, torch.ones(1))(torch.tensor([5.0])).item() == 26
        with torch.inference_mode(), pytest.raises(kw.ArgumentError, match="tracing"):
            torch.jit.trace(lambda x: core.square(x), torch.ones(1))


def test_a_kernels_result_over_pytorchs_memory_is_watched_too(lib):
    weight = torch.ones(1 << 10)

    @lib.op
    def weights() -> kw.Tensor:
        return core.view(kw.from_dlpack(weight), [32, 32])

    view = weights()
    core.fill_(view, 2)
    assert weight._version == 1
    weight.untyped_storage().resize_(0).resize_(1 << 11)
    with pytest.raises(kw.ArgumentError, match="moved or freed"):
        view.tolist()


def test_a_slice_of_memory_that_keyway_has_seen_is_an_ordinary_tensor():
    x = torch.arange(4.0)
    for whole in (x, torch.from_dlpack(kw.from_dlpack(x)), core.clone(x)):
        exported = torch.from_dlpack(kw.from_dlpack(whole))
        assert kw.tensor(whole[1:]).tolist() == kw.from_dlpack(exported[1:]).tolist() == [1, 2, 3]


def test_a_write_to_a_result_through_keyway_increases_its_version():
    result = core.square(torch.ones(2))
    core.fill_(kw.from_dlpack(result), 3)
    assert result._version == 1
