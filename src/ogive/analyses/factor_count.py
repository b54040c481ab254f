"""How many factors to keep: parallel analysis, and the rule behind the suggestion."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from ogive.arrays import Floats
from ogive.compute.threads import start_workers
from ogive.model.polychoric import polychoric
from ogive.results.fitted_model import Analysis, FittedModel
from ogive.results.loading_table import is_salient, loading_matrix

FEWEST_ITEMS = 3  # whose main loading is on a factor, and is salient
MOST_CORRELATION = 0.85
_SHUFFLES, _FEWEST_SHUFFLES, _MOST_ANSWERS = 40, 5, 2e7


@dataclass(frozen=True, eq=False)
class Parallel:
    """Horn's parallel analysis of the polychoric correlations. Eigenvalues run downward."""

    eigenvalues: Floats
    chance: Floats  # the 95th percentile of each, once every item's answers are shuffled

    @property
    def count(self) -> int:
        return int(np.cumprod(self.eigenvalues > self.chance).sum())


def parallel_analysis(analysis: Analysis) -> Parallel | None:
    """None where some pairs of items were never asked together."""
    design, rng = analysis.design, np.random.default_rng(analysis.options.seed)
    shuffles = np.clip(_MOST_ANSWERS // design.responses.answer_count, _FEWEST_SHUFFLES, _SHUFFLES)
    with start_workers(analysis.options.threads) as workers:
        found = polychoric(design, workers)
        if not found.known.all():
            return None
        chance = [
            np.linalg.eigvalsh(polychoric(design, workers, rng).correlation)[::-1]
            for _ in range(int(shuffles))
        ]
    high = np.mean(chance, axis=0) + 1.645 * np.std(chance, axis=0, ddof=1)
    return Parallel(np.asarray(np.linalg.eigvalsh(found.correlation)[::-1], float), high)


def fewest_items(fit: FittedModel) -> int:
    """Of any factor: how many items have a salient main loading there."""
    sources = {item.name: item.source for item in fit.calibration.items}
    table = loading_matrix(fit)
    table = table.filter(table["item"].replace_strict(sources).is_first_distinct())
    size = np.abs(table.drop("item").to_numpy())
    return int(np.bincount(size.argmax(axis=1), is_salient(size.max(axis=1)), size.shape[1]).min())


def largest_correlation(fit: FittedModel) -> float | None:
    """Between two factors, in size. The median over groups and waves passes over a small group."""
    pairs = fit.tables["correlations"].filter(pl.col("wave").eq_missing(pl.col("other_wave")))
    typical = pairs.group_by("dimension", "other_dimension").agg(pl.median("correlation"))
    return max(typical["correlation"].drop_nulls().abs().to_list(), default=None)


def suggestion(fits: Mapping[int, FittedModel]) -> int:
    """The lowest BIC among the solutions whose factors are all distinct, or else the fewest."""
    distinct = {
        count: fit.bic
        for count, fit in fits.items()
        if fit.bic is not None
        and fewest_items(fit) >= FEWEST_ITEMS * (count > 1)
        and (largest_correlation(fit) or 0.0) <= MOST_CORRELATION
    }
    return min(distinct, key=distinct.__getitem__, default=min(fits))
