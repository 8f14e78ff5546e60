"""A small module with a dataset of its own. args.quirk makes it misbehave."""

import os
import random
import sys
import time

import numpy as np
import torch
from torch import nn

print("noise on stdout")


class Rows(torch.utils.data.Dataset):
    def __init__(self, rows):
        self.x = torch.randn(rows, 4)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, row):
        return self.x[row] + 0.01 * (random.random() + np.random.rand()), row % 3, int(self.x[row, 0] > 0)


def dataset(split):
    return Rows({"train": 203, "eval": 40}[split])


class Quirky(nn.Module):
    def __init__(self, quirk):
        super().__init__()
        self.quirk, self.calls = quirk, 0
        self.kinds = nn.Embedding(3, 4, sparse=True, max_norm=0.1 if quirk == "max_norm" else None)
        self.out = nn.Linear(4, 2)
        self.norm = nn.BatchNorm1d(4) if quirk == "batch_norm" else nn.Identity()
        self.register_buffer("steps", torch.tensor(0))
        self.shift = {"process": os.getpid() % 1000 / 1000}.get(quirk, hash("text") % 10 / 10)

    def forward(self, x, kind):
        self.calls += 1
        self.steps += self.training
        if self.quirk == "raises" and self.steps == 7:
            raise ValueError("the user's own mistake")
        if self.quirk == "aborts" and self.steps == 7:
            os.abort()
        if self.quirk == "hangs" and self.steps == 7:
            print("now it hangs")
            time.sleep(1000)
        if self.quirk == "exits":
            sys.exit(0)
        if self.quirk == "clamps":
            self.out.weight.data.clamp_(-5, 5)
        if self.quirk == "counts":
            x = x + self.calls
        return self.out(self.norm(x + self.kinds(kind) + self.shift))


def build(quirk):
    if quirk == "imports":
        import models  # noqa: F401
    if quirk == "mean":
        globals()["loss"] = nn.functional.cross_entropy
    return [] if quirk == "list" else Quirky(quirk)
