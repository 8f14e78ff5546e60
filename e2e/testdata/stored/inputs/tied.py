from torch import nn


def build():
    first, second = nn.Linear(4, 4), nn.Linear(4, 4)
    second.weight = first.weight
    return nn.Sequential(nn.Linear(6, 4), nn.BatchNorm1d(4), first, nn.Tanh(), second, nn.Linear(4, 3))
