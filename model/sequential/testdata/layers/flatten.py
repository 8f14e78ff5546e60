from torch import nn

SHAPE = [2, 1, 3]
LAYERS = "flatten, {dense: 7}, flatten, {dense: 3}"
NET = nn.Sequential(nn.Flatten(), nn.Linear(6, 7), nn.Flatten(), nn.Linear(7, 3))
