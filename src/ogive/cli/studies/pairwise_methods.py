"""Every way to measure growth over a panel, each run as a user would run it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

import ogive
from ogive.arrays import Floats
from ogive.cli.studies.pairwise_panel import Panel
from ogive.front import Fit
from ogive.linking import constants

JOINT = ("ml", "pairwise", "pairwise-average", "concurrent")
METHODS = (*JOINT, "fixed-anchor", *constants.METHODS)


@dataclass(frozen=True, eq=False)
class PanelOutcome:
    """Each array has a row of estimates less the truth, and a row of standard errors."""

    method: str
    change: Floats  # (2, waves) from each wave to the next, and lastly from first to last
    correlation: Floats  # (2, pairs), NaN where the method has none
    seconds: float  # of processor time
    converged: bool
    warned: bool = False  # of dropout that depends on scores


def fit_panel(data: pl.DataFrame, **options: Any) -> Fit:
    return ogive.fit(data, model="3pl", drift="keep", threads=1, progress=False, **options)


def joint_outcome(panel: Panel, method: str) -> PanelOutcome:
    started = time.process_time()
    fit = fit_panel(panel.data, method=method)
    seconds = time.process_time() - started
    correlation = _with_errors(fit.tables["correlations"], "correlation")
    correlation[0] -= panel.correlation[np.triu_indices(len(panel.mean), 1)]
    warned = any(finding.kind == "dropout" for finding in fit.facts.findings)
    change = _change_errors(panel, _with_errors(fit.tables["growth"], "change"))
    return PanelOutcome(method, change, correlation, seconds, fit.converged, warned)


def outcomes(panel: Panel) -> Iterator[PanelOutcome]:
    yield from (joint_outcome(panel, method) for method in JOINT)
    waves = [
        wave.select(column for column in wave if column.null_count() == 0)
        for wave in panel.data.partition_by("wave")
    ]
    yield _fixed_anchor(panel, waves)
    started = time.process_time()
    fits = [fit_panel(wave, se=False) for wave in waves]
    calibrating, converged = time.process_time() - started, all(fit.converged for fit in fits)
    for method in constants.METHODS:
        started = time.process_time()
        growth = ogive.link(fits, method=method).tables["growth"]
        change = _change_errors(panel, _with_errors(growth, "change"))
        seconds = calibrating + time.process_time() - started
        yield PanelOutcome(method, change, np.empty((2, 0)), seconds, converged)


def _fixed_anchor(panel: Panel, waves: list[pl.DataFrame]) -> PanelOutcome:
    """Each wave takes the last one's items as known. Errors are as each year's fit states them."""
    started = time.process_time()
    fits = [fit_panel(waves[0])]
    for wave in waves[1:]:
        fits.append(fit_panel(wave, item_table=fits[-1].tables["items"]))
    population = pl.concat(fit.tables["population"] for fit in fits)
    mean, error = _with_errors(population, "mean")
    error[0] = len(waves[0]) ** -0.5
    before, after = _changes(len(waves))
    change = np.array([mean[after] - mean[before], np.hypot(error[after], error[before])])
    seconds, converged = time.process_time() - started, all(fit.converged for fit in fits)
    return PanelOutcome(
        "fixed-anchor", _change_errors(panel, change), np.empty((2, 0)), seconds, converged
    )


def _with_errors(table: pl.DataFrame, column: str) -> Floats:
    """Return a column and its standard errors, (2, rows)."""
    return table.select(column, f"{column}_se").to_numpy().T.copy()


def _changes(waves: int) -> tuple[list[int], list[int]]:
    return [*range(waves - 1), 0], [*range(1, waves), waves - 1]


def _change_errors(panel: Panel, change: Floats) -> Floats:
    before, after = _changes(len(panel.mean))
    return np.array([change[0] - (panel.mean[after] - panel.mean[before]), change[1]])
