"""What the tests of keyway.torch share."""

import torch


def random(*shape, grad=False):
    return (torch.rand(shape, dtype=torch.float64) + 0.5).requires_grad_(grad)
