"""The quickstart's operator in PyTorch and in JAX, with its gradient. It takes the path of that plugin."""

import sys

import jax
import keyway as kw
import keyway.jax
import keyway.torch
import torch

kw.load_plugin(sys.argv[1])
in_torch, in_jax = keyway.torch.expose("demo::bell"), keyway.jax.expose("demo::bell")
print(torch.func.grad(in_torch)(torch.tensor(1.0)))  # tensor(-0.7358)
print(jax.jit(jax.grad(in_jax))(1.0))  # -0.7357589
