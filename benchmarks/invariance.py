"""How often `ogive.invariance` rejects sound items, and how often it finds planted ones.

python benchmarks/invariance.py [--runs N] [--seed N] [--only WORD]
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

import ogive

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from planted import planted

RATINGS = {"cuts": (-1.5, 0, 1.5)}
MOVED = {"shift": {(0, None, 2): 0.6, (1, 1, None): 0.6}, "stretch": {(2, None, 2): 0.5}}
ARMS = {"group": "arm"}
# The data, and the options of the analysis.
DESIGNS = {
    "2 groups of 750": ({}, ARMS),
    "2 groups of 100": ({"persons": 200}, ARMS),
    "2 groups of 300, graded": ({"persons": 600} | RATINGS, ARMS | {"model": "graded"}),
    "2 groups of 1,500, 3PL": ({"persons": 3000, "guessing": 0.2}, ARMS | {"model": "3pl"}),
    "2 groups of 750, weights": ({"weights": True}, ARMS | {"weight": "w"}),
    "2 groups of 750, 60 schools": ({"schools": 60}, ARMS | {"cluster": "school"}),
    "2 groups of 750, 20 schools": ({"schools": 20}, ARMS | {"cluster": "school"}),
    "3 waves, 2 groups, sound": ({"waves": 3}, ARMS),
    "2 waves, repeats with SD 1": ({"waves": 2, "persons": 800, "effect_sd": 1.0}, {}),
    "3 waves, 2 groups, 3 items planted": ({"waves": 3} | MOVED, ARMS),
    "the same planted, graded": ({"waves": 3} | MOVED | RATINGS, ARMS | {"model": "graded"}),
}


def main(runs: int, seed: int, only: str) -> None:
    names = "design", "runs", "metric rejected", "scalar rejected", "no test"
    names += "planted found", "a sound item released", "CPU seconds a run"
    print(f"| {' | '.join(names)} |\n" + "|---" * len(names) + "|")
    for name, (design, options) in DESIGNS.items():
        if only not in name:
            continue
        truth = {f"q{key[0]}" for kind in MOVED for key in design.get(kind, ())}
        rows, start = [], time.process_time()
        for run in range(seed, seed + runs):
            data = planted(run, **design)
            found = ogive.invariance(data, items="q*", threads=1, progress=False, **options)
            p, released = found.table["p"].to_numpy()[1:], set(found.released)
            share = len(truth & released) / len(truth) if truth else np.nan
            rows.append([*(p < 0.05), np.isnan(p).any(), share, bool(released - truth)])
        shares = ("" if np.isnan(own) else f"{own:.1%}" for own in np.mean(rows, axis=0))
        seconds = (time.process_time() - start) / runs
        print(f"| {name} | {runs} | {' | '.join(shares)} | {seconds:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the designs whose names hold this")
    main(**vars(parser.parse_args()))
