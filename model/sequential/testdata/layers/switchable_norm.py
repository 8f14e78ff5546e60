import torch
from torch import nn


class SwitchableNorm(nn.BatchNorm2d):
    """Equations 3 and 5 of the paper, with batch norm's running statistics."""

    def __init__(self, channels):
        super().__init__(channels)
        self.mean_weight = nn.Parameter(torch.ones(3))
        self.var_weight = nn.Parameter(torch.ones(3))

    def forward(self, x):
        scopes = [(2, 3), (1, 2, 3), (0, 2, 3)]
        means = [x.mean(dims, keepdim=True) for dims in scopes]
        variances = [x.var(dims, correction=0, keepdim=True) for dims in scopes]
        if self.training:
            super().forward(x.detach())
        else:
            means[2] = self.running_mean[:, None, None]
            variances[2] = self.running_var[:, None, None]
        mean = sum(w * m for w, m in zip(self.mean_weight.softmax(0), means, strict=True))
        var = sum(w * v for w, v in zip(self.var_weight.softmax(0), variances, strict=True))
        normal = (x - mean) / (var + self.eps).sqrt()
        return normal * self.weight[:, None, None] + self.bias[:, None, None]


SHAPE = [2, 3, 2]
LAYERS = "{conv: {channels: 3, kernel: 1}}, switchable_norm, flatten, {dense: 3}"
NET = nn.Sequential(
    nn.Conv2d(2, 3, 1), SwitchableNorm(3), nn.Flatten(), nn.Linear(18, 3)
)
