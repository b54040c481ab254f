"""The option --time: each group's visits, and the population that they are given."""

from dataclasses import replace

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.threads import Workers
from ogive.data.covariates.terms import TermCoding, term_values
from ogive.data.responses import Responses
from ogive.errors import InputError
from ogive.model.design import Design
from ogive.model.identification import Identification
from ogive.model.population.growth_terms import FEWEST_FOR_SLOPE, GrowthTerms
from ogive.model.population.latent import Latent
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


def answered_visits(responses: Responses) -> Flags:
    """(persons, waves)"""
    answered = np.zeros((len(responses.persons), len(responses.waves)), bool)
    answered[responses.record_person, responses.record_wave] = np.diff(responses.start) > 0
    return answered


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
    design: Design, coding: TermCoding, kept: Flags | None, workers: Workers
) -> tuple[Visits | None, ...]:
    """`kept` (axes, terms) have coefficients. Without it, all do."""
    responses, groups = design.responses, list[Visits | None]()
    (values, others), answered = visit_terms(coding, responses), answered_visits(responses)
    static = at_first_visit(others, answered)[:, :-1]
    at_start = in_time(coding, np.array(coding.start))
    kept = np.ones((len(design.axis_group), len(coding.terms)), bool) if kept is None else kept
    values[..., -1] -= coding.start or 0.0
    for persons, axes in zip(design.group_persons, design.group_axes, strict=True):
        if axes.start == axes.stop:
            groups.append(None)
            continue
        waves, wave = np.unique(design.axis_wave[axes], return_inverse=True)
        _, first, scale = np.unique(design.axis_dimension[axes], True, True)
        own, came = values[persons][:, waves], answered[persons][:, waves]
        weight, known = responses.weight_or_ones[persons], np.asarray(~np.isnan(own).any(axis=2))
        by_wave = _by_wave(own, came * weight[:, None], workers)
        squares = by_wave.mean[:, -1] ** 2 + by_wave.covariance[:, -1, -1]
        span = float(np.sqrt(squares @ by_wave.weight / max(by_wave.weight.sum(), 1e-300))) or 1.0
        units = np.append(np.ones(len(at_start)), span)
        own = np.where(known[..., None], own, by_wave.mean) / units
        by_wave = Moments(
            by_wave.weight, by_wave.mean / units, by_wave.covariance / np.outer(units, units)
        )
        weight = weight * came.any(axis=1)
        of_static = moments_of(static[persons], weight, workers)
        groups.append(
            Visits(
                wave, scale, np.pad(kept[axes][first], [(0, 0), (1, 0)], constant_values=True),
                own[..., :-1].copy(), own[..., -1].copy(), span, known,
                by_wave, np.where(np.isnan(static[persons]), of_static.mean, static[persons]),
                weight, of_static, at_start,
            )
        )  # fmt: skip
    return tuple(groups)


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
