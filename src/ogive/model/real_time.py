"""The option --time: each group's visits, and the population that they are given."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.statistics import column_sums
from ogive.compute.threads import Workers
from ogive.data.covariates.terms import TermCoding, answered_visits, term_values
from ogive.data.responses import Responses
from ogive.data.shards import anywhere, marked_anywhere
from ogive.errors import InputError
from ogive.model.covariate_gaps import fitted_gaps
from ogive.model.design import Design
from ogive.model.identification import Identification
from ogive.model.population.gaps import GapModel
from ogive.model.population.growth_terms import FEWEST_FOR_SLOPE, GrowthTerms
from ogive.model.population.known_regression import KnownRegression
from ogive.model.population.latent import Latent
from ogive.model.population.normal_gaps import moments_with_gaps
from ogive.model.population.random_growth import RandomGrowth
from ogive.model.population.visits import Moments, Visits, moments_of


def factors_in(coding: TermCoding, column: str | None, values: Floats) -> Floats:
    """(..., Q) for 1 and then each term, the product of its factors in one column."""
    products = np.ones((*values.shape, 1 + len(coding.terms)))
    for at, term in enumerate(coding.terms, 1):
        for factor in term.factors:
            if factor.column.casefold() == str(column).casefold():
                products[..., at] *= factor.of(values, coding.levels)
    return products


def in_time(coding: TermCoding, times: Floats) -> Floats:
    """(..., Q) the factors in time. A term without an effect at baseline counts from the start."""
    later = [False, *(term.name in coding.after_baseline for term in coding.terms)]
    at_start = factors_in(coding, coding.time, np.array(coding.start))
    return factors_in(coding, coding.time, times) - later * at_start


def other_factors(coding: TermCoding, responses: Responses, *left_out: str) -> Floats:
    """(persons, waves, Q + 1) the terms without their factors in time or these, then the time."""
    names = {name.casefold() for name in (str(coding.time), *left_out)}
    terms = tuple(
        replace(term, factors=tuple(f for f in term.factors if f.column.casefold() not in names))
        for term in coding.terms
    )
    values = term_values(replace(coding, terms=terms), responses)
    return np.pad(values, [(0, 0), (0, 0), (1, 0)], constant_values=1.0)


def at_first_visit(values: Floats, answered: Flags) -> Floats:
    """(persons, k) of values (persons, waves, k): the first with answers, or else with no NaN."""
    rank = 2 * answered + ~np.isnan(values).any(axis=2)
    return np.asarray(values[np.arange(len(values)), rank.argmax(axis=1)])


def with_start(coding: TermCoding, design: Design, group: int, workers: Workers) -> TermCoding:
    """The start is the mean time of this group's first visits."""
    if any(name.casefold() == str(coding.time).casefold() for name in coding.levels):
        raise InputError(
            f"--time {coding.time} is a quantity, and cannot be categories in --regress too. For a "
            f"curved path write bs({coding.time}, 3); for fixed occasions use --wave instead."
        )
    responses, answered = design.responses, answered_visits(design.responses)
    times, weight = term_values(replace(coding, terms=()), responses), responses.weight_or_ones
    firsts = weight * answered.any(axis=1) * (responses.group == group)
    [start] = moments_of(at_first_visit(times, answered), firsts, workers).mean
    own = times[answered][:, 0]
    rows = np.c_[factors_in(coding, coding.time, own), own]
    products = moments_of(rows, (answered * weight[:, None])[answered], workers).covariance[-1]
    trends = products[1:-1] / products[-1]
    return replace(coding, start=float(start), trends=tuple(trends.tolist()))


def visit_terms(coding: TermCoding, responses: Responses) -> tuple[Floats, Floats]:
    """(persons, waves, Q + 1) the terms and then the time, and the same as other_factors."""
    term_values(coding, responses)  # refuses a term that is not finite, by its name
    others = other_factors(coding, responses)
    values = others.copy()
    values[..., :-1] *= in_time(coding, others[..., -1])
    return values, others


