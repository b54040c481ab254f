"""The pairwise methods against ml and the classical ways to link waves, by waves and dropout."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from scipy.special import ndtri

from ogive.arrays import Floats
from ogive.cli.studies.pairwise_methods import METHODS, PanelOutcome, outcomes
from ogive.cli.studies.pairwise_panel import DROPOUTS, draw_panel
from ogive.cli.studies.running import Study, png, run_replicas

TABLES = ("growth", "correlations")
FIGURES = {
    "bias": "Bias of the change from first to last wave",
    "rmse": "RMSE of the change from first to last wave",
    "step_coverage": "Coverage of 95% intervals for the change between adjacent waves",
    "coverage": "Coverage of 95% intervals for the change from first to last wave",
    "seconds": "Processor seconds for one panel",
}
_IDEALS = {"bias": 0.0, "rmse": 0.0, "coverage": 0.95, "step_coverage": 0.95}


def run_study(
    waves: Sequence[int], persons: int, replicas: int, seed: int, processes: int,
    progress: Callable[[str], None], dropouts: Sequence[str] = DROPOUTS,
) -> Study:  # fmt: skip
    designs = list(product(waves, dropouts))
    settings = [partial(_replica, persons, *design, seed) for design in designs]
    by_design = run_replicas(settings, replicas, processes, progress)
    growth, correlations = [], []
    for (count, dropout), by_method in zip(designs, by_design, strict=True):
        for own in by_method:
            key = {"waves": count, "dropout": dropout, "method": own[0].method}
            change = np.array([outcome.change for outcome in own])
            growth.append(
                key
                | accuracy(change[:, :, -1:])
                | {
                    "step_coverage": accuracy(change[:, :, :-1])["coverage"],
                    "seconds": float(np.median([outcome.seconds for outcome in own])),
                    "converged": float(np.mean([outcome.converged for outcome in own])),
                    "warned": float(np.mean([outcome.warned for outcome in own])),
                }
            )
            correlation = np.array([outcome.correlation for outcome in own])
            if np.isfinite(correlation).any():
                correlations.append(key | accuracy(correlation))
    tables = dict(zip(TABLES, map(pl.DataFrame, (growth, correlations)), strict=True))
    return Study(tables, {name: partial(_figure, tables["growth"], name) for name in FIGURES})


def accuracy(found: Floats) -> dict[str, float]:
    """Return bias, RMSE and coverage from errors and SEs (replicas, 2, parameters).

    A missing interval covers nothing.
    """
    error, standard_error = found.swapaxes(0, 1)
    return {
        "bias": float(error.mean()),
        "bias_se": float(error.mean(axis=1).std(ddof=1) / np.sqrt(len(error))),
        "rmse": float(np.sqrt((error**2).mean())),
        "coverage": float((np.abs(error) <= ndtri(0.975) * standard_error).mean()),
    }


def _replica(persons: int, waves: int, dropout: str, seed: int, number: int) -> list[PanelOutcome]:
    rng = np.random.default_rng([seed, waves, number])
    return list(outcomes(draw_panel(rng, persons, waves, dropout)))


def _figure(table: pl.DataFrame, column: str) -> bytes:
    figure = Figure(figsize=(10, 4), layout="constrained")
    dropouts = table["dropout"].unique(maintain_order=True)
    plots = figure.subplots(1, len(dropouts), sharex=True, sharey=True, squeeze=False)[0]
    for plot, dropout in zip(plots, dropouts, strict=True):
        if column in _IDEALS:
            plot.axvline(_IDEALS[column], color="0.7", linewidth=1)
        by_waves = table.filter(dropout=dropout).partition_by("waves")
        for rank, rows in enumerate(by_waves):
            heights = np.arange(len(rows)) + 0.6 * ((rank + 0.5) / len(by_waves) - 0.5)
            margin = 2 * rows["bias_se"].to_numpy() if column == "bias" else None
            plot.errorbar(rows[column], heights, xerr=margin, fmt="os^"[rank % 3], markersize=4,
                          label=f"{rows['waves'][0]} waves")  # fmt: skip
        plot.set(title=f"Dropout: {dropout}", xscale="log" if column == "seconds" else "linear")
    plots[0].set_yticks(range(len(METHODS)), METHODS)
    plots[0].invert_yaxis()
    figure.legend(*plots[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.suptitle(FIGURES[column])
    return png(figure)
