from torch import nn

SHAPE = [2, 3, 2]
LAYERS = "prelu, {prelu: 2}, flatten, {dense: 9}, {prelu: 9}, {dense: 3}, {prelu: {init: 0.5}}"
NET = nn.Sequential(
    nn.PReLU(),
    nn.PReLU(2),
    nn.Flatten(),
    nn.Linear(12, 9),
    nn.PReLU(9),
    nn.Linear(9, 3),
    nn.PReLU(init=0.5),
)
