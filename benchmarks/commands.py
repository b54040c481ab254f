"""Time whole commands, from the start of the process to its end.

    python benchmarks/commands.py [--seed 1] [--write]

With --write the table replaces that in docs/benchmarks.md. Each command but the first demo runs
twice, and the quicker run counts.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import cost_of, table
from workload_files import OPTIONS, SHARED, workload_file

import ogive

OGIVE = sys.executable, "-m", "ogive"
HEADINGS = "command", "time", "peak memory"


def rows(seed, scratch):
    def row(label, *command, runs=2, **keywords):
        cost = min(cost_of(*command, stderr=subprocess.DEVNULL, **keywords) for _ in range(runs))
        return label, f"{cost.seconds:.2f} s", f"{cost.gigabytes:.2f} GB"

    def fit(name, *flags):
        path, out = (
            workload_file(name, seed),
            ("--out", scratch / name, "--model", OPTIONS.get(name, {}).get("model", "3pl")),
        )
        return row(
            f"`ogive fit {' '.join([f'{name}.csv', *flags])}`", *OGIVE, "fit", path, *out, *flags
        )

    compileall.compile_dir(ogive.__path__[0], quiet=1)  # as pip does, but not for a checkout
    yield row("`ogive --help`", *OGIVE, "--help")
    cold = os.environ | {"NUMBA_CACHE_DIR": str(scratch / "cache")}
    demo = *OGIVE, "demo", "--out", scratch / "demo"
    yield row("the first `ogive demo`, which compiles", *demo, runs=1, env=cold)
    yield row("a later `ogive demo`", *demo, env=cold)
    yield fit("small")
    yield fit("small", "--no-report")
    yield row(
        "R mirt on the same file", SHARED / "peers" / "run", "mirt", workload_file("small", seed)
    )
    yield from map(fit, ("2pl", "panel6", "panel12", "wide", "sparse"))
    yield fit("sparse", "--no-se", "--no-report")
    flags = "--items", "ddi*", "--repeats", "independent", "--no-report", "--out", scratch / "smocc"
    smocc = *OGIVE, "fit", SHARED / "data" / "long_smocc.csv", *flags
    yield row("2,038 children × 9 visits (SMOCC), `--repeats independent --no-report`", *smocc)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        table(HEADINGS, rows(arguments.seed, Path(folder)), arguments.write)
