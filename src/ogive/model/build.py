"""Put the parameter table, the sites and each group's population together."""

from dataclasses import dataclass, replace

import numpy as np

from ogive.arrays import Flags, Ints
from ogive.compute.threads import Workers
from ogive.errors import InputError
from ogive.model.design import Design
from ogive.model.identification import Identification
from ogive.model.model import Model
from ogive.model.parameters import ParameterTable
from ogive.model.population.latent import parse_latent
from ogive.model.population.population import PopulationModel
from ogive.model.population.regression import LatentRegression
from ogive.model.real_time import random_growth
from ogive.model.rotation import Rotation
from ogive.model.schools import two_levels
from ogive.model.sites import find_sites
from ogive.model.structures import (
    check_structure,
    covariance_structure,
    own_times,
    refuse_scales_apart,
    wave_times,
)
from ogive.model.tally import answered_together


@dataclass(frozen=True)
class Specification:
    """The options that shape the populations."""

    latent: str = "normal"
    structure: str = "unstructured"
    wave_times: object = None
    school_effects: tuple[Flags, ...] = ()  # see model/schools.py


def build_model(
    design: Design,
    fixed: Identification,
    stated: Specification,
    workers: Workers,
    paired: Flags | None = None,
) -> Model:
    """Without repeat effects, but for fixed ones. `paired` (axes, axes) limits the pairs of axes
    that the likelihood takes together."""
    check_structure(stated.structure, design)
    has_own_times = design.regressors is not None and design.regressors.coding.time is not None
    matter = stated.structure in ("ar1", "growth") and not has_own_times
    times, latent = wave_times(design, stated.wave_times, matter), parse_latent(stated.latent)
    families: list[PopulationModel] = []
    for group, observed in enumerate(_observed_pairs(design, workers)):
        axes, shape = design.group_axes[group], latent if observed.size else None
        if shape and fixed.block is not None and fixed.block[axes.start]:
            raise InputError(
                f"--latent shapes the first scale, and {design.axis_name(axes.start)} is a "
                "specific factor. Name a general one first in the item table."
            )
        zero_mean, unit_sd = fixed.zero_mean[axes], fixed.unit_sd[axes]
        if paired is not None:
            observed = observed & (paired[axes, axes] | np.eye(len(observed), dtype=bool))
        if growing := random_growth(design, group, fixed, shape, stated.structure == "growth"):
            if stated.structure == "growth":
                refuse_scales_apart("growth", design, axes, observed, ~design.specific_axes[axes])
            families.append(growing)
            continue
        structure = covariance_structure(stated.structure, design, axes, times, fixed, observed)
        if stated.school_effects and observed.size:
            structure = two_levels(structure, stated.school_effects[group], design, axes, fixed)
        if covariates := design.covariates(group):
            scale, own = design.axis_dimension[axes], own_times(design, group, fixed)
            families.append(
                LatentRegression(zero_mean, structure, covariates, unit_sd, scale, shape, own)
            )
        else:
            families.append(PopulationModel(zero_mean, structure, shape))
    factors = (fixed.rotation, fixed.reference) if fixed.rotation else None
    return _assembled(design, families, None, factors)


def with_repeat_effects(model: Model, repeated: Flags) -> Model:
    """The model in which the `repeated` items (items,) have an effect."""
    return _assembled(model.design, list(model.families), repeated, model.factors)


def with_design(model: Model, design: Design) -> Model:
    """The model for a design whose items name their scales in another order."""
    repeated = np.isin(np.arange(len(design.used)), model.items.item[model.items.is_effect])
    return _assembled(design, list(model.families), repeated, model.factors)


def with_tied_intercepts(model: Model) -> Model:
    """A like model whose slopes can cross 0, since its ties hold intercepts, not thresholds."""
    table = ParameterTable(model.design, rough=True)
    return Model(model.design, table, model.sites, model.families)


def _assembled(
    design: Design,
    families: list[PopulationModel],
    repeated: Flags | None,
    factors: tuple[Rotation, Ints] | None,
) -> Model:
    table = ParameterTable(design, repeated)
    sites = find_sites(design, table, any(family.latent for family in families))
    if design.has_real_time:  # whatever their number, so that one method serves all
        sites = replace(sites, are_many=True)
    return Model(design, table, sites, families, factors)


def _observed_pairs(design: Design, workers: Workers) -> tuple[Flags, ...]:
    """For each group (T, T): some person answered on both axes."""
    if design.most_axes == 1:
        return tuple(np.eye(axes.stop - axes.start, dtype=bool) for axes in design.group_axes)
    return answered_together(design.answer_counts(design.used), workers)
