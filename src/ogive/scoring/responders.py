"""responders.csv: the share of each group whose θ changed by a meaningful amount.

A share is the mean of the persons' posterior probabilities, so it is free of measurement error and
leans on the normal shape of change only as far as the answers leave a person's change open. Its
error has two uncorrelated parts: that of the share which the mean and variance of change imply, by
the delta method, and that of the probabilities' residuals given those two moments.
"""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri, stdtrit

from ogive.arrays import Floats, Ints
from ogive.compute.statistics import cross_products
from ogive.compute.threads import Workers
from ogive.estimation.estimates import Estimates
from ogive.inference.weighted_totals import variance_of_totals
from ogive.model.population.latent import end_of
from ogive.model.population.shape import log_normal
from ogive.results.columns import axis_labels, numbers, with_error
from ogive.results.fitted_model import Analysis, FittedModel
from ogive.results.lazy_tables import LazyTables
from ogive.scoring.person_probabilities import (
    DIRECTIONS,
    Difference,
    PersonProbabilities,
    wave_pairs,
)
from ogive.scoring.score import own_sample

_BOUNDARY = 1e-5  # a correlation this near 1 has no error, and so neither has the SD of change


def with_person_probabilities(fit: FittedModel, workers: Workers) -> FittedModel:
    """The fit with the columns and the table that --meaningful, or a class at an end, adds."""
    analysis, tables = fit.analysis, fit.tables
    assert analysis is not None
    assert isinstance(tables, LazyTables)
    if analysis.options.meaningful is None and not end_of(analysis.options.latent):
        return fit
    found = PersonProbabilities(own_sample(fit, workers), analysis.options.meaningful)
    tables = tables.with_table("scores", tables["scores"].hstack(found.columns()).clone)
    if found.meaningful is not None and not analysis.identification.standard:
        by_group = range(len(analysis.design.group_axes))
        table = pl.concat(_responders(analysis, found, group, workers) for group in by_group)
        tables = tables.with_table("responders", table.clone)
    return replace(fit, tables=tables)


def _responders(
    analysis: Analysis, found: PersonProbabilities, group: int, workers: Workers
) -> pl.DataFrame:
    """One group's rows: for each pair of waves, those who rose and then those who fell."""
    design, estimates, size = analysis.design, analysis.estimates, found.meaningful
    assert size is not None
    (outside, change), persons = found.posteriors[group], design.group_persons[group]
    pair = np.arange(change.mean.shape[1]).repeat(len(DIRECTIONS))
    first, later = (axes[pair] for axes in wave_pairs(design, group))
    sign = np.resize([*DIRECTIONS.values()], len(pair))
    weight = design.responses.weight_or_ones[persons] * outside

    share, residuals = np.empty(len(pair)), np.empty((len(persons), len(pair)))
    for row, at in enumerate(pair.tolist()):
        own = Difference(*(each[:, at] for each in change))
        chance = own.beyond(size, sign[row])
        moments = np.c_[np.ones(len(chance)), own.mean, own.mean**2 + own.sd**2]
        sums = cross_products(workers, weight[:, None] * moments, np.c_[moments, chance])
        fitted = moments @ np.linalg.lstsq(sums[:, :-1], sums[:, -1])[0]
        share[row], residuals[:, row] = sums[0, -1] / sums[0, 0], (chance - fitted) / sums[0, 0]
    if (unknown := estimates.groups[group].undetermined) is not None:
        share[unknown[first, later]] = np.nan

    centre = ndtri(share.clip(1e-15, 1 - 1e-15))
    density = np.exp(log_normal(centre, 1.0))
    error = np.sqrt(
        density**2 * _variance_of_probit(estimates, group, first, later, sign * size)
        + variance_of_totals(design.responses, persons, weight[:, None] * residuals, workers)
    )
    margin = stdtrit(estimates.degrees_of_freedom, 0.975) * error / density
    start = design.group_axes[group].start
    label, dimension, wave = axis_labels(design, start + first)
    return pl.DataFrame(
        [
            label,
            dimension,
            wave.alias("from_wave"),
            axis_labels(design, start + later)[2].alias("to_wave"),
            pl.Series("direction", [*DIRECTIONS] * change.mean.shape[1], pl.String),
            *with_error("share", share, error),
            numbers("low", ndtr(centre - margin)),
            numbers("high", ndtr(centre + margin)),
        ]
    )


def _variance_of_probit(
    estimates: Estimates, group: int, first: Ints, later: Ints, threshold: Floats
) -> Floats:
    """The sampling variance of (mean change − threshold) / the SD of change, for each row."""
    if estimates.covariance is None:
        return np.full(len(first), np.nan)
    own, count = estimates.groups[group], len(estimates.groups[group].mean)
    spread = own.covariance.diagonal()
    variance = spread[first] + spread[later] - 2 * own.covariance[first, later]
    perfect = (1 - _BOUNDARY) * np.sqrt(spread[first] * spread[later])
    variance = np.where(own.covariance[first, later] < perfect, variance, np.nan)
    by_mean = variance**-0.5
    by_variance = -(own.mean[later] - own.mean[first] - threshold) * by_mean**3 / 2
    # A group's rows are its means, and then the lower triangle of its covariance.
    lower = [
        count + i * (i + 1) // 2 + j for i, j in ((first, first), (later, later), (later, first))
    ]
    rows = sum(sum(each.rows.values()) for each in estimates.groups[:group]) + np.array(
        [first, later, *lower]
    )
    slopes = np.array([-by_mean, by_mean, by_variance, by_variance, -2 * by_variance])
    covariance = estimates.covariance.groups[rows[:, None], rows]
    return np.asarray(np.einsum("ik,ijk,jk->k", slopes, covariance, slopes))
