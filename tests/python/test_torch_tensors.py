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
