"""Runs the forward and backward passes of a job's PyTorch file for one Lockstep worker.

Each request is a line of JSON, and so is its reply unless that is empty. Tensors
travel in shared memory, which this side lays out. protocol.go has the fields.
"""

from __future__ import annotations

import sys

sys.path[:] = [folder for folder in sys.path if folder]  # or a job would depend on where its worker was started

import base64
import faulthandler
import gc
import json
import linecache
import math
import mmap
import os
import random
import signal
import threading
import traceback
import types
import warnings
from typing import Any

REQUESTS, REPLIES, LIFELINE, MEMORY = 3, 4, 5, 6
replies = open(REPLIES, "w")


class Refusal(Exception):
    """A mistake in the job's file that needs no traceback."""


def send(reply: object) -> None:
    print("" if reply is None else json.dumps(reply), file=replies, flush=True)


def explain(error: BaseException) -> dict[str, str]:
    """Gives a line that says what went wrong, and then the user's part of the traceback."""
    if isinstance(error, Refusal):
        return {"error": str(error)}
    trace = traceback.TracebackException.from_exception(error)
    trace.stack[:] = [frame for frame in trace.stack if frame.filename != "<stdin>"]
    summary = f"{type(error).__name__}: {error}".splitlines()[0]
    if isinstance(error, ModuleNotFoundError):
        summary += f" for {sys.executable}: install it, or name another --python (files beside the job's are not imported)"
    details = "".join(trace.format()).rstrip()
    return {"error": f"{summary}\n{details}" if "\n" in details else summary}


def end_with_worker() -> None:
    os.read(LIFELINE, 1)
    os.killpg(0, signal.SIGKILL)


threading.Thread(target=end_with_worker, daemon=True).start()
faulthandler.enable(REPLIES, all_threads=False)
try:
    import torch
    from torch import Tensor, nn
    from torch.nn import functional
except Exception as missing:
    send(explain(missing))
    sys.exit(1)

TYPES = {"F32": torch.float32, "F64": torch.float64, "I32": torch.int32, "I64": torch.int64, "U8": torch.uint8}
STORED_AS = {dtype: name for name, dtype in TYPES.items()} | {
    torch.bool: "U8", torch.int8: "I32", torch.int16: "I32", torch.float16: "F32", torch.bfloat16: "F32",
}
NORM_BUFFERS = {"running_mean": "mean", "running_var": "mean", "num_batches_tracked": "last"}


