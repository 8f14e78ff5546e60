from torch import nn

SHAPE = [2, 5]
LAYERS = "layer_norm, {layer_norm: {dims: 1, eps: 0.1}}, flatten, {dense: 19}, layer_norm, {dense: 3}"
NET = nn.Sequential(
    nn.LayerNorm([2, 5]),
    nn.LayerNorm(5, eps=0.1),
    nn.Flatten(),
    nn.Linear(10, 19),
    nn.LayerNorm(19),
    nn.Linear(19, 3),
)
