"""--item-regress: its coverage on data with known truth, and its agreement with lme4.

    python benchmarks/item_features.py coverage --seed 1 --runs 200
    python benchmarks/item_features.py lme4 verbal_aggression.csv --rscript Rscript

`gain` is the fall in the difficulties' median error, against a fit without the features.
"""

import argparse
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

import ogive

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from explained_items import COEFFICIENTS, NEW, RESIDUAL_SD, explained

DESIGNS = {
    "Rasch, 12 items": {"items": 12},
    "Rasch, 30 items": {},
    "Rasch, residual SD 0.1": {"residual_sd": 0.1},
    "2PL": {"model": "2pl", "persons": 600, "items": 40},
    "graded": {"model": "graded"},
    "Rasch, 12 answers an item": {"persons": 200, "items": 250, "each": 15},
    "2PL, 25 answers an item": {"model": "2pl", "persons": 250, "items": 200, "each": 20},
    "20 persons, 400 items": {"persons": 20, "items": 400},
    "3,000 items, 20 answers each": {"model": "2pl", "persons": 1500, "items": 3000, "each": 40},
    "three waves": {"model": "2pl", "waves": 3, "items": 40},
    "three groups": {"persons": 450, "groups": 3, "items": 40},
    "two scales": {"scales": 2, "items": 40},
    "fixed anchors": {"model": "2pl", "anchors": 10, "persons": 200},
    "covariate": {"covariate": True},
    "weights and 40 clusters": {"schools": 40, "items": 150, "each": 30},
}
_LME4 = """library(lme4); d <- read.csv(commandArgs(TRUE)); d$y <- d$resp > 0
m <- glmer(y ~ btype + situ + mode + (1|id) + (1|item), d, binomial)
write.csv(coef(summary(m)), stdout())"""


def one_run(seed, design, with_gain):
    data, table, difficulty, options = explained(seed, **design)
    fit = ogive.fit(data, **options)
    items = table.select("item", true=difficulty).join(fit.item_predictions, "item")
    new, sd = items.filter(n=0).tail(NEW), design.get("residual_sd", RESIDUAL_SD)
    terms, variance = fit.item_regression, fit.table("item_variance")
    true = np.resize(COEFFICIENTS, len(terms))

    def covered(rows, values):
        return np.mean((rows["low"].to_numpy() < values) & (values < rows["high"].to_numpy()))

    def median_error(own):
        found = items.join(own.items.select("item", b=pl.mean_horizontal("^b[0-9]*$")), "item")
        return (found["b"] - found["true"]).abs().median()

    plain = {**options, "item_regress": None, "se": False}
    return {
        "intercept": covered(terms[::3], true[::3]),
        "effects": np.mean([covered(terms[at::3], true[at::3]) for at in (1, 2)]),
        "new items": covered(new, new["true"].to_numpy()),
        "SD covered": covered(variance, sd),
        "words / true": terms["coefficient"][2::3].mean() / COEFFICIENTS[2],
        "SD / true": variance["residual_sd"].mean() / sd,
        "gain": 1 - median_error(fit) / median_error(ogive.fit(data, **plain))
        if with_gain
        else None,
    }


def coverage(options):
    for number, (name, design) in enumerate(DESIGNS.items()):
        if options.only and not any(word in name for word in options.only):
            continue
        runs = options.runs // (5 if design.get("items", 0) > 1000 else 1)
        rows = [one_run([options.seed, number, run], design, run < 10) for run in range(runs)]
        means = pl.DataFrame(rows).mean().row(0, named=True)
        print(f"{name:29} {runs:4} runs", *(f"{k} {v:.3f}" for k, v in means.items()), sep="  ")
        sys.stdout.flush()


def against_lme4(options):
    command = [options.rscript, "-e", _LME4.replace("\n", "; "), options.file]
    theirs = pl.read_csv(io.BytesIO(subprocess.check_output(command)))
    data = pl.read_csv(options.file).with_columns(resp=(pl.col("resp") > 0).cast(int))
    ours = ogive.fit(data, model="rasch", item_regress="btype + situ + mode").item_regression
    table = ours.select("term", "coefficient", "coefficient_se").with_columns(
        lme4=-theirs["Estimate"],  # its effects are on easiness
        lme4_se=theirs["Std. Error"],
        gap_in_se=(pl.col("coefficient") + theirs["Estimate"]) / theirs["Std. Error"],
        se_ratio=pl.col("coefficient_se") / theirs["Std. Error"],
    )
    print(table.write_csv(float_precision=4))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["coverage", "lme4"])
    parser.add_argument("file", nargs="?")
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", nargs="*", help="designs whose names hold any of these")
    options = parser.parse_args()
    (coverage if options.study == "coverage" else against_lme4)(options)


if __name__ == "__main__":
    main()
