"""Published extensions of PyTorch's under Keyway, against the same binaries under PyTorch."""

import io
import subprocess
from pathlib import Path

import keyway as kw
import numpy as np
import pytest
from PIL import Image
from published_extensions import AUDIO, BUILD, CODEC, IMAGE, VISION, load_into_torch

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module", autouse=True)
def _loaded():
    kw.load_plugin(VISION), kw.load_plugin(IMAGE)
    for path in (VISION, IMAGE, AUDIO, CODEC):
        load_into_torch(path)
    kw.load_plugin(AUDIO), kw.load_plugin(CODEC)


def copied(values):
    return [each.clone() if isinstance(each, torch.Tensor) else each for each in values]


def in_torch(name):
    namespace, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default")


def as_torch(result):
    if isinstance(result, list | tuple):
        return [as_torch(each) for each in result]
    return torch.from_dlpack(result) if isinstance(result, kw.Tensor) else result


def agree(name, *args, **kwargs):
    """Both sides must give the same results and writes, or both must refuse. Returns PyTorch's results."""
    ours, theirs = copied(args), copied(args)
    try:
        expected = in_torch(name)(*theirs, **kwargs)
    except (RuntimeError, IndexError):
        with pytest.raises(kw.Error):
            kw.find_op(name)(*ours, **kwargs)
        return None
    got = kw.find_op(name if "." in name else f"{name}.default")(*ours, **kwargs)
    written = [(a, b) for a, b in zip(ours, theirs, strict=True) if isinstance(a, torch.Tensor)]
    tolerance = {"rtol": 2e-2, "atol": 2e-2} if any(a.element_size() == 2 for a, _ in written) else {}
    for pair in [(as_torch(got), as_torch(expected)), *written]:
        torch.testing.assert_close(*pair, equal_nan=True, **tolerance)
    return expected


def boxes(count, dtype):
    corners = torch.rand(count, 2) * 8
    return torch.cat([corners, corners + 1 + torch.rand(count, 2) * 6], 1).to(dtype)


def vision_calls(dtype, count):
    """Yields each call, and is sent its results."""
    x = torch.randn(2, 9, 12, 8).to(dtype).permute(0, 3, 1, 2)
    rois = torch.cat([torch.randint(2, (count, 1)).to(dtype), boxes(count, dtype)], 1)
    yield "nms", boxes(count, dtype), torch.rand(count).round(decimals=1).to(dtype), 0.3
    yield "box_iou_rotated", (torch.rand(count, 5) * 9).to(dtype), (torch.rand(3, 5) * 9).to(dtype)
    yield "qnms", (boxes(count, dtype) * 9).to(torch.uint8), torch.randint(99, (count,), dtype=torch.uint8), 0.3
    quantized = (x[:1] * 30).to(torch.int8), (rois * torch.tensor([0, 1, 1, 1, 1])).to(torch.int8)
    yield "qroi_align", *quantized, 0.1, 0, 1.0, 0, 1.0, 2, 2, 2, True
    if (y := (yield "roi_align", x, rois, 0.5, 3, 2, -1, True)) is not None:
        yield "_roi_align_backward", y, rois, 0.5, 3, 2, *x.shape, -1, True
    for name, more in (("roi_pool", ()), ("ps_roi_pool", ()), ("ps_roi_align", (2,))):
        if (pair := (yield name, x, rois, 0.5, 2, 2, *more)) is not None:
            yield f"_{name}_backward", pair[0], rois, pair[1], 0.5, 2, 2, *more, *x.shape
    weight, offset, mask, bias = (
        torch.randn(each).to(dtype) for each in [(6, 4, 3, 3), (2, 18, 9, 6), (2, 9, 9, 6), 6]
    )
    convolution = (x / 4, weight / 4, offset, mask, bias, 1, 2, 1, 1, 1, 1, 2, 1, count % 2 == 1)
    if (y := (yield "deform_conv2d", *convolution)) is not None:
        yield "_deform_conv2d_backward", y / 16, *convolution
    yield ("_cuda_version",)


def audio_calls(dtype, count):
    wave = torch.randn(2, 3, count + 2).to(dtype)
    yield "_lfilter_core_loop", wave[..., 2:].contiguous(), torch.rand(3, 3).to(dtype) / 4, wave
    yield "_overdrive_core_loop", wave[0], wave[1], wave[0, :, 0], wave[1, :, 0], torch.zeros_like(wave[0])
    targets = torch.tensor([[1, 2, 2]], dtype=torch.int32)
    lengths = torch.tensor([count + 4], dtype=torch.int32), torch.tensor([3], dtype=torch.int32)
    yield "forced_align", torch.randn(1, count + 4, 4).log_softmax(-1).to(dtype), targets, *lengths, 0
    yield "rnnt_loss_forward", torch.randn(1, count + 4, 4, 5).to(dtype), targets, *lengths, 0, -1.0, True


