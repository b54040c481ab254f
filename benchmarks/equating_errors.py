"""The standard errors of `ogive equate` beside a bootstrap's, on form_x.csv and form_y.csv.

python benchmarks/equating_errors.py FOLDER [--seed N] [--runs N] [--model NAME] [--link METHOD]

Each run resamples the persons of both forms, calibrates again and equates again. Without --link the
forms are fitted together. The ratios are over the raw scores that 1 in 1,000 or more obtained.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl

import ogive

KINDS = ["true_score", "observed_score"]


def equated(forms: list[pl.DataFrame], model: str, link: str | None, se: bool) -> pl.DataFrame:
    options = {"model": model, "se": se, "drift": "keep", "progress": False, "threads": 1}
    if link:
        fits = [ogive.fit(form, **options) for form in forms[::-1]]
        source = ogive.link(fits, method=link, anchors="A*")
    else:
        source = ogive.fit(forms, **options)
    return ogive.equate(source, "X*,A*", "Y*,A*")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--model", default="3pl")
    parser.add_argument("--link")
    given = parser.parse_args()
    rng = np.random.default_rng(given.seed)
    forms = [pl.read_csv(given.folder / f"form_{name}.csv") for name in "xy"]
    table, runs = equated(forms, given.model, given.link, se=True), []
    for _ in range(given.runs):
        again = [form[rng.integers(len(form), size=len(form))] for form in forms]
        runs.append(equated(again, given.model, given.link, se=False)[KINDS].to_numpy())
    seen = np.bincount(forms[0].sum_horizontal(), minlength=len(table)) >= len(forms[0]) / 1000
    seen[-1] = False  # a perfect score is equated to a perfect score, without error
    stated = table[[f"{kind}_se" for kind in KINDS]].to_numpy()
    ratios = stated[seen] / np.std(runs, axis=0, ddof=1)[seen]
    print(f"{given.model}, {given.link or 'joint'}, {given.runs} runs, {time.process_time():.0f} s")
    for kind, own, errors in zip(KINDS, ratios.T, stated[seen].T, strict=True):
        print(
            f"{kind}: SE {errors.min():.3f} to {errors.max():.3f}; over the bootstrap's, "
            f"{own.min():.2f} to {own.max():.2f}, median {np.median(own):.2f}"
        )
        print(
            "  by raw score:",
            *(f"{r}:{x:.2f}" for r, x in zip(seen.nonzero()[0], own, strict=True)),
        )


if __name__ == "__main__":
    main()
