from torch import nn

SHAPE = [4]
LAYERS = "dropout, {dense: 19}, {dropout: 0.3}, {dense: 3}"
NET = nn.Sequential(nn.Dropout(), nn.Linear(4, 19), nn.Dropout(0.3), nn.Linear(19, 3))
