"""The benchmark workloads, made by the generator in ../shared."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

SHARED = Path(__file__).resolve().parents[2] / "shared"
OPTIONS = {
    "small": {"model": "rasch"},
    "rasch": {"model": "rasch"},
    "probit": {"model": "probit"},
    "2pl": {"model": "2pl"},
    "wide": {"model": "2pl"},
    "sparse": {"model": "2pl"},
    "scales": {"model": "rasch"},
    "prepost": {"model": "graded"},
    "habit": {"model": "graded"},
    "bifactor": {"model": "graded"},
    "explore2": {"model": "graded", "factors": 2},
    "explore5": {"model": "graded", "factors": 5},
    "nominal": {"model": "nominal"},
    "raters": {"model": "rasch", "rater": "rater"},
    "schools": {"model": "rasch", "nested": "school", "regress": "treated"},
    "background": {"model": "rasch", "regress": " + ".join(f"x{k:03d}" for k in range(1, 151))},
}


def workload_file(name, seed):
    folder = Path(tempfile.gettempdir(), f"ogive-workloads-{seed}")
    path = folder / f"{name}.csv"
    if not path.with_suffix(".truth.json").exists():
        command = [sys.executable, "-B", SHARED / "workloads.py", name, folder, "--seed", str(seed)]
        subprocess.run(command, check=True, capture_output=True)
    return path


def workload(name, seed):
    """Its file, its frame, its truth, and the options that fit its true model."""
    path = workload_file(name, seed)
    truth = json.loads(path.with_suffix(".truth.json").read_text())
    options = OPTIONS.get(name, {"model": "3pl"}) | {"progress": False}
    items = pl.DataFrame({"item": [item["name"] for item in truth["items"]]})
    if name in ("scales", "background"):
        options["item_table"] = items.with_columns(dimension=pl.col("item").str.slice(0, 2))
    if name == "bifactor":
        specific = [np.flatnonzero(item["a"])[1] for item in truth["items"]]
        dimensions = pl.Series([f"g+s{factor}" for factor in specific])
        options["item_table"] = items.with_columns(dimension=dimensions)
    return path, pl.read_csv(path, infer_schema_length=None), truth, options
