from torch import nn

SHAPE = [4]
LAYERS = "sigmoid, {dense: 19}, sigmoid, {dense: 3}, sigmoid"
NET = nn.Sequential(
    nn.Sigmoid(),
    nn.Linear(4, 19),
    nn.Sigmoid(),
    nn.Linear(19, 3),
    nn.Sigmoid(),
)
