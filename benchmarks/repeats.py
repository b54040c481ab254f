"""Dependent repeats and bifactor models: bias, coverage, false alarms, and R mirt's bfactor.

python benchmarks/repeats.py coverage|null|mirt|large [--panels 300] [--seed 1]
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import largest_gap

import ogive

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "tests"))
from loaded_data import bifactor, repeated_panel  # noqa: E402

RSCRIPT = Path(os.environ.get("PEERS", Path.home() / "irt-peers"), "r", "bin", "Rscript")
DESIGNS = list(itertools.product((3, 6), (2, 4)))  # waves, categories


def timed(data, runs=1, **options):
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        fit = ogive.fit(data, model="graded", drift="keep", progress=False, **options)
        seconds.append(time.perf_counter() - start)
    return fit, min(seconds)


def coverage(panels, rng):
    """400 persons, 6 items, effect SDs from 0.5 to 1.5, a true correlation of 0.7."""
    print("| waves | categories | panels | dependent | correlation | covered | change covered |")
    print("|---|---|---|---|---|---|---|")
    for waves, categories in DESIGNS:
        rows = []
        for _ in range(panels // len(DESIGNS)):
            fit, _ = timed(repeated_panel(rng, 400, waves, 6, categories)[0], threads=1)
            r, error = fit.correlations["correlation", "correlation_se"].to_numpy().T
            before, after, low, high = (
                fit.growth["from_wave", "to_wave", "low", "high"].to_numpy().T
            )
            true, chosen = 0.25 * (after - before), fit.facts.repeats.startswith("dependent")
            covered = np.abs(r - 0.7) < 1.96 * error, (low < true) & (true < high)
            rows.append([chosen, r.mean(), *map(np.mean, covered)])
        chosen, r, *shares = np.mean(rows, axis=0)
        cells = [
            waves,
            categories,
            len(rows),
            f"{chosen:.0%}",
            f"{r:.3f}",
            *(f"{s:.1%}" for s in shares),
        ]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def null(panels, rng):
    kept = [
        timed(repeated_panel(rng, 400, waves, 6, categories, (0, 0))[0], se=False, threads=1)[0]
        for waves, categories in DESIGNS * (panels // len(DESIGNS))
    ]
    share = np.mean([fit.facts.repeats.startswith("independent, since") for fit in kept])
    print(f"auto keeps the independent model in {share:.1%} of {len(kept)} panels")
    for persons, waves, items in ((400, 3, 6), (5000, 2, 20), (5000, 6, 20)):
        data = repeated_panel(rng, persons, waves, items, 2, (0, 0))[0]
        for se in (True, False):
            auto, plain = (timed(data, 7, se=se, repeats=r)[1] for r in ("auto", "independent"))
            print(f"{persons} x {waves} x {items}, se={se}: the test adds {auto / plain - 1:.0%}")


def large(_, rng):
    data = repeated_panel(rng, 5000, 6, 20, 5)[0]
    timed(data.filter(data["person"] < 200), repeats="dependent")
    for se in (False, True):
        fit, seconds = timed(data, se=se)
        print(f"{seconds:.1f} s; converged: {fit.converged}; errors: {fit.facts.standard_errors}")


def bfactor(wide, design, nodes):
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder, "data.csv"), Path(folder, "fit.json")
        wide.write_csv(data)
        subprocess.run([RSCRIPT, HERE / "bfactor.R", data, design, str(nodes), out], check=True)
        return {name: np.array(value) for name, value in json.loads(out.read_text()).items()}


def mirt(_, rng):
    data, table = bifactor(rng, 1500, 4, 6)
    panel = repeated_panel(rng, 600, 2, 6)[0]
    cases = [
        ("bifactor", data, data.drop("person"), {"item_table": table}, "a2", 41),
        (
            "two-tier",
            panel,
            panel.pivot("wave", index="person").drop("person"),
            {},
            "repeat_sd",
            25,
        ),
    ]
    for design, long, wide, options, further, nodes in cases:
        if design == "two-tier":
            wide = wide.select(sorted(wide.columns, key=lambda name: name[-1]))  # by wave
        fit, theirs = timed(long, **options)[0], bfactor(wide, design, nodes)
        values = theirs["items"][: len(fit.items)]
        a, second, d = values[:, 0], np.abs(values[:, 1:-3]).sum(axis=1), values[:, -3]
        expected = [(fit.items, "a", a), (fit.items, further, second), (fit.items, "b", -d / a)]
        if design == "two-tier":
            sd = theirs["covariance"][1, 1] ** 0.5
            expected += [
                (fit.population[1:], "mean", theirs["mean"][1]),
                (fit.population[1:], "sd", sd),
            ]
            expected += [(fit.correlations, "correlation", theirs["covariance"][1, 0] / sd)]
        gaps = {n: largest_gap(t[n], v, t[f"{n}_se"]) for t, n, v in expected}
        print(
            design, "largest gaps in SEs:", ", ".join(f"{n} {gap:.2f}" for n, gap in gaps.items())
        )
        print(design, f"log-likelihood less mirt's: {fit.loglik - theirs['loglik']:+.2f}")
        ours, default = timed(long, 3, se=False, **options)[1], bfactor(wide, design, 0)["seconds"]
        print(
            design,
            f"{ours:.2f} s against {default:.1f} s at its defaults: {default / ours:.0f}x",
            flush=True,
        )


if __name__ == "__main__":
    studies = {study.__name__: study for study in (coverage, null, mirt, large)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=studies)
    parser.add_argument("--panels", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    studies[arguments.study](arguments.panels, np.random.default_rng(arguments.seed))
