"""ranks.csv"""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from scipy.special import ndtri

from ogive.arrays import Floats, Ints
from ogive.results.fitted_model import FittedModel
from ogive.results.lazy_tables import LazyTables
from ogive.results.person_differences import boards, differences, has_cluster_scores

FEW_PERSONS = 100  # up to which every pair is compared
_QUANTILES = ndtri((np.arange(8) + 0.5) / 8)
_POINTS = _QUANTILES / _QUANTILES.std()  # of equal mass, which stand for a standard normal
_DECIMALS = 9  # equal scores can differ by rounding


def with_ranks(fit: FittedModel) -> FittedModel:
    """The fit with a table of ranks, made on first use. It needs every shard's scores."""
    needed = {"scores", *["cluster_scores"] * has_cluster_scores(fit)}
    if "ranks" in fit.tables or not needed <= fit.tables.keys():
        return fit
    return replace(fit, tables=LazyTables.over(fit.tables, ranks=partial(rank_table, fit)))


def rank_table(fit: FittedModel) -> pl.DataFrame:
    """A row for each of the scores. One that rests on no answer of its own has no rank."""
    scores = fit.tables["scores"]
    found = np.zeros((3, len(scores)), np.int64)
    ranked = scores.select("person", "dimension", "wave", "theta", "theta_se").with_row_index()
    ranked = ranked.filter((scores["answered"] > 0) & scores["theta_se"].is_not_null())
    for board in boards(ranked):
        rows = board.sort("theta")  # which also keeps the searches below in the cache
        theta, error = rows["theta"].to_numpy(), rows["theta_se"].to_numpy()
        level = theta.round(_DECIMALS)
        rank = len(rows) + 1 - np.searchsorted(level, level, side="right")
        few = len(rows) <= FEW_PERSONS
        above, below = _by_tests(fit, rows) if few else _by_distribution(theta, error)
        ends = np.minimum(1 + above, rank), np.maximum(len(rows) - below, rank)
        found[:, rows["index"].to_numpy()] = rank, *ends
    columns = (
        pl.Series(name, values).replace(0, None)
        for name, values in zip(("rank", "low", "high"), found, strict=True)
    )
    return scores.select("person", "group", "dimension", "wave", *columns)


def _by_tests(fit: FittedModel, rows: pl.DataFrame) -> tuple[Ints, Ints]:
    """How many others are significantly above each person, and how many below."""
    every = differences(fit, rows)
    ahead = every.difference > every.margin
    return ahead.sum(axis=0), ahead.sum(axis=1)


def _by_distribution(theta: Floats, error: Floats) -> tuple[Ints, Ints]:
    """The expected numbers of others above each person's 95% interval, and below it.

    Among many, the others' errors average out, and rounding down allows for what is left of them.
    """
    points = (theta + _POINTS[:, None] * error).ravel()
    points.sort()
    margin = ndtri(0.975) * error  # beyond the person's own points
    above = len(points) - np.searchsorted(points, theta + margin, side="right")
    return above // len(_POINTS), np.searchsorted(points, theta - margin) // len(_POINTS)
