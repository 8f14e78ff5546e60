from torch import nn

SHAPE = [2, 3, 2]
LAYERS = "{conv: {channels: 3, kernel: 1}}, tanh, batch_norm, flatten, {dense: 3}"
NET = nn.Sequential(
    nn.Conv2d(2, 3, 1), nn.Tanh(), nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(18, 3)
)
