from torch import nn

SHAPE = [1, 7, 6]
LAYERS = (
    "{conv: {channels: 3, kernel: 2}}, relu, {max_pool: 2}, {conv: {channels: 2, kernel: 1}}, {max_pool: 2}, "
    "relu, flatten, {dense: 3}"
)
NET = nn.Sequential(
    nn.Conv2d(1, 3, 2),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Conv2d(3, 2, 1),
    nn.MaxPool2d(2),
    nn.ReLU(),
    nn.Flatten(),
    nn.Linear(2, 3),
)
