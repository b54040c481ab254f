"""--nested: its intervals in trials that treat whole schools, and its fit beside glmmTMB's.

python benchmarks/schools.py [--seed N] [--runs N] [--schools N] [--rscript PATH]
With --rscript it compares one fit of the workload `schools` instead, which needs ../shared.
"""

import argparse
import subprocess
import time
from collections import defaultdict

import numpy as np
import polars as pl
from scipy.special import stdtrit
from workload_files import workload_file

import ogive

PUPILS, ITEMS, EFFECT, TIME = 20, 12, 0.2, np.array([0.0, 0.5, 1.0])
# The SDs of each level's intercepts, slopes and residuals.
LEVELS = {"school": (0.4, 0.25, 0.1), "person": (0.8, 0.4, 0.4)}
GLMMTMB = """
suppressMessages(library(glmmTMB))
d <- read.csv(commandArgs(TRUE)[1])
items <- setdiff(names(d), c("person", "school", "treated"))
long <- data.frame(d[rep(seq_len(nrow(d)), length(items)), 1:3],
                   item = rep(items, each = nrow(d)), y = unlist(d[items]))
took <- system.time(m <- glmmTMB(y ~ 0 + item + treated + (1 | school) + (1 | person), long,
                                 family = binomial))[1]
sds <- sqrt(unlist(VarCorr(m)$cond))
cat(coef(summary(m))$cond["treated", 1:2], sds["school"], sds["person"], took)
"""


def draw(rng: np.random.Generator, schools: int) -> pl.DataFrame:
    school = np.arange(schools).repeat(PUPILS)
    theta = (0.5 + EFFECT * (school % 2))[:, None] * TIME
    for units, (start, slope, rest) in zip(
        (school, np.arange(len(school))), LEVELS.values(), strict=True
    ):
        own = rng.normal(size=(units.max() + 1, 5))
        theta += (start * own[:, :1] + slope * own[:, 1:2] * TIME + rest * own[:, 2:])[units]
    answers = rng.logistic(size=(theta.size, ITEMS)) < theta.reshape(-1, 1) - np.linspace(
        -1.5, 2, ITEMS
    )
    keys = {"person": np.arange(len(school)), "school": school, "treated": school % 2}
    columns = {name: values.repeat(3) for name, values in keys.items()}
    columns |= {f"item{at}": 1 * column for at, column in enumerate(answers.T)}
    return pl.DataFrame(columns | {"wave": np.tile([1, 2, 3], len(school))})


def variance_intervals(fit):
    """Each as its name, estimate, limits and truth."""
    for row in fit.variance.rows(named=True):
        (start, slope, rest), when = LEVELS[row["source"]], TIME[row["wave"] - 1]
        truth = np.sqrt(start**2 + (slope * when) ** 2 + rest**2)
        yield f"{row['source']} SD", row["sd"], row["low"], row["high"], truth
        if row["wave"] == 3:
            own = (row[f"change_{name}"] for name in ("sd", "low", "high"))
            yield f"{row['source']} SD of growth", *own, np.sqrt(slope**2 + 2 * rest**2)


def trials(seed: int, runs: int, schools: int) -> None:
    found, unconverged = defaultdict(list), 0
    options = {"nested": "school", "model": "rasch", "repeats": "independent", "threads": 1}
    options |= {"progress": False}
    for run in range(runs):
        data = draw(np.random.default_rng([seed, run]), schools)
        arms, term = (
            ogive.fit(data, **{way: "treated"}, **options) for way in ("group", "regress")
        )
        unconverged += (not arms.converged) + (not term.converged)
        row = arms.contrasts.filter(contrast="change", from_wave=1, to_wave=3)
        found["--group", "treatment effect"].append(
            (*row["difference", "low", "high"].row(0), EFFECT)
        )
        effect, error = term.regression.filter(term="treated", wave=3)[
            "coefficient", "coefficient_se"
        ].row(0)
        margin = stdtrit(schools - 2, 0.975) * error
        found["--regress", "treatment effect"].append(
            (effect, effect - margin, effect + margin, EFFECT)
        )
        for way, fit in (("--group", arms), ("--regress", term)):
            for name, *interval in variance_intervals(fit):
                found[way, name].append(interval)
    print(f"{runs} trials of {schools} schools; {unconverged} fits did not converge")
    for (way, name), rows in sorted(found.items()):
        estimate, low, high, truth = np.array(rows, float).T  # a blank limit counts as a miss
        covered = ((low <= truth) & (truth <= high)).mean()
        means = f"mean {estimate.mean():.3f} for {truth.mean():.3f}"
        print(f"{way:10} {name:20} coverage {covered:.1%}, {means}")


def beside_glmmtmb(seed: int, rscript: str) -> None:
    path, times = workload_file("schools", seed), []
    data = pl.read_csv(path)
    for _ in range(10):
        start = time.process_time()
        fit = ogive.fit(data, nested="school", regress="treated", model="rasch", threads=1)
        effect = fit.regression.filter(term="treated")["coefficient", "coefficient_se"].row(0)
        times.append(time.process_time() - start)
    done = subprocess.run(
        [rscript, "-e", GLMMTMB, path], check=True, capture_output=True, text=True
    )
    names = "treatment effect", "its SE", "school SD", "person SD", "CPU seconds"
    ours = *effect, *fit.variance["sd"], min(times)
    for name, own, theirs in zip(names, ours, map(float, done.stdout.split()), strict=True):
        print(f"{name:18} ogive {own:.4f}, glmmTMB {theirs:.4f}, ratio {own / theirs:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for flag, default in {"--seed": 0, "--runs": 300, "--schools": 40}.items():
        parser.add_argument(flag, type=int, default=default)
    parser.add_argument("--rscript")
    given = parser.parse_args()
    if given.rscript:
        beside_glmmtmb(given.seed, given.rscript)
    else:
        trials(given.seed, given.runs, given.schools)
