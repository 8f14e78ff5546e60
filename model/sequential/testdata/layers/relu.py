from torch import nn

SHAPE = [4]
LAYERS = "relu, {dense: 83}, relu, {dense: 5}, flatten, relu, {dense: 3}"
NET = nn.Sequential(
    nn.ReLU(),
    nn.Linear(4, 83),
    nn.ReLU(),
    nn.Linear(83, 5),
    nn.Flatten(),
    nn.ReLU(),
    nn.Linear(5, 3),
)
