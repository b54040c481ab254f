"""Processor seconds and peak memory under default settings, as one size of the data grows.

    python benchmarks/scaling.py [CASE ...] [--seed 1] [--errors] [--write]

Each size runs in a process of its own, on one thread, after a small fit that loads the kernels.
`save` is the diagnostics and the report. With --errors the cases are workloads, and the table
compares each fit with and without standard errors. Needs Linux or macOS.
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from measuring import table
from scipy.special import expit
from workload_files import workload

import ogive

WORKLOADS = "habit bifactor sparse explore2 explore5 schools background nominal mixed panel6 visits"
HEADINGS = "size", "fit, s", "save, s", "peak, GB"
ERRORS_HEADINGS = "workload", "fit, s", "with SEs, s", "ratio"


def groups(count, seed):
    design = ogive.simulate(persons=20 * count, groups=count, waves=3, seed=seed)
    return design.data, {"group": "group"}


def persons(count, seed):
    return ogive.simulate(persons=count, waves=3, seed=seed).data, {}


def items(count, seed):
    return ogive.simulate(persons=2000, items=count, seed=seed).data, {}


def schools(count, seed):
    return ogive.simulate(persons=25 * count, clusters=count, seed=seed).data, {"nested": "cluster"}


def answers(rng, theta, count):
    chance = expit(rng.uniform(1, 2, count) * (theta.reshape(-1, 1) - rng.normal(size=count)))
    return pl.DataFrame(1 * (rng.random(chance.shape) < chance), [f"q{k}" for k in range(count)])


def visits(count, seed, persons=1000):
    rng = np.random.default_rng(seed)
    times = (np.arange(count) + rng.uniform(0, 0.8, (persons, count))) / count
    theta = rng.normal(0, 0.8, (persons, 1)) + rng.normal(0.5, 0.5, (persons, 1)) * times
    data = answers(rng, theta + rng.normal(0, 0.5, times.shape), 20)
    keys = {"person": np.arange(persons).repeat(count), "years": times.ravel()}
    return data.with_columns(**keys), {"time": "years"}


def covariates(count, seed, persons=10_000):
    rng = np.random.default_rng(seed)
    x = pl.DataFrame(rng.normal(size=(persons, count)), [f"x{k}" for k in range(count)])
    theta = x.to_numpy().sum(axis=1) * 0.5 / count**0.5 + rng.normal(0, 0.85, persons)
    return answers(rng, theta, 30).hstack(x), {"condition": "x*"}


# name: what makes the data, the size that warms up, and the sizes that are measured
CASES = {
    "groups": (groups, 10, (100, 300, 1000)),
    "persons": (persons, 300, (5000, 50_000)),
    "items": (items, 10, (100, 1000)),
    "visits": (visits, 4, (5, 50)),
    "schools": (schools, 20, (200, 2000)),
    "covariates": (covariates, 2, (30, 300)),
}


def timed(function, *arguments, **keywords):
    start = time.process_time()
    result = function(*arguments, **keywords)
    return time.process_time() - start, result


def fit(data, options, **more):
    return ogive.fit(data, **options | {"progress": False, "threads": 1} | more)


def cost(name, size, seed):
    """Seconds to fit, seconds to save, and the process's peak in gigabytes."""
    make, small, _ = CASES[name]
    with tempfile.TemporaryDirectory() as folder:
        fit(*make(small, seed)).save(Path(folder, "small"))
        seconds, fitted = timed(fit, *make(size, seed))
        assert fitted.converged
        saving, _ = timed(fitted.save, Path(folder, "results"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, saving, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def growth(names, seed):
    for name in names or CASES:
        costs = []
        for size in CASES[name][2]:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                costs.append(process.submit(cost, name, size, seed).result())
            cells = (
                f"{own:.2f} ({own / first:.1f}×)"
                for own, first in zip(costs[-1], costs[0], strict=True)
            )
            yield f"{size:,} {name}", *cells


def errors(names, seed):
    for name in names or WORKLOADS.split():
        data, options = visits(6, seed, 5000) if name == "visits" else workload(name, seed)[1::2]
        without, whole = (
            min(timed(fit, data, options, se=se)[0] for _ in range(2)) for se in (False, True)
        )
        yield name, f"{without:.2f}", f"{whole:.2f}", f"{whole / without:.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--errors", action="store_true")
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    if arguments.errors:
        table(ERRORS_HEADINGS, errors(arguments.cases, arguments.seed), arguments.write)
    else:
        table(HEADINGS, growth(arguments.cases, arguments.seed), arguments.write)
