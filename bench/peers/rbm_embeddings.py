"""Times PyTorch's gradient of an RBM and of a network behind embeddings, on one thread, as JSON lines.

    python rbm_embeddings.py

Lockstep's side is `go test ./model/rbm ./model/sequential -run '^$' -bench 'Step/k|Embeddings'`.
"""

import json
import timeit
from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional as F


def contrast(k: int, persistent: bool) -> Callable[[], object]:
    """CD-k written out by hand, which is faster than differentiating the free energy."""
    inputs, weight = torch.rand(128, 784), 0.01 * torch.randn(256, 784)
    hidden_bias, visible_bias, chains = (
        torch.zeros(256),
        torch.zeros(784),
        torch.zeros(128, 256),
    )

    def up(visible: torch.Tensor) -> torch.Tensor:
        return F.linear(visible, weight, hidden_bias).sigmoid_()

    def draw(chance: torch.Tensor) -> torch.Tensor:
        return torch.rand_like(chance).lt_(chance)

    def step() -> object:
        first = up(inputs)
        hidden = chains if persistent else draw(first)
        for _ in range(k):
            visible = draw(torch.addmm(visible_bias, hidden, weight).sigmoid_())
            last = up(visible)
            hidden = draw(last)
        chains.copy_(hidden)
        return (
            (last.T @ visible).addmm_(first.T, inputs, alpha=-1),
            (last - first).sum(0),
            (visible - inputs).sum(0),
        )

    return step


def embeddings(users: int, sparse: bool) -> Callable[[], object]:
    rows, dim = 512, 16
    tables = [
        nn.Embedding(n + 1, dim, padding_idx=0, sparse=sparse) for n in (users, 4)
    ]
    layers = nn.Sequential(nn.Linear(2 * dim + 4, 64), nn.ReLU(), nn.Linear(64, 3))
    everything = nn.ModuleList([*tables, layers])
    codes = [torch.randint(table.num_embeddings, (rows,)) for table in tables]
    plain, labels = torch.randn(rows, 4), torch.randint(3, (rows,))

    def step() -> None:
        everything.zero_grad()
        inputs = torch.cat(
            [plain, *(table(code) for table, code in zip(tables, codes, strict=True))],
            1,
        )
        torch.autograd.backward(F.cross_entropy(layers(inputs), labels))

    return step


def main() -> None:
    torch.set_num_threads(1)
    cases = {
        f"rbm/k={k}/persistent={p}": contrast(k, p)
        for k, p in [(1, False), (1, True), (10, False)]
    }
    cases |= {
        f"embeddings/users={n}/sparse={s}": embeddings(n, s)
        for n in (1000, 100_000)
        for s in (False, True)
    }
    for name, step in cases.items():
        best = min(timeit.repeat(step, repeat=50, number=1))
        print(json.dumps({"case": name, "best_us": round(best * 1e6, 1)}))


if __name__ == "__main__":
    main()
