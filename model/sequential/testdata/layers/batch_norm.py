from torch import nn

SHAPE = [4]
LAYERS = (
    "batch_norm, {dense: 6}, tanh, {batch_norm: {momentum: 0.3, eps: 0.01}}, {dense: 3}"
)
NET = nn.Sequential(
    nn.BatchNorm1d(4),
    nn.Linear(4, 6),
    nn.Tanh(),
    nn.BatchNorm1d(6, 0.01, 0.3),
    nn.Linear(6, 3),
)
