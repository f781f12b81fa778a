"""What the tests of keyway.torch share."""

import torch
from generated_ops import TYPES

# The types that can be compiled and exported. PyTorch 2.10 cannot trace a list of lists of tensors.
TRACED = [each for each in TYPES if each != "Tensor[][]" or torch.__version__ >= "2.11"]


def random(*shape, grad=False):
    return (torch.rand(shape, dtype=torch.float64) + 0.5).requires_grad_(grad)
