"""Times the forward and backward pass of image layers on 64 rows, and prints a JSON line for each.

    python image_layers.py [--threads 1] [--steps 10]

It reports the better of PyTorch's two memory formats. PyTorch has no switchable norm.
Lockstep's side is `go test ./model/sequential/layer -run '^$' -bench ImageLayers`.
"""

import argparse
import json
import timeit

import torch
from torch import nn

ROWS = 64
CASES: dict[str, tuple[nn.Module, list[int]]] = {
    "conv5-1to32": (nn.Conv2d(1, 32, 5, padding=2), [1, 28, 28]),
    "conv5-32to64": (nn.Conv2d(32, 64, 5, padding=2), [32, 14, 14]),
    "conv3-3to32": (nn.Conv2d(3, 32, 3, padding=1), [3, 32, 32]),
    "conv3-64to64": (nn.Conv2d(64, 64, 3, padding=1), [64, 16, 16]),
    "conv3-256to256": (nn.Conv2d(256, 256, 3, padding=1), [256, 4, 4]),
    "conv3-stride2": (nn.Conv2d(32, 64, 3, stride=2, padding=1), [32, 32, 32]),
    "conv3-odd": (nn.Conv2d(20, 50, 3), [20, 13, 17]),
    "conv1-128to64": (nn.Conv2d(128, 64, 1), [128, 8, 8]),
    "max_pool": (nn.MaxPool2d(2), [32, 28, 28]),
    "avg_pool": (nn.AvgPool2d(2), [32, 28, 28]),
    "dropout": (nn.Dropout(0.4), [1024]),
    "batch_norm-flat": (nn.BatchNorm1d(1024), [1024]),
    "batch_norm": (nn.BatchNorm2d(32), [32, 28, 28]),
    "group_norm": (nn.GroupNorm(8, 32), [32, 28, 28]),
    "instance_norm": (nn.InstanceNorm2d(32), [32, 28, 28]),
}


def best_seconds(layer: nn.Module, inputs: torch.Tensor, steps: int) -> float:
    inputs.requires_grad = inputs.shape[1] > 3  # three channels or fewer are a network's input
    wanted = [t for t in [inputs, *layer.parameters()] if t.requires_grad]
    gradient = torch.rand_like(layer(inputs))
    return min(timeit.repeat(lambda: torch.autograd.grad(layer(inputs), wanted, gradient), repeat=steps, number=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--steps", type=int, default=10)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    for name, (layer, shape) in CASES.items():
        formats = [torch.contiguous_format, torch.channels_last] if len(shape) == 3 else [torch.contiguous_format]
        best = min(
            best_seconds(layer, torch.rand(ROWS, *shape).contiguous(memory_format=f), args.steps) for f in formats
        )
        print(json.dumps({"layer": name, "threads": args.threads, "min_us": round(best * 1e6, 1)}), flush=True)


if __name__ == "__main__":
    main()
