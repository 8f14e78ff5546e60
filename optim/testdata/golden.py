"""Writes golden.json: what torch.optim makes of 100 recorded gradients.

    python golden.py

The inputs are small multiples of powers of two, so they are short to store and exact in float32.
"""

import json
from pathlib import Path

import numpy as np
import torch

STEPS, KEPT, SIZE = 100, (1, 2, 10, 100), 9
CLASSES = {c.lower(): c for c in ("SGD", "Adagrad", "RMSprop", "Adadelta", "Adam", "AdamW", "Adamax", "NAdam", "RAdam")}
ODD_ADAM = {"lr": 0.03, "betas": [0.6, 0.8], "eps": 0.01, "weight_decay": 0.2}
UNUSUAL = [
    {"name": "sgd", "lr": 0.02, "momentum": 0.8, "dampening": 0.3, "weight_decay": 0.1},
    {"name": "sgd", "lr": 0.02, "momentum": 0.9, "nesterov": True, "weight_decay": 0.1},
    {"name": "sgd", "lr": 0.02, "dampening": 0.5, "weight_decay": 0.3},
    {
        "name": "adagrad",
        "lr": 0.1,
        "lr_decay": 0.05,
        "weight_decay": 0.1,
        "initial_accumulator_value": 0.7,
        "eps": 0.01,
    },
    {"name": "rmsprop", "centered": True},
    {"name": "rmsprop", "momentum": 0.5},
    {"name": "rmsprop", "alpha": 0.8, "eps": 0.01, "weight_decay": 0.1, "momentum": 0.7, "centered": True},
    {"name": "adadelta", "lr": 0.5, "rho": 0.6, "eps": 0.001, "weight_decay": 0.1},
    {"name": "adam", **ODD_ADAM},
    {"name": "adam", **ODD_ADAM, "amsgrad": True, "decoupled_weight_decay": True},
    {"name": "adam", "betas": [0.0, 0.0]},
    {"name": "adamw", **ODD_ADAM, "amsgrad": True},
    {"name": "adamax", **ODD_ADAM},
    {"name": "nadam", **ODD_ADAM, "momentum_decay": 0.5},
    {"name": "nadam", **ODD_ADAM, "decoupled_weight_decay": True},
    {"name": "radam", **ODD_ADAM},
    {"name": "radam", **ODD_ADAM, "decoupled_weight_decay": True},
]
JOBS = [{"optimizer": o} for o in [{"name": name} for name in CLASSES] + UNUSUAL] + [
    {"optimizer": {"name": "sgd", "lr": 0.05}, "clip": {"norm": 1.5}},
    {"optimizer": {"name": "sgd", "lr": 0.05, "weight_decay": 0.2}, "clip": {"value": 0.25}},
    {"optimizer": {"name": "sgd", "lr": 0.05}, "penalty": {"l1": 0.05, "l2": 0.3}, "clip": {"norm": 1.5}},
    {"optimizer": {"name": "adamw", **ODD_ADAM}, "penalty": {"l2": 0.3}, "no_decay": ["*.bias"]},
    {"optimizer": {"name": "adam", "lr": 0.03}, "schedule": {"name": "step", "step_size": 30, "gamma": 0.5}},
    {"optimizer": {"name": "adam", "lr": 0.03}, "schedule": {"name": "exponential", "gamma": 0.97}},
    {"optimizer": {"name": "adam", "lr": 0.03}, "schedule": {"name": "cosine", "min_lr": 0.003}},
    {"optimizer": {"name": "adam", "lr": 0.03}, "schedule": {"name": "linear", "min_lr": 0.003}},
]


def scheduler(optimizer, options):
    kinds = torch.optim.lr_scheduler
    match options.get("name"):
        case "step":
            return kinds.StepLR(optimizer, options["step_size"], options["gamma"])
        case "exponential":
            return kinds.ExponentialLR(optimizer, options["gamma"])
        case "cosine":
            return kinds.CosineAnnealingLR(optimizer, STEPS, options["min_lr"])
        case "linear":
            return kinds.LinearLR(optimizer, 1.0, options["min_lr"] / optimizer.defaults["lr"], STEPS)
    return kinds.ConstantLR(optimizer, 1.0)


def follow(job, start, gradients):
    weight, bias = parts = [part.clone().requires_grad_() for part in start.split(6)]
    options = {k: tuple(v) if k == "betas" else v for k, v in job["optimizer"].items() if k != "name"}
    groups = [{"params": [weight]}, {"params": [bias]} | ({"weight_decay": 0} if "no_decay" in job else {})]
    optimizer = getattr(torch.optim, CLASSES[job["optimizer"]["name"]])(groups, **options)
    schedule = scheduler(optimizer, job.get("schedule", {}))
    penalty, clip, kept = job.get("penalty", {}), job.get("clip", {}), {}
    for step, gradient in enumerate(gradients, 1):
        optimizer.zero_grad()
        decayed = weight if "no_decay" in job else torch.cat(parts)
        loss = torch.cat(parts) @ gradient
        (
            loss + penalty.get("l1", 0) * decayed.abs().sum() + penalty.get("l2", 0) / 2 * decayed.square().sum()
        ).backward()
        if "norm" in clip:
            torch.nn.utils.clip_grad_norm_(parts, clip["norm"])
        if "value" in clip:
            torch.nn.utils.clip_grad_value_(parts, clip["value"])
        optimizer.step()
        schedule.step()
        if step in KEPT:
            kept[step] = [float(str(x)) for x in torch.cat(parts).detach().numpy()]
    return kept


def main():
    random = np.random.default_rng(4)
    start = random.integers(-64, 65, SIZE) / 64
    numerators = random.integers(-60, 100, (STEPS, SIZE))
    numerators[random.random(numerators.shape) < 0.1] = 0
    scales = 2.0 ** -np.array([6, 6, 4, 8, 12, 20, 6, 7, 30])
    gradients = torch.tensor(numerators * scales, dtype=torch.float32)
    head = {
        "torch": torch.__version__,
        "start": start.tolist(),
        "scales": scales.tolist(),
        "numerators": numerators.tolist(),
    }
    cases = [{"job": job, "weights": follow(job, torch.tensor(start, dtype=torch.float32), gradients)} for job in JOBS]
    lines = [json.dumps(part, separators=(",", ":")) for part in [head, *cases]]
    Path(__file__).with_name("golden.json").write_text(
        lines[0][:-1] + ',"cases":[\n' + ",\n".join(lines[1:]) + "\n]}\n"
    )


if __name__ == "__main__":
    main()
