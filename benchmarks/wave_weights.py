"""Growth when leaving depends on something unseen, with and without weights that correct it.

python benchmarks/wave_weights.py [--seed N] [--runs N]
"""

import argparse

import numpy as np
import polars as pl
from scipy.special import expit

import ogive

PERSONS, WAVES, ITEMS, GROWTH = 600, 3, 12, 0.6


def draw(rng: np.random.Generator) -> pl.DataFrame:
    """A trait that the fit never sees raises both growth and the chance of staying."""
    unseen, base = rng.normal(size=PERSONS), rng.uniform(0.5, 2, PERSONS)
    gains = GROWTH / 2 + 0.35 * unseen[:, None] + 0.4 * rng.normal(size=(PERSONS, WAVES - 1))
    theta = np.c_[rng.normal(size=PERSONS), gains].cumsum(axis=1)
    stays = 0.4 + 0.55 * expit(0.5 + 1.5 * unseen)
    present = np.c_[np.ones(PERSONS), rng.random(gains.shape) < stays[:, None]].cumprod(axis=1)
    person, wave = np.nonzero(present)
    chance = expit(1.5 * (theta[person, wave, None] - np.linspace(-1.5, 2, ITEMS)))
    items = {f"item{at}": 1 * own for at, own in enumerate((rng.random(chance.shape) < chance).T)}
    weights = {"first": base[person], "by_wave": base[person] / stays[person] ** wave}
    return pl.DataFrame({"person": person, "wave": wave, **weights, **items})


def main(seed: int, runs: int) -> None:
    for weight, count in (("by_wave", runs), ("first", max(runs // 8, 2))):
        fits = (
            ogive.fit(
                draw(np.random.default_rng([seed, run])), items="item*", weight=weight, threads=1
            )
            for run in range(count)
        )
        rows = pl.concat(fit.growth.filter(from_wave=0, to_wave=WAVES - 1) for fit in fits)
        covered = ((rows["low"] < GROWTH) & (rows["high"] > GROWTH)).fill_null(False).mean()
        change = rows["change"].to_numpy()
        print(
            f"--weight {weight}: {count} runs, coverage {covered:.1%}, mean {change.mean():.3f} "
            f"± {change.std() / count**0.5:.3f} (true {GROWTH}), SD {change.std():.3f}, "
            f"mean SE {rows['change_se'].to_numpy().mean():.3f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=800)
    main(**vars(parser.parse_args()))
