"""Writes golden.json: PyTorch's mean losses, gradients and Hessian-vector products.

Run it from this folder: python golden.py
"""

import json

import torch
from torch.nn import functional as F

ROWS = 9
CLASSES = {2: [0, 0, 1, 0, 0, 1, 0, 0, 0], 4: [3, 0, 1, 1, 2, 1, 0, 1, 1]}


def doubles(*values):
    return torch.tensor(values, dtype=torch.float64)


def entropy(**keys):
    return lambda x, y: F.cross_entropy(x, y, **keys)


def binary(weight=None, smoothing=0.0, **keys):
    return lambda x, y: F.binary_cross_entropy_with_logits(
        x[:, 0],
        y.double() * (1 - smoothing) + smoothing / 2,
        weight=None if weight is None else weight[y],
        **keys,
    )


def balanced(classes):
    return ROWS / (classes * torch.tensor(CLASSES[classes]).bincount().double())


BINARY = {"loss": "binary_cross_entropy"}
NAMED, WEIGHTS = {"class_weight": {"0": 0.25, "2": 3}}, doubles(0.25, 1, 3, 1)
CASES = [
    ({}, 4, entropy()),
    ({"label_smoothing": 0.2}, 4, entropy(label_smoothing=0.2)),
    ({"label_smoothing": 1}, 2, entropy(label_smoothing=1.0)),
    (NAMED, 4, entropy(weight=WEIGHTS)),
    ({"class_weight": "balanced"}, 4, entropy(weight=balanced(4))),
    (NAMED | {"label_smoothing": 0.3}, 4, entropy(weight=WEIGHTS, label_smoothing=0.3)),
    (BINARY, 1, binary()),
    (BINARY | {"class_weight": {"1": 5}}, 1, binary(pos_weight=doubles(5))),
    (BINARY | {"class_weight": "balanced"}, 1, binary(weight=balanced(2))),
    (BINARY | {"label_smoothing": 0.1}, 1, binary(smoothing=0.1)),
    ({"loss": "mse"}, 2, F.mse_loss),
    ({"loss": "huber"}, 1, F.huber_loss),
    ({"loss": "huber", "delta": 2.5}, 3, lambda x, y: F.huber_loss(x, y, delta=2.5)),
]


def numbers(tensor):
    return [float(f"{x:.9g}") for x in tensor.flatten().tolist()]


def golden(options, width, loss):
    outputs, v = (2 * torch.randn(2, ROWS, width)).double()
    outputs[0, 0], outputs[1, 0] = 120, -120  # e**120 overflows a float32
    if options.get("loss") in ("mse", "huber"):
        labels = torch.randn(ROWS, width).double()
    else:
        labels = torch.tensor(CLASSES[max(width, 2)])
    mean = loss(outputs.requires_grad_(), labels)
    (gradient,) = torch.autograd.grad(mean, outputs, create_graph=True)
    (product,) = torch.autograd.grad(gradient, outputs, v)
    vectors = {"outputs": outputs, "labels": labels, "v": v}
    vectors |= {"gradient": gradient, "product": product}
    return {"options": options, "loss": mean.item()} | {
        name: numbers(vector) for name, vector in vectors.items()
    }


torch.manual_seed(1)  # leaves no miss within a finite difference of a corner of Huber
with open("golden.json", "w") as file:
    file.write(
        "[\n" + ",\n".join(json.dumps(golden(*case)) for case in CASES) + "\n]\n"
    )
