"""NumPy's arrays and other DLPack producers, as arguments and as results."""

import ctypes

import keyway as kw
import ml_dtypes
import numpy as np
import pytest

core = kw.ops.core
DTYPES = [*"?BHILQbhilqefdFD", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]


class Foreign:
    """An array of another library, which has only the protocol."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OldForeign(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class StandardForeign(Foreign):
    def __array_namespace__(self):
        return self

    @staticmethod
    def from_dlpack(tensor):
        return StandardForeign(np.from_dlpack(tensor))


def misaligned():
    array = np.zeros(13, np.uint8)[1:].view(np.float32)
    array[:] = [1, 2, 3]
    return array


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_shared_both_ways(dtype):
    array = np.arange(24).astype(dtype).reshape(2, 3, 4)[:, ::2, 1:]
    view = core.transpose(array, 0, 2)
    assert type(view) is np.ndarray and view.dtype == array.dtype
    assert (view.ctypes.data, view.strides) == (array.ctypes.data, array.T.strides)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1, 1), (5,) * 6])
def test_every_shape_comes_back(shape):
    array = np.full(shape, 3.0)
    result = core.square(array)
    assert type(result) is np.ndarray and result.shape == shape and (result == 9).all()


def test_out_is_written_and_returned():
    x = np.arange(4.0)
    out = np.zeros(8)[::2]
    assert core.square(x, out=out) is out
    assert core.square(x, out=x) is x
    assert x.tolist() == out.tolist() == [0, 1, 4, 9]


def test_results_are_of_the_first_tensors_kind_if_that_can_hold_them(lib):
    @lib.op
    def nest(xs: list[kw.Tensor]) -> tuple[dict[str, kw.Tensor], int]:
        return {"y": core.square(xs[0])}, 1

    array, own = np.ones(2, np.float32), kw.tensor([1.0, 1.0])
    assert [type(core.add(*pair)) for pair in ((array, own), (own, array))] == [np.ndarray, kw.Tensor]
    assert type(nest([array])[0]["y"]) is np.ndarray
    assert core.to(array, "meta").device == kw.Device("meta")
    assert "Autograd" in core.add(array, kw.requires_grad(own)).type_set


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_a_read_only_array_is_a_read_only_tensor(wrap):
    array = np.broadcast_to(np.float32(3), (2, 2))
    assert kw.from_dlpack(wrap(array)).is_read_only
    assert core.square(wrap(array)).tolist() == [[9, 9], [9, 9]]
    assert not np.asarray(core.transpose(wrap(array), 0, 1)).flags.writeable
    with pytest.raises(kw.ArgumentError, match="read-only"):
        core.fill_(wrap(array), 0)


def test_a_result_that_was_made_read_only_stays_so():
    result = core.square(np.ones(2))
    result.flags.writeable = False
    with pytest.raises(kw.ArgumentError, match="read-only"):
        core.fill_(result, 0)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: np.array([3, 2, 1], np.float32)[::-1], "negative strides"),
        (lambda: Foreign(np.array([3, 2, 1], np.float32)[::-1]), "negative strides"),
        (misaligned, "not aligned"),
        (lambda: Foreign(misaligned()), "not aligned"),
        (lambda: np.array([1, 2, 3], ">f4"), "byte order"),
        (lambda: np.array([(1, 0), (2, 0), (3, 0)], "c8,f4")["f0"], "not aligned"),
    ],
)
def test_an_input_that_cannot_be_shared_is_copied_and_such_an_output_is_refused(make, reason):
    assert core.square(make()).tolist() == [1, 4, 9]
    assert kw.from_dlpack(make()).is_read_only
    with pytest.raises(kw.ArgumentError, match=f"core::square.out cannot write to argument 'out'.*{reason}"):
        core.square(np.ones(3, np.float32), out=make())


def test_an_array_that_would_be_misread_is_refused():
    for array in (np.ma.array([1], mask=[True]), np.array(["a"]), np.array([None]), np.ones(1, np.longdouble)):
        with pytest.raises(kw.ArgumentTypeError, match=r"mask|no dtype"):
            core.square(array)


@pytest.mark.parametrize("kind", [Foreign, OldForeign, StandardForeign])
def test_any_dlpack_producer_is_shared(kind):
    array = np.arange(6.0).reshape(2, 3).T
    given = kind(array)
    assert core.square_(given) is given and array[2, 1] == 25
    assert type(core.square(given)) is (kind if kind is StandardForeign else kw.Tensor)


def test_a_tensor_is_a_dlpack_producer_and_an_array():
    x = kw.tensor([1.0, 2.0])
    np.from_dlpack(x)[0] = 5
    np.asarray(x)[1] = 6
    np.from_dlpack(x, copy=True)[0] = np.array(x)[1] = 0
    assert x.tolist() == [5, 6] and np.asarray(x, np.int8).dtype == np.int8
    with pytest.raises(BufferError, match="read-only"):
        kw.from_dlpack(np.broadcast_to(1, (1,))).__dlpack__()
    with pytest.raises(kw.ArgumentError, match="Autograd"):
        np.asarray(kw.requires_grad(x))
    with pytest.raises(kw.ArgumentError, match="no values"):
        np.asarray(core.to(x, "meta"))


def test_memory_that_an_array_holds_cannot_move():
    x = core.empty([4])
    array = x.numpy()
    with pytest.raises(kw.Error, match="grow"):
        core.resize_(x, [1000])
    del array
    assert core.resize_(x, [1000]).shape == (1000,)


def test_a_write_through_a_returned_array_is_seen_by_a_derivative():
    x = kw.requires_grad(kw.tensor([2.0, 3.0]))
    y = core.pow(x, 3)
    core.fill_(kw.detach(x).numpy()[1:], 0)
    with pytest.raises(kw.Error, match="has been written to"):
        kw.grad(y, [x], np.ones(2, np.float32))


def test_gpu_arrays_bring_their_librarys_stream(plugin_path, run_python):
    """A stand-in for PyTorch's exchange API, on the simulated GPU."""
    try:
        simulated = str(plugin_path("simulated_cuda"))
    except StopIteration:
        pytest.skip("there is no CUDA toolkit, and so no simulator")
    script = f"import runpy; runpy.run_path({__file__!r})['check_streams']({simulated!r})"
    assert run_python(script) == "ok\n"


