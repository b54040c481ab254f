"""Scores from few answers to each item, against the Rasch model, plain ML and the mean score.

    python benchmarks/thin_data.py --seed 1 --runs 1

Coverage is judged once the true values have the mean and SD that the fit gives its persons.
"""

import argparse
import itertools

import numpy as np
import polars as pl
from scipy.special import expit

import ogive

_REVERSED = 0  # the item that runs backward, among ratings


def simulated(rng, persons, items, model, sparse):
    """Long answers and the true θ. In sparse data a person sees 30% of the items, at most 60."""
    theta, a = rng.normal(size=persons), rng.lognormal(0.3, 0.3, items)
    each = min(max(round(0.3 * items), 6), 60 if persons >= 300 else 900) if sparse else items
    item = np.argsort(rng.random((persons, items)), axis=1)[:, :each].ravel()
    person = np.arange(persons).repeat(each)
    if model == "graded":
        a[_REVERSED] = -2.0
    predictor = a[item] * (theta[person] - rng.normal(0, 0.8, items)[item])
    if model == "graded":
        cuts = np.sort(rng.normal([-1.5, 0, 1.5], 0.3, (items, 3)), axis=1)
        answer = ((predictor + rng.logistic(size=len(item)))[:, None] > cuts[item]).sum(axis=1)
    else:
        guess = rng.uniform(0.1, 0.3, items)[item] * (model == "3pl")
        answer = 1 * (rng.random(len(item)) < guess + (1 - guess) * expit(predictor))
    names = pl.Series([f"q{number}" for number in range(items)])
    return pl.DataFrame({"id": person, "item": names.gather(item), "resp": answer}), theta


def rival(data, theta, **options):
    try:
        fit = ogive.fit(data, se=False, prior="none", max_iterations=60, threads=1, **options)
    except ogive.InputError:
        return 0.0
    return np.corrcoef(fit.scores.sort("person")["theta"], theta)[0, 1]


def one_run(rng, persons, items, model, sparse, rivals):
    data, theta = simulated(rng, persons, items, model, sparse)
    fit = ogive.fit(data, model=model, se=False, threads=1)
    estimate, error = fit.scores.sort("person").select("theta", "theta_se").to_numpy().T
    spread = np.sqrt(estimate.var() + np.mean(error**2))
    truth = estimate.mean() + spread * (theta - theta.mean()) / theta.std()
    first = fit.items.filter(item=f"q{_REVERSED}")
    answers = data.filter(item=f"q{_REVERSED}").height
    judged = model == "graded" and persons >= 30 and answers >= 15
    plain = data.group_by("id").agg(pl.col("resp").mean()).sort("id")["resp"]
    return {
        "converged": fit.converged,
        "iterations": fit.convergence.iterations,
        "ours": np.corrcoef(estimate, theta)[0, 1],
        "mean": np.corrcoef(plain, theta)[0, 1],
        "rasch": rival(data, theta, model="rasch") if rivals else 0.0,
        "ml": rival(data, theta, model=model) if rivals else 0.0,
        "coverage": np.mean(np.abs(estimate - truth) < 1.96 * error),
        "negative": float(first["a"].fill_null(0)[0] < 0) if judged else None,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=float, default=1, help="times the usual number in a cell")
    parser.add_argument("--persons", type=int, nargs="+", default=[12, 30, 100, 300, 1000])
    parser.add_argument("--items", type=int, nargs="+", default=[10, 100, 3000])
    parser.add_argument("--models", nargs="+", default=["2pl", "3pl", "graded"])
    parser.add_argument("--no-rivals", action="store_true")
    options = parser.parse_args()
    cells = itertools.product(options.persons, options.items, options.models, (False, True))
    print("persons items model  design  runs unconverged iterations  ours   gap coverage negative")
    for persons, items, model, sparse in cells:
        rng = np.random.default_rng([options.seed, persons, items, len(model), sparse])
        runs = int(np.ceil(options.runs * {10: 1500, 100: 600, 3000: 240}[items] / persons))
        shape = persons, items, model, sparse, not options.no_rivals
        table = pl.DataFrame([one_run(rng, *shape) for _ in range(runs)])
        mean = table.mean().row(0, named=True)
        gap = mean["ours"] - max(mean["mean"], mean["rasch"], mean["ml"])
        negative = "" if mean["negative"] is None else f"{mean['negative']:.0%}"
        print(
            f"{persons:7} {items:5} {model:6} {'sparse' if sparse else 'dense':6} {runs:5} "
            f"{runs - table['converged'].sum():11} {mean['iterations']:10.0f} {mean['ours']:.3f} "
            f"{gap:+.3f} {mean['coverage']:8.1%} {negative:>8}",
            flush=True,
        )


if __name__ == "__main__":
    main()
