"""Where, and for whom, the mean path is reported under real time."""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats
from ogive.compute.statistics import column_maxima
from ogive.compute.threads import Workers
from ogive.data.covariates.formula import level_text
from ogive.data.covariates.terms import TermCoding, answered_visits
from ogive.data.shards import distinct
from ogive.model.design import Design
from ogive.model.population.visits import moments_of
from ogive.model.real_time import at_first_visit, factors_in, other_factors

_STEPS = 20  # along a path, at least
_MOST_LEVELS = 12


@dataclass(frozen=True, eq=False)
class Subgroups:
    """A group as it would be at each level of one covariate, with the others as they are."""

    labels: list[str | None]  # None is the group as it is
    factors: Floats  # (levels, Q) each term's factors in that covariate
    static: Floats  # (n, Q) those in the other covariates
    mean: Floats  # (Q,)
    follows: Floats  # (Q, Q) for each column with gaps, 1 at the term whose static factors it is


@dataclass(frozen=True, eq=False)
class PathDesign:
    """Of one group."""

    visit_times: Floats  # (waves,) the start, and then each visit's mean time in all groups
    times: Floats  # round values within the range of the group's own
    subgroups: list[Subgroups]


def path_designs(design: Design, coding: TermCoding, workers: Workers) -> list[PathDesign | None]:
    responses, answered = design.responses, answered_visits(design.responses)
    times = other_factors(coding, responses)[..., -1]
    weight = answered * responses.weight_or_ones[:, None]
    pooled = moments_of(times.T[..., None], weight.T, workers)
    visit_times = np.where(pooled.weight > 0, pooled.mean[:, 0], coding.start or 0.0)
    visit_times[np.argmax(pooled.weight > 0)] = coding.start
    splits = [
        (labels, factors_in(coding, name, values), other_factors(coding, responses, name), follows)
        for name, (labels, values) in _splits(design, coding, workers).items()
        if (follows := _follows(coding, name)) is not None
    ]
    found = list[PathDesign | None]()
    for group, persons in enumerate(design.group_persons):
        if (visits := design.visits(group)) is None:
            found.append(None)
            continue
        whole = np.ones((1, visits.static.shape[1]))
        itself = np.eye(whole.size)
        subgroups = [Subgroups([None], whole, visits.static, visits.of_static.mean, itself)]
        for labels, factors, others, follows in splits:
            static = np.nan_to_num(at_first_visit(others, answered)[persons, :-1])
            static = np.where(follows.any(axis=0), visits.static @ follows, static)
            mean = moments_of(static, visits.weight, workers).mean
            subgroups.append(Subgroups(labels, factors, static, mean, follows))
        own = times[persons][answered[persons]]
        last, first = column_maxima(workers, np.c_[own, -own]) * [1, -1]
        found.append(PathDesign(visit_times, _round_times(first, last), subgroups))
    return found


def _follows(coding: TermCoding, name: str) -> Floats | None:
    """None if, without this covariate, a term with gaps is one that the formula does not model."""
    time = str(coding.time).casefold()
    static = [{f for f in term.factors if f.column.casefold() != time} for term in coding.terms]
    follows = np.zeros((1 + len(static),) * 2)
    for at, factors in enumerate(static):
        rest = {factor for factor in factors if factor.column != name}
        if any(factor.column in coding.blank for factor in rest):
            if rest not in static:
                return None
            follows[1 + static.index(rest), 1 + at] = 1.0
    return follows


def _splits(
    design: Design, coding: TermCoding, workers: Workers
) -> dict[str, tuple[list[str | None], Floats]]:
    """The labels and values of each person-level covariate of few values that meets time."""
    found = {}
    for name in coding.fixed:
        terms = ({factor.column.casefold() for factor in term.factors} for term in coding.terms)
        if not any({name.casefold(), str(coding.time).casefold()} <= own for own in terms):
            continue
        if name in coding.levels:
            levels, values = coding.levels[name], np.arange(len(coding.levels[name]), dtype=float)
        else:
            column = design.responses.covariates[name].drop_nulls().cast(float)
            values = distinct(workers, column.unique().sort().head(3)).sort().to_numpy()
            levels = tuple(map(level_text, values.tolist())) if len(values) == 2 else ()
        as_levels = {
            f.level is not None for t in coding.terms for f in t.factors if f.column == name
        }
        if 0 < len(levels) <= _MOST_LEVELS and len(as_levels) == 1:
            found[name] = list[str | None](f"{name} = {level}" for level in levels), values
    return found


def _round_times(first: float, last: float) -> Floats:
    """Multiples of 1, 2 or 5 times a power of 10."""
    if not last > first:
        return np.array([first])
    power = int(np.floor(np.log10((last - first) / _STEPS)))
    step = max(
        k * 10.0**power for k in (1, 2, 5) if k == 1 or k * 10.0**power <= (last - first) / _STEPS
    )
    counts = np.arange(np.ceil(first / step - 1e-9), np.floor(last / step + 1e-9) + 1)
    return np.asarray((counts * step).round(max(-power, 0)) + 0.0)
