"""Times the host's work for each node of a model on a device whose kernels do nothing. It takes the plugins' folder."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keyway as kw
import torch
from keyway.torch import backend
from torch import nn

from python_side import Case, seconds_of
from report import digits, table

BLOCKS = 100


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, function: Callable[[Any], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Any) -> Any:
        return self.function(x)


# Each block, and the number of nodes that it becomes, views included.
KINDS: dict[str, tuple[Callable[[], Any], int]] = {
    "relu": (nn.ReLU, 1),
    "Two tensors, and then a tensor and a number": (lambda: Block(lambda x: (x + x) * 2), 2),
    "Linear: two weights, a view and addmm": (lambda: nn.Linear(8, 8), 2),
    "LayerNorm: two weights, three results and the choice of one": (lambda: nn.LayerNorm(8), 2),
    "Four slices, and cat of their list": (lambda: Block(lambda x: torch.cat([x[:, :2] for _ in range(4)], 1)), 5),
    "Three views and relu": (lambda: Block(lambda x: x.view(-1, 2, 4).unsqueeze(0).view(-1, 8).relu()), 4),
}
SETTINGS = {"Fixed sizes": (False, False), "Changing sizes": (True, False), "frozen_weights": (False, True)}


def seconds_of_call(make: Callable[[], Any], dynamic: bool, frozen_weights: bool) -> float:
    torch._dynamo.reset()  # or each call would first try the code that was compiled for the other models
    chosen = backend("idle", frozen_weights=frozen_weights)
    model = torch.compile(nn.Sequential(*[make() for _ in range(BLOCKS)]), backend=chosen, dynamic=dynamic)
    with torch.no_grad():
        model(x := torch.ones(4, 8))
    return seconds_of({"": Case(model, x, torch.no_grad)})[""]


def main() -> None:
    kw.load_plugin(Path(sys.argv[1]) / "libbench_model_nodes.so")
    kw.set_fallback_policy("idle", "deny")
    rows = [[f"For each node, in {BLOCKS} blocks of", *SETTINGS]]
    for kind, (make, nodes) in KINDS.items():
        times = [1e6 * seconds_of_call(make, *each) / (BLOCKS * nodes) for each in SETTINGS.values()]
        rows.append([kind, *(f"{digits(each)} µs" for each in times)])
    print(table(rows), end="")


if __name__ == "__main__":
    main()
