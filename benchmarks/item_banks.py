"""Do a bank's scores equal its fit's, for one person or a million, and those of R mirt?

    python benchmarks/item_banks.py [--persons 1000000] [--seed 1] [--rscript PATH]

A 2PL of 30 items is fitted and its items.csv is loaded. Each line is the largest gap in the scores
and their errors. mirt scores the first 500 persons, with the same parameters and 201 nodes on ±9.
"""

import argparse
import io
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import ogive

MIRT = """
suppressMessages(library(mirt)); items <- read.csv("items.csv"); data <- read.csv("answers.csv")
values <- mirt(data, 1, "2PL", pars = "values"); values$est <- FALSE
values$value[values$name == "a1"] <- items$a; values$value[values$name == "d"] <- -items$a * items$b
model <- mirt(data, 1, "2PL", pars = values, TOL = NaN, verbose = FALSE)
scores <- fscores(model, full.scores.SE = TRUE, quadpts = 201, theta_lim = c(-9, 9))
write.csv(scores, row.names = FALSE)
"""


def values(scores):
    return scores.select("theta", "theta_se").to_numpy()


def main(persons, seed, rscript):
    simulation = ogive.simulate(persons=persons, items=30, seed=seed)
    data = simulation.data.select(simulation.items["item"].to_list())
    fit = ogive.fit(data, threads=1, progress=False)
    with TemporaryDirectory() as folder:
        fit.items.write_csv(Path(folder, "items.csv"))
        bank, own, start = (
            ogive.load(Path(folder, "items.csv")),
            values(fit.scores),
            time.process_time(),
        )
        together = values(bank.score(data, threads=1))
        seconds = time.process_time() - start
        print(f"{persons:,} together: {np.abs(together - own).max():.1e}, in {seconds:.2f} s")
        rows, start = [*own.argmin(axis=0), *own.argmax(axis=0), *range(96)], time.process_time()
        alone = np.vstack([values(bank.score(data[int(row)], threads=1)) for row in rows])
        seconds = (time.process_time() - start) / len(rows)
        print(f"100 alone: {np.abs(alone - own[rows]).max():.1e}, in {seconds:.3f} s each")
        if rscript:
            data.head(500).write_csv(Path(folder, "answers.csv"))
            printed = subprocess.check_output([rscript, "-e", MIRT], cwd=folder)
            theirs = pl.read_csv(io.BytesIO(printed)).to_numpy()
            print(f"mirt's fscores: {np.abs(together[:500] - theirs).max():.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--persons", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rscript", help="of an R that has mirt")
    main(**vars(parser.parse_args()))
