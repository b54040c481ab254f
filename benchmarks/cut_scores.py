"""Do the intervals for shares at levels cover, and are accuracy and consistency as stated?

    python benchmarks/cut_scores.py [--runs 300] [--seed 1] [--designs 1,2]

The cuts are −1, 0 and 1. Coverage is the mean, the least and the most over the four levels of the
first and the last wave of every group, and then the mean over the percentiles there. Everybody sits
the test twice: the first sitting is fitted, and the second scored to see how often the level stays.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri
from symptom_panels import GROWTH, Panel

import ogive

CUTS, RATINGS = np.array([-1.0, 0.0, 1.0]), (-0.8, 0.0, 0.8)


@dataclass(frozen=True)
class Twice(Panel):
    """The second half of its persons have the θ of the first."""

    in_class: float = 0.0  # at the floor in both sittings

    def theta(self, rng, persons):
        theta = super().theta(rng, persons // 2)
        theta[rng.random(len(theta)) < self.in_class] = -np.inf
        return np.tile(theta, (2, 1))


PANELS = {
    "1,000 persons, 10 binary items": Twice(1000, 1, 10),
    "300 persons, 10 binary items": Twice(300, 1, 10),
    "1,000 persons, 40 binary items": Twice(1000, 1, 40),
    "2 groups of 500, 10 binary items": Twice(1000, 1, 10, options={"group": "arm"}),
    "600 persons, 2 waves, 10 binary items, dropout": Twice(600, 2, 10, dropout=0.2),
    "600 persons, 3 waves, 6 ratings": Twice(600, 3, 6, RATINGS),
    "800 persons in 40 schools, weights, 2 waves, 10 binary items": Twice(
        800, 2, 10, clusters=40, options={"weight": "weight", "cluster": "school"}
    ),
    "1,000 persons, 8 ratings, 30% at the floor": Twice(
        1000, 1, 8, RATINGS, in_class=0.3, options={"latent": "floor"}
    ),
}


def covered(table, truth):
    table = table.filter(pl.col("wave").is_in([1, table["wave"].max()]))
    low, high = table["low", "high"].to_numpy().T
    return np.where(np.isnan(true := truth(table)), np.nan, (low < true) & (true < high))


def one_run(panel, rng):
    def shares(table):
        level, mean = table["level"].to_numpy(), GROWTH * (table["wave"].to_numpy() - 1)
        edges = np.r_[-np.inf, CUTS, np.inf]
        outside = ndtr(edges[level] - mean) - ndtr(edges[level - 1] - mean)
        return (1 - panel.in_class) * outside + panel.in_class * (level == 1)

    def percentiles(table):
        below = (table["percentile"].to_numpy() / 100 - panel.in_class) / (1 - panel.in_class)
        return GROWTH * (table["wave"].to_numpy() - 1) + ndtri(below)

    data, theta = replace(panel, persons=2 * panel.persons).draw(rng)
    is_first = pl.col("person") < panel.persons
    first, second = data.filter(is_first), data.remove(is_first)
    fit = ogive.fit(first, cuts=CUTS, repeats="independent", drift="keep", **panel.keywords)
    level, again = (own.filter(wave=1)["level"] for own in (fit.scores, fit.score(second)))
    true = 1 + (theta[: panel.persons, :1] >= CUTS).sum(axis=1)
    stated = fit.classification.filter(pl.col("cut").is_null(), wave=1)
    decisions = [stated["accuracy"].mean(), np.mean(level.to_numpy() == true)]
    decisions += [stated["consistency"].mean(), (level == again).mean()]
    return covered(fit.proficiency, shares), covered(fit.percentiles, percentiles), decisions


def main(runs, seed, designs):
    print("| design | shares | percentiles | accuracy | observed | consistency | observed |")
    print("|---" * 7 + "|")
    for number, (name, panel) in enumerate(PANELS.items(), start=1):
        if designs and str(number) not in designs.split(","):
            continue
        rng = np.random.default_rng([seed, number])
        results = zip(*(one_run(panel, rng) for _ in range(runs)), strict=True)
        shares, percentiles, decisions = (np.mean(own, axis=0) for own in results)
        print(
            f"| {name} | {shares.mean():.1%} ({shares.min():.1%} to {shares.max():.1%}) | "
            f"{np.nanmean(percentiles):.1%} | {' | '.join(f'{own:.3f}' for own in decisions)} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--designs", help="their numbers, from 1; by default all")
    main(**vars(parser.parse_args()))
