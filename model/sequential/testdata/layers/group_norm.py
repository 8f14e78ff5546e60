from torch import nn

SHAPE = [2, 3, 2]
LAYERS = "{conv: {channels: 4, kernel: 1}}, {group_norm: 2}, flatten, {group_norm: 3}, {dense: 3}"
NET = nn.Sequential(
    nn.Conv2d(2, 4, 1),
    nn.GroupNorm(2, 4),
    nn.Flatten(),
    nn.GroupNorm(3, 24),
    nn.Linear(24, 3),
)
