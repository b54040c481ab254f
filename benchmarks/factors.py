"""Exploratory models on simulated answers.

python benchmarks/factors.py count|coverage [--seed N] [--runs N] [--designs N ...]

count: how often `explore` suggests the true number, with one to six factors.
coverage: of 95% intervals for rotated loadings and correlations.
"""

import argparse
from collections import defaultdict

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

import ogive
from ogive.model.averaging import LOGISTIC_NOISE
from ogive.model.rotation import ROTATIONS

QUIET = {"threads": 1, "progress": False, "model": "graded"}
PERSONS = 1000
DESIGNS = (  # the rotation, factors, items on each, and categories
    ("oblimin", 2, 6, 2),
    ("oblimin", 3, 4, 4),
    ("geomin", 2, 5, 4),
    ("varimax", 2, 5, 4),
    ("target", 2, 5, 4),
    ("bifactor", 4, 5, 4),
    ("bifactor", 3, 5, 4),
)


def truth(rng, factors, each, categories, correlation):
    """Each item has one large slope, and small ones on the other factors."""
    main = np.kron(np.eye(factors), np.ones((each, 1)))
    slopes = main * rng.uniform(1, 2.2, (len(main), 1)) + (1 - main) * rng.normal(
        0, 0.15, main.shape
    )
    steps = np.linspace(1, -1, categories + 1)[1:-1] * 3 + rng.normal(0, 0.7, (len(main), 1))
    root = np.linalg.cholesky(correlation + (1 - correlation) * np.eye(factors))
    return slopes @ root, steps, main


def bifactor_truth(rng, factors, each, categories):
    """Three sets of items. With three factors, the last set has the general one alone."""
    slopes, steps, main = truth(rng, 3, each, categories, 0.0)
    general = rng.uniform(0.8, 2.2, len(main))
    slopes, main = np.c_[general, 0.8 * slopes], np.c_[np.ones(len(main)), main]
    return slopes[:, :factors], steps, main[:, :factors]


def draw(rng, slopes, steps):
    predictor = rng.normal(size=(PERSONS, slopes.shape[1])) @ slopes.T
    answers = (rng.random((*predictor.shape, 1)) < expit(predictor[..., None] + steps)).sum(axis=2)
    return pl.DataFrame(answers, [f"q{at}" for at in range(len(steps))], orient="row")


def count(seed, runs):
    """Each run has every true number. Binary and five-point items alternate."""
    found = defaultdict(list)
    for run, factors in np.ndindex(runs, 6):
        rng, factors = np.random.default_rng([seed, run, factors]), factors + 1
        categories = 2 if (run + factors) % 2 else 5
        each = max(6 if categories == 2 else 4, 12 // factors)
        slopes, steps, _ = truth(rng, factors, each, categories, rng.uniform(0, 0.6))
        own = ogive.explore(draw(rng, slopes, steps), range(1, max(6, factors + 1) + 1), **QUIET)
        found[factors].append((own.suggested == factors, own.parallel == factors))
    found["all"] = [row for rows in found.values() for row in rows]
    for factors, rows in found.items():
        suggested, parallel = np.mean(rows, axis=0)
        print(f"{factors}: {len(rows)} runs, suggested {suggested:.0%}, parallel {parallel:.0%}")


def coverage(seed, runs, designs):
    for name, factors, each, categories in (DESIGNS[at] for at in designs):
        stated = np.random.default_rng(seed), factors, each, categories
        slopes, steps, main = bifactor_truth(*stated) if name == "bifactor" else truth(*stated, 0.4)
        plain = slopes / np.sqrt((slopes**2).sum(axis=1, keepdims=True) + LOGISTIC_NOISE)
        turn = ROTATIONS[name].best(plain, main, 0)
        true, among, covered = plain @ np.linalg.inv(turn).T, turn.T @ turn, defaultdict(list)
        table = {"item": [f"q{at}" for at in range(len(main))], "dimension": main.argmax(axis=1)}
        options = {"factors": factors, "rotation": name, "item_table": pl.DataFrame(table), **QUIET}
        gaps = []  # of the correlations, in standard errors
        for run in range(runs):
            fit = ogive.fit(draw(np.random.default_rng([seed, run]), slopes, steps), **options)
            value, error = fit.loadings["standardised", "standardised_se"].to_numpy().T
            value, error = value.reshape(true.shape), error.reshape(true.shape)
            order = linear_sum_assignment(value.T @ true, maximize=True)[1]
            covered["loadings"] += [*(abs(value - true[:, order]) < 1.96 * error).flat]
            warned = any(each.kind == "rival_rotation" for each in fit.facts.findings)
            covered["warned of a rival solution"].append(warned)
            if not warned:
                covered["loadings without that warning"] += covered["loadings"][-true.size :]
            if ROTATIONS[name].is_oblique:
                value, error = fit.correlations["correlation", "correlation_se"].to_numpy().T
                wanted = among[np.ix_(order, order)][np.triu_indices(factors, 1)]
                covered["correlations"] += [*(abs(value - wanted) < 1.96 * error)]
                gaps += [*((value - wanted) / error)]
        shares = ", ".join(f"{what} {np.mean(own):.1%}" for what, own in covered.items())
        shares += f" (z has mean {np.mean(gaps):.2f}, SD {np.std(gaps):.2f})" if gaps else ""
        print(f"{name}, {factors} factors, {categories} categories, {runs} runs: {shares}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=("count", "coverage"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--designs", type=int, nargs="+", default=range(len(DESIGNS)))
    given = parser.parse_args()
    if given.study == "count":
        count(given.seed, given.runs)
    else:
        coverage(given.seed, given.runs, given.designs)
