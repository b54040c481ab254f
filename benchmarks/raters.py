"""--rater: whether its intervals cover, what a large crowd costs, and its fit beside TAM's.

python benchmarks/raters.py coverage|drift|size|tam [--seed N] [--runs N] [--rscript PATH]
tam needs ../shared and R.
"""

import argparse
import resource
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from workload_files import workload_file

import ogive

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from rated_data import THETA_SD, draw_ratings

DESIGNS = {
    "3 raters, crossed": {"raters": 3, "each": 3},
    "10 raters": {},
    "10 raters, halo": {"halo": 0.6},
    "10 raters, halo and criteria": {"halo": 0.6, "criterion": 0.6},
    "40 persons": {"persons": 40, "raters": 5, "each": 3},
    "40 persons, halo": {"persons": 40, "raters": 5, "each": 3, "halo": 0.6},
    "150 raters": {"raters": 150},
    "150 raters, halo": {"raters": 150, "halo": 0.6},
    "100 raters, one criterion": {"raters": 100, "each": 3, "criteria": 1, "steps": 5},
}
CROWDS = {
    "four criteria": {},
    "four criteria, halo": {"halo": 0.6},
    "one criterion": {"criteria": 1, "steps": 5},
}
TAM = """
d <- read.csv(commandArgs(TRUE)[1])
d <- d[order(d[[1]]), ]
library(TAM)
fit <- function(...) tam.mml.mfr(d[, -(1:2)], facets = d["rater"],
  formulaA = ~ item + item:step + rater, pid = d[[1]], verbose = FALSE, ...)
took <- system.time(capture.output(m <- fit()))[1]
invisible(capture.output(fine <- fit(control = list(nodes = seq(-10, 10, len = 101)))))
own <- m$xsi.facets[m$xsi.facets$facet == "rater", ]
cat(took, format(-c(m$deviance, fine$deviance) / 2, digits = 12), paste(own$parameter, own$xsi),
  sep = "\\n")
"""


def coverage(seed: int, runs: int) -> None:
    """Most have 300 persons. Odd runs take the default model, whose θ has SD 1, and even pcm."""
    for name, design in DESIGNS.items():
        found = defaultdict(list)
        for run in range(runs):
            data, truth = draw_ratings([seed, run], **design)
            model, unit = (("pcm", 1.0), ("auto", THETA_SD))[run % 2]
            fit = ogive.fit(data, rater="rater", model=model, progress=False)
            raters, scores = fit.raters, fit.scores
            severity = truth.severity[raters["rater"]]
            gaps = raters["severity"] - (severity - severity.mean()) / unit
            found["severities"] += (gaps.abs() < 1.96 * raters["severity_se"]).to_list()
            gaps = scores["theta"] - truth.theta[:, 0] / unit
            found["scores"] += (gaps.abs() < 1.96 * scores["theta_se"]).to_list()
            halo, criterion, _ = fit.calibration.raters.effect_sd
            found["with a halo"].append(halo > 0)
            found["with criterion effects"].append(criterion > 0)
            found["flagged"] += raters["flag"].is_not_null().to_list()
            found["converged"].append(fit.converged)
        _show(name, found)


def drift(seed: int, runs: int) -> None:
    """Two waves and two groups, in which no rater or criterion differs."""
    for name in ("3 raters, crossed", "10 raters, halo and criteria", "150 raters, halo"):
        found = defaultdict(list)
        for run in range(runs):
            data, _ = draw_ratings([seed, run], means=(0, 0.5), **DESIGNS[name])
            data = data.with_columns(half=data["person"] % 2)
            fit = ogive.fit(data, rater="rater", group="half", model="pcm", progress=False)
            for table in ("rater_drift", "rater_dif", "drift", "dif"):
                found[f"p < 0.05 in {table}"] += (
                    fit.table(table)["p"].drop_nulls() < 0.05
                ).to_list()
            found["growth covered"] += list((fit.growth["low"] < 0.5) & (fit.growth["high"] > 0.5))
            found["a release"].append("released_anchors" in fit.findings["kind"])
        _show(name, found)


def _show(name: str, found: dict[str, list[bool]]) -> None:
    print(f"{name}:", ", ".join(f"{key} {np.mean(own):.1%}" for key, own in found.items()))


def size(seed: int) -> None:
    ogive.fit(draw_ratings(seed)[0], rater="rater", progress=False)  # loads the kernels
    for name, design in CROWDS.items():
        data, truth = draw_ratings(seed, 36_000, 11_000, 4, **design)
        cpu, wall = time.process_time(), time.perf_counter()
        fit = ogive.fit(data, rater="rater", model="pcm", progress=False)
        raters, scores = fit.raters, fit.scores
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
        off = (raters["severity"] - truth.severity[raters["rater"]]) / raters["severity_se"]
        missed = (scores["theta"] - truth.theta[:, 0]) / scores["theta_se"]
        print(
            f"{name}: {wall:.1f} s ({cpu:.1f} s of CPU), peak so far "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB, converged "
            f"{fit.converged} in {fit.convergence.iterations}; intervals cover "
            f"{(off.abs() < 1.96).mean():.1%} of severities and {(missed.abs() < 1.96).mean():.1%} "
            f"of scores; SDs {fit.table('rater_effects')['sd'].round(3).to_list()}"
        )


def tam(seed: int, rscript: str) -> None:
    workload = workload_file("raters", seed)
    for file in (workload, Path(__file__).resolve().parents[2] / "shared/data/essays.csv"):
        run = subprocess.run([rscript, "-e", TAM, file], capture_output=True, text=True, check=True)
        took, loglik, fine, *rows = run.stdout.splitlines()
        theirs = {row.split()[0][len("rater") :].strip("_"): float(row.split()[1]) for row in rows}
        for _ in range(2):
            cpu = time.process_time()
            fit = ogive.fit(
                file,
                rater="rater",
                model="pcm",
                prior="none",
                repeats="independent",
                progress=False,
            )
            cpu = time.process_time() - cpu
        gap = max(abs(theirs[str(r)] - own) for r, own in fit.raters["rater", "severity"].rows())
        print(
            f"{file.name}: log-likelihood {fit.loglik - float(loglik):+.3f} on TAM's "
            f"({fit.loglik - float(fine):+.3f} if it has 101 nodes for its 21), severities "
            f"within {gap:.4f}; {cpu:.3f} s of CPU, and TAM {took}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=("coverage", "drift", "size", "tam"))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--rscript", default="Rscript")
    asked = parser.parse_args()
    if asked.study == "coverage":
        coverage(asked.seed, asked.runs)
    elif asked.study == "drift":
        drift(asked.seed, asked.runs)
    elif asked.study == "size":
        size(asked.seed)
    else:
        tam(asked.seed, asked.rscript)
