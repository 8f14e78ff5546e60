"""Writes PyTorch's results for the cases of the layer suite.

    python write_layers.py [NAME ...]

A case is layers/NAME.py, where NAME is a layer's name, or that, a dash and any word.
It sets SHAPE (of an input row), LAYERS (as in a job file) and NET (the same in
torch.nn, with three outputs), and may define inputs(rows). The layer should come
after one that learns, so that its input's gradient is tested too.
"""

import json
import runpy
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

SHARDS = [6, 2, 3]


def write(path):
    torch.manual_seed(0)
    case, rows = runpy.run_path(path), sum(SHARDS)
    net, shape = case["NET"], case["SHAPE"]
    inputs = case["inputs"](rows) if "inputs" in case else torch.randn(rows, *shape)
    labels = torch.randint(3, (rows,))
    tensors = {"inputs": inputs, "labels": labels}

    def keep(prefix, named):
        tensors.update({prefix + name: t.detach().clone() for name, t in named})

    keep("initial.", net.state_dict().items())
    with torch.no_grad():  # away from ones and zeros, which hide mistakes
        for p in net.parameters():
            p += 0.1 * torch.randn_like(p)
        keep("weights.", net.named_parameters())
        net(inputs)
        keep("buffers.", net.named_buffers())
        tensors["outputs"] = net.eval()(inputs)

    outputs = torch.cat([net.train()(shard) for shard in inputs.split(SHARDS)])
    tensors["loss"] = torch.nn.functional.cross_entropy(outputs, labels)
    tensors["loss"].backward()
    keep("gradient.", ((name, p.grad) for name, p in net.named_parameters()))

    about = {"shape": shape, "layers": case["LAYERS"], "ownInputs": "inputs" in case}
    save_file(
        {name: t.detach().float().contiguous() for name, t in tensors.items()},
        path.with_suffix(".safetensors"),
        {"case": json.dumps(about)},
    )


for path in sorted((Path(__file__).parent / "layers").glob("*.py")):
    if path.stem in sys.argv[1:] or len(sys.argv) == 1:
        write(path)
