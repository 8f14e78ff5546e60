import torch
from torch import nn


def inputs(rows):
    return torch.randint(13, (rows, *SHAPE))


SHAPE = [4]
LAYERS = "{embedding: {num_embeddings: 13, embedding_dim: 5}}, tanh, flatten, {dense: 3}"
NET = nn.Sequential(
    nn.Embedding(13, 5),
    nn.Tanh(),
    nn.Flatten(),
    nn.Linear(20, 3),
)
