"""Coverage of 95% intervals in a trial of 17 classes, of which five are treated.

python benchmarks/few_clusters.py [--seed N] [--runs N]
"""

import argparse
from collections import defaultdict

import numpy as np
import polars as pl
from scipy.special import expit, stdtrit

import ogive

CLASSES, TREATED, ITEMS, GROWTH, EFFECT = 17, 5, 15, 0.2, 0.3


def draw(rng: np.random.Generator) -> pl.DataFrame:
    """Classes have 8 to 24 pupils, and differ in their starts and their gains."""
    room = np.arange(CLASSES).repeat(rng.integers(8, 25, CLASSES))
    arm, pupils = 1 * (room < TREATED), len(room)
    start, gain = 0.3 * rng.normal(size=(2, CLASSES))[:, room]
    before = start + np.sqrt(0.91) * rng.normal(size=pupils)
    after = before + GROWTH + EFFECT * arm + gain + rng.normal(0, 0.6, pupils)
    chance = expit(1.5 * (np.r_[before, after][:, None] - np.linspace(-1.5, 1.8, ITEMS)))
    keys = {"person": np.arange(pupils), "room": room, "arm": arm}
    columns = {name: np.tile(values, 2) for name, values in keys.items()}
    columns |= {
        f"item{at}": 1 * own for at, own in enumerate((rng.random(chance.shape) < chance).T)
    }
    return pl.DataFrame(columns | {"wave": np.repeat([1, 2], pupils)})


def main(seed: int, runs: int) -> None:
    found = defaultdict(list)
    options = {"cluster": "room", "repeats": "independent", "threads": 1, "progress": False}
    for run in range(runs):
        data = draw(np.random.default_rng([seed, run]))
        groups, terms = (ogive.fit(data, **{by: "arm"}, **options) for by in ("group", "regress"))
        for name, table, column, truth in (
            ("the treated arm's growth", groups.growth.filter(group=1), "change", GROWTH + EFFECT),
            (
                "the difference in growth",
                groups.contrasts.filter(contrast="change"),
                "difference",
                EFFECT,
            ),
            (
                "the arm's coefficient",
                terms.regression.filter(wave=2, term="arm"),
                "coefficient",
                EFFECT,
            ),
        ):
            value, error, df = table.select(column, f"{column}_se", "df").to_numpy()[0]
            found[name].append((abs(value - truth) < stdtrit(df, 0.975) * error, df))
    for name, rows in found.items():
        covered, df = np.mean(rows, axis=0)
        print(f"{name}: {runs} runs, coverage {covered:.1%}, mean df {df:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=800)
    main(**vars(parser.parse_args()))
