"""Times published extensions of PyTorch's under Keyway, beside the same binaries under PyTorch."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import keyway as kw
import torch
from published_extensions import AUDIO, IMAGE, VISION, load_into_torch

from python_side import Case, seconds_of
from report import digits, table

FIRST_CALL = "{0}.ops.torchvision.nms({0}.tensor([[0.0, 0, 1, 1]]), {0}.tensor([1.0]), 0.5)"
PROGRAMS = [
    f"import keyway as kw; kw.load_plugin(p.VISION); {FIRST_CALL.format('kw')}",
    f"import torch; p.load_into_torch(p.VISION); {FIRST_CALL.format('torch')}",
]


def calls() -> dict[str, tuple[str, tuple[Any, ...]]]:
    def boxes(count: int) -> Any:
        corners = torch.rand(count, 2) * 50
        return torch.cat([corners, corners + 1 + torch.rand(count, 2) * 12], 1)

    def deformable(channels: int, side: int, dtype: Any = torch.float32) -> tuple[Any, ...]:
        shapes = [
            (2, channels, side, side),
            (channels, channels, 3, 3),
            (2, 18, side, side),
            (2, 9, side, side),
            channels,
        ]
        return (*(torch.randn(each, dtype=dtype) for each in shapes), 1, 1, 1, 1, 1, 1, 1, 1, True)

    rois, wave = torch.cat([torch.zeros(20, 1), boxes(20)], 1), torch.randn(2, 2, 16_002)
    jpeg = torch.ops.image.encode_jpeg(torch.randint(256, (3, 256, 256), dtype=torch.uint8), 75)
    return {
        "nms of 4 boxes": ("torchvision::nms", (boxes(4), torch.rand(4), 0.5)),
        "nms of 1,000 boxes": ("torchvision::nms", (boxes(1000), torch.rand(1000), 0.5)),
        "roi_align": ("torchvision::roi_align", (torch.randn(1, 32, 64, 64), rois, 1.0, 7, 7, 2, True)),
        "deform_conv2d, 32 channels": ("torchvision::deform_conv2d", deformable(32, 32)),
        "The same with 256": ("torchvision::deform_conv2d", deformable(256, 16)),
        "The same with 128 of float64": ("torchvision::deform_conv2d", deformable(128, 16, torch.float64)),
        "Its backward, 64 channels": (
            "torchvision::_deform_conv2d_backward",
            (torch.randn(2, 64, 16, 16), *deformable(64, 16)),
        ),
        "lfilter's loop": ("torchaudio::_lfilter_core_loop", (wave[..., 2:].contiguous(), torch.rand(2, 3) / 4, wave)),
        "decode_jpeg": ("image::decode_jpeg", (jpeg, 3)),
    }


def start_up(program: str, bytecode_folder: str) -> tuple[float, float]:
    """The milliseconds and the peak mebibytes of a process. It reads the latter itself, to leave ours out."""
    print_peak = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    script = f"import published_extensions as p; {program}; {print_peak}"
    start = time.perf_counter()
    kibibytes = subprocess.check_output(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parent,
        env=os.environ | {"PYTHONPYCACHEPREFIX": bytecode_folder, "PYTHONDONTWRITEBYTECODE": ""},
    )
    return 1000 * (time.perf_counter() - start), int(kibibytes) / 1024


def main() -> None:
    for path in (VISION, IMAGE, AUDIO):
        kw.load_plugin(path)
        load_into_torch(path)
    figures: dict[str, tuple[float, float, str]] = {}
    for label, (name, args) in calls().items():
        namespace, _, short_name = name.partition("::")
        own = [kw.tensor(each) if isinstance(each, torch.Tensor) else each for each in args]
        sides = {"ours": (kw.find_op(name), own), "theirs": (getattr(getattr(torch.ops, namespace), short_name), args)}
        seconds = seconds_of(
            {side: Case(lambda call: call[0](*call[1]), call) for side, call in sides.items()}, turns=20
        )
        figures[label] = (1e6 * seconds["ours"], 1e6 * seconds["theirs"], "µs")
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = (min(start_up(program, folder) for _ in range(4)) for program in PROGRAMS)
    figures["Python's start-up, to the first nms"] = (ours[0], theirs[0], "ms")
    figures["Its peak memory"] = (ours[1], theirs[1], "MiB")
    rows = [
        [label, f"{digits(a)} {unit}", f"{digits(b)} {unit}", f"{a / b:.2f}×"]
        for label, (a, b, unit) in figures.items()
    ]
    print(table([["From Python", "Under Keyway", "Under PyTorch", "Keyway takes"], *rows]), end="")


if __name__ == "__main__":
    main()
