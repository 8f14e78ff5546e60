"""Times one update of each torch.optim optimizer on one thread, and prints a JSON line for each.

    python optimizers.py [--parameters 6000000] [--steps 30]

It times the fused version where PyTorch has one, and the foreach version otherwise.
The checked times add the cheapest test that the gradient is finite, which Lockstep always makes.
Lockstep's side is `go test ./optim -run '^$' -bench Step`.
"""

import argparse
import inspect
import json
import math
import statistics
import timeit
from collections.abc import Callable
from typing import Any

import torch

CASES: dict[str, tuple[Any, dict[str, Any]]] = {
    "sgd": (torch.optim.SGD, {}),
    "sgd+momentum": (torch.optim.SGD, {"momentum": 0.9}),
    "adagrad": (torch.optim.Adagrad, {}),
    "rmsprop": (torch.optim.RMSprop, {}),
    "adadelta": (torch.optim.Adadelta, {}),
    "adam": (torch.optim.Adam, {}),
    "adam+amsgrad": (torch.optim.Adam, {"amsgrad": True}),
    "adamw": (torch.optim.AdamW, {}),
    "adamax": (torch.optim.Adamax, {}),
    "nadam": (torch.optim.NAdam, {}),
    "radam": (torch.optim.RAdam, {}),
}
TENSORS = 4
WARM_UP = 8  # past RAdam's first steps, which skip its square root


def milliseconds(step: Callable[[], None], steps: int) -> list[float]:
    return [round(seconds * 1e3, 4) for seconds in timeit.repeat(step, repeat=WARM_UP + steps, number=1)[WARM_UP:]]


def measure(name: str, parameters: int, steps: int) -> dict[str, str | float]:
    kind, options = CASES[name]
    version = "fused" if "fused" in inspect.signature(kind).parameters else "foreach"
    weights = [torch.randn(parameters // TENSORS, requires_grad=True) for _ in range(TENSORS)]
    gradients = [torch.randn_like(weight) for weight in weights]
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = gradient
    optimizer = kind(weights, **options, **{version: True})

    def checked_step() -> None:
        if all(math.isfinite(gradient.sum().item()) for gradient in gradients):
            optimizer.step()

    plain, checked = milliseconds(optimizer.step, steps), milliseconds(checked_step, steps)
    return {
        "optimizer": name,
        "version": version,
        "parameters": parameters,
        "median_ms": statistics.median_low(plain),
        "min_ms": min(plain),
        "checked_median_ms": statistics.median_low(checked),
        "checked_min_ms": min(checked),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parameters", type=int, default=6_000_000)
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for name in CASES:
        print(json.dumps(measure(name, args.parameters, args.steps)), flush=True)


if __name__ == "__main__":
    main()
