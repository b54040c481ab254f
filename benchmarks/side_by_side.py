"""Time ogive and its fastest peers on the same files, and check that their answers agree.

    python benchmarks/side_by_side.py [WORKLOAD ...] [--seed 1] [--no-peers] [--write]

Run ../shared/peers/install first. With --write the table is recorded for the manual. The whole
run takes about half an hour, nearly all of it the peers'.
"""

import argparse
import json
import subprocess
import time

import numpy as np
from measuring import table
from workload_files import SHARED, workload

import ogive

ONE_TEST = ("theta", "pymirt")
# name: what it is, the peers to try, and how far ogive's log-likelihood may lie below theirs
WORKLOADS = {
    "small": ("500 × 30 Rasch", ONE_TEST, 0.05),
    "rasch": ("100,000 × 60", ONE_TEST, 0.05),
    "2pl": ("100,000 × 60", ONE_TEST, 0.05),
    "probit": ("100,000 × 60, by CADEM", ONE_TEST, None),
    "mixed": ("30,000 × 40 of 100, 3PL and GPCM", ("mirt",), 0.5),
    "wide": ("1,000 × 10,000", ("theta",), None),
    "sparse": ("100,000 × 40 of 2,000", ("pymirt",), 0.05),
    "scales": ("10,000 × 6 scales of 12", ("tam",), None),
    "panel2": ("5,000 × 2 waves of 30, 3PL and GPCM", ("mirt",), 0.5),
    "panel6": ("5,000 × 6 waves of 30", (), None),
    "panel12": ("20,000 × 12 waves of 30", (), None),
    "habit": ("5,000 × 6 waves of 20 ratings, dependent repeats", (), None),
    "prepost": ("5,000 × 2 waves of 20 ratings", ("openmx",), 0.5),
    "bifactor": ("5,000 × 30 ratings, 5 specific factors", ("openmx",), 1.0),
    "explore2": ("5,000 × 30, 2 exploratory factors", ("pymirt",), 0.5),
    "explore5": ("5,000 × 50 ratings, 5 exploratory factors", ("lavaan",), None),
    "nominal": ("20,000 × 30 of 4 options", ("mlsirm",), 0.5),
    "raters": ("3,000 essays × 2 of 40 raters × 4 criteria", ("tam",), 0.5),
    "schools": ("10,000 × 20 in 400 schools", ("lme4-quick",), 0.5),
    "background": ("10,000 × 3 scales of 15, 150 covariates", ("tam",), 0.5),
}
# What makes ogive's model the peers', besides keeping every anchor.
AS_PEERS = {"raters": {"prior": "none", "repeats": "independent"}}
NAMES = {"theta": "theta-irt", "mirt": "R mirt", "pymirt": "PyPI mirt", "tam": "TAM"}
NAMES |= {"openmx": "OpenMx", "lavaan": "lavaan", "mlsirm": "fast-mlsirm", "lme4-quick": "lme4"}
HEADINGS = "workload", "size", "fit only", "default", "peer", "its time", "ratios", "check"
MOST_STRETCH = 0.05  # of the difficulties, against the truth


def timed(frame, **options):
    """Like the Python peers, ogive gets the best of three runs."""
    seconds = []
    while len(seconds) < 3 and sum(seconds) < 12:
        start = time.perf_counter()
        fit = ogive.fit(frame, **options)
        assert fit.converged
        assert len(fit.items)  # tables are built when first used
        seconds.append(time.perf_counter() - start)
    return min(seconds), fit


def run_peer(peer, path):
    output = subprocess.check_output([SHARED / "peers" / "run", peer, path], text=True)
    return json.loads(output.strip().splitlines()[-1])


def against_truth(fit, truth):
    if truth["items"][0]["model"] == "graded":  # rotation leaves the intercepts as they are
        found = {
            row["item"]: -row["a"] * row.get("b1", row.get("b"))
            for row in fit.items.rows(named=True)
        }
        slope = np.polyfit(*np.array([(i["d"][0], found[i["name"]]) for i in truth["items"]]).T, 1)[
            0
        ]
        return f"d on true d: {slope:.3f}", abs(slope - 1) < MOST_STRETCH
    found = dict(fit.items.select("item", "b").iter_rows())
    binary = [item for item in truth["items"] if item["model"] != "gpcm"]
    true, fitted = np.array([(item["b"], found[item["name"]]) for item in binary]).T
    slope = np.polyfit(true, fitted, 1)[0]
    return f"b on true b: {slope:.3f}", abs(slope - 1) < MOST_STRETCH


def row(name, seed, with_peers, failures):
    shape, peers, allowed = WORKLOADS[name]
    path, frame, truth, options = workload(name, seed)
    options |= {"method": "cadem"} if name == "probit" else {}
    default, _ = timed(frame, **options)
    seconds, fit = timed(frame, se=False, drift="keep", **options, **AS_PEERS.get(name, {}))
    # A workload with an allowance is judged by its peer alone.
    theirs, (check, agrees) = ["", "", ""], ("", True) if allowed else against_truth(fit, truth)
    if with_peers and peers:
        best = min((run_peer(peer, path) for peer in peers), key=lambda run: run["seconds"])
        ratios = [best["seconds"] / own for own in (seconds, default)]
        ratios = " and ".join(f"{ratio:,.{int(ratio < 100)}f}" for ratio in ratios)
        theirs = NAMES[best["peer"]], f"{best['seconds']:.3g} s", ratios
        if allowed:
            gap = fit.loglik - best["loglik"]
            check, agrees = f"log-likelihood {gap:+z.2f}", gap > -allowed
    failures += [] if agrees else [name]
    return f"`{name}`", shape, f"{seconds:.3g} s", f"{default:.3g} s", *theirs, check


def main(names, seed, peers, write):
    failures = []
    table(HEADINGS, (row(name, seed, peers, failures) for name in names or WORKLOADS), write)
    if failures:
        raise SystemExit(f"The answers disagree on {', '.join(failures)}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="WORKLOAD")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    parser.add_argument("--write", action="store_true")
    main(**vars(parser.parse_args()))