def seed_all(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    random.seed(seed)
    if "numpy" in sys.modules:  # PyTorch imports it if it is installed
        sys.modules["numpy"].random.seed(seed % 2**32)


def fix_settings(threads: int) -> None:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.set_deterministic_debug_mode("error")
    torch.backends.cudnn.benchmark = False


def run_file(job: dict[str, Any]) -> tuple[types.ModuleType, list[Any]]:
    """Returns the job's file as a module, and its datasets for training and evaluation."""
    fix_settings(job["threads"])
    seed_all(job["seed"])
    name, source = job["file"], job["source"]
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    file = sys.modules["lockstep_job"] = types.ModuleType("lockstep_job")
    file.__file__, sys.argv = name, [name]
    exec(compile(source, name, "exec", dont_inherit=True), vars(file))
    if not callable(getattr(file, "build", None)):
        raise Refusal("it must define build(**args), which returns a torch.nn.Module")
    if callable(getattr(file, "dataset", None)) != job["dataset"]:
        raise Refusal("the job has no data, and the file defines no dataset(split): add one of them" if job["dataset"] else
                      "it defines dataset(split), which takes the place of the job's data: remove one of them")
    sets: list[Any] = [file.dataset(split) if job["dataset"] else None for split in ("train", "eval")]
    for rows in sets[: job["dataset"] + (sets[1] is not None)]:
        if isinstance(rows, torch.utils.data.IterableDataset) or not hasattr(rows, "__getitem__") or not len(rows):
            raise Refusal(f"dataset(split) must return a map-style Dataset with some rows (or None for 'eval'), not {rows!r:.80}")
    return file, sets


def count(job: dict[str, Any]) -> dict[str, Any]:
    return {"rows": [0 if rows is None else len(rows) for rows in run_file(job)[1]]}


def default_loss(outputs: Any, labels: Tensor) -> Tensor:
    if not isinstance(outputs, Tensor):
        raise Refusal(f"the module returns a {type(outputs).__name__}: return one tensor, or define loss(outputs, labels)")
    if labels.is_floating_point() and outputs.numel() == labels.numel():
        each = functional.mse_loss(outputs.reshape(labels.shape), labels.to(outputs.dtype), reduction="none")
    elif outputs.numel() == labels.numel():
        if labels.max() > 1:
            raise Refusal("the module gives one logit, and there are more than two classes: give one for each, "
                          "or set model.task: regression to predict a number")
        each = functional.binary_cross_entropy_with_logits(outputs.reshape(labels.shape), labels.float(), reduction="none")
    elif scores_classes(outputs, labels):
        each = functional.cross_entropy(outputs.flatten(0, -2), labels.flatten().long(), reduction="none")
    else:
        raise Refusal(f"outputs of shape {list(outputs.shape)} do not fit {labels.dtype} labels of shape {list(labels.shape)}: "
                      "give a last dimension of logits for classes or the labels' shape for numbers, or define loss")
    return each if labels.dim() == 1 else each.reshape(len(labels), -1).mean(1)


def scores_classes(outputs: Any, labels: Any) -> bool:
    return (isinstance(outputs, Tensor) and isinstance(labels, Tensor) and not labels.is_floating_point()
            and outputs.shape[:-1] == labels.shape and outputs.shape[-1] > 1)


class Buffer:
    """An entry of the state_dict that no optimizer updates: a buffer, or a frozen parameter."""

    def __init__(self, parts: dict[str, nn.Module], name: str, tensor: Tensor) -> None:
        path, _, self.key = name.rpartition(".")
        self.name, self.owner, self.tensor = name, parts[path], tensor
        self.initial, self.version, self.offset = tensor.detach().clone(), tensor._version, 0
        self.merge = NORM_BUFFERS.get(self.key, "") if self.owner.training else ""
        if tensor.dtype not in STORED_AS or tensor.isnan().any():
            raise Refusal(f"{name} holds NaN or is of a type that cannot be saved: register it with persistent=False")

    def touched(self) -> bool:
        return getattr(self.owner, self.key) is not self.tensor or self.tensor._version != self.version

    def restore(self, value: Tensor) -> None:
        if getattr(self.owner, self.key) is not self.tensor:
            setattr(self.owner, self.key, self.tensor)
        self.tensor.detach().copy_(value)
        self.version = self.tensor._version


class Runner:
    def load(self, job: dict[str, Any]) -> dict[str, Any]:
        self.job, self.slots = job, dict[int, dict[str, Any]]()
        file, self.sets = run_file(job)
        self.device = torch.device("cuda" if job["device"] == "cuda" and torch.cuda.is_available() else "cpu")
        if self.device.type == "cuda":
            torch.cuda.init()
        elif job["device"] == "cuda" and not job["any_device"]:
            raise Refusal("the job has device: cuda, but this PyTorch sees no GPU")
        seed_all(job["seed"])
        self.module, self.loss = file.build(**job["args"]), getattr(file, "loss", default_loss)
        if not isinstance(self.module, nn.Module):
            raise Refusal(f"build must return a torch.nn.Module, not a {type(self.module).__name__}")
        if not self.module.training:
            self.module.train()
        self.modes = [(part, part.training) for part in self.module.to(self.device).modules()]
        fix_settings(job["threads"])  # a ported script may have its own
        torch.utils.deterministic.fill_uninitialized_memory = False
        description = self.sort_tensors() | self.try_out()
        description["layout"] = self.lay_out(description["outputs"])
        gc.freeze()
        where = torch.cuda.get_device_name() if self.device.type == "cuda" else "cpu"
        return description | {
            "arithmetic": f"PyTorch {torch.__version__}, {torch.backends.cpu.get_cpu_capability()}, {where}",
            "rows": [0 if rows is None else len(rows) for rows in self.sets],
            "buffers": [{"name": b.name, "type": STORED_AS[b.tensor.dtype], "shape": b.tensor.shape, "offset": b.offset,
                         "merge": b.merge} for b in self.buffers],
        }

    def sort_tensors(self) -> dict[str, Any]:
        """Divides the state_dict into parameters, buffers and second names."""
        own: dict[str, Any] = dict(self.module.named_parameters(remove_duplicate=False))
        own.update(self.module.named_buffers(remove_duplicate=False))
        parts = dict(self.module.named_modules(remove_duplicate=False))
        names: dict[int, str] = {}
        places: dict[int, str] = {}
        aliases, self.parameters, self.buffers = {}, list[Tensor](), list[Buffer]()
        if any(nn.parameter.is_lazy(tensor) for tensor in own.values()):
            raise Refusal("the module has lazy layers: call it once in build, so that they have their shapes")
        for name, tensor in self.module.state_dict(keep_vars=True).items():
            if name not in own or own[name] is not tensor:
                raise Refusal(f"{name} is in the state_dict, but is no parameter or buffer: make it one, or leave it out")
            if names.setdefault(id(tensor), name) != name:
                aliases[name] = names[id(tensor)]
            elif tensor.numel() and places.setdefault(tensor.data_ptr(), name) != name:
                raise Refusal(f"{name} shares memory with {places[tensor.data_ptr()]}: tie them as a.weight = b.weight")
            elif not (isinstance(tensor, nn.Parameter) and tensor.requires_grad and tensor.numel()):
                self.buffers.append(Buffer(parts, name, tensor))
            elif tensor.dtype != torch.float32:
                raise Refusal(f"{name} is {tensor.dtype}, and parameters must be float32: use torch.autocast in forward instead")
            else:
                self.parameters.append(tensor)
        if any(p.requires_grad and id(p) not in names for p in self.module.parameters()):
            raise Refusal("a parameter is missing from the state_dict, so it could be neither trained nor saved")
        if not self.parameters:
            raise Refusal("the module has no parameter that requires a gradient")
        parameters = [{"name": names[id(p)], "type": "F32", "shape": p.shape} for p in self.parameters]
        return {"aliases": aliases, "parameters": parameters}

    def try_out(self) -> dict[str, Any]:
        """Runs two rows, to learn the outputs' size and which buffers training changes."""
        sample = {key: torch.frombuffer(bytearray(base64.b64decode(a["sample"])), dtype=TYPES[a["type"]]).view(-1, *a["shape"])
                  for key, a in self.job["arrays"].items()}
        versions = [p._version for p in self.parameters]
        outputs, labels, _ = self.forward(sample, 2, 0)
        if versions != [p._version for p in self.parameters]:
            raise Refusal("a forward pass changes a parameter (as an Embedding's max_norm does), which only the optimizer may do")
        for b in self.buffers:
            if b.touched() or not torch.equal(b.tensor, b.initial):
                b.merge = b.merge or "last"
            if b.merge == "mean" and b.tensor.dtype != torch.float32:
                b.merge = "last"
        self.changing, self.fixed = [b for b in self.buffers if b.merge], [b for b in self.buffers if not b.merge]
        self.buffers = self.changing + self.fixed
        plain = isinstance(outputs, Tensor) and outputs.shape[:1] == (2,)
        return {"outputs": self.shown(outputs).shape[1] if plain else 0, "accuracy": scores_classes(outputs, labels)}

    def lay_out(self, outputs: int) -> dict[str, int]:
        """Places everything in the shared memory, on boundaries that are the same in every slot and on every worker."""
        def place(sizes: dict[str, int], boundary: int) -> tuple[dict[str, int], int]:
            offsets, end = {}, 0
            for name, size in sizes.items():
                offsets[name], end = end, end + -(-size // boundary) * boundary
            return offsets, end

        sizes = {b.name: b.tensor.numel() * TYPES[STORED_AS[b.tensor.dtype]].itemsize for b in self.buffers}
        offsets, buffers = place(sizes, 8)
        for b in self.buffers:
            b.offset = offsets[b.name]
        weights, rows = 4 * sum(p.numel() for p in self.parameters), self.job["rows"]
        arrays = {key: rows * math.prod(a["shape"]) * TYPES[a["type"]].itemsize for key, a in self.job["arrays"].items()}
        in_slot, slot = place(arrays | {"results": 24, "used": 4 * len(self.parameters), "outputs": 4 * rows * outputs,
                                        "gradient": weights, "after": self.fixed[0].offset if self.fixed else buffers}, 4096)
        whole, size = place({"weights": weights, "other_weights": weights, "initial_weights": weights,
                             "buffers": buffers, "initial_buffers": buffers, "slots": slot * self.job["shards"]}, 4096)
        self.layout = in_slot | whole | {"slot": slot, "size": size}
        os.ftruncate(MEMORY, size)
        # The weights are the worker's state, so a stray write must fault, and not go unseen.
        self.memory, self.read_only = mmap.mmap(MEMORY, size), mmap.mmap(MEMORY, size, access=mmap.ACCESS_READ)
        for view, p in zip(self.flat(self.memory, whole["initial_weights"]), self.parameters):
            view.copy_(p.detach())
        for view, b in zip(self.stored(whole["initial_buffers"], self.buffers), self.buffers):
            view.copy_(b.initial)
            del b.initial
        self.values, self.bound = self.stored(whole["buffers"], self.buffers), -1
        return self.layout

    def view(self, memory: mmap.mmap, offset: int, kind: str, shape: Any) -> Tensor:
        if not math.prod(shape):
            return torch.empty(shape, dtype=TYPES[kind])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that the memory may be read-only
            return torch.frombuffer(memory, dtype=TYPES[kind], count=math.prod(shape), offset=offset).view(shape)

    def flat(self, memory: mmap.mmap, offset: int) -> list[Tensor]:
        sizes = [p.numel() for p in self.parameters]
        parts = self.view(memory, offset, "F32", [sum(sizes)]).split(sizes)
        return [part.view(p.shape) for part, p in zip(parts, self.parameters)]

    def stored(self, offset: int, buffers: list[Buffer]) -> list[Tensor]:
        return [self.view(self.memory, offset + b.offset, STORED_AS[b.tensor.dtype], b.tensor.shape) for b in buffers]

    def slot(self, index: int) -> dict[str, Any]:
        if index not in self.slots:
            at = {key: self.layout["slots"] + index * self.layout["slot"] + offset for key, offset in self.layout.items()}
            self.slots[index] = {key: self.view(self.memory, at[key], a["type"], [self.job["rows"], *a["shape"]])
                                 for key, a in self.job["arrays"].items()} | {
                "gradient": self.flat(self.memory, at["gradient"]), "after": self.stored(at["after"], self.changing),
                "results": memoryview(self.memory)[at["results"]:][:24].cast("d"), "outputs": at["outputs"],
                "used": memoryview(self.memory)[at["used"]:][: 4 * len(self.parameters)].cast("f"),
            }
        return self.slots[index]

    def use(self, weights: int, new_buffers: bool) -> None:
        """Makes the parameters views of the weights at an offset. Those on a GPU or in channels_last order are copies."""
        if weights != self.bound:
            self.bound, self.copied = weights, []
            for p, view in zip(self.parameters, self.flat(self.read_only, weights)):
                if p.is_cuda or p.stride() != view.stride():
                    self.copied.append((p, view))
                else:
                    p.data = view
            self.addresses = [p.data_ptr() for p in self.parameters]
        for p, view in self.copied:
            p.detach().copy_(view)
        if new_buffers:
            for b, value in zip(self.buffers, self.values):
                b.restore(value)

    def forward(self, slot: dict[str, Any], rows: int, split: int) -> tuple[Any, Any, Tensor]:
        if not self.job["dataset"]:
            batch = [slot["inputs"][:rows], slot["labels"][:rows]]
        elif type(self.sets[split]) is torch.utils.data.TensorDataset:
            batch = list(self.sets[split][slot["inputs"][:rows]])
        else:
            batch = torch.utils.data.default_collate([self.sets[split][row] for row in slot["inputs"][:rows].tolist()])
        if not isinstance(batch, list | tuple) or len(batch) < 2:
            raise Refusal("an item of the dataset must be a tuple: the module's arguments, and then the label")
        if self.device.type == "cuda":
            batch = torch.utils._pytree.tree_map_only(Tensor, Tensor.cuda, batch)
        *inputs, labels = batch
        outputs = self.module(*inputs)
        losses = self.loss(outputs, labels)
        if not isinstance(losses, Tensor) or losses.shape[:1] != (rows,) or losses.numel() != rows:
            got = f"shape {list(losses.shape)}" if isinstance(losses, Tensor) else f"a {type(losses).__name__}"
            raise Refusal(f"loss must return a tensor with one value for each of the {rows} samples, not {got}: "
                          'use reduction="none", and average over all dimensions but the first')
        return outputs, labels, losses

    def begin(self, seed: int) -> None:
        seed_all(seed)
        for b, value in zip(self.changing, self.values):
            b.restore(value)

    def train(self, weights: int, new_buffers: bool, shards: list[list[int]]) -> None:
        self.use(weights, new_buffers)
        for index, rows, seed in shards:
            slot = self.slot(index)
            self.begin(seed)
            for p in self.parameters:
                p.grad = None
            total = self.forward(slot, rows, 0)[2].sum()
            total.backward()
            slot["results"][0] = total.item()
            for i, (p, view) in enumerate(zip(self.parameters, slot["gradient"])):
                slot["used"][i] = float(p.grad is not None)
                view.zero_() if p.grad is None else view.copy_(p.grad.to_dense() if p.grad.is_sparse else p.grad)
            for b, view in zip(self.changing, slot["after"]):
                view.copy_(getattr(b.owner, b.key).detach())
            if self.addresses != [p.data_ptr() for p in self.parameters]:
                raise Refusal("a pass replaces a parameter's data, which only the optimizer may change")
            for b in filter(Buffer.touched, self.fixed):
                raise Refusal(f"{b.name} changes in some passes only: a buffer must change in every training pass, or in none")

    def shown(self, outputs: Tensor) -> Tensor:
        return (outputs[:, -1] if self.job["task"] == "next_token" and outputs.dim() == 3 else outputs).reshape(len(outputs), -1)

    def evaluate(self, weights: int, new_buffers: bool, rows: int, seed: int, split: int, show: bool) -> None:
        self.use(weights, new_buffers)
        self.begin(seed)
        slot = self.slot(0)
        try:
            with torch.no_grad():
                self.module.eval()
                outputs, labels, losses = self.forward(slot, rows, split)
        finally:
            self.module.train()
            for part, training in self.modes:
                part.training = training
        slot["results"][0] = losses.double().sum().item()
        if scores_classes(outputs, labels):
            slot["results"][1], slot["results"][2] = float((outputs.argmax(-1) == labels).sum()), float((labels >= 0).sum())
        if show:
            self.view(self.memory, slot["outputs"], "F32", self.shown(outputs).shape).copy_(self.shown(outputs))


def main() -> None:
    runner = Runner()
    commands: dict[str, Any] = {"count": count, "load": runner.load, "train": runner.train, "evaluate": runner.evaluate}
    for line in open(REQUESTS, "rb"):
        command, *arguments = json.loads(line)
        try:
            send(commands[command](*arguments))
        except BaseException as error:  # sys.exit in the job's file is a mistake like any other
            send(explain(error))


main()
