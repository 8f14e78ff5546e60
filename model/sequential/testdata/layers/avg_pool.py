from torch import nn

SHAPE = [1, 7, 6]
LAYERS = (
    "{conv: {channels: 2, kernel: 1}}, relu, {avg_pool: 3}, {conv: {channels: 3, kernel: 1}}, {avg_pool: 2}, "
    "relu, flatten, {dense: 3}"
)
NET = nn.Sequential(
    nn.Conv2d(1, 2, 1),
    nn.ReLU(),
    nn.AvgPool2d(3),
    nn.Conv2d(2, 3, 1),
    nn.AvgPool2d(2),
    nn.ReLU(),
    nn.Flatten(),
    nn.Linear(3, 3),
)
