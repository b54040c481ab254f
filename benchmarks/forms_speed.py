"""CPU time of `fit.next_item`, `ogive.select` and `ogive.equate` on simulated banks of 3PL items.

python benchmarks/forms_speed.py [--seed N] [--runs N]
"""

import argparse
import time

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

import ogive


def bank(rng: np.random.Generator, items: int) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "item": [f"q{at}" for at in range(items)],
            "a": rng.lognormal(0.2, 0.3, items),
            "b": rng.normal(size=items),
            "c": rng.uniform(0.1, 0.3, items),
            "cluster": rng.integers(40, size=items),
            "topic": rng.integers(5, size=items),
        }
    )


def seconds(function, *arguments, **keywords) -> float:
    start = time.process_time()
    function(*arguments, **keywords)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=10, help="adaptive tests of 30 items")
    given = parser.parse_args()
    rng = np.random.default_rng(given.seed)
    threadpool_limits(1)
    ogive.select(bank(rng, 10), 2)  # imports
    for items, length in ((300, 30), (5000, 100), (40_000, 100)):
        table = bank(rng, items)
        fit, calls = ogive.load(table), []
        first = seconds(fit.next_item)
        for _ in range(given.runs):
            answers: dict[str, int] = {}
            for _ in range(30):
                answers[fit.next_item(answers).item] = int(rng.random() < 0.6)
                calls.append(seconds(fit.next_item, answers))
        limits = {"limits": f"topic:{length // 5}", "item_table": table}
        print(
            f"{items:,} items: next_item {1e3 * np.median(calls):.2f} ms, the first {first:.2f} s;",
            f"select {length} {seconds(ogive.select, fit, length):.1f} s,",
            f"with limits {seconds(ogive.select, fit, length, **limits):.1f} s",
        )
    for items in (40, 200):
        fit = ogive.fit(ogive.simulate(persons=2000, items=2 * items).data, progress=False)
        names = fit.items["item"].to_list()
        taken = seconds(ogive.equate, fit, names[:items], names[items:])
        print(f"equate two forms of {items} items, with errors: {taken:.2f} s")


if __name__ == "__main__":
    main()
