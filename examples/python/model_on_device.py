"""Runs a language model on OpenCL: first with no kernels of its own, and then with a plugin's matrix products.

It takes the path of that plugin, and needs the package `transformers`.
"""

import sys
from typing import Any

import keyway as kw
import keyway.torch
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
prompt = tokenizer("The key to a good dispatcher is", return_tensors="pt")


def generate() -> Any:
    """Twenty tokens, each the likeliest one."""
    return model.generate(**prompt, max_new_tokens=20, do_sample=False, pad_token_id=tokenizer.eos_token_id)


expected = generate()

kw.load_plugin("opencl")
backend = keyway.torch.backend("opencl")
model.forward = torch.compile(model.forward, backend=backend, dynamic=True)
print(torch.equal(generate(), expected))
print(*kw.fallback_counts("opencl"), sep="\n")
with kw.Trace() as trace:
    generate()
print(trace.summary())

kw.load_plugin(sys.argv[1])
kw.reset_fallback("opencl")
for name in ("aten::mm", "aten::addmm", "aten::bmm"):
    kw.set_fallback_policy("opencl", "deny", name)
print(torch.equal(generate(), expected), backend.weight_bytes_sent)

with kw.Compare() as compare:
    print(torch.equal(generate(), expected), backend.weight_bytes_sent)
print(compare.report())
print(*kw.fallback_counts("opencl")[:3], sep="\n")
