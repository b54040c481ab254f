"""--drift auto and the rows for leavers in robustness.csv, on data with known truth.

python benchmarks/robustness.py [drift] [dropout] [cost] [--seed N] [--runs N]
"""

import argparse
import time
from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit
from workload_files import workload

import ogive

GROWTH, PERSONS = 0.3, 2000
QUIET = {"threads": 1, "progress": False}


@dataclass(frozen=True)
class Case:
    name: str
    items: int = 5
    drifting: int = 0  # anchors that grow easier by 0.6 SD, in the last arm
    arms: int = 1
    delta: float | None = None  # SDs by which the last arm's leavers fall short; None: all stay
    share: float = 1.0  # of the runs


DRIFT = [
    Case("sound, 5 anchors"),
    Case("sound, 8 anchors, 2 arms", 8, arms=2, share=0.5),
    Case("1 of 5 drifts", drifting=1),
    Case("2 of 5 drift", drifting=2, share=0.25),
    Case("1 of 5 drifts in one arm", drifting=1, arms=2, share=0.5),
    Case("3 of 6 drift", 6, 3, share=0.1),
]
DROPOUT = [Case("growth", 8, delta=0.5), Case("treatment effect", 8, arms=2, delta=1.0)]


def draw(case: Case, rng: np.random.Generator) -> tuple[pl.DataFrame, float]:
    """The answers, and the true growth or difference in growth.

    Leaving depends on the first wave's answers. Leavers then fall short, which no answer shows.
    """
    arm = np.arange(PERSONS) % case.arms
    last = arm == case.arms - 1
    theta = rng.multivariate_normal([0, GROWTH], [[1, 0.7], [0.7, 1]], PERSONS)
    a, b = rng.uniform(0.9, 1.9, case.items), rng.uniform(-1, 1, case.items)
    drift = 0.6 * np.outer(last, np.arange(case.items) < case.drifting)

    def answers(level: np.ndarray) -> np.ndarray:
        return 1 * (rng.random((len(level), case.items)) < expit(a * (level - b)))

    def chance_of_leaving(first: np.ndarray) -> np.ndarray:
        return expit(0.3 - 2.5 * first.mean(axis=1)) * (case.delta is not None)

    first, second = answers(theta[:, :1]), answers(theta[:, 1:] + drift)
    waves = [
        pl.DataFrame(own, orient="row").with_columns(person=np.arange(PERSONS), arm=arm, wave=wave)
        for wave, own in ((1, first), (2, second))
    ]
    data = pl.concat([waves[0], waves[1].filter(rng.random(PERSONS) > chance_of_leaving(first))])
    truth = GROWTH * (case.arms == 1)
    if case.delta:  # the share who leave is the population's, not this sample's
        truth -= case.delta * chance_of_leaving(answers(rng.normal(size=(50_000, 1)))).mean()
    return data.drop(["arm"] * (case.arms == 1)), truth


def fitted(case: Case, data: pl.DataFrame) -> ogive.Fit:
    return ogive.fit(data, group="arm" if case.arms > 1 else None, **QUIET)


def judged(rows: pl.DataFrame, truth: float) -> tuple[float, bool]:
    """The error of the one row, and whether its interval covers the truth."""
    [(low, high)] = rows["low", "high"].rows()
    return (low + high) / 2 - truth, low < truth < high


def drift(rng: np.random.Generator, runs: int) -> None:
    print("| case | runs | released any | no majority | bias | coverage | under `keep` |")
    print("|---" * 7 + "|")
    for case in DRIFT:
        kinds, found = Counter[str](), []
        for _ in range(count := max(2, round(runs * case.share))):
            data, truth = draw(case, rng)
            fit = kept = fitted(case, data)
            kinds.update(own := {finding.kind for finding in fit.facts.findings})
            if "released_anchors" in own:
                kept = ogive.fit(data, group=fit.facts.options["group"], drift="keep", **QUIET)
            rows = (
                each.contrasts.filter(contrast="change") if case.arms > 1 else each.growth
                for each in (fit, kept)
            )
            found.append([judged(each, truth) for each in rows])
        (bias, covered), (_, by_keep) = np.mean(found, axis=0)
        shares = (f"{kinds[kind] / count:.1%}" for kind in ("released_anchors", "disputed_link"))
        cells = case.name, count, *shares, f"{bias:z.3f}", f"{covered:.1%}", f"{by_keep:.1%}"
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def dropout(rng: np.random.Generator, runs: int) -> None:
    print("| effect | δ | runs | bias of that row | its coverage | coverage as fitted |")
    print("|---" * 6 + "|")
    for case in DROPOUT:
        found = []
        for _ in range(runs):
            data, truth = draw(case, rng)
            table = fitted(case, data).robustness
            if case.arms > 1:
                table = table.drop_nulls("other_group").filter(pl.col("leavers_of").ne_missing(0))
            rows = table.filter(assumption="dropout", value=case.delta), table.head(1)
            found.append([judged(each, truth) for each in rows])
        (bias, covered), (_, as_fitted) = np.mean(found, axis=0)
        cells = case.name, case.delta, runs, f"{bias:z.3f}", f"{covered:.1%}", f"{as_fitted:.1%}"
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def cost(rng: np.random.Generator, runs: int) -> None:
    """Processor time, over one data set for every fifty runs."""
    print("| workload | data sets | `keep` | `auto` | ratio | largest ratio |\n" + "|---" * 6 + "|")
    for name in ("panel2", "panel6"):
        seconds = np.full((max(2, runs // 50), 2), np.inf)
        for own in seconds:
            data = workload(name, int(rng.integers(1000)))[1]
            for at, choice in [*enumerate(("keep", "auto"))] * 3:
                start = time.process_time()
                fit = ogive.fit(data, model="3pl", drift=choice, **QUIET)
                own[at] = min(own[at], time.process_time() - start)
            if any(finding.kind == "released_anchors" for finding in fit.facts.findings):
                own[:] = 0.0  # the check fired
        seconds = seconds[seconds[:, 0] > 0]
        (keep, auto), largest = seconds.mean(axis=0), (seconds[:, 1] / seconds[:, 0]).max()
        cells = f"{keep:.2f} s | {auto:.2f} s | {auto / keep:.2f} | {largest:.2f}"
        print(f"| `{name}` | {len(seconds)} | {cells} |", flush=True)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (drift, dropout, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=300)
    arguments = parser.parse_args()
    for name in arguments.studies:
        studies[name](np.random.default_rng(arguments.seed), arguments.runs)
