from torch import nn


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


SHAPE = [2, 6, 4]
LAYERS = "{conv: {channels: 3, kernel: 1}}, tanh, batch_norm, {residual: [{conv: {channels: 3, kernel: 1}}]}, flatten, {dense: 3}"
NET = nn.Sequential(
    nn.Conv2d(2, 3, 1),
    nn.Tanh(),
    nn.BatchNorm2d(3),
    Residual(nn.Conv2d(3, 3, 1)),
    nn.Flatten(),
    nn.Linear(72, 3),
)
