"""The option --nested: which axes have a school effect, and what cannot be estimated."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ogive.arrays import Flags, Ints
from ogive.data.responses import Responses
from ogive.data.tables.schools import Schools
from ogive.errors import InputError, listing
from ogive.findings import Finding
from ogive.model.design import Design
from ogive.model.identification import Identification
from ogive.model.population.nested import TwoLevels
from ogive.model.population.population import Structure

MOST_EFFECTS = 12  # of one school
_FEW_SCHOOLS = 10


def school_effects(design: Design) -> tuple[Flags, ...]:
    """For each group (T, K), the free entries of F. A specific factor has no school effect."""
    if design.responses.schools is None:
        return ()
    traits = (~design.specific_axes[axes] for axes in design.group_axes)
    return tuple(np.tri(len(own), dtype=bool)[:, own] & own[:, None] for own in traits)


def two_levels(
    persons: Structure, loaded: Flags, design: Design, axes: slice, fixed: Identification
) -> TwoLevels:
    """One group's structure, around that of its persons."""
    responses, scale = design.responses, design.axis_dimension[axes]
    assert responses.schools is not None
    waves = [f"wave {wave}" * (len(responses.waves) > 1) for wave in responses.waves]
    places = zip(scale.tolist(), design.axis_wave[axes].tolist(), strict=True)
    labels = [(responses.dimensions[dimension] or "", waves[wave]) for dimension, wave in places]
    return TwoLevels(persons, loaded, fixed.unit_sd[axes], scale, responses.schools.name, labels)


def pupil_counts(design: Design) -> list[Ints]:
    """For each group, (schools, T) how many persons answered on each axis."""
    schools, counts = design.responses.schools, []
    assert schools is not None
    for persons, answered in zip(design.group_persons, design.answer_counts(), strict=True):
        counts.append(np.zeros((len(schools.labels), answered.shape[1]), int))
        np.add.at(counts[-1], schools.of_person[persons], (answered > 0).astype(int))
    return counts


def between_freedom(design: Design) -> Ints:
    """(axes,) the schools that answered, less the mean and the terms that are the schools' own.

    Empty without schools.
    """
    schools, freedom = design.responses.schools, []
    if schools is None:
        return np.zeros(0, int)
    for group, counts in enumerate(pupil_counts(design)):
        left = (counts > 0).sum(axis=0) - 1
        if covariates := design.covariates(group):
            own, values = schools.of_person[design.group_persons[group]], covariates.values
            highest = np.full((len(counts), values.shape[1]), np.nan)
            np.fmax.at(highest, own, values)
            is_shared = (values < highest[own]).sum(axis=0) == 0
            left -= (is_shared[covariates.variable] & covariates.kept).sum(axis=1)
        freedom.append(left)
    return np.concatenate(freedom)


def with_schools(design: Design) -> Design:
    """The design with notes on its schools. Refuses one that cannot be fitted."""
    responses, schools = design.responses, design.responses.schools
    if schools is None:
        return design
    responses = replace(responses, findings=(*_checked(design, schools), *responses.findings))
    return replace(design, responses=clustered_by_school(responses))


def clustered_by_school(responses: Responses) -> Responses:
    """Any schools are the sampling units, unless the user named others."""
    schools = responses.schools
    if schools is None or responses.cluster is not None or responses.replicates:
        return responses
    return replace(
        responses,
        schools=replace(schools, stand_for_clusters=True),
        cluster=schools.of_person,
        cluster_count=len(schools.labels),
    )


def _checked(design: Design, schools: Schools) -> Iterator[Finding]:
    """Refuse a design that leaves a level without an estimate, and say how it was read."""
    responses = design.responses
    flag, counts = f"--nested {schools.name}", pupil_counts(design)
    instead = f"use --cluster {schools.name} in place of --nested"
    if (effects := max(own.shape[1] for own in school_effects(design))) > MOST_EFFECTS:
        raise InputError(
            f"{flag} takes at most {MOST_EFFECTS} waves × scales, and there are {effects}. "
            f"Fit fewer at a time, or {instead}."
        )
    for role, units in (("strata", responses.stratum), ("clusters", responses.cluster)):
        if units is None:
            continue
        of_school = np.empty(len(schools.labels), int)
        of_school[schools.of_person] = units
        if len(split := schools.of_person[of_school[schools.of_person] != units]):
            raise InputError(
                f"{schools.name} {schools.labels[int(split[0])]} lies in several {role}. With "
                f"{flag}, those must be the same units or larger ones. If labels restart in "
                f"each, name both columns, as in --nested district,{schools.name}."
            )

    present = np.array([own.any(axis=1) for own in counts])
    shared = np.argwhere(np.triu(present @ present.T, 1)).tolist()
    places = [np.c_[design.axis_dimension[own], design.axis_wave[own]] for own in design.group_axes]
    for one, other in shared:
        if not np.array_equal(places[one], places[other]):
            raise InputError(
                f"Groups {responses.groups[one]} and {responses.groups[other]} share a "
                f"{schools.name}, so under {flag} they need the same waves and scales. Name the "
                f"groups' column in --regress, or in --nested beside {schools.name}."
            )
    for group, own in enumerate(counts):
        mates = own + sum(counts[sum(pair) - group] for pair in shared if group in pair)
        for axis in np.flatnonzero(~((own > 0) & (mates > 1)).any(axis=0)).tolist():
            raise InputError(
                f"In {design.axis_name(design.group_axes[group].start + axis)}, no two persons "
                f"share a {schools.name}, so the two levels cannot be told apart. Name a column "
                "of larger units, or leave out --nested."
            )
        together, first = (own.T > 0) @ (own > 0), design.group_axes[group].start
        for pair in np.argwhere(~together).tolist():
            raise InputError(
                f"No {schools.name} has persons in both "
                f"{' and '.join(design.axis_name(first + axis) for axis in pair)}, so {flag} "
                f"cannot relate them. Fit them apart, or {instead}."
            )
    freedom = between_freedom(design)
    where = design.axis_name(int(freedom.argmin()))
    if freedom.min() < 1:
        raise InputError(
            f"In {where}, there are too few values of {schools.name} for a variance, once the mean "
            "and any of its own terms in --regress are fitted. Use fewer groups or terms, or leave "
            "out --nested."
        )
    if freedom.min() < _FEW_SCHOOLS - 1:
        yield Finding.warning(
            "few_units",
            f"In {where}, the variance by {schools.name} has only {freedom.min()} degrees of "
            "freedom. Maximum likelihood then tends to put it too low, and standard errors with "
            "it. Use the intervals, which are wider for that.",
        )
    if schools.movers:
        yield Finding.note(
            "changed_unit",
            f"{schools.movers:,} of the {responses.person_count:,} persons changed "
            f"{schools.name}. Each stays with the first.",
        )
    if shared:
        yield Finding.note(
            "shared_units",
            f"Groups {listing(responses.groups.gather(np.unique(shared)))} have values of "
            f"{schools.name} in common, and share those effects, each in its own measure. If the "
            f"labels only restart in each group, name both columns in --nested.",
        )
