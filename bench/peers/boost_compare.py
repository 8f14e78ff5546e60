"""Times XGBoost's `hist` method and Lockstep's `boost` in turn, and prints a JSON line for each data set.

    python boost_compare.py PATH/TO/coord [--repeats 3] [--cores 2] [--only fashion tall missing categories]

It needs xgboost, numpy and pyarrow. XGBoost gets --cores threads, and Lockstep as many workers of one thread.
Both times cover binning and training, and neither covers reading the files. Lockstep's runs from the forming
of its ring to its result, so it also holds an evaluation after every round and the final checkpoint.
The metric is in points, on held-out rows: accuracy, or for a regression the share of variance explained.
"""

import argparse
import gzip
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.csv
import xgboost

SETTINGS = {"max_depth": 6, "eta": 0.3}
TABLE_ROUNDS = 50
EVAL_ROWS = 100_000


@dataclass
class Rows:
    inputs: np.ndarray
    labels: np.ndarray


@dataclass
class Case:
    train: Rows
    eval: Rows
    classes: int  # 0 for a regression
    rounds: int = TABLE_ROUNDS
    categorical: list[int] = field(default_factory=list)
    files: dict[str, Any] | None = None  # the job's `data`, if the files exist already


def table(inputs: np.ndarray, labels: np.ndarray, classes: int, categorical: list[int]) -> Case:
    inputs = inputs.round(4).astype(np.float32)
    train, held_out = Rows(inputs[EVAL_ROWS:], labels[EVAL_ROWS:]), Rows(inputs[:EVAL_ROWS], labels[:EVAL_ROWS])
    return Case(train, held_out, classes, categorical=categorical)


