from torch import nn


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


SHAPE = [4]
LAYERS = (
    "{residual: [{dense: 4}]}, {residual: [tanh, {residual: [{dense: 9}, tanh, {dense: 4}]}]}, {residual: [tanh]}, {dense: 3}"
)
NET = nn.Sequential(
    Residual(nn.Linear(4, 4)),
    Residual(nn.Tanh(), Residual(nn.Linear(4, 9), nn.Tanh(), nn.Linear(9, 4))),
    Residual(nn.Tanh()),
    nn.Linear(4, 3),
)
