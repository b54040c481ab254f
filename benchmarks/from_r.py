"""Run every call in the tables of docs/from-r.md, and compare the models' log-likelihoods.

python benchmarks/from_r.py [RSCRIPT]
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import ogive

PAGE = Path(__file__).resolve().parents[1] / "docs" / "from-r.md"
PERSONS = 600
PRELUDE = """
suppressMessages({library(mirt); library(TAM)})
d <- read.csv("binary.csv"); y <- d[grep("item", names(d))]; ratings <- read.csv("ratings.csv")[-1]
m <- mirt(y, 1); t <- tam.mml.2pl(y)
record <- function(fit) {
  loglik <- if (is.null(fit)) NaN else if (isS4(fit)) fit@Fit$logLik else -fit$ic$deviance / 2
  cat(sprintf("%.4f\\n", loglik), file = "logliks.txt", append = TRUE)
}
"""


def rows(heading):
    """The name, and the calls in ogive, mirt and TAM."""
    section = PAGE.read_text("utf-8").split(f"## {heading}\n")[1].split("\n## ")[0]
    lines = re.findall(r"^\|(.*)\|$", section, re.M)[2:]
    return [[cell.strip(" `") for cell in line.split("|")] for line in lines]


def main(rscript="Rscript"):
    rng = np.random.default_rng(0)
    binary = ogive.simulate(persons=PERSONS, items=4, scales=2, groups=2).data
    names = [f"item{number + 1}" for number in range(8)]
    binary.columns = [*binary.columns[:-8], *names]
    weight = rng.uniform(0.5, 2, PERSONS)
    binary = binary.with_columns(
        female=rng.integers(2, size=PERSONS), weight=weight / weight.mean()
    )
    ratings = ogive.simulate(persons=PERSONS, items=6, categories=4).data
    models, results = rows("Models"), rows("After the fit")

    script = [PRELUDE, *(f"record({call or 'NULL'})" for row in models for call in row[2:])]
    script += [f"stopifnot(length({call}) > 0)" for row in results for call in row[2:] if call]
    with tempfile.TemporaryDirectory() as folder:
        binary.write_csv(Path(folder, "binary.csv"))
        ratings.write_csv(Path(folder, "ratings.csv"))
        Path(folder, "calls.R").write_text("\n".join(script))
        subprocess.run([rscript, "calls.R"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        theirs = np.loadtxt(Path(folder, "logliks.txt")).reshape(-1, 2)

    scope = {"ogive": ogive, "pl": pl, "names": names}
    print(f"{'log-likelihood':28}{'ogive':>10}{'less mirt':>11}{'less TAM':>10}")
    for (name, keywords, call, _), (mirt, tam) in zip(models, theirs, strict=True):
        data = ratings if "ratings" in call else binary
        ours = ogive.fit(data, items="item*", **eval(f"dict({keywords})", scope)).loglik
        print(f"{name:28}{ours:10.3f}{ours - mirt:11.3f}{ours - tam:10.3f}")
    scope["fit"] = ogive.fit(binary, items="item*")
    scope["rasch"] = ogive.fit(binary, items="item*", model="rasch")
    for _, call, _, _ in results:
        eval(call, scope)


if __name__ == "__main__":
    main(*sys.argv[1:])
