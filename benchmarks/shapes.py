"""Time fits of unusual shapes, and see how their cost grows with ten times the data.

    python benchmarks/shapes.py [--seed 1] [--write]

With --write the tables replace those in docs/benchmarks.md. Memory is the peak that Python and
NumPy allocate during the fit.
"""

import argparse
import time
import tracemalloc

from measuring import table

import ogive

HEADINGS = "persons × items", "fit", "with SEs"
GROWTH_HEADINGS = "ten times the", "× time", "× time with SEs", "× memory with SEs"
PANEL = {"waves": 3, "items": 20}
MANY_WAVES = {"persons": 2000, "waves": 30, "items": 10, "growth": 0.05}
REPEATS = {
    "persons": 2000,
    "waves": 4,
    "items": 15,
    "categories": 4,
    "anchors": 1,
    "repeat_sd": 0.8,
}
# label: the design to simulate, and the options of the fit
SHAPES = {
    "8,000 × 3 waves of 20, in 40 groups": (
        {"persons": 8000, "groups": 40, **PANEL},
        {"group": "group"},
    ),
    "2,000 × 30 waves of 10": (MANY_WAVES, {}),
    "the same, by `pairwise`": (MANY_WAVES, {"method": "pairwise"}),
    "10,000 × 40 items of 11 categories": ({"persons": 10000, "items": 40, "categories": 11}, {}),
    "2,000 × 4 waves of 15 ratings, dependent repeats": (REPEATS, {}),
    "12 × 40,000, Rasch": ({"persons": 12, "items": 40000, "model": "rasch"}, {"model": "rasch"}),
    "12 × 40,000, 2PL": ({"persons": 12, "items": 40000}, {}),
}
# label: the smaller design, and what grows
GROWTH = {
    "persons, from 50,000 × 40": ({"persons": 50000, "items": 40}, "persons"),
    "persons, from 4,000 × 3 waves of 20": ({"persons": 4000, **PANEL}, "persons"),
    "items, from 10,000 × 20": ({"persons": 10000, "items": 20}, "items"),
    "items, from 2,000 × 200": ({"persons": 2000, "items": 200}, "items"),
    "items, from 300 × 3,000": ({"persons": 300, "items": 3000}, "items"),
}


def seconds(data, **options):
    times = []
    while len(times) < 2 and sum(times) < 8:
        start = time.perf_counter()
        assert ogive.fit(data, progress=False, **options).converged
        times.append(time.perf_counter() - start)
    return min(times)


def peak(data):
    tracemalloc.start()
    ogive.fit(data, progress=False)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most


def shapes(seed):
    for label, (design, options) in SHAPES.items():
        data = ogive.simulate(seed=seed, **design).data
        yield label, *(f"{seconds(data, se=se, **options):.2f} s" for se in (False, True))


def growth(seed):
    for label, (design, grows) in GROWTH.items():
        costs = []
        for factor in (1, 10):
            data = ogive.simulate(seed=seed, **design | {grows: factor * design[grows]}).data
            costs.append((seconds(data, se=False), seconds(data), peak(data)))
        yield label, *(f"{large / small:.1f}" for small, large in zip(*costs, strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    table(HEADINGS, shapes(arguments.seed), arguments.write)
    table(GROWTH_HEADINGS, growth(arguments.seed), arguments.write)
