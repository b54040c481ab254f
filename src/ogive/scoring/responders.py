"""responders.csv: the share of each group whose θ changed by a meaningful amount.

A share is the mean of the persons' posterior probabilities, so it is free of measurement error and
leans on the normal shape of change only as far as the answers leave a person's change open.

Under real time no two persons' visits need span the same time, so a share is the one that those two
moments imply for a normal change, from the start to a visit's mean time.
"""

from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri, stdtrit

from ogive.arrays import Floats, Ints
from ogive.compute.threads import Workers
from ogive.estimation.estimates import Estimates, GroupEstimates
from ogive.inference.weighted_totals import variance_of_totals
from ogive.model.design import Design
from ogive.model.population.latent import end_of
from ogive.model.population.shape import log_normal
from ogive.results.columns import axis_labels, numbers, with_error
from ogive.results.fitted_model import Analysis, FittedModel
from ogive.results.lazy_tables import LazyTables
from ogive.results.reporting_scale import change_in_theta, far_change
from ogive.results.visit_scores import changes_at_visits
from ogive.scoring.item_error import as_fitted
from ogive.scoring.person_probabilities import (
    DIRECTIONS,
    Difference,
    PersonProbabilities,
    wave_pairs,
)
from ogive.scoring.score import own_sample
from ogive.scoring.share_errors import implied_variance, shares_and_residuals, wave_weight

_BOUNDARY = 1e-5  # a correlation this near 1 has no error, and so neither has the SD of change


def with_person_probabilities(fit: FittedModel, workers: Workers) -> FittedModel:
    """The fit with the columns and the table that --meaningful, or a class at an end, adds."""
    analysis, tables = fit.analysis, fit.tables
    assert analysis is not None
    assert isinstance(tables, LazyTables)
    if analysis.options.meaningful is None and not end_of(analysis.options.latent):
        return fit
    size = change_in_theta(fit.calibration, analysis.options.meaningful)
    found = PersonProbabilities(as_fitted(own_sample(fit, workers)), size)
    columns = pl.DataFrame(found.columns())
    if analysis.design.has_real_time and columns.width:
        columns = changes_at_visits(analysis.design, columns)
    tables = tables.with_table("scores", tables["scores"].hstack(columns).clone)
    if found.meaningful is not None and not analysis.identification.standard:
        by_group = range(len(analysis.design.group_axes))
        table = pl.concat(_responders(analysis, found, group, workers) for group in by_group)
        tables = tables.with_table("responders", table.clone)
    findings = *fit.facts.findings, *far_change(fit.calibration, analysis.options.meaningful)
    return replace(fit, tables=tables, facts=replace(fit.facts, findings=findings))


def _responders(
    analysis: Analysis, found: PersonProbabilities, group: int, workers: Workers
) -> pl.DataFrame:
    """One group's rows: for each pair of waves, those who rose and then those who fell."""
    design, estimates = analysis.design, analysis.estimates
    size = found.sizes(group).repeat(len(DIRECTIONS))
    first, later = (axes.repeat(len(DIRECTIONS)) for axes in wave_pairs(design, group))
    own, sign = estimates.groups[group], np.resize([*DIRECTIONS.values()], len(first))
    if design.has_real_time:
        change = own.mean[later] - own.mean[first]
        share = ndtr((sign * change - size) / np.sqrt(_change_variance(own, first, later)))
        left = np.zeros(len(share))
    else:
        share, left = _posterior_shares(design, found, group, workers)
    if own.undetermined is not None:
        share[own.undetermined[first, later]] = np.nan

    centre = ndtri(share.clip(1e-15, 1 - 1e-15))
    density = np.exp(log_normal(centre, 1.0))
    variance, degrees = _variance_of_probit(estimates, group, first, later, sign * size)
    error = np.sqrt(density**2 * variance + left)
    margin = stdtrit(degrees, 0.975) * error / density
    times = np.zeros(len(own.mean)) if own.visits is None else own.visits.times
    ends = {"from_time": times[first], "to_time": times[later]} if design.has_real_time else {}
    start = design.group_axes[group].start
    label, dimension, wave = axis_labels(design, start + first)
    return pl.DataFrame(
        [
            label,
            dimension,
            wave.alias("from_wave"),
            axis_labels(design, start + later)[2].alias("to_wave"),
            pl.Series("direction", np.resize([*DIRECTIONS], len(first)).tolist(), pl.String),
            *with_error("share", share, error),
            numbers("low", ndtr(centre - margin)),
            numbers("high", ndtr(centre + margin)),
            *(numbers(name, values) for name, values in ends.items()),
        ]
    )


def _posterior_shares(
    design: Design, found: PersonProbabilities, group: int, workers: Workers
) -> tuple[Floats, Floats]:
    """For each row, the mean probability, and the variance of its residual given the moments."""
    (outside, change), persons = found.posteriors[group], design.group_persons[group]
    waves = design.axis_wave[design.group_axes[group]][wave_pairs(design, group)[1]]
    rows, size = list(product(enumerate(waves.tolist()), DIRECTIONS.values())), found.sizes(group)
    share, residuals = np.empty(len(rows)), np.empty((len(persons), len(rows)))
    for row, ((at, wave), sign) in enumerate(rows):
        own = Difference(*(each[:, at] for each in change))
        share[[row]], residuals[:, [row]] = shares_and_residuals(
            own.beyond(size[at], sign)[:, None],
            [own.mean, own.mean**2 + own.sd**2],
            wave_weight(design, group, wave) * outside,
            workers,
        )
    return share, variance_of_totals(design.responses, persons, residuals, workers)


def _change_variance(own: GroupEstimates, first: Ints, later: Ints) -> Floats:
    spread = own.covariance.diagonal()
    return np.asarray(spread[first] + spread[later] - 2 * own.covariance[first, later])


def _variance_of_probit(
    estimates: Estimates, group: int, first: Ints, later: Ints, threshold: Floats
) -> tuple[Floats, Floats | float]:
    """For each row, the sampling variance of (mean change − threshold) / the SD of change, and its
    degrees of freedom."""
    own, count = estimates.groups[group], len(estimates.groups[group].mean)
    perfect = (1 - _BOUNDARY) * np.sqrt(own.covariance[first, first] * own.covariance[later, later])
    variance = _change_variance(own, first, later)
    by_mean = np.where(own.covariance[first, later] < perfect, variance, np.nan) ** -0.5
    by_variance = -(own.mean[later] - own.mean[first] - threshold) * by_mean**3 / 2
    terms = [(first, -by_mean), (later, by_mean)]
    if own.visits:  # a group's last rows are the variances of change
        terms.append((sum(own.rows.values()) - count + later, by_variance))
    else:  # its means are followed by the lower triangle of its covariance
        for i, j, times in ((first, first, 1), (later, later, 1), (later, first, -2)):
            terms.append((count + i * (i + 1) // 2 + j, times * by_variance))
    return implied_variance(estimates, group, terms)