def group_visits(
    design: Design,
    coding: TermCoding,
    kept: Flags | None,
    workers: Workers,
    saved: Sequence[KnownRegression | None] = (),
) -> tuple[Visits | None, ...]:
    """`kept` (axes, terms) have coefficients. Without it all do, and any gaps are filled under each
    group's `saved` moments."""
    responses, groups = design.responses, list[Visits | None]()
    (values, others), answered = visit_terms(coding, responses), answered_visits(responses)
    at_start = in_time(coding, np.array(coding.start))
    variables, terms = _variables(coding, others, answered), len(at_start)
    kept = np.ones((len(design.axis_group), len(coding.terms)), bool) if kept is None else kept
    values[..., -1] -= coding.start or 0.0
    for group, (persons, axes) in enumerate(
        zip(design.group_persons, design.group_axes, strict=True)
    ):
        if axes.start == axes.stop:
            groups.append(None)
            continue
        waves, wave = np.unique(design.axis_wave[axes], return_inverse=True)
        _, first, scale = np.unique(design.axis_dimension[axes], True, True)
        own, came = values[persons][:, waves], answered[persons][:, waves]
        weight, static = responses.weight_or_ones[persons], variables[persons]
        counted, factors = weight * came.any(axis=1), None
        blank = marked_anywhere(workers, np.isnan(static[came.any(axis=1)]).sum(axis=0) > 0)
        if saved:
            # A row with a time and no answers gets a prediction, whatever else it lacks.
            lacking = np.isnan(static[~np.isnan(static[:, terms]), :terms]).any()
            gaps = _saved_gaps(static, saved[group], blank.any(), anywhere(workers, lacking))
        else:
            gaps = _fitted_gaps(coding, static, blank, weight, kept[axes].sum(axis=0) > 0, workers)
        if gaps:
            static = gaps.mean + gaps.start.centred
            factors = np.nan_to_num(in_time(coding, others[persons][:, waves, -1]))
            filled = np.isnan(own[..., :-1]) & ~np.isnan(own[..., -1:])
            filled &= ~np.r_[False, coding.changing]
            own[..., :-1] = np.where(filled, factors * static[:, None, :terms], own[..., :-1])
            moments = Moments(
                column_sums(workers, counted)[0], gaps.mean, gaps.factor @ gaps.factor.T
            )
        else:
            moments = moments_of(static, counted, workers)
        known = np.asarray(~np.isnan(own).any(axis=2))
        by_wave = _by_wave(own, came * weight[:, None], workers)
        squares = by_wave.mean[:, -1] ** 2 + by_wave.covariance[:, -1, -1]
        span = float(np.sqrt(squares @ by_wave.weight / max(by_wave.weight.sum(), 1e-300))) or 1.0
        units = np.append(np.ones(len(at_start)), span)
        own = np.where(known[..., None], own, by_wave.mean) / units
        by_wave = Moments(
            by_wave.weight, by_wave.mean / units, by_wave.covariance / np.outer(units, units)
        )
        groups.append(
            Visits(
                wave, scale, np.pad(kept[axes][first], [(0, 0), (1, 0)], constant_values=True),
                own[..., :-1].copy(), own[..., -1].copy(), span, known,
                by_wave, np.where(np.isnan(static), moments.mean, static)[:, :terms],
                counted, moments, at_start, gaps, factors,
            )
        )  # fmt: skip
    return tuple(groups)


def _variables(coding: TermCoding, others: Floats, answered: Flags) -> Floats:
    """(persons, D) the static factors, and what else predicts a gap: the time of the first visit,
    and the mean over visits of the factors that change."""
    changing = np.where(answered[..., None], others[..., 1:-1][..., coding.changing], 0.0)
    counts = np.where(answered.any(axis=1), answered.sum(axis=1), np.nan)
    return np.asarray(
        np.c_[at_first_visit(others, answered), changing.sum(axis=1) / counts[:, None]]
    )


def _fitted_gaps(
    coding: TermCoding, values: Floats, blank: Flags, weight: Floats, kept: Flags, workers: Workers
) -> GapModel | None:
    if not blank.any():
        return None
    time = str(coding.time).casefold()
    plain = {
        at: term.name
        for at, term in enumerate(coding.terms, 1)
        if kept[at - 1] and not coding.changing[at - 1]
        if all(factor.column.casefold() != time for factor in term.factors)
    }
    moments = moments_with_gaps(values, weight, workers)
    return fitted_gaps(values, moments, blank, weight, [([*plain], [*plain.values()])], workers)


def _saved_gaps(
    values: Floats, saved: KnownRegression | None, needed: object, wanted: bool
) -> GapModel | None:
    if saved and saved.static_mean and (needed or wanted):
        return GapModel(values, np.array(saved.static_mean), np.array(saved.static_covariance))
    if needed:
        raise InputError(
            "A covariate is blank, and this fit was saved without the moments that would fill it. "
            "Fit again, or use --method wle."
        )
    return None


def _by_wave(values: Floats, weight: Floats, workers: Workers) -> Moments:
    """A visit at which nobody answered, as in data to be scored, takes the mean of all visits."""
    own = moments_of(values.swapaxes(0, 1), weight.T, workers)
    overall = own.weight @ own.mean / max(own.weight.sum(), 1e-300)
    overall[0] = 1.0
    return replace(own, mean=np.where(own.weight[:, None] > 0, own.mean, overall))


def random_growth(
    design: Design, group: int, fixed: Identification, latent: Latent | None, estimated: bool
) -> RandomGrowth | None:
    """The group's population under real time. Unless it is `estimated`, it has every term."""
    if (visits := design.visits(group)) is None:
        return None
    axes = design.group_axes[group]
    first: Ints = axes.start + np.searchsorted(visits.scale, np.arange(len(visits.kept)))
    labels = [design.responses.dimensions[scale] for scale in design.axis_dimension[first]]
    waves = np.bincount(visits.scale) + (0 if estimated else FEWEST_FOR_SLOPE)
    block = None if fixed.block is None else fixed.block[first]
    terms = GrowthTerms(labels, fixed.unit_sd[first], waves, block)
    return RandomGrowth(visits, terms, fixed.zero_mean[first], fixed.unit_sd[first], latent)
