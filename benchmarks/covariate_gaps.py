"""A coefficient when 30% of its covariate is blank, more often for low scorers.

python benchmarks/covariate_gaps.py [--seed N] [--runs N] [--designs test,binary,panel,schools,time]
"""

import argparse

import numpy as np
import polars as pl
from scipy.special import expit
from scipy.stats import norm, rankdata, t

import ogive

PERSONS, ITEMS, BLANK = 600, 12, 0.3
EFFECT, OTHER, RELATED = 0.5, 0.25, 0.4  # of x and z on θ, whose SD is 1; x's correlation with z
TRUTH = {"x": EFFECT, "z": OTHER, "Intercept": 0.0}
LEFT = 1 - EFFECT**2 - OTHER**2 - 2 * EFFECT * OTHER * RELATED
DESIGNS = {
    "test": {},
    "binary": {},
    "panel": {"common": "x", "weight": "w"},
    "schools": {"nested": "school"},
    "time": {"time": "months"},
}


def draw(rng: np.random.Generator, design: str) -> pl.DataFrame:
    """The chance of a blank falls from 60% to 0 with the rank of the first wave's sum score."""
    waves, school = {"panel": 2, "time": 3}.get(design, 1), np.arange(PERSONS) // 10
    x = rng.choice([-1.0, 1.0], PERSONS) if design == "binary" else rng.normal(size=PERSONS)
    z = RELATED * x + np.sqrt(1 - RELATED**2) * rng.normal(size=PERSONS)
    lasting = rng.normal(size=PERSONS)[school if design == "schools" else slice(None)]
    months = np.arange(waves) + rng.uniform(-0.3, 0.3, (PERSONS, waves)) * (np.arange(waves) > 0)
    left = 0.6 * lasting[:, None] + 0.8 * rng.normal(size=(PERSONS, waves))
    theta = (EFFECT * x + OTHER * z)[:, None] + np.sqrt(LEFT) * left
    theta += months * rng.normal(0.2, 0.2, (PERSONS, 1))
    chance = expit(np.linspace(1, 2, ITEMS) * (theta[..., None] - np.linspace(-1.5, 1.5, ITEMS)))
    right = 1 * (rng.random(chance.shape) < chance)
    blank = rng.random(PERSONS) < 2 * BLANK * (1 - rankdata(right[:, 0].sum(axis=1)) / PERSONS)
    columns = {"person": np.arange(PERSONS), "x": np.where(blank, np.nan, x), "z": z}
    columns |= {"school": school, "w": rng.uniform(0.5, 2, PERSONS)}
    return pl.DataFrame(
        {name: own.repeat(waves) for name, own in columns.items()}
        | {"wave": np.tile(np.arange(waves), PERSONS), "months": months.ravel()}
        | {f"item{at}": right[..., at].ravel() for at in range(ITEMS)}
    ).fill_nan(None)


def estimates(data: pl.DataFrame, options: dict[str, str]) -> list[tuple[float, float, float]]:
    """For each term: the coefficient, its error and half its 95% interval."""
    options = {"regress": "x + z", "repeats": "independent", "drift": "keep", **options}
    fit = ogive.fit(data, items="item*", threads=1, progress=False, **options)
    rows = (fit.regression.filter(term=term).row(0, named=True) for term in TRUTH)
    return [
        (row["coefficient"] if fit.converged else np.nan, error, error * critical)
        for row in rows
        for error in [row["coefficient_se"] or np.nan]
        for critical in [t.ppf(0.975, row["df"]) if row.get("df") else norm.ppf(0.975)]
    ]


def show(label: str, runs: list[list[tuple[float, float, float]]]) -> None:
    by_term = np.transpose(runs, (1, 2, 0))
    for (term, truth), (value, error, half) in zip(TRUTH.items(), by_term, strict=True):
        print(
            f"{label}, {term}: {len(value)} runs, mean {value.mean():.4f} "
            f"± {value.std() / len(value) ** 0.5:.4f} (true {truth}), SD {value.std():.4f}, "
            f"mean SE {error.mean():.4f}, coverage {(np.abs(value - truth) < half).mean():.1%}"
        )


def main(seed: int, runs: int, designs: str) -> None:
    for design in designs.split(","):
        samples = [draw(np.random.default_rng([seed, run]), design) for run in range(runs)]
        show(design, [estimates(data, DESIGNS[design]) for data in samples])
        if design == "test":
            few = samples[: max(runs // 4, 2)]
            show("gaps deleted", [estimates(data.drop_nulls("x"), {}) for data in few])
            show("indicator", [estimates(data, {"regress": "z", "condition": "x"}) for data in few])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--designs", default="test")
    main(**vars(parser.parse_args()))
