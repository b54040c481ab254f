"""What a fit reports of its schools: the covariance at each level, and each school's effect."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.engine.likelihood import Expectation
from ogive.findings import Finding
from ogive.model.model import Point
from ogive.model.population.nested import LEAST_SD, Levels
from ogive.model.population.population import Population


@dataclass(frozen=True, eq=False)
class SchoolEstimates:
    """One group's. Its rows in SamplingCovariance.groups are those of `level_moments`."""

    loadings: Floats  # (T, K) the schools' effects are these times standard normal z
    within: Floats  # (T, T) the persons' covariance, given their school and any covariates
    schools: Ints  # (J,) those with persons of this group
    mean: Floats  # (J, K) of z, given the answers
    covariance: Floats  # (J, K, K)


def school_estimates(expectation: Expectation, group: int) -> SchoolEstimates | None:
    schools, design = expectation.tables.schools, expectation.point.model.design
    if schools is None or (levels := schools.levels[group]) is None:
        return None
    loadings, own = levels.loadings, np.unique(schools.layer.school[design.group_persons[group]])
    posterior = schools.posterior.of(own, loadings.shape[1])
    within = levels.residual - loadings @ loadings.T
    return SchoolEstimates(loadings, within, own, posterior.mean.T, posterior.covariance.T)


def level_moments(population: Population) -> tuple[Floats, Floats, Ints]:
    """The lower triangles of the schools' covariance and then of the persons'.

    Returns their values, their Jacobian and the two axes of each.
    """
    levels = Levels(population)
    row, column = np.tril_indices(len(population.mean))
    half = np.einsum("akp,bk->abp", levels.jacobian, levels.loadings)
    between, jacobian = levels.loadings @ levels.loadings.T, half + half.swapaxes(0, 1)
    pairs = (between, levels.residual), (jacobian, levels.residual_jacobian)
    values, slopes = (np.r_[own[row, column], (both - own)[row, column]] for own, both in pairs)
    return values, slopes, np.tile([row, column], 2)


def level_boundaries(point: Point) -> Iterator[Finding]:
    """A finding where a level does not vary, or its covariance is singular."""
    design = point.model.design
    if (schools := design.responses.schools) is None:
        return
    groups = zip(point.populations, design.group_axes, design.responses.groups, strict=True)
    for population, axes, label in groups:
        if not population.family.is_nested:
            continue
        levels, where = Levels(population), "" if label is None else f" in group {label}"
        traits = np.flatnonzero(levels.structure.loaded.any(axis=1))
        loadings = levels.loadings[traits]
        flat = axes.start + traits[np.linalg.norm(loadings, axis=1) < LEAST_SD]
        if len(flat):
            yield Finding.note(
                "boundary",
                f"The SD by {schools.name} is at its boundary of 0, and has no standard error, in "
                f"{', '.join(map(design.axis_name, flat.tolist()))}: they differ no more than "
                "chance would make them.",
            )
        elif np.linalg.svd(loadings, compute_uv=False)[-1] < LEAST_SD:
            yield Finding.note(
                "boundary",
                f"The covariance by {schools.name}{where} is singular, as is common with few of "
                "them: some combination of waves or scales does not vary between them.",
            )
        unpaired = population.family.structure.undetermined.any()
        if not unpaired and np.linalg.eigvalsh(levels.within)[0] < 3e-5:
            yield Finding.warning(
                "boundary",
                f"Within each {schools.name}, the covariance of θ{where} is singular (an SD of 0 "
                "or a correlation of 1), a boundary at which its standard errors are approximate.",
            )
