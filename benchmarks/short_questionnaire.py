"""Eight of the 29 items of promis_anxiety.csv, fixed or adaptive, on persons who were held out.

python benchmarks/short_questionnaire.py FOLDER [--seed N] [--runs N] [--forms N]

Each run calibrates on a random half. The other half's short scores are compared with their scores
on all 29 items, by the root mean square gap.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

import ogive

LENGTH = 8


def adaptive_score(fit: ogive.Fit, person: dict[str, int]) -> float:
    answers: dict[str, int] = {}
    while len(answers) < LENGTH:
        item = fit.next_item(answers).item
        answers[item] = person[item]
    return fit.next_item(answers).theta


def run(rng: np.random.Generator, data: pl.DataFrame, forms: int) -> dict[str, float]:
    earlier, new = (data[rows] for rows in np.array_split(rng.permutation(len(data)), 2))
    fit = ogive.fit(earlier, model="graded", progress=False, threads=1)
    whole = fit.score(new, threads=1)["theta"].to_numpy()

    def gap(scores: object) -> float:
        return float(np.sqrt(np.mean((np.asarray(scores) - whole) ** 2)))

    form = ogive.select(fit, LENGTH)
    short = ogive.load(form).score(new[form["item"].to_list()], threads=1)
    drawn = (rng.choice(data.columns, LENGTH, replace=False).tolist() for _ in range(forms))
    random = np.array([gap(fit.score(new[own], threads=1)["theta"]) for own in drawn])
    fixed, adaptive = gap(short["theta"]), gap([adaptive_score(fit, p) for p in new.to_dicts()])
    return {
        "form": fixed,
        "adaptive": adaptive,
        "random, median": np.median(random),
        "share that the form beats": np.mean(fixed < random),
        "share that adaptive beats": np.mean(adaptive < random),
        "stated reliability": form["reliability"][-1],
        "held-out reliability": 1 / (1 + (short["theta_se"] ** 2).mean() / short["theta"].var()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--forms", type=int, default=200)
    given = parser.parse_args()
    rng = np.random.default_rng(given.seed)
    data = pl.read_csv(given.folder / "promis_anxiety.csv").select(r"^R\d+$")
    for column in pl.DataFrame([run(rng, data, given.forms) for _ in range(given.runs)]):
        print(f"{column.name:28}{column.mean():.3f}, from {column.min():.3f} to {column.max():.3f}")


if __name__ == "__main__":
    main()
