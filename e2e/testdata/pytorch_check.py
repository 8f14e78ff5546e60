"""Holds `coord run` on bench/jobs/mlp.yaml to PyTorch.

    pytorch_check.py init FILE      writes PyTorch's initial weights
    pytorch_check.py compare FILE   trains them for 20 steps, and compares the result with the exported FILE
"""

import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

sys.path.insert(0, str(Path(__file__).parents[2] / "bench" / "peers"))
from ddp_train import WORKLOADS, fashion  # noqa: E402

build, batch, _ = WORKLOADS["mlp"]
torch.manual_seed(1)
model = build()
command, path = sys.argv[1:]
if command == "init":
    save_file(model.state_dict(), path)
    sys.exit()

start = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
inputs, labels = fashion("train")
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
for x, y in zip(inputs.split(batch)[:20], labels.split(batch), strict=False):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()

exported = build()
exported.load_state_dict(load_file(path), strict=True)
want, got = (torch.nn.utils.parameters_to_vector(m.parameters()).detach() for m in (model, exported))
moved, apart = (want - start).abs().max().item(), (want - got).abs().max().item()
print(f"the weights moved by up to {moved:.3g}, and differ by up to {apart:.3g}")
sys.exit(not (moved > 0.01 and apart < 1e-5))
