"""The time and memory of `ogive fit` on 12 models by 40,000 questions, with errors and no report.

python benchmarks/leaderboard_cost.py [--seed N] [--against SOURCE]

SOURCE is the src folder of another version, whose 2PL is timed too.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from leaderboard import Board, draw
from measuring import cost_of


def write_board(folder, rng, board):
    answers, names = draw(rng, rng.normal(size=board.persons), board)
    person, item = np.indices(answers.shape).reshape(2, -1)
    long = {"person": person, "item": pl.Series(names).gather(item), "response": answers.ravel()}
    pl.DataFrame(long).write_parquet(folder / "answers.parquet")
    tasks = sorted({name.partition("/")[0] for name in names})
    table = {"item": [f"{task}/*" for task in tasks], "cluster": tasks}
    pl.DataFrame(table).write_csv(folder / "tasks.csv")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--against", type=Path)
    given, rng = parser.parse_args(), np.random.default_rng
    runs = [(model, None, ["--item-table", "tasks.csv"]) for model in ("2pl", "3pl")]
    runs += [("2pl", given.against.resolve(), [])] if given.against else []
    with tempfile.TemporaryDirectory() as name:
        for model, source, more in runs:
            command = [sys.executable, "-m", "ogive", "fit", "answers.parquet", "--no-report"]
            command += ["--model", model, "--out", f"{model}{bool(source)}", *more]
            environment = os.environ | ({"PYTHONPATH": str(source)} if source else {})
            for board in (Board(items=4000), Board()):  # the first only compiles the kernels
                write_board(Path(name), rng(given.seed), board)
                cost = cost_of(*command, cwd=name, env=environment)
            print(f"{model}, {source or 'this version'}: {cost}", flush=True)


if __name__ == "__main__":
    main()
