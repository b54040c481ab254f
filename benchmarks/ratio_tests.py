"""How often `ogive.compare` rejects a true smaller model at 5%.

python benchmarks/ratio_tests.py [RUNS [FIRST_SEED]]
"""

import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

import ogive

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import generated

PERSONS = 300
QUICK = {"drift": "keep", "items": "q*", "se": False, "threads": 1, "progress": False}


def covariate(seed, waves):
    data = generated.panel(seed, PERSONS, waves, items=6)
    return [ogive.fit(data, regress=x, repeats="independent", **QUICK) for x in (None, "x")]


def released_item(seed):
    data = generated.panel(seed, PERSONS, items=6, effect_sd=1.0)
    return [ogive.fit(data, free=free, repeats="dependent", **QUICK) for free in (None, "q0")]


def cross_loading(seed):
    data, table = generated.factors(seed, generated.simple_structure(2, 5), PERSONS, 0.4)
    crossed = table.with_columns(dimension=pl.Series(["f0+f1", *table["dimension"][1:]]))
    return [ogive.fit(data, item_table=own, **QUICK) for own in (table, crossed)]


DESIGNS = {
    "a covariate on two waves": lambda seed: covariate(seed, 2),
    "a covariate on four waves": lambda seed: covariate(seed, 4),
    "a cross-loading": cross_loading,
    "a released item under dependent repeats": released_item,
}


def main(runs=1000, first_seed=0):
    print("| larger model | df | mean χ² | rejects | no test | unconverged | CPU seconds |")
    print("|---" * 7 + "|")
    for name, fits_of in DESIGNS.items():
        tests, unconverged, start = [], 0, time.process_time()
        for seed in range(first_seed, first_seed + runs):
            fits = fits_of(seed)
            unconverged += not all(fit.converged for fit in fits)
            if test := ogive.compare(*fits).test:
                tests.append((test.df, test.statistic, test.p_value < 0.05))
        df, statistic, share = np.mean(tests, axis=0)
        print(
            f"| {name} | {df:g} | {statistic:.2f} | {share:.1%} | {runs - len(tests)} "
            f"| {unconverged} | {time.process_time() - start:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
