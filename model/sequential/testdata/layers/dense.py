from torch import nn

SHAPE = [5]
LAYERS = "{dense: 17}, {dense: 3}"
NET = nn.Sequential(nn.Linear(5, 17), nn.Linear(17, 3))
