from torch import nn

SHAPE = [2, 3, 2]
LAYERS = (
    "instance_norm, {conv: {channels: 3, kernel: 1}}, instance_norm, tanh, {instance_norm: {affine: true}}, flatten, {dense: 3}"
)
NET = nn.Sequential(
    nn.InstanceNorm2d(2),
    nn.Conv2d(2, 3, 1),
    nn.InstanceNorm2d(3),
    nn.Tanh(),
    nn.InstanceNorm2d(3, affine=True),
    nn.Flatten(),
    nn.Linear(18, 3),
)
