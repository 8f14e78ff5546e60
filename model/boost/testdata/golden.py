"""Writes golden.json: small problems, and the margins and gains that XGBoost reaches on them.

    python golden.py    # needs xgboost and numpy

Columns have few distinct values, so both programs cut them into the same bins.
"""

import json
from pathlib import Path

import numpy as np
import xgboost

ROWS, ROUNDS, CATEGORIES = 240, 4, 7
rng = np.random.default_rng(5)
x = rng.integers(-12, 13, size=(ROWS, 5)).astype(np.float32)
x[:, 4] = rng.integers(CATEGORIES, size=ROWS)
signal = x[:, 0] * (x[:, 1] > 2) + np.abs(x[:, 2]) + 3 * rng.normal(size=CATEGORIES)[x[:, 4].astype(int)] + rng.normal(size=ROWS)
x[:, :3][rng.random((ROWS, 3)) < 0.15] = np.nan
number = (40 + 3 * signal).round(2)
thirds = np.searchsorted(np.quantile(signal, [0.25, 0.6]), signal)

cases = {}
for name, labels, objective, options in [
    ("regression", number, {}, {"max_depth": 3}),
    ("penalties", number, {}, {"max_depth": 4, "eta": 0.5, "lambda": 4, "alpha": 20, "gamma": 300, "min_child_weight": 9}),
    ("two classes", thirds // 2, {"objective": "binary:logistic"}, {"max_depth": 3, "min_child_weight": 3}),
    ("three classes", thirds, {"objective": "multi:softprob", "num_class": 3}, {"max_depth": 2, "min_child_weight": 3}),
]:
    matrix = xgboost.DMatrix(x, labels, feature_types=list("qqqqc"), enable_categorical=True)
    model = xgboost.train({"tree_method": "hist", **objective, **options}, matrix, ROUNDS)
    gains = model.get_score(importance_type="total_gain")
    cases[name] = {
        "options": {"loss": "cross_entropy" if objective else "mse", **options},
        "labels": labels.tolist(),
        "margins": model.predict(matrix, output_margin=True).astype(float).round(5).ravel().tolist(),
        "gains": [gains.get(f"f{i}", 0) for i in range(x.shape[1])],
    }
inputs = [None if np.isnan(value) else int(value) for value in x.ravel()]
golden = {
    "xgboost": xgboost.__version__,
    "rounds": ROUNDS,
    "categories": [0, 0, 0, 0, CATEGORIES],
    "inputs": inputs,
    "cases": cases,
}
Path(__file__).with_name("golden.json").write_text(json.dumps(golden, separators=(",", ":")) + "\n")
