"""The extensions that ./dev peers has fetched, and a way to load them into a PyTorch that has no CUDA."""

import ctypes
import os
from pathlib import Path

BUILD = Path(os.environ["KEYWAY_BUILD"])
FOLDER = BUILD.parent / "extensions"
VISION, IMAGE, AUDIO, CODEC = (
    FOLDER / "torchvision/_C_stable.so",
    FOLDER / "torchvision/image_stable.so",
    FOLDER / "torchaudio/lib/libtorchaudio.so",
    FOLDER / "torchcodec/libtorchcodec_image.so",
)


def load_into_torch(path: Path, scope: int = os.RTLD_LOCAL) -> None:
    """The functions of PyTorch's for CUDA are left unresolved, which is harmless until one is called."""
    import torch  # noqa: F401

    dlopen = ctypes.CDLL(None).dlopen
    dlopen.restype = ctypes.c_void_p
    empty = [BUILD / "tests/bridges" / name for name in ("libtorch_cuda.so", "libc10_cuda.so", "libnvrtc.so.13")]
    for each in (*empty, FOLDER / "nvidia/cu13/lib/libcudart.so.13", path):
        if not dlopen(bytes(each), os.RTLD_LAZY | scope):
            raise OSError(f"Cannot load {each}. Run ./dev peers.")
