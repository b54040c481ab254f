"""Coverage of the intervals for ranks, differences and scores, where questions come in tasks.

python benchmarks/leaderboard.py [--seed N] [--runs N] [--items N] [--tasks N] [--model NAME] ...

The true θ are put on a fit's scale by matching the mean and SD. A model without guessing also bends
that scale, which no error can show. So every two runs share their persons, and `replicated` is the
share of differences that agree, within their errors, between the two sets of tasks.
"""

import argparse
import time
from dataclasses import dataclass, fields
from itertools import combinations

import numpy as np
import polars as pl
from scipy.special import expit

import ogive


@dataclass(frozen=True)
class Board:
    persons: int = 12
    items: int = 40_000
    tasks: int = 40
    task_sd: float = 0.4  # of a person's own ability on a task, around their θ
    size_sd: float = 0.7  # of the logarithms of the tasks' sizes
    unevenness: float = 0.0  # the SD of the logarithm of task_sd between persons
    kinship: float = 0.0  # the correlation of those abilities within families of three
    guessing: float = 0.25  # in half of the tasks
    mislabelled: float = 0.03


def draw(rng: np.random.Generator, theta: np.ndarray, board: Board) -> tuple[np.ndarray, list[str]]:
    """The answers (persons, items), and the items' names, such as task3/17."""
    sizes = rng.lognormal(0, board.size_sd, board.tasks)
    task = np.sort(rng.choice(board.tasks, board.items, p=sizes / sizes.sum()))
    own, family = rng.normal(size=(2, len(theta), board.tasks))
    effects = np.sqrt(1 - board.kinship) * own
    effects += np.sqrt(board.kinship) * family[np.arange(len(theta)) // 3]
    effects *= board.task_sd * rng.lognormal(0, board.unevenness, (len(theta), 1))
    slope = rng.lognormal(0.2, 0.3, board.items)
    difficulty = rng.normal(0, 0.5, board.tasks)[task] + rng.normal(size=board.items)
    floor = board.guessing * rng.integers(2, size=board.tasks)[task]
    chance = floor + (1 - floor) * expit(slope * (theta[:, None] + effects[:, task] - difficulty))
    # Under a wrong key, only a wrong answer can count as right: one in three does.
    chance = np.where(rng.random(board.items) < board.mislabelled, (1 - chance) / 3, chance)
    names = [f"task{own}/{at}" for at, own in enumerate(task)]
    return (rng.random(chance.shape) < chance).astype(np.int8), names


def fitted(answers: np.ndarray, names: list[str], model: str, clustered: bool = True) -> ogive.Fit:
    person, item = np.indices(answers.shape).reshape(2, -1)
    data = {"person": person, "item": pl.Series(names).gather(item), "response": answers.ravel()}
    tasks = sorted({name.partition("/")[0] for name in names})
    table = {"item": [f"{task}/*" for task in tasks], "cluster": tasks} if clustered else None
    options = {"model": model, "item_table": table, "se": False, "progress": False, "threads": 1}
    return ogive.fit(pl.DataFrame(data), **options)


def coverage(
    seed: int, runs: int, board: Board, model: str, clustered: bool = True
) -> pl.DataFrame:
    """A row for each run, with the shares of intervals that hold the truth."""
    rng, rows = np.random.default_rng(seed), []
    pairs = np.array(list(combinations(range(board.persons), 2)))
    pairs = rng.permutation(pairs)[:66].tolist()
    for run in range(runs):
        if run % 2 == 0:
            theta, earlier = rng.normal(size=board.persons), None
        fit = fitted(*draw(rng, theta, board), model, clustered)
        score, error = fit.scores["theta", "theta_se"].to_numpy().T
        truth = (theta - theta.mean()) / theta.std() * score.std() + score.mean()
        rank, gap = (-theta).argsort().argsort() + 1, truth[pairs] @ [1, -1]
        low, high = fit.ranks["low", "high"].to_numpy().T
        found = pl.concat(fit.difference(*pair) for pair in pairs)
        standard = found["difference", "difference_se"].to_numpy().T / score.std()
        row = {
            "ranks": np.mean((low <= rank) & (rank <= high)),
            "differences": np.mean(
                (found["low"].to_numpy() < gap) & (gap < found["high"].to_numpy())
            ),
            "scores": np.mean(np.abs(score - truth) < 1.96 * error),
            "replicated": None,
            "rank_width": np.mean(high - low + 1),
            "converged": float(fit.converged),
        }
        if earlier is not None:
            bound = 1.96 * np.hypot(standard[1], earlier[1])
            row["replicated"] = np.mean(np.abs(standard[0] - earlier[0]) < bound)
        rows.append(row)
        earlier = standard
    return pl.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--model", default="2pl")
    parser.add_argument("--no-clusters", action="store_true")
    for field in fields(Board):
        flag = f"--{field.name.replace('_', '-')}"
        parser.add_argument(flag, type=type(field.default), default=field.default)
    given = parser.parse_args()
    board = Board(**{field.name: getattr(given, field.name) for field in fields(Board)})
    rows = coverage(given.seed, given.runs, board, given.model, not given.no_clusters)
    print(f"{given.model}, {given.runs} runs, {time.process_time():.0f} s of CPU: {board}")
    columns = (column.drop_nulls() for column in rows)
    print(
        ", ".join(
            f"{c.name} {c.mean():.3f} ± {(c.std() or 0) / len(c) ** 0.5:.3f}" for c in columns
        )
    )


if __name__ == "__main__":
    main()
