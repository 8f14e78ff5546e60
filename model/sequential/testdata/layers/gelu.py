from torch import nn

SHAPE = [4]
LAYERS = "gelu, {dense: 19}, gelu, {dense: 3}, gelu"
NET = nn.Sequential(
    nn.GELU(),
    nn.Linear(4, 19),
    nn.GELU(),
    nn.Linear(19, 3),
    nn.GELU(),
)
