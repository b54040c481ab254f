"""The slope under --time against a linear mixed model on WLE scores, and the cost of many visits.

The visit times are the columns ID and time of a CSV file, or else drawn like those of a patient
register. θ has SD 1 at the mean time of first visits, and seven items rate it from 0 to 3.
Many answers lie at the floor, which shrinks the WLE's slope and adds a little to it, so the ratio
of the errors depends on the true slope.
"""

import argparse
import time

import numpy as np
import polars as pl
from scipy.optimize import minimize

import ogive

SLOPE, LEVEL_SD, SLOPE_SD, RESIDUAL_SD = 0.008, 0.9, 0.02, 0.19**0.5
OPTIONS = {"time": "time", "model": "graded", "threads": 1, "progress": False}


def answers(rng, person, times, slope=SLOPE):
    """Persons are numbered from 0, with their visits in order."""
    since = times - times[np.unique(person, return_index=True)[1]].mean()
    level, own = rng.normal(size=(2, person.max() + 1))[:, person]
    theta = LEVEL_SD * level + (slope + SLOPE_SD * own) * since
    theta += RESIDUAL_SD * rng.normal(size=len(times))
    a, b = np.linspace(1.2, 2.4, 7), np.linspace(0.2, 1.2, 7)[[3, 0, 5, 1, 6, 2, 4], None]
    drawn = theta[:, None] + rng.logistic(size=(len(times), 7)) / a
    rated = (drawn[..., None] > b + np.array([-1.1, 0.0, 1.1])).sum(axis=2)
    return pl.DataFrame(rated, [f"q{at}" for at in range(7)]).with_columns(id=person, time=times)


def mixed_model(person, times, score):
    """The slope and its SE by REML, with a random intercept and slope, as nlme's lme gives them."""
    rows = np.c_[np.ones(len(times)), (times - times.mean()) / times.std(), score]
    sums = np.zeros((person.max() + 1, 3, 3))
    np.add.at(sums, person, rows[:, :, None] * rows[:, None])

    def solved(lower):
        factor = np.array([[lower[0], 0], [lower[1], lower[2]]])
        inner, shared = np.eye(2) + factor.T @ sums[:, :2, :2] @ factor, factor.T @ sums[:, :2]
        left = (sums - shared.mT @ np.linalg.solve(inner, shared)).sum(axis=0)
        inverse = np.linalg.inv(left[:2, :2])
        beta = inverse @ left[:2, 2]
        variance = (left[2, 2] - beta @ left[:2, 2]) / (len(times) - 2)
        deviance = np.linalg.slogdet(inner)[1].sum() - np.linalg.slogdet(inverse)[1]
        return deviance + (len(times) - 2) * np.log(variance), beta[1], variance * inverse[1, 1]

    _, slope, variance = solved(minimize(lambda x: solved(x)[0], [1.0, 0.0, 0.3]).x)
    return slope / times.std(), np.sqrt(variance) / times.std()


def accuracy(rng, runs, file, slope):
    if file:
        table = pl.read_csv(file).sort("ID", "time")
        person, times = table["ID"].rank("dense").to_numpy() - 1, table["time"].to_numpy()
    else:
        counts = np.minimum(rng.geometric(0.5, 560), 10)
        person = np.arange(560).repeat(counts)
        times = np.concatenate([rng.exponential(8, count).cumsum() for count in counts])
    found, failed = [], 0
    for _ in range(runs):
        try:
            fit = ogive.fit(answers(rng, person.astype(int), times, slope), **OPTIONS)
        except ogive.InputError:
            failed += 1
            continue
        failed += not fit.converged
        own = fit.table("structure").filter(parameter="mean_slope")["estimate", "estimate_se"]
        scores = fit.score(method="wle")
        found.append(
            [own.row(0), mixed_model(*(scores[n].to_numpy() for n in ("person", "time", "theta")))]
        )
    errors, se = np.array(found)[..., 0] - slope, np.array(found)[..., 1]
    rmse, covered = np.sqrt((errors**2).mean(axis=0)), (np.abs(errors) < 1.96 * se).mean(axis=0)
    power = (np.abs(errors + slope) > 1.96 * se).mean(axis=0)
    print(f"{runs} data sets of {len(times):,} visits; refused or not converged: {failed}")
    for at, name in enumerate(("--time", "mixed model on WLE")):
        print(
            f"{name:>20}: bias {errors[:, at].mean():+.5f}, SD {errors[:, at].std():.5f}, "
            f"RMSE {rmse[at]:.5f}, "
            f"coverage {covered[at]:.1%}, power {power[at]:.1%}"
        )
    print(f"ratio of RMSEs {rmse[0] / rmse[1]:.3f}")


def cost(rng):
    seconds = []
    for persons, most in ((100, 10), (2000, 10), (2000, 100)):  # the first only loads the kernels
        counts = rng.integers(1, most + 1, persons)
        times = np.concatenate([np.sort(rng.uniform(0, 60, count)) for count in counts])
        data = answers(rng, np.arange(persons).repeat(counts), times)
        started = time.process_time()
        fit = ogive.fit(data, **OPTIONS)
        seconds.append((time.process_time() - started, len(times), fit.converged))
    for took, visits, converged in seconds[1:]:
        print(f"2,000 persons, {visits:,} visits: {took:.1f} CPU-seconds, converged: {converged}")
    print(f"ratio of times {seconds[2][0] / seconds[1][0]:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=300, help="0 measures only the cost")
    parser.add_argument("--times", help="a CSV file with the columns ID and time")
    parser.add_argument("--slope", type=float, default=SLOPE, help="the true mean slope")
    asked = parser.parse_args()
    generator = np.random.default_rng(asked.seed)
    if asked.runs:
        accuracy(generator, asked.runs, asked.times, asked.slope)
    cost(generator)
