"""Times one update of each torch.optim optimizer on one thread, and prints a JSON line for each.

    python optimizers.py [--parameters 6000000] [--steps 30]

It times the fused version where PyTorch has one, and the foreach version otherwise.
Lockstep's side is `go test ./optim -run '^$' -bench Step`.
"""

import argparse
import inspect
import json
import statistics
import time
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


def measure(name: str, parameters: int, steps: int) -> dict[str, str | float]:
    kind, options = CASES[name]
    version = "fused" if "fused" in inspect.signature(kind).parameters else "foreach"
    weights = [torch.randn(parameters // TENSORS, requires_grad=True) for _ in range(TENSORS)]
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    optimizer = kind(weights, **options, **{version: True})
    times = []
    for _ in range(WARM_UP + steps):
        start = time.perf_counter()
        optimizer.step()
        times.append((time.perf_counter() - start) * 1e3)
    return {
        "optimizer": name,
        "version": version,
        "parameters": parameters,
        "median_ms": round(statistics.median(times[WARM_UP:]), 4),
        "min_ms": round(min(times[WARM_UP:]), 4),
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