def tall() -> Case:
    """Two million rows of 8 numbers, for a regression."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(2_000_000 + EVAL_ROWS, 8))
    y = 3 * np.sin(x[:, 0] * x[:, 1]) + x[:, 2] ** 2 + 2 * np.abs(x[:, 3]) * (x[:, 4] > 0) + x[:, 5]
    return table(x, (50 + 10 * (y + rng.normal(size=len(y)))).round(3), 0, [])


def missing() -> Case:
    """Half a million rows of 30 numbers in two classes. A quarter of the cells are missing, some because they are large."""
    rng = np.random.default_rng(2)
    x = rng.normal(size=(500_000 + EVAL_ROWS, 30))
    logit = x[:, :12] @ rng.normal(size=12) / 2 + x[:, 12] * x[:, 13] + np.cos(2 * x[:, 14]) - 0.5
    lost = rng.random(x.shape) < 0.2
    lost[:, ::3] |= x[:, ::3] > 0.8
    x[lost] = np.nan
    return table(x, (logit + rng.logistic(size=len(x)) > 0).astype(np.int64), 2, [])


def categories() -> Case:
    """Half a million rows in three classes: 6 columns of 3 to 1,000 unevenly used categories, and 6 numbers."""
    rng = np.random.default_rng(3)
    rows, sizes = 500_000 + EVAL_ROWS, [3, 8, 20, 50, 200, 1000]
    x = rng.normal(size=(rows, 12))
    logits = x[:, 6:] @ rng.normal(size=(6, 3)) / 3 + rng.gumbel(size=(rows, 3))
    for column, size in enumerate(sizes):
        codes = (size * rng.random(rows) ** 2).astype(np.int64)
        logits += rng.normal(size=(size, 3))[codes] * (1 + x[:, [6 + column]] / 2) * 0.7
        x[:, column] = codes
    return table(x, logits.argmax(axis=1), 3, list(range(len(sizes))))


def fashion(folder: Path) -> Case:
    """Fashion-MNIST: 60,000 rows of 784 bytes in ten classes."""
    files = {
        key: {
            "inputs": str(folder / f"{split}-images-idx3-ubyte.gz"),
            "labels": str(folder / f"{split}-labels-idx1-ubyte.gz"),
        }
        for key, split in (("train", "train"), ("eval", "t10k"))
    }

    def idx(path: str, header: int) -> np.ndarray:
        with gzip.open(path) as f:
            return np.frombuffer(f.read(), np.uint8, offset=header)

    train, held_out = (
        Rows(idx(pair["inputs"], 16).reshape(-1, 784).astype(np.float32) / 255, idx(pair["labels"], 8)) for pair in files.values()
    )
    return Case(train, held_out, 10, rounds=20, files=files)


def write_job(case: Case, folder: Path) -> Path:
    def write_table(rows: Rows, name: str) -> dict[str, Any]:
        columns = {f"x{i}": pyarrow.array(column, from_pandas=True) for i, column in enumerate(rows.inputs.T)}
        pyarrow.csv.write_csv(pyarrow.table({**columns, "y": rows.labels}), folder / name)
        return {"table": name, "label": "y", "categorical": [f"x{i}" for i in case.categorical]}

    job = {
        "seed": 1,
        "data": case.files or {"train": write_table(case.train, "train.csv"), "eval": write_table(case.eval, "eval.csv")},
        "model": {"name": "boost", "loss": "cross_entropy" if case.classes else "mse", **SETTINGS},
        "steps": case.rounds,
    }
    path = folder / "job.yaml"
    path.write_text(json.dumps(job))
    return path


def explained(case: Case, rmse: float) -> float:
    return 1 - rmse**2 / float(case.eval.labels.var())


def run_xgboost(case: Case, cores: int) -> tuple[float, float]:
    settings: dict[str, Any] = {"tree_method": "hist", "nthread": cores, **SETTINGS}
    if case.classes > 2:
        settings |= {"objective": "multi:softmax", "num_class": case.classes}
    elif case.classes == 2:
        settings["objective"] = "binary:logistic"
    kinds: dict[str, Any] = {}
    if case.categorical:
        types = ["c" if i in case.categorical else "q" for i in range(case.train.inputs.shape[1])]
        kinds = {"feature_types": types, "enable_categorical": True}
    start = time.perf_counter()
    matrix = xgboost.QuantileDMatrix(case.train.inputs, case.train.labels, nthread=cores, **kinds)
    model = xgboost.train(settings, matrix, case.rounds)
    seconds = time.perf_counter() - start
    predictions = model.predict(xgboost.DMatrix(case.eval.inputs, **kinds))
    if case.classes:
        return seconds, float(np.mean(predictions.round() == case.eval.labels))
    return seconds, explained(case, float(np.sqrt(np.mean((predictions - case.eval.labels) ** 2))))


def run_lockstep(case: Case, cores: int, coord: str, job: Path) -> tuple[float, float]:
    with tempfile.TemporaryDirectory(dir=job.parent) as run_dir:
        command = [coord, "run", str(job), "--workers", str(cores), "--threads", "1", "--dir", run_dir, "--json"]
        environment = {**os.environ, "LOCKSTEP_CACHE": str(job.parent / "cache")}
        result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(f"coord exited with {result.returncode}:\n{result.stderr}")
    events = [json.loads(line) for line in result.stdout.splitlines()]
    ring, done = (next(event for event in events if event["event"] == kind) for kind in ("ring", "done"))
    seconds = (datetime.fromisoformat(done["time"]) - datetime.fromisoformat(ring["time"])).total_seconds()
    return seconds, done["eval"]["accuracy"] if case.classes else explained(case, done["eval"]["rmse"])


def compare(case: Case, coord: str, cores: int, repeats: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        job = write_job(case, Path(folder))
        runs = [(*run_xgboost(case, cores), *run_lockstep(case, cores, coord, job)) for _ in range(repeats)]
    their_time, their_metric, our_time, our_metric = map(statistics.median, zip(*runs, strict=True))
    figures = {
        "xgboost_s": their_time,
        "lockstep_s": our_time,
        "speedup": their_time / our_time,
        "xgboost_points": 100 * their_metric,
        "lockstep_points": 100 * our_metric,
        "points_ahead": 100 * (our_metric - their_metric),
    }
    return {name: round(value, 2) for name, value in figures.items()}


def main() -> None:
    cases: dict[str, Callable[[], Case]] = {
        "fashion": lambda: fashion(args.fashion.resolve()),
        "tall": tall,
        "missing": missing,
        "categories": categories,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("coord", help="the coord binary")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--only", nargs="+", choices=list(cases), default=list(cases))
    parser.add_argument(
        "--fashion", type=Path, default="/usr/share/datasets/fashion-mnist", help="Debian's dataset-fashion-mnist"
    )
    args = parser.parse_args()
    for name in args.only:
        figures = compare(cases[name](), args.coord, args.cores, args.repeats)
        print(json.dumps({"data": name, "peer": f"xgboost {xgboost.__version__}", **figures}), flush=True)


if __name__ == "__main__":
    main()
