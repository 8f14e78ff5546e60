"""Writes PyTorch's files for the tests, and checks that PyTorch loads ours. Run it in this folder."""

import torch
from safetensors.torch import load_file, save_file

weights = {"0.weight": torch.tensor([[1.0, 2.0]]), "0.bias": torch.tensor([3.0])}
save_file(weights, "torch.safetensors", metadata={"format": "pt"})
save_file({name: value.half() for name, value in weights.items()}, "half.safetensors")
torch.save(weights, "torch.pt")

model = torch.nn.Sequential(torch.nn.Linear(2, 1))
model.load_state_dict(load_file("model-v1.safetensors"))
assert model(torch.ones(2)).item() == 6
assert load_file("checkpoint-v1.safetensors")["optimizer.count"].item() == 5
