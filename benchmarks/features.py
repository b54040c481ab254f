"""Processor seconds, on one thread, of everything that follows a fit.

    python benchmarks/features.py [CASE ...] [--persons FACTOR] [--memory]

A case is a workload, a simulated shape or a real file; the default is all of them. Each diagnostic
is timed on its own, and `diagnostics` is all of them with their shared work. `command` is
`ogive score` in a new process, from CSV to CSV. With --memory the table holds each feature's peak
of traced megabytes instead. Needs Linux or macOS.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import polars as pl
from workload_files import SHARED, workload

import ogive
from ogive.report.page import render_report
from ogive.results.diagnostic_names import DIAGNOSTICS

WORKLOADS = ("small", "2pl", "panel6", "panel12", "wide", "sparse", "scales")
SHAPES = {
    "40 groups": {"persons": 20_000, "items": 30, "groups": 40},
    "30 waves": {"persons": 1000, "items": 12, "waves": 30},
    "40,000 items": {"persons": 12, "items": 40_000, "model": "rasch"},
    "11 categories": {"persons": 10_000, "items": 30, "categories": 11, "model": "graded"},
    "repeats": {"persons": 3000, "items": 12, "waves": 4, "anchors": 1.0, "repeat_sd": 1.0},
}
FILES = {
    "smocc": ("long_smocc", {"items": "ddi*"}),
    "timss": ("timss11_g4_aut", {"items": "M*", "weight": "TOTWGT", "group": "female"}),
    "survey": ("mg_survey", {"items": "I*", "group": "group"}),
    "religion": ("long_gss_religion", {"group": "female", "ignore": "year,degree"}),
}


def case(name, factor):
    """The data, and the options that fit them."""
    if name in WORKLOADS:
        _, data, _, options = workload(name, seed=7)
        return data, options
    if name in FILES:
        return SHARED / "data" / f"{FILES[name][0]}.csv", FILES[name][1]
    shape = SHAPES[name] | {"persons": round(factor * SHAPES[name]["persons"])}
    options = {"model": shape.get("model", "2pl"), "group": "group" if "groups" in shape else None}
    return ogive.simulate(**shape, seed=7).data, options


def features(fit, folder):
    """Each feature's name, and a function that runs it."""
    for method in ("eap", "map", "ml", "wle"):
        yield method, lambda method=method: fit.score(method=method, threads=1)
    yield "5 plausible values", lambda: fit.plausible_values(5, threads=1)
    for name in DIAGNOSTICS:
        yield name, lambda name=name: replace(fit).table(name)  # a copy has nothing cached
    yield "diagnostics", fit.diagnostics.tables
    yield "report", lambda: render_report(fit)
    yield "files", lambda: fit.save(folder, report=False)
    yield "load", lambda: ogive.load(folder)
    yield "link", lambda: ogive.link([fit, fit])


def seconds(function):
    started = time.process_time()
    function()
    return f"{time.process_time() - started:.2f}"


def megabytes(function):
    tracemalloc.start()
    try:
        function()
        return f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}"
    finally:
        tracemalloc.stop()


def command_seconds(data, folder):
    if not isinstance(data, Path):
        data.write_csv(data := folder / "answers.csv")
    command = [sys.executable, "-m", "ogive", "score", folder, data, "--out", folder / "new.csv"]
    started = sum(os.times()[2:4])
    subprocess.run([*command, "--threads", "1"], check=True, capture_output=True)
    return f"{sum(os.times()[2:4]) - started:.2f}"


def column(name, factor, measure):
    data, options = case(name, factor)
    fit = ogive.fit(data, **options | {"se": False, "threads": 1, "progress": False})
    cells = {}
    with tempfile.TemporaryDirectory() as folder:
        for feature, function in features(fit, folder):
            try:
                cells[feature] = measure(function)
            except ogive.InputError:  # it does not apply
                cells[feature] = ""
        cells["command"] = command_seconds(data, Path(folder)) if measure is seconds else ""
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=[*WORKLOADS, *SHAPES, *FILES])
    parser.add_argument("--persons", type=float, default=1.0, help="scales the simulated shapes")
    parser.add_argument("--memory", action="store_true")
    arguments = parser.parse_args()
    for name in ("repeats", "11 categories"):
        column(name, 0.1, seconds)  # loads the kernels and the libraries
    measure = megabytes if arguments.memory else seconds
    columns = {name: column(name, arguments.persons, measure) for name in arguments.cases}
    table = pl.DataFrame([{"": name, **cells} for name, cells in columns.items()])
    with pl.Config(
        tbl_formatting="MARKDOWN", tbl_hide_column_data_types=True, tbl_hide_dataframe_shape=True,
        tbl_rows=-1, tbl_cols=-1, tbl_width_chars=1000,
    ):  # fmt: skip
        print(table.transpose(include_header=True, header_name="", column_names=""))


if __name__ == "__main__":
    main()
