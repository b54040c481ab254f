"""The efficient score for releasing an item, given the other items and the populations.

Every direction lies in the space of slot_scores.py. A contrast, such as 'harder in wave 3', is
freed of two kinds of nuisance: the item's common parameters, and the link, which is the shift and
stretch of each axis and the value of each tie. The projection uses the information that known θ
would give, which is block diagonal, so that the cost is linear in items. The variance comes from
the sampling units' own marginal scores, so it holds under weights, clusters and dependence between
repeats.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats
from ogive.diagnostics.item_contrasts import ItemContrasts, whitener
from ogive.diagnostics.link import AnchorLink, LinkInverse
from ogive.diagnostics.slot_scores import SlotScores


@dataclass(frozen=True, eq=False)
class EfficientScore:
    score: Floats  # (k,)
    information: Floats  # (k, k)
    variance: Floats  # (k, k)
    pull: Floats  # (all ranks, k) how the link moves with the contrasts


def inverse(matrix: Floats) -> Floats:
    """Of a symmetric matrix, in the directions in which it is not null."""
    root = whitener(matrix)
    return root @ root.T


def own_products(scores: SlotScores, items: list[ItemContrasts]) -> list[Floats]:
    """For each item, the cross-product (k, k) of this shard's units' scores in its contrasts."""
    units = (scores.units[:, each.columns] for each in items)
    return [
        e.contrasts.T @ (own.T @ own @ e.contrasts) for e, own in zip(items, units, strict=True)
    ]


def efficient_scores(
    link: AnchorLink, released: frozenset[int], items: list[ItemContrasts], products: list[Floats]
) -> list[EfficientScore]:
    """Under the link that remains. An item is always tested with that item put back."""
    scores, remaining = link.scores, LinkInverse(link, released)
    (with_link, of_link), absorbed = link.products, remaining.absorbed()
    with_absorbed = scores.units.T @ (scores.units @ absorbed)
    between, of_absorbed = link.directions.T @ with_absorbed, absorbed.T @ with_absorbed
    totals = scores.total @ link.directions, scores.total @ absorbed
    found, variances = [], []
    for item, own in zip(items, products, strict=True):
        is_released, shared = item.item in released, link.shared[item.item]
        restored = LinkInverse(link, released - {item.item}) if is_released else remaining
        pull, combined = restored.times(shared), np.eye(len(own))
        if is_released:
            combined -= item.whitener @ (link.lost(item.item).T @ pull)
        # The efficient direction is local − link × pull + absorbed × along.
        local, along = item.contrasts @ combined, remaining.basis.T @ pull
        score = scores.total[item.columns] @ local - totals[0] @ pull + totals[1] @ along
        half = local.T @ (with_absorbed[item.columns] @ along - with_link[item.columns] @ pull)
        half += pull.T @ (of_link @ pull / 2 - between @ along) + along.T @ of_absorbed @ along / 2
        variances.append(combined.T @ own @ combined + half + half.T)
        found.append((score, item.own - shared.T @ pull, -restored.in_ranks(pull)))
    centring = 0.0 if scores.centred else 1 / max(scores.degrees_of_freedom, 1)
    pairs = zip(found, scores.over_units(tuple(variances)), strict=True)
    return [
        EfficientScore(score, information, variance - centring * np.outer(score, score), pull)
        for (score, information, pull), variance in pairs
    ]


@dataclass(frozen=True, eq=False)
class Moves:
    """How the axes' means move in one Newton step: `factor` times some sums of scores."""

    factor: Floats  # (axes, j)
    sums: Floats  # (j,)
    covariance: Floats  # (j, j)
    # (axes, some) the directions that the link does not determine: after the step, and before.
    unseen: tuple[Floats, Floats]


def moves_on_release(link: AnchorLink, released: Collection[int], axes: int) -> Moves:
    scores, means = link.scores, slice(0, 2 * axes, 2)
    after, before = LinkInverse(link, released), LinkInverse(link, ())
    (one, left), (other, right) = after.newton_step(), before.newton_step()
    directions, factor = np.c_[one, -other], np.c_[left[means], right[means]]
    if axes < factor.shape[1]:
        directions, factor = directions @ factor.T, np.eye(axes)
    units = scores.units @ directions
    covariance, unseen = (
        scores.over_units(units.T @ units),
        (after.unseen[means], before.unseen[means]),
    )
    return Moves(factor, scores.total @ directions, covariance, unseen)
