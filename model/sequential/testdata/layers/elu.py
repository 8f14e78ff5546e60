from torch import nn

SHAPE = [4]
LAYERS = "elu, {dense: 19}, {elu: 0.5}, {dense: 3}, elu"
NET = nn.Sequential(
    nn.ELU(),
    nn.Linear(4, 19),
    nn.ELU(0.5),
    nn.Linear(19, 3),
    nn.ELU(),
)
