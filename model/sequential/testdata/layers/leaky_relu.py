from torch import nn

SHAPE = [4]
LAYERS = "leaky_relu, {dense: 19}, {leaky_relu: 0.2}, {dense: 3}, leaky_relu"
NET = nn.Sequential(
    nn.LeakyReLU(),
    nn.Linear(4, 19),
    nn.LeakyReLU(0.2),
    nn.Linear(19, 3),
    nn.LeakyReLU(),
)
