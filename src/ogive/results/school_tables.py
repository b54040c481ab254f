"""variance.csv and unit_scores.csv, the tables of --nested."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.special import chdtri, stdtrit

from ogive.arrays import Floats, Ints
from ogive.estimation.estimates import Estimates, GroupEstimates
from ogive.inference.delta_method import root
from ogive.model.design import Design
from ogive.model.population.nested import LEAST_SD
from ogive.model.schools import between_freedom, pupil_counts
from ogive.results.columns import axis_labels, numbers, plain, with_error


def _changes(design: Design, axes: slice) -> Floats:
    """(T, T) a row for each axis less its scale's first wave."""
    scale = design.axis_dimension[axes]
    return np.eye(len(scale)) - np.eye(len(scale))[np.searchsorted(scale, scale)]


def _sampling(estimates: Estimates) -> Iterator[Floats]:
    """For each group, the sampling covariance of its rows for the two levels."""
    first = 0
    for group in estimates.groups:
        for kind, count in group.rows.items():
            own = slice(first, first := first + count)
            if kind == "levels" and estimates.covariance:
                yield estimates.covariance.groups[own, own]
            elif kind == "levels":
                yield np.full((count, count), np.nan)


def variance_table(design: Design, estimates: Estimates) -> pl.DataFrame:
    """A row for each level and axis: its SD and share, and those of change since the first wave."""
    assert design.responses.schools is not None
    counts, freedom, parts = pupil_counts(design), between_freedom(design), []
    sources = pl.Series("source", [design.responses.schools.name, "person"])
    for group, axes, answered, sampling in zip(
        estimates.groups, design.group_axes, counts, _sampling(estimates), strict=True
    ):
        if group.schools is None:
            continue
        size, schools = len(group.mean), (answered > 0).sum(axis=0)
        within = (answered.sum(axis=0) - schools).clip(1)
        sizes = np.array([schools, within]), np.array([freedom[axes], within])
        own = np.tile(np.arange(axes.start, axes.stop), 2)
        columns = [sources.gather(np.arange(2).repeat(size)), *axis_labels(design, own)]
        columns += _split(group, np.eye(size), sampling, *sizes)
        if len(design.responses.waves) > 1:
            changes = _split(group, _changes(design, axes), sampling, *sizes)
            columns += [column.alias(f"change_{column.name}") for column in changes]
        parts.append(pl.DataFrame(columns).filter(~design.specific_axes[own]))
    return pl.concat(parts)


def _split(
    group: GroupEstimates, contrasts: Floats, sampling: Floats, units: Ints, freedom: Ints
) -> list[pl.Series]:
    """Columns for these combinations (T, T) of the axes: the schools' rows, then the persons'.

    `units` and `freedom` are (2, T).
    """
    assert group.schools is not None
    loadings, (row, column) = group.schools.loadings, np.tril_indices(len(contrasts))
    products = contrasts[:, row] * contrasts[:, column] * (1 + (row != column))
    levels = np.array([loadings @ loadings.T, group.schools.within])
    variance = (levels[:, row, column] @ products.T).clip(0)
    variance[:, ~products.any(axis=1)] = np.nan
    if group.undetermined is not None:
        variance[1, (products != 0) @ group.undetermined[row, column]] = np.nan
    slopes = np.kron(np.eye(2), products).reshape(2, len(products), -1)  # in the rows
    flat = variance < LEAST_SD**2
    variance[flat] = 0.0

    def error(slopes: Floats, unknown: np.ndarray) -> Floats:
        return np.where(unknown, np.nan, root(((slopes @ sampling) * slopes).sum(axis=2)))

    total = variance.sum(axis=0).clip(LEAST_SD**2)
    share, sd = variance / total, np.sqrt(variance)
    of_share = (slopes - share[..., None] * slopes.sum(axis=0)) / total[:, None]
    of_variance = error(slopes, flat | np.isnan(variance))
    of_sd = of_variance / (2 * sd.clip(LEAST_SD))
    # A variance is a mean square, which is χ² and divided by the units, less a known amount of
    # noise. Near 0 its error shrinks with it, and the SD's own gives the upper limit.
    mean_square = of_variance * np.sqrt(units / 2)
    low, high = (
        np.sqrt((variance + mean_square * (units / chdtri(freedom, tail) - 1)).clip(0))
        for tail in (0.025, 0.975)
    )
    return [
        *with_error("sd", sd.ravel(), of_sd.ravel()),
        numbers("low", low.ravel()),
        numbers("high", np.maximum(high, sd + stdtrit(freedom, 0.975) * of_sd).ravel()),
        *with_error("share", share.ravel(), error(of_share, flat.any(axis=0)).ravel()),
    ]


def unit_table(design: Design, estimates: Estimates) -> pl.DataFrame:
    """A row for each school and axis: the posterior mean and SD of its effect and its change."""
    assert design.responses.schools is not None
    labels, parts = plain(design.responses.schools.labels), []
    for group, axes, counts in zip(
        estimates.groups, design.group_axes, pupil_counts(design), strict=True
    ):
        if (own := group.schools) is None:
            continue
        school, axis = own.schools.repeat(len(group.mean)), np.arange(axes.start, axes.stop)
        axis = np.tile(axis, len(own.schools))
        columns = [
            pl.Series("order", school),
            labels.gather(school).alias("unit"),
            *axis_labels(design, axis),
            pl.Series("n", counts[own.schools].ravel(), pl.Int64),
        ]
        combinations = {"effect": np.eye(len(group.mean)), "change": _changes(design, axes)}
        for name in ("effect", "change")[: len(design.responses.waves)]:
            loadings = combinations[name] @ own.loadings
            loadings[np.linalg.norm(loadings, axis=1) < LEAST_SD] = 0.0
            loadings[~combinations[name].any(axis=1)] = np.nan
            error = np.sqrt(np.einsum("tk,jkl,tl->jt", loadings, own.covariance, loadings))
            columns += with_error(name, (own.mean @ loadings.T).ravel(), error.ravel())
        parts.append(pl.DataFrame(columns).filter(~design.specific_axes[axis]))
    return pl.concat(parts).sort("order", maintain_order=True).drop("order")
