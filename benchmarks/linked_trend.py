"""Do the intervals for a linked trend cover, where each year samples schools?

    python benchmarks/linked_trend.py [--runs 300] [--seed 1]

Each year has 1,500 pupils in 60 schools, which hold a quarter of the variance, and 20 items of
which 10 are anchors. The true gain is 0.3 SD. "SE" is the mean stated error, and "SD" the real one.
"""

import argparse

import numpy as np
import polars as pl

import ogive

PUPILS, SCHOOLS, GAIN = 1500, 60, 0.3
DESIGNS = {
    "one group": {},
    "two groups within schools": {"group": "sex"},
    "the same, with `--reference-group all`": {"group": "sex", "reference_group": "all"},
}


def one_run(rng, options):
    a, b, fits = rng.uniform(0.8, 1.8, 30), rng.uniform(-1.5, 1.5, 30), []
    school, sex = np.divmod(np.arange(PUPILS), PUPILS // SCHOOLS)
    for year in range(2):
        theta = GAIN * year + rng.normal(0, 0.5, SCHOOLS)[school] + rng.normal(0, 0.75**0.5, PUPILS)
        right = a * (theta[:, None] - b) > rng.logistic(size=(PUPILS, 30))
        items = {f"q{at}": 1 * right[:, at] for at in range(10 * year, 10 * year + 20)}
        data = pl.DataFrame({"school": school, "sex": sex % 2, **items})
        fits.append(ogive.fit(data, items="q*", cluster="school", threads=1, **options))
    return ogive.link(fits).growth["change", "change_se", "low", "high"].to_numpy()


def main(runs, seed):
    print("| design | SE | SD | coverage |\n|---|---|---|---|")
    for number, (name, options) in enumerate(DESIGNS.items()):
        rng = np.random.default_rng([seed, number])
        change, error, low, high = np.vstack([one_run(rng, options) for _ in range(runs)]).T
        covered = np.mean((low < GAIN) & (high > GAIN))
        print(f"| {name} | {error.mean():.3f} | {change.std():.3f} | {covered:.1%} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    main(**vars(parser.parse_args()))
