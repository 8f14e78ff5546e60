"""The plain PyTorch loop that a job of models.py must agree with.

    plain.py init KIND         writes init.safetensors, and the rows as inputs.npy and labels.npy
    plain.py compare KIND MODEL
"""

import sys

import models
import numpy as np
import torch
from safetensors.torch import load_file, save_file

STEPS, BATCH = 20, 16
command, kind = sys.argv[1:3]
torch.manual_seed(5)
module = models.build(kind, 0.0)
if kind == "resnet":
    inputs, labels = torch.randn(STEPS * BATCH, 1, 8, 8), torch.arange(STEPS * BATCH) % 10
    optimizer = torch.optim.SGD(module.parameters(), lr=0.02, momentum=0.9, weight_decay=0.01)
else:
    text = torch.randint(97, 123, (STEPS * BATCH * 32 + 1,))
    inputs, labels = text[:-1].view(-1, 32), text[1:].view(-1, 32)
    optimizer = torch.optim.AdamW(module.parameters(), lr=0.003, weight_decay=0.1, eps=1e-4)
before = {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in module.state_dict().items()}

if command == "init":
    save_file({name: t.to(torch.uint8) if t.dtype == torch.bool else t for name, t in before.items()}, "init.safetensors")
    np.save("inputs.npy", inputs.numpy())
    np.save("labels.npy", labels.numpy())
    if kind != "resnet":
        text.to(torch.uint8).numpy().tofile("text.txt")
    sys.exit()

for x, y in zip(inputs.split(BATCH), labels.split(BATCH), strict=True):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(module(x).flatten(0, -2), y.flatten()).backward()
    torch.nn.utils.clip_grad_norm_(module.parameters(), 0.5)
    optimizer.step()

exported = models.build(kind, 0.0)
exported.load_state_dict(load_file(sys.argv[3]), strict=True)
worst = moved = 0.0
for (name, want), got in zip(module.state_dict().items(), exported.state_dict().values(), strict=True):
    if torch.equal(want, before[name]) or not want.is_floating_point():
        assert torch.equal(want, got), f"{name} must be exact"
    else:
        worst, moved = max(worst, (want - got).abs().max().item()), max(moved, (want - before[name]).abs().max().item())
print(f"{kind}: the largest difference is {worst:.2g}, and the largest change {moved:.2g}")
assert worst < 1e-5 and moved > 1e-2