def names_in(namespace):
    return {op.partition("::")[2] for op in kw.list_ops() if op.startswith(f"{namespace}::")}


@pytest.mark.parametrize(("namespace", "calls"), [("torchvision", vision_calls), ("torchaudio", audio_calls)])
def test_every_operator_agrees_on_each_dtype(namespace, calls):
    torch.manual_seed(0)
    served = set()
    for dtype in (torch.float32, torch.float64, torch.float16, torch.bfloat16):
        for count in (0, 1, 40):
            generator, results = calls(dtype, count), None
            while call := next_call(generator, results):
                results = agree(f"{namespace}::{call[0]}", *call[1:])
                served |= set() if results is None else {call[0]}
    assert served == names_in(namespace)


def next_call(generator, results):
    try:
        return generator.send(results)
    except StopIteration:
        return None


def encoded(kind, mode="RGB", orientation=1):
    pixels = np.random.default_rng(0).integers(256, size=(2, 12, 20, 3), dtype=np.uint8)
    first, second = (Image.fromarray(each).convert(mode) for each in pixels)
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    first.save(file, kind, exif=exif, **({"save_all": True, "append_images": [second]} if kind == "gif" else {}))
    return torch.frombuffer(bytearray(file.getvalue()), dtype=torch.uint8)


def test_every_image_operator_for_the_cpu_agrees(tmp_path):
    served = set()

    def check(name, *args):
        results = agree(name, *args)
        served.update([] if results is None else [name])
        return results

    for kind, mode in [
        ("jpeg", "RGB"),
        ("jpeg", "CMYK"),
        ("png", "RGBA"),
        ("png", "L"),
        ("webp", "RGB"),
        ("gif", "RGB"),
        ("avif", "RGB"),
    ]:
        for orientation in range(1, 9):
            data = encoded(kind, mode, orientation)
            for as_mode in (0, 1, 3):
                check(f"torchcodec_ns::decode_{kind}", data, as_mode)
                check("image::decode_image", data, as_mode, True)
        check(f"torchcodec_ns::decode_{kind}", data[:40], 0)
        if kind != "avif":
            image = check(f"image::decode_{kind}", data, *([] if kind == "gif" else [3]))
        (path := tmp_path / f"image.{kind}").write_bytes(bytes(data))
        check("image::read_file", str(path))
        if kind in ("gif", "avif"):
            check(f"torchcodec_ns::probe_{kind}_from_tensor", data)
            check(f"torchcodec_ns::probe_{kind}_from_file", str(path))
        if kind == "png":
            check("torchcodec_ns::png_skip_idat_chunks_from_tensor", data, bytes(data).index(b"IDAT") - 4)
            check("torchcodec_ns::png_skip_idat_chunks_from_file", str(path), bytes(data).index(b"IDAT") - 4)
    for kind in ("jpeg", "png"):
        check(f"image::encode_{kind}", image[0], 6)
        name, paths = f"torchcodec_ns::encode_{kind}_to_file", [tmp_path / "ours", tmp_path / "theirs"]
        kw.find_op(name)(image[0], str(paths[0]), 6), in_torch(name)(image[0], str(paths[1]), 6)
        assert paths[0].read_bytes() == paths[1].read_bytes()
        served.add(name)
    kw.ops.image.write_file(str(tmp_path / "written"), data)
    assert (tmp_path / "written").read_bytes() == bytes(data)
    check("image::_jpeg_version"), check("image::_is_compiled_against_turbo")
    # The others need a GPU, or take the address of an object that only torchcodec's Python module can make.
    others = {op for op in kw.list_ops() if op.startswith(("image::", "torchcodec_ns::"))} - served
    assert {op for op in others if not op.endswith(("_cuda", "_file_like"))} == {"image::write_file"}


def aten_calls(x, y):
    last = x.ndim - 1
    yield from [
        ("flip", x, [0, last][: x.ndim]),
        ("flip", x, []),
        ("flatten.using_ints", x, 1, -1),
        ("div.Tensor", x, y),
    ]
    yield from [("rot90", x, turns, [last, 0]) for turns in range(-1, 4)]
    yield from [("index_select", x, dim, torch.tensor([1, 0, 1], dtype=torch.int32)) for dim in (0, -1, 5)]
    yield from [("masked_select", x, y > 0), ("cat", [x, y[None], torch.empty(0)], 0), ("cat", [x, x], -1)]
    yield from [("narrow", x, -1, -2, 2), ("narrow", x, 0, 1, 9), ("subtract.Tensor", x, y), ("zero_", x)]
    for dims in ([], [0], [-1, 0]):
        yield from [(name, x, dims, keep) for name in ("amax", "sum.dim_IntList") for keep in (False, True)]
    if x.is_floating_point() and x.ndim > 1:
        yield from [
            ("matmul", x, x.mT),
            ("matmul", x, y.mT if y.ndim > 1 else y),
            ("matmul", x.flatten(), x.flatten()),
            ("mm", x, x.mT),
        ]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.int32, torch.uint8])
