"""Modules for the tests, picked by args.kind. They hold what a port from DDP may bring along."""

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(channels, channels, 3, padding=1, bias=False), nn.BatchNorm2d(channels)

    def forward(self, x):
        return torch.relu(x + self.norm(self.conv(x)))


def resnet(dropout):
    return nn.Sequential(
        nn.Conv2d(1, 7, 3, padding=1), Block(7), Block(7), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(dropout), nn.Linear(112, 10),
    ).to(memory_format=torch.channels_last)


class Transformer(nn.Module):
    def __init__(self, dropout):
        super().__init__()
        self.token, self.position = nn.Embedding(256, 24), nn.Embedding(32, 24).requires_grad_(False)
        self.layers = nn.ModuleList(nn.TransformerEncoderLayer(24, 2, 40, dropout, batch_first=True) for _ in range(2))
        self.head = nn.Linear(24, 256)
        self.head.weight = self.token.weight
        nn.init.normal_(self.token.weight, std=0.1)
        self.unused = nn.Linear(3, 3)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(32))  # holds -inf
        self.register_buffer("flags", torch.tensor([True, False, True]))
        self.register_buffer("scale", torch.tensor(0.5), persistent=False)
        self.register_buffer("passes", torch.tensor(2**40 + 1))

    def forward(self, tokens):
        if self.training:
            self.passes = self.passes + 1
        x = self.token(tokens) + self.scale * self.position.weight
        for layer in self.layers:
            x = layer(x, self.mask)
        return self.head(x)


def build(kind, dropout):
    return {"resnet": resnet, "transformer": Transformer}[kind](dropout)
