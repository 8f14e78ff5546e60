from torch import nn

SHAPE = [2, 5, 4]
LAYERS = "prelu, {max_pool: 2}, flatten, {dense: 3}"
NET = nn.Sequential(nn.PReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3))
