"""The time and memory of `ogive.fit` on 12 models by 40,000 questions, with errors.

python benchmarks/leaderboard_cost.py [--seeds N ...] [--against SOURCE | --write]

SOURCE is the src folder of another version, whose 2PL is timed too, without the tasks. Each time
is that of a second fit in a new process, and memory is that process's peak.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from leaderboard import Board, draw
from measuring import cost_of, table

HEADINGS = "seed", "2PL", "3PL"
FIT = """
import pathlib, time, ogive, polars
data = polars.read_parquet("answers.parquet")
for _ in range(2):
    began = time.perf_counter()
    ogive.fit(data, progress=False, **{}).items
pathlib.Path("seconds").write_text(str(time.perf_counter() - began))
"""


def write_board(folder, rng, board):
    answers, names = draw(rng, rng.normal(size=board.persons), board)
    person, item = np.indices(answers.shape).reshape(2, -1)
    long = {"person": person, "item": pl.Series(names).gather(item), "response": answers.ravel()}
    pl.DataFrame(long).write_parquet(folder / "answers.parquet")
    tasks = sorted({name.partition("/")[0] for name in names})
    clusters = {"item": [f"{task}/*" for task in tasks], "cluster": tasks}
    pl.DataFrame(clusters).write_csv(folder / "tasks.csv")


def row(seed, against):
    runs = [({"model": model, "item_table": "tasks.csv"}, {}) for model in ("2pl", "3pl")]
    runs += [({}, {"PYTHONPATH": str(against.resolve())})] if against else []
    with tempfile.TemporaryDirectory() as name:
        write_board(Path(name), np.random.default_rng(seed), Board())
        yield str(seed)
        for options, path in runs:
            cost = cost_of(
                sys.executable, "-c", FIT.format(options), cwd=name, env=os.environ | path
            )
            yield f"{float(Path(name, 'seconds').read_text()):.1f} s, {cost.gigabytes:.2f} GB"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--against", type=Path)
    either.add_argument("--write", action="store_true")
    given = parser.parse_args()
    headings = [*HEADINGS, *["the other version's 2PL"] * bool(given.against)]
    table(headings, ([*row(seed, given.against)] for seed in given.seeds), given.write)
