"""One plugin, built once, gives the same values and gradients from C++, NumPy, PyTorch and JAX."""

import os
import subprocess
import sys
from pathlib import Path

import keyway as kw
import numpy as np
import pytest

torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
import keyway.jax  # noqa: E402
import keyway.torch  # noqa: E402

# Each side pools the image to 2 by 2. It gives that, the gradient of its sum of squares, and the gradient of that
# gradient's sum of squares. tests/bridges/pool_twice.cpp has the same numbers.
IMAGE = np.arange(24, dtype=np.float32).reshape(1, 1, 4, 6) / 8
ROIS = np.array([[0, 0, 0, 6, 4]], np.float32)


def from_cpp(plugin):
    lines = subprocess.check_output([f"{os.environ['KEYWAY_BUILD']}/bin/pool_twice", plugin], text=True).splitlines()
    return [list(map(float, line.split())) for line in lines]


def from_numpy(plugin):
    def squares(x):
        return kw.ops.core.sum_to_size(kw.ops.core.square(x), [])

    pool, image = kw.ops.vision.roi_pool, kw.requires_grad(IMAGE)
    (slope,) = kw.grad(squares(pool(image, ROIS, 2, 2)), [image], create_graph=True)
    return pool(IMAGE, ROIS, 2, 2), kw.detach(slope), kw.grad(squares(slope), [image])[0]


def with_transforms(pool, grad, image):
    slope = grad(lambda x: (pool(x) ** 2).sum())
    return pool(image), slope(image), grad(lambda x: (slope(x) ** 2).sum())(image)


def from_pytorch(plugin):
    pool = keyway.torch.expose("vision::roi_pool")
    return with_transforms(lambda x: pool(x, torch.tensor(ROIS), 2, 2), torch.func.grad, torch.tensor(IMAGE))


def from_jax(plugin):
    pool = keyway.jax.expose("vision::roi_pool")
    return jax.jit(lambda image: with_transforms(lambda x: pool(x, ROIS, 2, 2), jax.grad, image))(IMAGE)


@pytest.mark.parametrize("side", [from_cpp, from_numpy, from_pytorch, from_jax])
def test_values_and_gradients(plugins, plugin_path, side):
    means = IMAGE.reshape(2, 2, 2, 3).mean((1, 3))
    spread = means.repeat(2, 0).repeat(3, 1)
    for got, expected in zip(side(plugin_path("vision")), [means, spread / 3, spread * 2 / 9], strict=True):
        np.testing.assert_allclose(np.asarray(got).ravel(), expected.ravel(), rtol=1e-5)


def test_the_readmes_operator_prints_what_it_says(plugin_path):
    example = Path(__file__).parents[2] / "examples/python/everywhere.py"
    printed = subprocess.check_output([sys.executable, "-B", example, plugin_path("demo")], text=True)
    assert all(f"# {line}\n" in example.read_text() for line in printed.splitlines())
    assert len(printed.splitlines()) == 2
