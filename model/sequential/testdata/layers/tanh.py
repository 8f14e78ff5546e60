from torch import nn

SHAPE = [4]
LAYERS = "tanh, {dense: 13}, tanh, relu, {dense: 3}, tanh"
NET = nn.Sequential(
    nn.Tanh(), nn.Linear(4, 13), nn.Tanh(), nn.ReLU(), nn.Linear(13, 3), nn.Tanh()
)
