"""How often the test of overall fit rejects a true model, and how often a finding says so.

python benchmarks/overall_fit.py [--runs 500] [--seed 0] [CASE ...]
"""

import argparse
import time
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit

import ogive

ALARMS = ("model_misfit", "small_misfit", "several_traits", "local_dependence")


@dataclass(frozen=True)
class Case:
    persons: int = 1000
    items: int = 10
    categories: int = 2
    waves: int = 1
    scales: int = 1
    groups: int = 1
    missing: float = 0.0
    booklets: bool = False
    routing: bool = False
    dropout: bool = False
    repeat_sd: float = 0.0
    covariate: bool = False
    weights: bool = False
    schools: int = 0


CASES = {
    "binary": Case(),
    "ratings": Case(categories=5),
    "missing": Case(missing=0.3),
    "missing_ratings": Case(categories=5, items=6, missing=0.3),
    "booklets": Case(persons=1500, items=18, booklets=True),
    "routing": Case(persons=2000, items=18, routing=True),
    "groups": Case(groups=2, categories=4),
    "repeats": Case(waves=3, items=6, categories=3, repeat_sd=1.0),
    "dropout": Case(waves=3, items=6, dropout=True),
    "dropout_repeats": Case(waves=3, items=6, categories=3, repeat_sd=1.0, dropout=True),
    "scales": Case(scales=3, items=12, categories=4),
    "covariate": Case(covariate=True),
    "weights": Case(weights=True),
    "schools": Case(schools=50),
    "long": Case(items=100),
    "class": Case(persons=30, items=20),
    "class_ratings": Case(persons=30, categories=5),
}


def draw(case: Case, rng: np.random.Generator) -> tuple[pl.DataFrame, dict[str, object]]:
    """The answers, and the options of the true model."""
    n, items, waves = case.persons, case.items, case.waves
    names, scale = [f"q{item}" for item in range(items)], np.arange(items) % case.scales
    theta = 0.8 * rng.normal(size=(n, 1, 1)) + 0.6 * rng.normal(size=(n, waves, case.scales))
    theta += 0.3 * np.arange(waves)[:, None]
    roles, habit = {"person": np.arange(n)}, case.repeat_sd * rng.normal(size=(n, 1, items))
    options: dict[str, object] = {"model": "graded" if case.categories > 2 else "2pl"}
    if case.groups > 1:
        roles["arm"], options["group"] = np.arange(n) % case.groups, "arm"
        theta = theta * (1 + 0.2 * roles["arm"][:, None, None]) + 0.5 * roles["arm"][:, None, None]
    if case.covariate:
        roles["x"], options["regress"] = 1 * (rng.random(n) < 0.25), "x"
        theta = 0.6 * theta + 1.8 * roles["x"][:, None, None] - 0.45
    if case.weights:  # high scorers are drawn three times as often
        pool = rng.normal(size=4 * n)
        theta = pool[rng.random(4 * n) < np.where(pool > 0, 1, 1 / 3)][:n, None, None]
        roles["w"], options["weight"] = np.where(theta.ravel() > 0, 1.0, 3.0), "w"
    if case.schools:  # which differ in θ, and find some items easier
        roles["school"], options["cluster"] = np.arange(n) % case.schools, "school"
        theta = 0.9 * theta + 0.45 * rng.normal(size=(case.schools, 1, 1))[roles["school"]]
        habit = 0.4 * rng.normal(size=(case.schools, 1, items))[roles["school"]]
    if case.scales > 1:
        options["item_table"] = pl.DataFrame({"item": names, "dimension": [f"s{s}" for s in scale]})
    if waves > 1:
        options["repeats"] = "dependent" if case.repeat_sd else "independent"

    eta = rng.uniform(0.9, 2, items) * (theta[..., scale] - rng.uniform(-1.2, 1.2, items)) + habit
    cuts = 1.2 * (np.arange(case.categories - 1) - (case.categories - 2) / 2)
    answers = ((eta + rng.logistic(size=eta.shape))[..., None] > cuts).sum(axis=3).astype(float)
    total = answers.sum(axis=2)
    stays = rng.random((n, waves)) > case.dropout * expit(
        -1.2 - 1.5 * (total - total.mean(0)) / total.std(0)
    )
    present = np.c_[np.ones(n, bool), stays[:, :-1]].cumprod(axis=1) > 0
    answers[rng.random(answers.shape) < case.missing] = np.nan
    if case.booklets:
        answers[:, 0][np.arange(n)[:, None] % 3 == np.arange(items) % 3] = np.nan
    if case.routing:  # the first six items decide which six follow
        high = answers[:, 0, :6].sum(axis=1) > 3
        answers[high, :, 6:12] = answers[~high, :, 12:] = np.nan
    columns = {name: values.repeat(waves) for name, values in roles.items()}
    columns |= {"wave": np.tile(np.arange(waves), n)} if waves > 1 else {}
    columns |= dict(zip(names, answers.reshape(-1, items).T, strict=True))
    return pl.DataFrame(columns, nan_to_null=True).filter(present.ravel()), options


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE")
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--alarms", action="store_true", help="Also run all other checks.")
    stated = parser.parse_args()
    print("| case | df | mean | p < .05 | p < .01 | LD-X², p < .05 | alarms | CPU s a run |")
    print("|---" * 8 + "|")
    for name in stated.cases:
        rows, alarms, began = [], [], time.process_time()
        for run in range(stated.runs):
            data, options = draw(CASES[name], np.random.default_rng([stated.seed, run]))
            fit = ogive.fit(data, se=False, threads=1, progress=False, drift="keep", **options)
            if stated.alarms:
                alarms.append(fit.findings["kind"].is_in(ALARMS).any())
            of_pairs = (fit.residual_correlations["ld_p"] < 0.05).mean()
            rows.append((*fit.model_fit["df", "value", "p"].row(0), of_pairs))
        df, value, p, of_pairs = np.array(rows).T
        print(
            f"| {name} | {df.mean():.0f} | {value.mean():.1f} | {(p < 0.05).mean():.1%} "
            f"| {(p < 0.01).mean():.1%} | {of_pairs.mean():.1%} "
            f"| {f'{np.mean(alarms):.1%}' if alarms else ''} "
            f"| {(time.process_time() - began) / stated.runs:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
