"""Fit 100 million responses from Parquet, and report the time, the memory and the items' recovery.

    python benchmarks/hundred_million.py [--persons 2500000] [--files 1] [--shuffled] [--keep DIR]

Each person answers 40 of 2,000 2PL items, in a row per response. `ogive fit` runs with its defaults
in a process of its own, after a small fit has compiled the kernels. Other arguments, such as
--no-se, are passed on to it. Needs Linux or macOS, and about 1 GB of disk.
"""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from measuring import cost_of

ITEMS, ANSWERS, PIECE = 2_000, 40, 50_000
READ = """
import sys
from ogive.compute.threads import start_workers
from ogive.data.options import ReadOptions
from ogive.data.read import read_responses
with start_workers(None) as workers:
    read_responses(sys.argv[1], ReadOptions(), workers)
"""


def true_items():
    rng = np.random.default_rng(0)
    names = [f"item{number:04}" for number in range(ITEMS)]
    a, b = rng.lognormal(0, 0.3, ITEMS), rng.normal(size=ITEMS)
    return pl.DataFrame({"item": names, "a": a, "b": b})


def piece(items, first, count):
    """Each person gets one item at random from each of 40 strata."""
    rng = np.random.default_rng([1, first])
    stratum = ITEMS // ANSWERS
    item = rng.integers(stratum, size=(count, ANSWERS)) + stratum * np.arange(ANSWERS)
    theta = rng.normal(size=(count, 1))
    logit = items["a"].to_numpy()[item] * (theta - items["b"].to_numpy()[item])
    return pl.DataFrame(
        {
            "person": np.arange(first, first + count).repeat(ANSWERS),
            "item": items["item"].gather(item.ravel()),
            "response": (logit > rng.logistic(size=item.shape)).ravel().astype(np.int64),
        }
    )


def write(path, persons, files, shuffled):
    """Write a file, or a folder if there are several. `shuffled` mixes the rows of each piece."""
    items = true_items()
    if files > 1:
        path.mkdir()
    edges = np.linspace(0, persons, files + 1).astype(int).tolist()
    for number in range(files):
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            for first in range(edges[number], edges[number + 1], PIECE):
                frame = piece(items, first, min(PIECE, edges[number + 1] - first))
                frame = frame.sample(fraction=1, shuffle=True, seed=1) if shuffled else frame
                frame.write_parquet(Path(scratch, f"{first:010}.parquet"))
            pl.scan_parquet(scratch).sink_parquet(
                path / f"part.{number}.parquet" if files > 1 else path
            )


def main(options, passed_on, scratch):
    name = f"{options.persons}-{options.files}{'-shuffled' * options.shuffled}.parquet"
    data, small, out = (options.keep or scratch) / name, scratch / "small.parquet", scratch / "out"
    if not data.exists():
        # A child inherits its parent's peak memory, so the parent must stay small.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(write, data, options.persons, options.files, options.shuffled).result()
    write(small, 10_000, 1, options.shuffled)
    print(f"{options.persons * ANSWERS:,} responses in {options.files} file(s)")
    cost_of(sys.executable, "-c", READ, small)
    print("reading and checking:", cost_of(sys.executable, "-c", READ, data), flush=True)
    if options.read_only:
        return
    cost_of(sys.executable, "-m", "ogive", "fit", small, "--out", scratch / "warm", *passed_on)
    print(
        "ogive fit:", cost_of(sys.executable, "-m", "ogive", "fit", data, "--out", out, *passed_on)
    )
    both = pl.read_csv(out / "items.csv").join(true_items(), on="item", suffix="_true")
    for name in "ab":
        error = both[name] - both[f"{name}_true"]
        line = f"{name}: RMSE {(error**2).mean() ** 0.5:.4f} over {len(both):,} items"
        if not both[f"{name}_se"].null_count():
            line += (
                f"; {(error.abs() < 1.96 * both[f'{name}_se']).mean():.1%} of 95% intervals cover"
            )
        print(line)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--persons", type=int, default=2_500_000)
    parser.add_argument("--files", type=int, default=1)
    parser.add_argument("--shuffled", action="store_true")
    parser.add_argument("--read-only", action="store_true")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the data")
    with tempfile.TemporaryDirectory() as folder:
        main(*parser.parse_known_args(), Path(folder))
