"""Starting values of items on several factors: a factor analysis of the polychoric correlations."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigh, eigvalsh

from ogive.arrays import Floats
from ogive.compute.threads import Workers
from ogive.errors import InputError
from ogive.model.averaging import LOGISTIC_NOISE
from ogive.model.item_blocks import ItemBlock
from ogive.model.item_strata import taper
from ogive.model.items.partial_credit import PartialCredit
from ogive.model.model import Model, Point
from ogive.model.polychoric import Polychoric, polychoric
from ogive.model.rotation import ROTATIONS
from ogive.model.threshold_order import in_order

_STABILITY = 0.6  # of each factor from wave to wave
_LEAST_UNIQUE = 0.1
_LEAST_EIGENVALUE = 0.05  # a factor with no loadings would be a saddle
_MOST_ROUNDS, _MOST_WORK = 200, 2e9  # rounds, and rounds × items³
_STARTS, _MOST_KEPT, _MOST_SEARCHED = 20, 3, 300  # solutions, and items
_ALIKE, _CLOSE = 0.1, 0.15  # in an implied correlation, and in the deviance of one person
_PATTERN_ROUNDS, _PULL = 40, 0.02  # the pull towards equal loadings settles what data leave open
_MOST_LOADINGS, _RIDGE, _FLAT = 4000, 1e-10, 1e-8  # of the check on booklets


def factor_starts(model: Model, workers: Workers) -> list[Point]:
    """One, or a few that the correlations can hardly choose between."""
    found, count = polychoric(model.design, workers), len(model.design.responses.dimensions)
    _refuse_loose_booklets(found, count)
    return [_point(model, found, loadings) for loadings in _solutions(found, count)]


def _point(model: Model, found: Polychoric, loadings: Floats) -> Point:
    design = model.design
    # Quadrature is closer where its axes follow the clusters of items.
    loadings = loadings @ ROTATIONS["varimax"].best(loadings, 0 * loadings, 0, starts=1)
    moments = []
    for axes in design.group_axes:
        scale = design.axis_dimension[axes]
        same = _STABILITY * (scale[:, None] == scale) + (1 - _STABILITY) * np.eye(len(scale))
        moments.append((np.zeros(len(scale)), same))
    return model.point(_item_values(model, found, loadings, np.eye(loadings.shape[1])), moments)


def with_factored_loadings(start: Point, workers: Workers) -> Point:
    """A confirmatory model's start, with the loadings that fit the correlations by least squares.

    It stays as it is unless all slopes are free and well measured, and many items have several.
    """
    model, design, items = start.model, start.model.design, start.model.items
    if (
        not model.sites.are_many
        or model.sites.has_effects
        or len(design.responses.waves) > 1
        or design.used.sum() > _MOST_SEARCHED
        or items.free < items.size
        or taper(design).any()
        or any(len(own.mean) < len(design.responses.dimensions) for own in start.populations)
    ):
        return start
    found, among = polychoric(design, workers), start.populations[0].correlation
    pattern = np.zeros((len(found.counts), len(among)), bool)
    for at in np.flatnonzero(design.used):
        pattern[found.column[at], list(design.responses.items[at].dimensions)] = True
    known = found.known & ~np.eye(len(pattern), dtype=bool)
    loadings = first = 0.7 * pattern / np.sqrt(pattern.sum(axis=1, keepdims=True))
    for _ in range(_PATTERN_ROUNDS):
        others = (
            known[:, :, None] * (loadings @ among) * pattern[:, None]
        )  # (items, items, factors)
        normal = others.mT @ others + _PULL * np.eye(len(among))
        pull = np.einsum("ijk,ij->ik", others, found.correlation) + _PULL * first
        loadings = (loadings + np.linalg.solve(normal, pull[..., None])[..., 0]) / 2
    common = (loadings @ among * loadings).sum(axis=1, keepdims=True)
    loadings = loadings / np.sqrt((common / (1 - 2 * _LEAST_UNIQUE)).clip(1))
    values = _item_values(model, found, loadings, among)
    return model.at(np.r_[items.constrain(values), start.values[items.size :]])


def _item_values(model: Model, found: Polychoric, loadings: Floats, among: Floats) -> Floats:
    """From standardised loadings, on factors with these correlations."""
    design, items, values = model.design, model.items, np.zeros(model.items.size)
    common = (loadings @ among * loadings).sum(axis=1, keepdims=True)
    for block in items.blocks:
        own = found.column[block.items]
        order = np.array([design.responses.items[at].dimensions for at in block.items])
        named, counts = np.take_along_axis(loadings[own], order, axis=1), found.counts[own]
        values[block.index] = _parameters(
            block, named, common[own], counts[:, : block.steps + 1] + 0.5
        )
    return in_order(items, values)


def _refuse_loose_booklets(found: Polychoric, count: int) -> None:
    """The covariances of the pairs that were asked together must fix the loadings, up to one
    rotation. Booklets with too few items in common could each be turned or mirrored on their own.

    The test is Singer and Cucuringu's (2010): only the loadings may be null vectors of a stress.
    """
    size = len(found.met)
    if found.met.all() or size * count > _MOST_LOADINGS:
        return
    met, each = found.met & ~np.eye(size, dtype=bool), np.arange(size)
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(size, count))  # almost all give the same answer
    products = np.einsum("ij,ja,ib->iajb", met, loadings, loadings)  # JᵀJ of those covariances
    products[each, :, each] = np.einsum("ij,ja,jb->iab", met, loadings, loadings)
    products = products.reshape(size * count, -1)
    products.flat[:: size * count + 1] += _RIDGE * products.max()
    factor, stress = cho_factor(products, overwrite_a=True), met * rng.normal(size=met.shape)
    stress += stress.T
    for _ in range(3):  # take out what a change of the loadings could do to the covariances
        change = cho_solve(factor, (stress @ loadings).ravel()).reshape(size, count) @ loadings.T
        stress -= met * (change + change.T)
    if (np.abs(eigvalsh(stress)) < _FLAT).sum() > count:
        raise InputError(
            f"Too few items were asked together to show {count} factors: each booklet, group or "
            f"wave must share at least {count} items with the rest. Ask for fewer factors, fit "
            "each on its own, or name the scales in an --item-table."
        )


def _solutions(found: Polychoric, count: int) -> list[Floats]:
    """With too few factors, each choice of the traits to leave out or to merge can be a local
    maximum. So further starts each favour the traits of `count` random items."""
    size, correlation, rng = len(found.counts), found.correlation, np.random.default_rng(0)
    reached = [_factored(found, count, np.full(size, 0.6))]
    if size > _MOST_SEARCHED or not found.known.all() or eigvalsh(correlation)[-count - 1] < 1:
        return reached
    for _ in range(_STARTS):
        favoured = correlation[rng.choice(size, count, replace=False)]
        reached.append(_factored(found, count, 1 - 0.8 * (favoured**2).max(axis=0)))
    implied = np.where(np.eye(size, dtype=bool), 1.0, [own @ own.T for own in reached])
    loss = np.linalg.slogdet(implied)[1] + np.linalg.solve(implied, correlation).trace(0, 1, 2)
    kept: list[int] = []
    for at in np.argsort(loss, kind="stable").tolist():
        is_new = all(np.abs(implied[at] - implied[other]).max() > _ALIKE for other in kept)
        if is_new and loss[at] < loss.min() + _CLOSE:
            kept.append(at)
    return [reached[at] for at in kept[:_MOST_KEPT]]


def _factored(found: Polychoric, count: int, unique: Floats) -> Floats:
    """Standardised loadings (n, count) by maximum likelihood. Unknown pairs are as fitted."""
    size, correlation = len(unique), found.correlation
    known = found.known | np.eye(size, dtype=bool)
    for _ in range(int(np.clip(_MOST_WORK / size**3, 3, _MOST_ROUNDS))):
        sd = np.sqrt(unique)
        values, vectors = eigh(
            correlation / np.outer(sd, sd), subset_by_index=(size - count, size - 1)
        )
        loadings = sd[:, None] * vectors * np.sqrt((values - 1).clip(_LEAST_EIGENVALUE))
        before, unique = unique, (1 - (loadings**2).sum(axis=1)).clip(_LEAST_UNIQUE)
        correlation = np.where(known, correlation, loadings @ loadings.T)
        if np.abs(unique - before).max() < 3e-4:
            break
    common = (loadings**2).sum(axis=1, keepdims=True)
    return np.asarray(loadings / np.sqrt((common / (1 - _LEAST_UNIQUE)).clip(1)))


def _parameters(block: ItemBlock, loadings: Floats, common: Floats, counts: Floats) -> Floats:
    """(n, width), from standardised loadings, communalities and each category's answers."""
    predictors, values = block.family.start(counts), np.zeros(block.index.shape)
    if isinstance(block.family, PartialCredit):  # as if θ were normal given each answer
        share, score = counts / counts.sum(axis=1, keepdims=True), np.arange(block.steps + 1)
        away = score - (share @ score)[:, None]
        variance = (share * away**2).sum(axis=1, keepdims=True)
        kept = block.steps / (block.steps + 0.5)  # about how much of a squared loading cuts keep
        slopes = loadings * np.sqrt(kept / variance) / (1 - kept * common)
        predictors -= kept * common / (1 - kept * common) / variance * (away[:, 1:] - 0.5)
    else:
        slopes = loadings * np.sqrt(LOGISTIC_NOISE / (1 - common))
        predictors[:, : block.steps] /= np.sqrt(1 - common)
    values[:, 1 : block.curve_width], values[:, block.loadings] = predictors, slopes
    return values
