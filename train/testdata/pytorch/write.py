"""Writes this folder's data and, for each case of TestFollowsPyTorch, PyTorch's weights before and after 20 steps.

    python write.py
"""

import struct
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

HERE = Path(__file__).parent
ROWS, BATCH, STEPS = 53, 12, 20  # each epoch ends with a short batch


def write_idx(name, values, code, dtype):
    header = struct.pack(f">HBB{values.dim()}I", 0, code, values.dim(), *values.shape)
    (HERE / name).write_bytes(header + values.numpy().astype(dtype).tobytes())


def train(name, outputs, labels, loss, make_optimizer):
    net = nn.Sequential(nn.Flatten(), nn.Linear(20, 11), nn.ReLU(), nn.Linear(11, 7), nn.Tanh(), nn.Linear(7, outputs))
    save_file(net.state_dict(), HERE / f"{name}.before.safetensors")
    optimizer = make_optimizer(net.parameters())
    batches = list(zip((images / 255).split(BATCH), labels.split(BATCH), strict=True))
    for step in range(STEPS):
        x, y = batches[step % len(batches)]
        optimizer.zero_grad()
        value = loss(net(x), y)
        value.backward()
        optimizer.step()
    save_file(net.state_dict(), HERE / f"{name}.after.safetensors", {"loss": repr(value.item())})


torch.manual_seed(1)
images = torch.randint(0, 256, (ROWS, 4, 5))
classes = images[:, 0, :3].argmax(1)
amounts = (images[:, 1, :2] * 0.25 + images[:, 2, :2] + 100).double()
write_idx("images.idx", images, 0x08, "u1")
write_idx("classes.idx", classes, 0x08, "u1")
write_idx("amounts.idx", amounts, 0x0D, ">f4")
scaled = ((amounts - amounts.mean()) / amounts.std(correction=0)).float()

train("adam", 3, classes, nn.CrossEntropyLoss(), lambda p: torch.optim.Adam(p, lr=0.01))
train("momentum", 3, classes, nn.CrossEntropyLoss(), lambda p: torch.optim.SGD(p, 0.1, 0.9, weight_decay=0.01))
train("mse", 2, scaled, nn.MSELoss(), lambda p: torch.optim.SGD(p, 0.05, 0.9, nesterov=True))
