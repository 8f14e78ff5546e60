from torch import nn

SHAPE = [4]
LAYERS = "silu, {dense: 19}, silu, {dense: 3}, silu"
NET = nn.Sequential(
    nn.SiLU(),
    nn.Linear(4, 19),
    nn.SiLU(),
    nn.Linear(19, 3),
    nn.SiLU(),
)
