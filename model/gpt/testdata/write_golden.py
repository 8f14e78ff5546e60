"""Writes golden.safetensors: PyTorch's logits, mean loss and gradient for a small transformer.

python write_golden.py
"""

import runpy
from pathlib import Path

import torch
from safetensors.torch import save_file

HERE = Path(__file__).resolve().parent
GPT = runpy.run_path(HERE.parents[2] / "bench/peers/gpt.py")["GPT"]
BLOCKS, HEADS, WIDTH, CONTEXT, ROWS, PROMPT = 2, 2, 12, 19, 5, 7

torch.manual_seed(0)
net = GPT(BLOCKS, HEADS, WIDTH, CONTEXT)
with torch.no_grad():  # away from ones and zeros, which hide mistakes
    for p in net.parameters():
        p += 0.2 * torch.randn_like(p)
    text = torch.randint(256, (ROWS, CONTEXT + 1))
    for t in range(2, CONTEXT + 1, 3):  # so that the accuracy is not zero
        text[:, t] = net(text[:, :t])[:, -1].argmax(1)
    logits = net(text[:, :-1])
loss = net.loss(text)
loss.backward()

tensors = {
    "text": text.to(torch.uint8),
    "loss": loss,
    "accuracy": (logits.argmax(2) == text[:, 1:]).float().mean(),
    "last": logits[:, -1],
    "after_prompt": logits[0, PROMPT - 1],
}
for name, p in net.named_parameters():
    tensors["weights." + name], tensors["gradient." + name] = p, p.grad
save_file({name: t.detach().clone().contiguous() for name, t in tensors.items()}, HERE / "golden.safetensors")
