"""What a backend's author needs from Python: figures, the fallback, streams and pinned memory."""

import keyway as kw
import numpy as np
import pytest

core = kw.ops.core


@pytest.fixture(autouse=True)
def opencl():
    kw.load_plugin("opencl")
    kw.reset_fallback("opencl")


def test_figures_of_a_device_and_its_memory():
    assert kw.Device("opencl") in kw.device_types()
    assert kw.device_count("opencl") >= 1
    assert kw.device_info("opencl").name in repr(kw.device_info("opencl:0"))
    kw.empty_cache("opencl")
    kw.reset_peak_memory("opencl")
    before = kw.memory_stats("opencl").used_bytes
    core.empty([1024], "opencl")
    stats = kw.memory_stats("opencl")
    assert (stats.used_bytes, stats.peak_used_bytes, stats.cached_bytes) == (before, before + 4096, 4096)
    kw.empty_cache("opencl")
    assert kw.memory_stats("opencl").cached_bytes == 0


def test_the_fallback_is_counted_and_can_be_denied():
    x = kw.tensor([1.0, 2.0], device="opencl")
    core.add(x, 1)
    ((op, calls, size),) = [(each.op, each.calls, each.bytes_to_cpu) for each in kw.fallback_counts(x.device)]
    assert (op, calls, size) == ("core::add.Scalar", 1, 8)
    kw.set_fallback_policy("opencl", "deny", core.add)
    core.mul(x, 1)
    with pytest.raises(kw.NoKernelError, match="denied"):
        core.add(x, 1)
    with pytest.raises(kw.ArgumentError, match="allow, warn_once and deny"):
        kw.set_fallback_policy("opencl", "never")
    with pytest.raises(kw.NotFoundError):
        kw.set_fallback_policy("opencl", "deny", "core::ad")


def test_streams_and_events():
    usual = kw.Stream.current("opencl")
    assert usual == kw.Stream.default("opencl")
    with kw.Stream("opencl") as stream:
        assert (kw.Stream.current("opencl"), kw.current_stream("opencl")) == (stream, stream.handle)
        start = stream.record(timed=True)
        y = core.square(kw.tensor([3.0], device="opencl"))
        end = stream.record(timed=True)
    assert kw.Stream.current("opencl") == usual != stream
    usual.wait(end)
    usual.wait(stream)
    kw.hand_over(y, usual)
    assert (y.tolist(), end.is_done(), end.nanoseconds_since(start) >= 0) == ([9], True, True)
    with pytest.raises(kw.ArgumentError, match="innermost first"):
        stream.__exit__()


def test_pinned_memory():
    there, back = (kw.empty_pinned([3], kw.int32, "opencl") for _ in range(2))
    assert (kw.is_pinned(there, "opencl"), kw.is_pinned(np.ones(3), "opencl")) == (True, False)
    there.numpy()[:] = [1, 2, 3]
    on_device = core.empty([3], kw.TensorOptions(kw.int32, "opencl"))
    kw.copy_async(on_device, there)
    kw.copy_async(back, core.square(on_device)).synchronize()
    assert back.tolist() == [1, 4, 9]
    with pytest.raises(kw.ArgumentTypeError, match="from_dlpack"):
        kw.copy_async(np.ones(3, np.int32), on_device)


def test_compare_is_read_after_its_statement_and_takes_a_tolerance(lib):
    lib.impl("core::add.Scalar", "opencl")(
        lambda x, n: kw.tensor([each + 1.01 * n for each in x.tolist()], None, x.device)
    )
    x = kw.tensor([1.0], device="opencl")
    with kw.Compare() as strict, kw.Compare(rtol=0.1) as loose:
        core.add(x, 1)
    core.add(x, 1)
    assert ([each.op for each in strict.differences()], loose.differences()) == (["core::add.Scalar"], [])
    with pytest.raises(RuntimeError, match="until its `with`"):
        kw.Compare().report()
