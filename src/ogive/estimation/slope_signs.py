"""Which way each item runs, where slopes are drawn from a distribution of positive ones.

An item is turned only on clear evidence against the total score. The first factor is no guide: on a
yes/no benchmark it can be the leaning towards yes.
"""

from typing import Any

import numpy as np
from scipy.special import expit, logit

from ogive.arrays import Flags, Floats
from ogive.engine.likelihood import MarginalLikelihood
from ogive.estimation.direction import turned_items
from ogive.model.design import Design
from ogive.model.model import Point

_MOST_ROUNDS, _AT_ONCE = 16, 8  # one item in so many may turn in a round
_SETTLED = 0.02  # the share of items that still turn
_RELIABLE = 0.5  # a test's total, which then needs no second opinion
_CLEAR = 0.25  # the chance that an item runs forward after all
_ABOVE_CHANCE = 1.3, 0.5  # for right and wrong, and for ratings, which are often reversed


def with_signs(likelihood: MarginalLikelihood, start: Point) -> Point:
    """`start` has equal slopes, apart from any that are fixed, so its θ follows the plain total.

    Where many items are reversed that says little, and they are added again once turned.
    """
    items, design = start.model.items, start.model.design
    free = design.used & items.moves[items.first] & [not m.common_slope for m in design.models]
    first = np.array([item.dimensions[0] for item in design.responses.items])
    scales = [design.used & (first == scale) for scale in np.unique(first[free])]
    correlation, backward = _correlations(likelihood, start), np.zeros(len(free), bool)
    doubtful = []
    for own in scales:
        backward[own] = _clearly_negative(correlation, design, own)
        mean = np.average(correlation[own], weights=design.copies[own]).clip(0)
        is_reliable = _length(design, own) * mean**2 > _RELIABLE / (1 - _RELIABLE) * (1 - mean**2)
        doubtful += [] if is_reliable and (design.categories[own] == 2).all() else [own]

    # Turning the worst items to agree with the total, and repeating, climbs to the first factor.
    # In a balanced scale all disagree with the rest, so turning them all would change nothing.
    turned = np.zeros(len(free), bool)
    for _ in range(_MOST_ROUNDS):
        before, agreement = turned.copy(), correlation * (1 - 2 * turned) * free
        for own in map(np.flatnonzero, doubtful):
            worst = own[np.argsort(agreement[own], kind="stable")][: max(1, len(own) // _AT_ONCE)]
            if (agreement[own] < 0).mean() > _SETTLED:
                turned[worst[agreement[worst] < 0]] ^= True
        if (turned == before).all():
            break
        correlation = _correlations(likelihood, turned_items(start, turned)) * (1 - 2 * turned)
    for own in doubtful:
        # Fixed slopes say which way a scale runs. Without them, most items do.
        votes = (design.copies * correlation)[own]
        correlation[own] *= np.sign(votes[~free[own]].sum() or votes.sum())
        # The largest eigenvalue that unrelated items would reach, by Marchenko and Pastur's law.
        chance = (1 + np.sqrt(_length(design, own) / design.answered[own].mean())) ** 2
        found = _length(design, own) * np.abs(correlation[own]).mean() ** 2
        if (
            found
            > _ABOVE_CHANCE[int(design.categories[own].max() > 2)] * (chance - 1) ** 2 / chance
        ):
            backward[own] = _clearly_negative(correlation, design, own)
    return turned_items(start, backward & free)


def _length(design: Design, own: Flags) -> float:
    """How many of these items a person answers in a wave."""
    axes = np.unique(design.slot_axis[own[design.slot_item] & design.first_slots])
    persons = design.group_sizes[design.axis_group[axes]].sum()
    return float((design.copies * design.answered)[own].sum() / persons)


def _clearly_negative(correlations: Floats, design: Design, own: Flags) -> Flags:
    """For these items, under a mixture of two normals with opposite means, fitted by EM."""
    found, noise, weight = correlations[own], 1 / design.answered[own], design.copies[own]
    forward, mean, spread = 0.9, np.average(np.abs(found), weights=weight), 0.0
    for _ in range(20):
        chance = expit(logit(forward) + 2 * mean * found / (noise + spread))
        forward = (weight @ chance + 3) / (weight.sum() + 3.5)
        mean = max(np.average((2 * chance - 1) * found, weights=weight), 0.0)
        spread = max(np.average(found**2 - noise, weights=weight) - mean**2, 0.0)
    return np.asarray(chance < _CLEAR)


def _correlations(likelihood: MarginalLikelihood, point: Point) -> Floats:
    """(items,) of each one's answers with its predictor, as the person's other answers give it."""
    expectation, design = likelihood.evaluate(point), point.model.design
    tables, sums = expectation.tables, np.zeros((3, len(design.used)))
    for chunk, (derivatives, theta) in zip(tables.layout.chunks, tables.curves, strict=True):
        counts = expectation.counts[chunk.span].reshape(-1, len(theta))
        slope, noise = point.curve_values[chunk.index[:, 0]], tables.slot_noise[chunk.slots]
        # An answer moves its own person's θ by the posterior variance times its score.
        item = tables.slots_of(chunk)[0]
        pull = (slope * noise / design.copies[item]).repeat(chunk.sizes)
        others = theta - pull * derivatives[: chunk.block.steps].sum(axis=0)
        answer = np.arange(len(counts))[:, None]
        terms: list[Any] = [1, answer, others, answer * others, answer**2, others**2]
        whole, x, y, xy, xx, yy = (
            np.add.reduceat((counts * term).sum(axis=0), chunk.first_point) for term in terms
        )
        whole = whole.clip(1e-100)  # nobody of a part may have answered
        variance = np.maximum(yy - y**2 / whole - noise * whole, (yy - y**2 / whole) / 4)
        own = np.sign(slope) * (xy - x * y / whole), xx - x**2 / whole, variance
        np.add.at(sums.T, item, np.transpose(own))
    return np.asarray(sums[0] / np.sqrt((sums[1] * sums[2]).clip(1e-12))).clip(-1, 1)
