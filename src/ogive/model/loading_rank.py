"""Refuse loadings on several scales that the data cannot identify."""

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.errors import InputError, listing
from ogive.model.factor_axes import FactorAxes
from ogive.model.model import Point

_FLAT = 1e-9


def refuse_unidentified(start: Point) -> None:
    """The data show the items' locations and their covariances, but not their own variances.

    At a random point those must move with every free loading, mean and covariance. Random
    combinations of them give the rank without writing out every pair of items.
    """
    rng, model, items = np.random.default_rng(0), start.model, start.model.items
    noise = rng.uniform(-0.2, 0.2, model.size)
    noise[: items.size] = items.projector @ noise[: items.size]
    point = model.at(start.values + noise)
    checked, is_loading = np.zeros(model.size, bool), np.zeros(items.size, bool)
    for block in items.blocks:
        is_loading[block.index[:, block.loadings]] = True
        columns = [*block.loadings, 1]
        checked[block.index[:, columns]] = block.own.diagonal(axis1=1, axis2=2)[:, columns] == 1
    for family, span in zip(model.families, model.spans, strict=True):
        checked[span][: family.schools.start] = True  # schoolmates identify the rest

    ties = items.shared[:, (np.abs(items.shared[is_loading]) > _FLAT).any(axis=0)]
    probes = _probes(point, rng, checked.sum() + ties.shape[1] + 20)
    if model.factors:
        probes = np.vstack([probes, FactorAxes(point).still()])
    jacobian = np.c_[probes[:, checked], probes[:, : items.size] @ ties]
    jacobian /= np.linalg.norm(jacobian, axis=0).clip(1e-300)
    values, vectors = np.linalg.eigh(jacobian.T @ jacobian)
    own, tied = np.split((vectors[:, values < _FLAT] ** 2).sum(axis=1) > 1e-4, [checked.sum()])
    if model.factors and (own.any() or tied.any()):
        raise InputError(
            f"The items that the waves or groups share are too few to link {len(model.factors[1])} "
            "factors. Ask for fewer, release fewer items, or fit each wave or group on its own."
        )
    if own.any() or tied.any():
        moved = np.flatnonzero(ties[:, tied].any(axis=1))
        raise InputError(_message(point, np.union1d(np.flatnonzero(checked)[own], moved)))


def _probes(point: Point, rng: np.random.Generator, count: int) -> Floats:
    """Gradients (count, parameters) of Σ w mean + Σ_{i≠j} v_i v_j covariance_ij; w, v random."""
    model, sites, first = point.model, point.model.sites, point.model.items.first
    gradients = np.zeros((count, model.size + 2))  # the constant loadings come last
    for group, population in enumerate(point.populations):
        slots = sites.design.axis_group[sites.design.slot_axis] == group
        site, item = sites.design.slot_axis[slots], sites.design.slot_item[slots]
        axes, source = len(population.mean), sites.source[site]
        loadings = sites.loadings(point.item_values, site)
        source[:, 0], loadings[:, 0] = first[item], point.slopes[item]
        rows = np.zeros((len(site), axes + 1))
        np.add.at(rows, (np.arange(len(site))[:, None], sites.variable[site]), loadings)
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
    return gradients[:, : model.size]


def _message(point: Point, loose: Ints) -> str:
    model, design, table = point.model, point.model.design, point.model.items
    items, scales, of_items = design.responses.items, set[int](), loose[loose < table.size]
    for at in of_items[table.is_further[of_items]].tolist():
        block = table.blocks[table.block_of[table.item[at]]]
        scales.add(items[table.item[at]].dimensions[block.loadings.index(at - table.slope[at])])
    for population, span, axes in zip(
        point.populations, model.spans, design.group_axes, strict=True
    ):
        own, size = (
            loose[(span.start <= loose) & (loose < span.stop)] - span.start,
            len(population.mean),
        )
        moved = population.jacobian[: size * (1 + size), own].any(axis=1).reshape(1 + size, size)
        scales.update(design.axis_dimension[axes][moved.any(axis=0)].tolist())
    names = listing(design.responses.dimensions[scale] for scale in sorted(scales))
    concerned = listing(items[item].name for item in np.unique(table.item[of_items]))
    return (
        f"The loadings do not identify {names or 'the scales'}"
        f"{concerned and f' (items {concerned})'}: other values fit exactly as well. Give each "
        "scale three items that tell it from the others, fix a loading in --item-table, or use "
        "--model rasch."
    )
