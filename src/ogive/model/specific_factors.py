"""Confirmatory designs: which scales are specific factors, and are the loadings identified?"""

from dataclasses import replace

import numpy as np

from ogive.arrays import Flags, Floats
from ogive.errors import InputError, listing
from ogive.model.design import Design
from ogive.model.identification import Identification
from ogive.model.loadings import LoadedModel
from ogive.model.model import Point

_FLAT = 1e-9


def specific_scales(rows: list[tuple[int, ...]], scales: int) -> Flags:
    """A scale is specific if each of its items also loads on a scale with more items."""
    size, specific = np.bincount(np.concatenate(rows), minlength=scales), np.ones(scales, bool)
    specific[[max(row, key=lambda scale: size[scale]) for row in rows]] = False
    return specific


def with_specific_factors(design: Design, identification: Identification) -> Identification:
    rows = [
        item.dimensions
        for item, used in zip(design.responses.items, design.used, strict=True)
        if used
    ]
    on_axis = specific_scales(rows, len(design.responses.dimensions))[design.axis_dimension]
    block = np.where(on_axis, 1 + design.axis_dimension, 0)
    return replace(identification, zero_mean=identification.zero_mean | on_axis, block=block)


def refuse_unidentified(model: LoadedModel, start: Point) -> None:
    """The data show the items' locations and their covariances, but not their own variances.

    At a random point those must move with every free loading, mean and covariance. Random
    combinations of them give the rank without writing out every pair of items.
    """
    rng, items = np.random.default_rng(0), model.items
    noise = rng.uniform(-0.2, 0.2, model.size)
    noise[: items.size] = items.projector @ noise[: items.size]
    point = model.at(start.values + noise)
    checked = np.ones(model.size, bool)
    for kind in items.kinds:
        checked[kind.index] = kind.own.diagonal(axis1=1, axis2=2) == 1
        checked[kind.index[:, 2:]] = False
    for population, span in zip(point.populations, model.spans, strict=True):
        checked[span] = (
            np.arange(span.stop - span.start)
            < len(population.family.free_means) + population.family.structure.size
        )

    jacobian = _probes(model, point, rng, checked.sum() + 20)[:, checked]
    jacobian /= np.linalg.norm(jacobian, axis=0).clip(1e-300)
    values, vectors = np.linalg.eigh(jacobian.T @ jacobian)
    loose = np.flatnonzero(checked)[(vectors[:, values < _FLAT] ** 2).sum(axis=1) > 1e-4]
    if len(loose):
        raise InputError(_message(model, point, loose))


def _probes(model: LoadedModel, point: Point, rng: np.random.Generator, count: int) -> Floats:
    """Gradients (count, parameters) of Σ w mean + Σ_{i≠j} v_i v_j covariance_ij; w, v random."""
    sites, items = model.sites, model.items
    gradients = np.zeros((count, model.size + len(model.constants)))
    first = np.zeros(len(sites.own_slope), np.int64)
    for kind in items.kinds:
        first[kind.items] = kind.index[:, 0]
    for group, population in enumerate(point.populations):
        slots = sites.design.axis_group[sites.design.slot_axis] == group
        site, item, axes = (
            sites.design.slot_axis[slots],
            sites.design.slot_item[slots],
            len(population.mean),
        )
        source = sites.source[site].copy()
        source[:, 0] = first[item]
        rows = np.zeros((len(site), axes + 1))
        np.add.at(
            rows,
            (np.arange(len(site))[:, None], sites.variable[site]),
            model.loadings(point.values, source),
        )
        rows, (v, w) = rows[:, :axes], rng.normal(size=(2, count, len(site)))
        total, spread = v @ rows, rows @ population.covariance
        for term, variable in enumerate(sites.variable[site].T):
            real, own = variable < axes, np.minimum(variable, axes - 1)
            others = (total @ population.covariance)[:, own] - v * spread[np.arange(len(site)), own]
            by_loading = 2 * v * others + w * population.mean[own]
            np.add.at(gradients.T, source[real, term], by_loading.T[real])
        np.add.at(gradients.T, first[item] + 1, w.T)
        squares = v**2 @ (rows[:, :, None] * rows[:, None, :]).reshape(len(site), axes**2)
        by_covariance = (total[:, :, None] * total[:, None, :]).reshape(count, -1) - squares
        moments = np.c_[w @ rows, by_covariance]
        gradients[:, model.spans[group]] += moments @ population.jacobian[: moments.shape[1]]
    # An effect shows in the covariance of an item with its own repeat, which nothing else needs.
    effects = model.extras.start + np.flatnonzero(model.is_effect)
    gradients[:, effects] = rng.normal(size=(count, len(effects)))
    return gradients[:, : model.size]


def _message(model: LoadedModel, point: Point, loose: np.ndarray) -> str:
    design, responses = model.design, model.design.responses
    scales: set[int] = set()
    extras = loose[loose >= model.extras.start] - model.extras.start
    for item, term in zip(model.extra_item[extras], model.extra_term[extras], strict=True):
        scales.add(responses.items[item].dimensions[1 + term])
    for population, span, axes in zip(
        point.populations, model.spans, design.group_axes, strict=True
    ):
        own, size = (
            loose[(span.start <= loose) & (loose < span.stop)] - span.start,
            len(population.mean),
        )
        moved = (
            np.abs(population.jacobian[: size * (1 + size), own])
            .sum(axis=1)
            .reshape(1 + size, size)
        )
        scales.update(design.axis_dimension[axes][moved.any(axis=0)].tolist())
    items = np.unique(
        np.r_[model.items.item[loose[loose < model.items.size]], model.extra_item[extras]]
    )
    names = listing(responses.dimensions[scale] for scale in sorted(scales))
    return (
        f"The loadings do not identify {names or 'the scales'}"
        + (
            f" (items {listing(responses.items[item].name for item in items)})"
            if len(items)
            else ""
        )
        + ": other values fit exactly as well. Give each scale three items that tell it from the "
        "others, fix a loading in --item-table, or use --model rasch."
    )
