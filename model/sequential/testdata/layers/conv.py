from torch import nn

SHAPE = [2, 5, 4]
LAYERS = "{conv: {channels: 3, kernel: 3, padding: 1}}, {conv: {channels: 2, kernel: 2, bias: false}}, flatten, {dense: 3}"
NET = nn.Sequential(
    nn.Conv2d(2, 3, 3, padding=1),
    nn.Conv2d(3, 2, 2, bias=False),
    nn.Flatten(),
    nn.Linear(24, 3),
)