def check_streams(simulated):
    for plugin in kw.list_plugins():
        if plugin.name == "cuda":
            plugin.unload()
    kw.load_plugin(simulated)
    api, pointer = ctypes.pythonapi, ctypes.c_void_p
    api.PyCapsule_New.restype, api.PyCapsule_New.argtypes = ctypes.py_object, [pointer, ctypes.c_char_p, pointer]
    api.PyCapsule_GetPointer.restype, api.PyCapsule_GetPointer.argtypes = pointer, [ctypes.py_object, ctypes.c_char_p]
    api.PyCapsule_SetName.argtypes = [ctypes.py_object, ctypes.c_char_p]

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(pointer))
    def export(array, out):
        capsule = array.tensor.__dlpack__(max_version=(1, 0), stream=-1)
        out[0] = api.PyCapsule_GetPointer(capsule, b"dltensor_versioned")
        return api.PyCapsule_SetName(capsule, b"used_dltensor_versioned")

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(pointer))
    def current_stream(kind, index, out):
        out[0] = 70 + index
        return 0

    table = (pointer * 7)(
        1 | 3 << 32, None, None, ctypes.cast(export, pointer), None, None, ctypes.cast(current_stream, pointer)
    )

    class Exchanged:
        __dlpack_c_exchange_api__ = api.PyCapsule_New(ctypes.addressof(table), b"dlpack_exchange_api", None)
        tensor = kw.tensor([1.0], device="cuda:1")

    class ByProtocol(Foreign):
        def __dlpack__(self, **options):
            self.stream = options["stream"]
            return super().__dlpack__(**options)

    @kw.Library("t").op(backend="cuda")
    def stream(xs: list[kw.Tensor]) -> int:
        return kw.current_stream(xs[0].device)

    other = ByProtocol(Exchanged.tensor)
    assert (stream([Exchanged(), other]), other.stream, kw.current_stream("cuda:1")) == (71, 71, 0)
    assert (stream([other]), other.stream) == (0, 1)
    assert core.square(kw.from_dlpack(Exchanged())).tolist() == [1]
    print("ok")
