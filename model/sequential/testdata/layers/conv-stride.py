from torch import nn

SHAPE = [1, 6, 8]
LAYERS = (
    "{conv: {channels: 2, kernel: 1}}, {conv: {channels: 3, kernel: 3, stride: 2, padding: 1}}, "
    "relu, {conv: {channels: 2, kernel: 1, stride: 2}}, flatten, {dense: 3}"
)
NET = nn.Sequential(
    nn.Conv2d(1, 2, 1),
    nn.Conv2d(2, 3, 3, 2, 1),
    nn.ReLU(),
    nn.Conv2d(3, 2, 1, 2),
    nn.Flatten(),
    nn.Linear(8, 3),
)
