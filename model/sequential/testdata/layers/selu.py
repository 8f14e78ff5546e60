from torch import nn

SHAPE = [4]
LAYERS = "selu, {dense: 19}, selu, {dense: 3}, selu"
NET = nn.Sequential(
    nn.SELU(),
    nn.Linear(4, 19),
    nn.SELU(),
    nn.Linear(19, 3),
    nn.SELU(),
)
