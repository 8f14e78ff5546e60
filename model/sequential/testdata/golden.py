"""Writes golden.json: PyTorch's outputs, mean losses and gradients for small networks.

Run it from this folder: python golden.py
"""

import json

import torch
from torch import nn

ROWS = 11
CASES = [
    (
        "cross_entropy",
        [2, 3, 3],
        ["flatten", {"dense": 7}, "relu", {"dense": 5}, "tanh", {"dense": 4}],
    ),
    ("mse", [5], ["tanh", {"dense": 19}, "tanh", "relu", {"dense": 3}]),
    ("mse", [6], ["relu", {"dense": 4}, {"dense": 1}, "tanh"]),
]
PLAIN = {"flatten": nn.Flatten, "relu": nn.ReLU, "tanh": nn.Tanh}


def numbers(tensor):
    return [float(f"{x:.9g}") for x in tensor.flatten().tolist()]


def golden(loss, shape, layers):
    net = nn.Sequential(
        *(
            PLAIN[spec]() if isinstance(spec, str) else nn.LazyLinear(spec["dense"])
            for spec in layers
        )
    )
    inputs = torch.randn(ROWS, *shape)
    outputs = net(inputs)
    if loss == "mse":
        labels = torch.randn_like(outputs)
        mean = nn.functional.mse_loss(outputs, labels)
    else:
        labels = torch.randint(outputs.shape[1], (ROWS,))
        mean = nn.functional.cross_entropy(outputs, labels)
    mean.backward()
    return {
        "model": {"layers": layers, "loss": loss},
        "shape": shape,
        "inputs": numbers(inputs),
        "labels": numbers(labels),
        "outputs": numbers(outputs),
        "loss": mean.item(),
        "parameters": [
            {
                "name": name,
                "shape": list(p.shape),
                "values": numbers(p),
                "gradient": numbers(p.grad),
            }
            for name, p in net.named_parameters()
        ],
    }


torch.manual_seed(0)
with open("golden.json", "w") as file:
    file.write(
        "[\n" + ",\n".join(json.dumps(golden(*case)) for case in CASES) + "\n]\n"
    )
