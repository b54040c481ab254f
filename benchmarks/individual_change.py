"""Are the probabilities of change calibrated, and do the intervals for responders cover?

    python benchmarks/individual_change.py [--runs 200] [--seed 1]

A change of 0.5 is meaningful. Over all runs, p_rose and p_fell are sorted into ten bins of equal
width; the gap is the largest between a bin's mean and the share in it who truly changed so, among
bins of 2,000 or more. The shares are of those who rose from the first wave to the last.
"""

import argparse
from dataclasses import replace

import numpy as np
from symptom_panels import Panel

import ogive

SIZE, BINS, FEWEST = 0.5, 10, 2000
RATINGS, SURVEY = (-0.8, 0.0, 0.8), {"weight": "weight", "cluster": "school"}
PANELS = {
    "1,000 persons, 2 waves, 8 binary items": Panel(1000, 2, 8),
    "300 persons, 2 waves, 8 binary items": Panel(300, 2, 8),
    "300 persons, 2 waves, 20 ratings": Panel(300, 2, 20, RATINGS, 2.0),
    "600 persons, 4 waves, 5 steep and hard ratings, dropout": Panel(
        600, 4, 5, (0.8, 1.6), 2.5, 0.15
    ),
    "600 persons, 2 waves, 6 ratings, dependent repeats": Panel(600, 2, 6, RATINGS, repeat_sd=1),
    "800 persons in 40 schools, weights": Panel(800, 2, 10, RATINGS, clusters=40, options=SURVEY),
    "1,000 persons, 30% at the floor, `--latent floor`": Panel(
        1000, 2, 8, RATINGS, floor=0.3, options={"latent": "floor"}
    ),
    "600 persons, a third of whom rise by 1.5 more": Panel(600, 2, 20, RATINGS, 2.0, trait="split"),
}


def study(panel, runs, rng):
    many = replace(panel, clusters=0).theta(rng, 1_000_000)  # not from one draw of schools
    truth, sums, rows = np.mean(many[:, -1] - many[:, 0] > SIZE), np.zeros((3, BINS)), []
    for _ in range(runs):
        data, theta = panel.draw(rng)
        fit = ogive.fit(data, meaningful=SIZE, **panel.keywords)
        scores = fit.scores.remove(wave=1).sort("person", "wave")
        change = (theta[:, 1:] - theta[:, :1]).ravel()
        chance = np.r_[scores["p_rose"], scores["p_fell"]]
        place = np.minimum(chance * BINS, BINS - 1).astype(int)
        happened = np.r_[change > SIZE, change < -SIZE]
        sums += [np.bincount(place, each, BINS) for each in (None, chance, happened)]
        row = fit.responders.filter(to_wave=panel.waves, direction="rose")
        counted = (scores.filter(wave=panel.waves)["change"] > SIZE).mean()
        rows.append([*row["share", "low", "high"].row(0), counted])
    count, expected, observed = sums[:, sums[0] >= FEWEST]
    share, low, high, counted = np.array(rows, float).T
    return (
        f"{(np.abs(observed - expected) / count).max():.3f} | {truth:.3f} | {share.mean():.3f} | "
        f"{np.mean((low < truth) & (truth < high)):.1%} | {counted.mean():.3f}"
    )


def main(runs, seed):
    rng = np.random.default_rng(seed)
    print(
        "| design | gap | true share | estimate | coverage | counting EAPs |\n" + "|---" * 6 + "|"
    )
    for name, panel in PANELS.items():
        print(f"| {name} | {study(panel, runs, rng)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    main(**vars(parser.parse_args()))
