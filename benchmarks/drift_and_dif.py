"""Size and power of the drift and DIF tests, on data with known truth.

python benchmarks/drift_and_dif.py [RUNS]
"""

import sys
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit

import ogive

SHIFT = 0.4  # logits


@dataclass(frozen=True)
class Case:
    name: str
    role: str = "wave"
    layers: int = 2
    items: int = 20
    model: str = "2pl"
    method: str = "ml"
    persons: int = 2000  # in all
    anchors: int | None = None  # None: every item is in every layer
    schools: int = 0
    repeat_sd: float = 0.0
    share: float = 1.0  # of the runs


CASES = [
    Case("2 waves, 20 items, 10 anchors", anchors=10),
    Case("2 groups of 1,000", role="group"),
    Case("2 groups of 2,000", role="group", persons=4000, share=0.4),
    Case("2 groups of 200", role="group", persons=400, share=0.3),
    Case("2 groups, 50 schools", role="group", schools=50, share=0.3),
    Case("2 waves, 6 items", items=6),
    Case("4 waves, 12 items", layers=4, items=12, share=0.2),
    Case("2 waves, 3PL", model="3pl", share=0.2),
    Case("2 waves, 10 graded items", model="graded", items=10, share=0.2),
    Case("2 waves, 12 items, repeats with SD 1", items=12, repeat_sd=1.0, share=0.2),
    Case("2 waves, Rasch by CADEM", model="rasch", method="cadem", share=0.15),
]


def draw(case: Case, shift: float, rng: np.random.Generator) -> pl.DataFrame:
    """item0 is harder by `shift` in the last layer."""
    n, layers = case.persons, case.layers
    if case.role == "wave":
        person, layer = np.tile(np.arange(n), layers), np.arange(layers).repeat(n)
        theta = 0.8 * rng.normal(size=n)[person] + 0.6 * rng.normal(size=len(person))
    else:
        person, layer, theta = np.arange(n), np.arange(n) % layers, rng.normal(size=n)
    columns = {"person": person, case.role: layer}
    if case.schools:  # schools lie within groups, and each finds some items easier
        columns["school"] = school = person % case.schools
        theta = 0.9 * theta + 0.44 * rng.normal(size=case.schools)[school]
    theta = theta + 0.5 * layer / (layers - 1)
    anchors = case.anchors or case.items
    for item in range(anchors + layers * (case.items - anchors)):
        slope = 1.0 if case.model == "rasch" else rng.lognormal(0.2, 0.25)
        eta = slope * (theta - rng.uniform(-1.25, 1.75))
        eta += case.repeat_sd * rng.normal(size=n)[person]
        eta += 0.25 * rng.normal(size=case.schools)[school] if case.schools else 0.0
        eta -= shift * (item == 0) * (layer == layers - 1)
        guess, chance = 0.2 * (case.model == "3pl"), rng.random(len(eta))
        steps = (-1.2, 0.0, 1.2) if case.model == "graded" else (0.0,)
        answers = sum(chance < guess + (1 - guess) * expit(eta + step) for step in steps)
        columns[f"item{item}"] = np.where(
            (item < anchors) | (item % layers == layer), answers, np.nan
        )
    return pl.DataFrame(columns, nan_to_null=True)


def tested(case: Case, shift: float, seed: int) -> pl.DataFrame:
    options = {"group": "group"} if case.role == "group" else {"repeats": "independent"}
    options |= {"cluster": "school"} if case.schools else {}
    data = draw(case, shift, np.random.default_rng([seed, round(10 * shift)]))
    fit = ogive.fit(data, model=case.model, method=case.method, se=False, threads=1,
                    progress=False, drift="keep", **options)  # fmt: skip
    return (fit.dif if case.role == "group" else fit.drift).with_columns(run=seed)


def main(runs: int) -> None:
    print("| case | runs | sound, p < .05 | their slopes | runs with a flag ", end="")
    print("| moved, p < .05 | flagged | mean shift | sound beside it |")
    print("|---" * 9 + "|")
    for case in CASES:
        count = max(2, round(runs * case.share))
        null, other = (pl.concat(tested(case, s, run) for run in range(count)) for s in (0, SHIFT))
        moved, sound = (other.filter((pl.col("item") == "item0") == own) for own in (True, False))
        assert not null["p"].has_nulls() and not sound["p"].has_nulls()
        shares = [
            (null["p"] < 0.05).mean(),
            (null["slope_p"] < 0.05).mean(),
            null.drop_nulls("flag")["run"].n_unique() / count,
            (moved["p"] < 0.05).fill_null(False).mean(),
            moved["flag"].is_not_null().mean(),
        ]
        cells = ["" if share is None else f"{share:.1%}" for share in shares]
        last = f"{moved['shift'].mean():.2f} | {(sound['p'] < 0.05).mean():.1%}"
        print(f"| {case.name} | {count} | {' | '.join(cells)} | {last} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
