"""Times the transformer and its layers on one thread, and prints a JSON line for each.

    python gpt.py [--steps 10]

Each time is the shortest of a forward and a backward pass. Lockstep's side is
`go test ./model/gpt -run '^$' -bench .`, for the same sizes.
"""

import argparse
import json
import timeit
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY = 256
TOKENS, WIDTH, HEADS = 1024, 512, 4
# blocks, heads, width, context, sequences
MODELS = [
    (4, 4, 128, 64, 16),
    (2, 4, 32, 16, 16),
    (3, 5, 100, 50, 12),
    (2, 2, 128, 1024, 4),
    (2, 6, 384, 256, 4),
    (1, 8, 1024, 32, 4),
]
# size of a head, context
ATTENTION = [(32, 64), (8, 16), (20, 50), (64, 256), (64, 1024)]


def attend(qkv: Tensor, heads: int) -> Tensor:
    q, k, v = qkv.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    return mixed.transpose(1, 2).flatten(2)


class Block(nn.Module):
    def __init__(self, heads: int, width: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.out(attend(self.qkv(self.norm1(x)), self.heads))
        x = x + self.down(functional.gelu(self.up(self.norm2(x))))
        return x


class GPT(nn.Module):
    """Takes an exported model with load_state_dict."""

    def __init__(self, blocks: int, heads: int, width: int, context: int) -> None:
        super().__init__()
        self.token, self.position = nn.Embedding(VOCABULARY, width), nn.Embedding(context, width)
        self.blocks = nn.Sequential(*(Block(heads, width) for _ in range(blocks)))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, VOCABULARY)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.token(tokens) + self.position.weight[: tokens.shape[1]]
        logits: Tensor = self.head(self.norm(self.blocks(x)))
        return logits

    def loss(self, text: Tensor) -> Tensor:
        return functional.cross_entropy(self(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        total: Tensor = x + self[0](x)
        return total


def report(name: str, run: Callable[[Tensor], Tensor], x: Tensor, steps: int) -> None:
    leaves = [*run.parameters()] if isinstance(run, nn.Module) else []
    if x.is_floating_point():
        leaves.append(x.requires_grad_())
    grad = torch.randn_like(run(x))
    seconds = timeit.repeat(lambda: torch.autograd.grad(run(x), leaves, grad), repeat=steps, number=1)
    print(json.dumps({"case": name, "best_ms": round(1e3 * min(seconds), 4)}), flush=True)


class Loss(nn.Module):
    def __init__(self, model: GPT) -> None:
        super().__init__()
        self.model = model

    def forward(self, text: Tensor) -> Tensor:
        return self.model.loss(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10)
    steps = parser.parse_args().steps
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for blocks, heads, width, context, sequences in MODELS:
        name = f"blocks={blocks},heads={heads},width={width},context={context}"
        report(name, Loss(GPT(blocks, heads, width, context)), torch.randint(VOCABULARY, (sequences, context + 1)), steps)
    for size, context in ATTENTION:
        qkv = torch.randn(TOKENS // context, context, 3 * HEADS * size)
        report(f"head={size},context={context}", partial(attend, heads=HEADS), qkv, steps)
    layers = {
        "leaky_relu": nn.LeakyReLU(),
        "prelu": nn.PReLU(),
        "elu": nn.ELU(),
        "selu": nn.SELU(),
        "gelu": nn.GELU(),
        "silu": nn.SiLU(),
        "sigmoid": nn.Sigmoid(),
        "layer_norm": nn.LayerNorm(WIDTH),
        "residual": Residual(nn.Flatten()),
    }
    for name, layer in layers.items():
        report(name, layer, torch.randn(TOKENS, WIDTH), steps)
    report("embedding", nn.Embedding(VOCABULARY, WIDTH), torch.randint(VOCABULARY, (TOKENS,)), steps)


if __name__ == "__main__":
    main()
