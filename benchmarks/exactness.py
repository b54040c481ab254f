"""The default method against plain quadrature on fixed grids, where items have sites of their own.

    python benchmarks/exactness.py [--seed 1] [--write]

It takes some minutes, nearly all of them the plain quadrature's.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from measuring import table
from workload_files import workload

import ogive

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import generated
from two_tier import TwoTier

HEADINGS = ("model", "log-likelihood less the exact one", "for each person", "farthest estimate")


def cases(seed):
    """Each with its name, its data, ogive's options and the plain quadrature's."""
    _, frame, _, options = workload("bifactor", seed)
    yield "`bifactor`: 5,000 × 30 ratings, 5 specific factors", frame, options, {"outer": ["g"]}
    for waves in (2, 3):
        panel = generated.panel(seed, 600, waves, items=6, effect_sd=1.2)
        name = f"600 × {waves} waves of 6 binary items, dependent repeats"
        yield name, panel, {"items": "q*", "repeats": "dependent"}, {"nodes": 21}
    for crossed in (1, 6):
        loadings = np.r_[generated.simple_structure(2, 4, 1.8), [[1.2, 1.0]] * crossed]
        data, items = generated.factors(seed, loadings, persons=3000, correlation=0.4)
        name = f"3,000 × {len(items)} binary items, {crossed} on both of two scales"
        yield name, data, {"item_table": items}, {"outer": ["f0", "f1"], "nodes": 51}


def row(name, data, options, grids):
    fit = ogive.fit(data, drift="keep", **{"progress": False} | options)
    exact = TwoTier(data, fit, **grids)
    gap = fit.loglik - exact.loglik(exact.values)
    farthest = np.abs(list(exact.distances().values())).max()
    return name, f"{gap:+z.3f}", f"{gap / exact.count.sum():+z.6f}", f"{farthest:.3f} SE"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    table(HEADINGS, (row(*case) for case in cases(arguments.seed)), arguments.write)
