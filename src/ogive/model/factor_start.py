"""Starting values of an exploratory model: a factor analysis of the polychoric correlations."""

import numpy as np
from scipy.linalg import eigh, lapack

from ogive.arrays import Floats
from ogive.compute.threads import Workers
from ogive.errors import InputError
from ogive.model.averaging import LOGISTIC_NOISE
from ogive.model.item_blocks import ItemBlock
from ogive.model.items.partial_credit import PartialCredit
from ogive.model.model import Model, Point
from ogive.model.polychoric import Polychoric, polychoric
from ogive.model.rotation import ROTATIONS
from ogive.model.threshold_order import in_order

_STABILITY = 0.6  # of each factor from wave to wave
_LEAST_UNIQUE = 0.1
_LEAST_EIGENVALUE = 0.05  # a factor with no loadings would be a saddle
_MOST_ROUNDS, _MOST_WORK = 200, 2e9  # rounds, and rounds × items³
_MOST_LOADINGS, _FLAT = 5000, 1e-10  # of the check on booklets


def factor_start(model: Model, workers: Workers) -> Point:
    design, items, found = model.design, model.items, polychoric(model.design, workers)
    count = len(design.responses.dimensions)
    _refuse_loose_booklets(found, count)
    loadings, values = _factored(found, count), np.zeros(items.size)
    # Quadrature is closer where its axes follow the clusters of items.
    loadings = loadings @ ROTATIONS["varimax"].best(loadings, 0 * loadings, 0, starts=1)
    for block in items.blocks:
        own = found.column[block.items]
        order = np.array([design.responses.items[at].dimensions for at in block.items])
        named = np.take_along_axis(loadings[own], order, axis=1)
        values[block.index] = _parameters(block, named, found.counts[own, : block.steps + 1] + 0.5)
    moments = []
    for axes in design.group_axes:
        scale = design.axis_dimension[axes]
        same = _STABILITY * (scale[:, None] == scale) + (1 - _STABILITY) * np.eye(len(scale))
        moments.append((np.zeros(len(scale)), same))
    return model.point(in_order(items, values), moments)


def _refuse_loose_booklets(found: Polychoric, count: int) -> None:
    """The covariances of the pairs that were asked together must fix the loadings, up to one
    rotation. Booklets with too few items in common could each be turned on their own."""
    size = len(found.met)
    if found.met.all() or size * count > _MOST_LOADINGS:
        return
    met, each = found.met & ~np.eye(size, dtype=bool), np.arange(size)
    loadings = np.random.default_rng(0).normal(size=(size, count))  # any have the same rank
    products = np.einsum("ij,ja,ib->iajb", met, loadings, loadings)  # JᵀJ of those covariances
    products[each, :, each] = np.einsum("ij,ja,jb->iab", met, loadings, loadings)
    rank = lapack.dpstrf(products.reshape(size * count, -1), tol=_FLAT * products.max())[2]
    if rank < size * count - count * (count - 1) // 2:
        raise InputError(
            f"Too few items were asked together to show {count} factors: each booklet, group or "
            f"wave must share at least {count} items with the rest. Ask for fewer factors, fit each "
            "on its own, or name the scales in an --item-table."
        )


def _factored(found: Polychoric, count: int) -> Floats:
    """Standardised loadings (n, count) by maximum likelihood. Unknown pairs are as fitted."""
    size, correlation = len(found.counts), found.correlation
    known, unique = found.known | np.eye(size, dtype=bool), np.full(size, 0.6)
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


def _parameters(block: ItemBlock, loadings: Floats, counts: Floats) -> Floats:
    """(n, width), from standardised loadings and each category's answers."""
    common = (loadings**2).sum(axis=1, keepdims=True)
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
