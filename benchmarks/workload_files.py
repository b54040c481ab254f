"""The benchmark workloads, made by the generator in ../shared."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

SHARED = Path(__file__).resolve().parents[2] / "shared"
MODELS = {"small": "rasch", "rasch": "rasch", "scales": "rasch", "probit": "probit"}
MODELS |= {"2pl": "2pl", "wide": "2pl", "sparse": "2pl"}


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
    options = {"model": MODELS.get(name, "3pl"), "progress": False}
    if name == "scales":
        items = pl.DataFrame({"item": [item["name"] for item in truth["items"]]})
        options["item_table"] = items.with_columns(dimension=pl.col("item").str.slice(0, 2))
    return path, pl.read_csv(path, infer_schema_length=None), truth, options