@pytest.mark.parametrize("shape", [(3, 4), (2, 3, 4), (2, 0, 4), (600, 1), (5,)])
def test_the_operators_that_extensions_call_are_pytorchs(dtype, shape):
    torch.manual_seed(0)
    x, y = (
        (torch.randn(each[::-1]) * 3).round().to(dtype).permute(list(range(len(each)))[::-1])
        for each in (shape, shape[1:])
    )
    for name, *args in aten_calls(x, y):
        agree(f"aten::{name}", *args)
    x = x / x if x.is_floating_point() and x.ndim == 2 else x
    for dim in (0, -1):
        agree("aten::sort.stable", x, stable=True, dim=dim, descending=dim == 0)
        agree("aten::amax", x, [dim])


def test_an_extensions_operator_takes_a_rule_a_derivative_and_other_devices(plugin_path):
    from keyway.jax import expose

    jax = pytest.importorskip("jax")
    vision, x, rois = kw.ops.torchvision, np.ones((1, 1, 4, 4), np.float32), np.float32([[0, 0, 0, 2, 2]])
    with kw.Library("mine") as lib:
        lib.shapes(vision.roi_align, "input[n, c, h, w], rois[k, 5] -> input[k, c, pooled_height, pooled_width]")

        @lib.derivative(vision.roi_align, reads="rois", constant="rois")
        def _(call):
            given = [call.arg(i) for i in range(1, 7)]
            return vision._roi_align_backward(call.grad(), *given[:4], *call.shape(0), *given[4:])

        lib.samples(vision.roi_align)(lambda: [(x.astype(float), rois.astype(float), 1.0, 2, 2, 2, True)])
        assert kw.check("cpu", "torchvision::roi_align").failures == []
        gradient = jax.jit(jax.grad(lambda x: expose(vision.roi_align)(x, rois, 1.0, 2, 2, 2, True).sum()))(x)
        assert gradient.sum() == 4
    kw.load_plugin(plugin_path("mychip"))
    with kw.Trace() as trace:
        kept = vision.nms(kw.tensor(rois[:, 1:], device="mychip"), kw.tensor([1.0], device="mychip"), 0.5)
    assert (kept.tolist(), kept.device.type) == ([0], "mychip")
    assert [each.op for each in trace.events() if each.fell_back] == ["torchvision::nms"]


NMS = "np.float32([[0, 0, 4, 4], [1, 0, 5, 4]]), np.float32([0.5, 0.9]), 0.5"


def test_they_run_in_a_process_with_no_pytorch(run_python):
    script = f"""
        import keyway as kw, numpy as np
        for path in {[str(each) for each in (VISION, IMAGE, AUDIO, CODEC)]}:
            kw.load_plugin(path)
        data = kw.ops.image.encode_png(np.full((1, 2, 2), 7, np.uint8), 6)
        print(kw.ops.torchvision.nms({NMS}), kw.ops.torchcodec_ns.decode_png(data, 0).sum())
        print("libtorch_cpu" in open("/proc/self/maps").read())
    """
    assert run_python(script) == "[1] 28\nFalse\n"


@pytest.mark.parametrize(
    "order", ["keyway torch model", "model torch keyway", "global keyway model", "torch nms keyway"]
)
def test_pytorchs_own_copy_and_a_models_operators_are_left_alone(run_python, order):
    script = f"""
        import os, sys, keyway as kw, numpy as np
        sys.path.append({str(Path(__file__).parents[2] / "bench")!r})
        from published_extensions import VISION, load_into_torch
        for step in {order.split()}:
            if step == "keyway":
                kw.load_plugin(VISION)
            elif step == "nms":
                import keyway.torch
                keyway.torch.define("torchvision::nms")
            elif step == "model":
                import keyway.torch
                for op in ("aten::sort.stable", "aten::new_empty", "aten::contiguous"):
                    keyway.torch.define(op)
            else:
                load_into_torch(VISION, os.RTLD_GLOBAL if step == "global" else os.RTLD_LOCAL)
        import torch
        args = [torch.from_numpy(each) if hasattr(each, "shape") else each for each in ({NMS})]
        print(kw.ops.torchvision.nms({NMS}), torch.ops.torchvision.nms(*args))
    """
    assert run_python(script) == "[1] tensor([1])\n"


def test_the_cpp_example_decodes_a_jpeg_and_runs_nms(tmp_path):
    (tmp_path / "a.jpg").write_bytes(data := bytes(encoded("jpeg")))
    printed = subprocess.check_output([next(BUILD.rglob("detect")), VISION.parent, tmp_path / "a.jpg"], text=True)
    green = torch.ops.image.decode_jpeg(torch.frombuffer(bytearray(data), dtype=torch.uint8), 3)[1, 0, 0]
    assert printed == f"uint8[3, 12, 20] on cpu, whose first green is {green}\nint64[2] on cpu\n[1, 2]\n"
