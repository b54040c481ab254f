"""The options --regress, --condition and --time: each group's covariates, checked before a fit."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.statistics import count_true
from ogive.compute.threads import ALONE, Workers
from ogive.data.covariates.formula import parse_formula
from ogive.data.covariates.selection import named_terms
from ogive.data.covariates.terms import TermCoding, answered_visits, learn_coding, term_values
from ogive.data.shards import marked_anywhere
from ogive.errors import InputError, listing
from ogive.findings import Finding
from ogive.model.baselines import equal_groups, terms_after_baseline
from ogive.model.condition import with_background
from ogive.model.covariate_gaps import blank_counts, fitted_gaps, gap_notes, refuse_gaps_of_schools
from ogive.model.design import Design, Regressors
from ogive.model.estimable import MOST_COEFFICIENTS, estimable
from ogive.model.identification import Identification
from ogive.model.population.covariates import Covariates
from ogive.model.population.gaps import GapModel
from ogive.model.population.known_regression import KnownRegression
from ogive.model.population.normal_gaps import moments_with_gaps
from ogive.model.real_time import group_visits, visit_terms, with_start
from ogive.options import Options


def with_regressors(
    design: Design, fixed: Identification, options: Options, workers: Workers = ALONE
) -> tuple[Design, Identification]:
    """The design with any covariates, and the identification with any equal baselines."""
    responses, formula = design.responses, parse_formula(options.regress, options.time)
    coding = learn_coding(formula, options.time, responses, workers) if formula else None
    places = len(design.axis_group) if options.time is None else len(design.scale_axes)
    coding, notes = with_background(design, coding, places, options, workers)
    later = terms_after_baseline(design, coding, options)
    fixed = equal_groups(design, fixed, coding, options)
    if coding is None:
        return design, fixed
    common = named_terms(options.common, coding.terms, "--common") if options.common else ()
    blank = blank_counts(coding, responses, workers)
    refuse_gaps_of_schools(blank, responses)
    coding = replace(coding, common=tuple(common), after_baseline=later, blank=tuple(blank))
    if len(coding.terms) * places > MOST_COEFFICIENTS:
        raise InputError(
            f"--regress has {len(coding.terms)} terms in each of {places} waves, scales "
            f"and groups; the limit is {MOST_COEFFICIENTS:,} coefficients. Use fewer terms."
        )
    values = term_values(coding, responses)
    if options.time is not None:
        _check_times(values[..., -1], options.time, design, workers)
        reference = int(design.axis_group[fixed.reference[fixed.reference >= 0][0]])
        coding = with_start(coding, design, reference, workers)
        values = visit_terms(coding, responses)[0][..., 1:-1]
    kept = estimable(design, coding, values, workers)
    notes += [*_constant_terms(design, coding, kept), *gap_notes(blank, responses)]
    notes += _under_real_time(coding) if options.time else ()
    kept &= ~design.specific_axes[:, None]  # a specific factor has mean 0 for everybody
    if options.time is not None:
        visits = group_visits(design, coding, kept, workers)
        regressors = Regressors(coding, (None,) * len(visits), visits)
    else:
        groups = [
            _group(design, coding, values, persons, axes, kept[axes], workers)
            if axes.stop > axes.start
            else None
            for persons, axes in zip(design.group_persons, design.group_axes, strict=True)
        ]
        regressors = Regressors(coding, tuple(groups))
    responses = replace(responses, findings=(*notes, *responses.findings))
    return replace(design, responses=responses, regressors=regressors), fixed


def _constant_terms(design: Design, coding: TermCoding, kept: Flags) -> Iterator[Finding]:
    """Say where a term has no coefficient, unless that was asked for, or refuse if it has none."""
    real_time, responses = coding.start is not None, design.responses
    place = design.scale_name if real_time else design.axis_name
    for term, own in zip(coding.terms, kept.T, strict=True):
        timed = any(f.column.casefold() == str(coding.time).casefold() for f in term.factors)
        asked = (term.name in coding.after_baseline) & (
            not timed if real_time else design.axis_wave == 0
        )
        if term.background or not (lacking := np.flatnonzero(~(own | asked)).tolist()):
            continue
        if own.any():
            where = listing(dict.fromkeys(map(place, lacking)))
            text = f"{term.name} does not vary, and has no coefficient, in {where}."
        elif term.name in coding.common and not real_time and len(responses.waves) > 1:
            text = f"{term.name} has no coefficient, since the waves' own means take it up."
        else:
            roles = {"wave": () if real_time else responses.waves, "group": responses.groups}
            within = " and ".join(role for role, labels in roles.items() if len(labels) > 1)
            raise InputError(
                f"{term.name} is the same for everybody{f' within each {within}' * bool(within)}, "
                "so it has no effect to estimate. Leave it out of --regress."
            )
        yield Finding.note("constant_term", text, [term.name])


def _under_real_time(coding: TermCoding) -> Iterator[Finding]:
    if coding.common:
        yield Finding.note("idle_option", "--common changes nothing: under --time all terms are.")
    if coding.after_baseline and coding.start:
        yield Finding.note(
            "equal_baselines",
            f"The arms are equal at {coding.time} = {coding.start:.4g}, the mean of the first "
            "visits, so their terms count time from there.",
        )
    time = str(coding.time).casefold()
    if changing := [c for c in coding.columns if c not in coding.fixed and c.casefold() != time]:
        yield Finding.note(
            "changing_covariates",
            f"Mean paths and slopes hold {listing(changing)} as at each person's first visit.",
            changing,
        )


def _variables(
    design: Design, values: Floats, persons: Ints, axes: slice, variable: Ints
) -> Floats:
    """From (persons, waves, terms) to a group's (n, D), given each axis's variables (T, terms)."""
    axis, term = np.unravel_index(np.unique(variable, return_index=True)[1], variable.shape)
    return np.asarray(values[persons][:, design.axis_wave[axes][axis], term])


def _blank(design: Design, own: Covariates, persons: Ints, axes: slice, workers: Workers) -> Flags:
    """(D,) the variables that somebody lacks in a wave that they answered, where they count."""
    blank, lacks = np.zeros(own.values.shape[1], bool), np.isnan(own.values)
    if lacks.any():
        answered = answered_visits(design.responses)[persons]
        for wave, variables, kept in zip(
            design.axis_wave[axes], own.variable, own.kept, strict=True
        ):
            blank[variables[kept]] |= lacks[np.ix_(answered[:, wave], variables[kept])].any(axis=0)
    return marked_anywhere(workers, blank)


def known_covariates(
    design: Design,
    saved: KnownRegression,
    values: Floats,
    persons: Ints,
    axes: slice,
    workers: Workers,
) -> Covariates:
    """A group's persons in a fit's population, from all terms (persons, waves, terms)."""
    own = saved.covariates(_variables(design, values, persons, axes, np.array(saved.variable)))
    if not _blank(design, own, persons, axes, workers).any():
        return own
    return replace(own, gaps=GapModel(own.values, own.mean, own.covariance))


def _group(
    design: Design,
    coding: TermCoding,
    values: Floats,
    persons: Ints,
    axes: slice,
    kept: Flags,
    workers: Workers,
) -> Covariates:
    names, waves = np.array([term.name for term in coding.terms]), design.axis_wave[axes]
    key = np.arange(len(names)) * len(design.responses.waves) + waves[:, None] * coding.changing
    variable = np.unique(key, return_inverse=True)[1].reshape(key.shape)
    own = _variables(design, values, persons, axes, variable)
    weight, common = design.responses.weight_or_ones[persons], np.isin(names, coding.common)
    moments = moments_with_gaps(own, weight, workers)
    covariates = Covariates(own, *moments, variable, kept, common=common)
    # Common terms need not be told apart within one wave, but each must be known to somebody.
    together = [
        (variables[chosen].tolist(), names[chosen].tolist())
        for variables, has in zip(variable, kept, strict=True)
        for chosen in (has & ~common, *np.diag(has)[has & common])
    ]
    blank = _blank(design, covariates, persons, axes, workers)
    return replace(covariates, gaps=fitted_gaps(own, moments, blank, weight, together, workers))


def _check_times(times: Floats, name: str, design: Design, workers: Workers) -> None:
    latest = np.fmax.accumulate(times, axis=1)
    if (fell := times < latest).any():
        person, wave = np.argwhere(fell)[0].tolist()
        raise InputError(
            f"--time {name} falls from {latest[person, wave]:g} to {times[person, wave]:g} for "
            f"person {design.responses.persons[person]} in wave {design.responses.waves[wave]}. "
            "Correct it, or put the waves in order with --waves."
        )
    if not count_true(workers, times[:, 1:] > latest[:, :-1]):
        raise InputError(
            f"--time {name} never changes within a person. Give each visit its own time or age."
        )
