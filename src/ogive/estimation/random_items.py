"""Integrate out the items that have few answers, by variational Bayes.

Each item's posterior is taken as normal. The climb finds its centre, with the curves averaged over
its spread. Between climbs that spread, and the variances of the items' distribution, are renewed.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ogive.estimation.objective import Objective
from ogive.estimation.preconditioner import item_covariance, observed_in_items
from ogive.model.block_matrix import BlockMatrix
from ogive.model.item_prior import ItemPrior
from ogive.model.item_uncertainty import RandomItems

_MOST_ROUNDS, _MOST_STEPS = 10, 4
_LONGEST, _SETTLED = 1.0, 0.15  # the change in the log of a variance, over a round
_REDUCTION = 0.15  # of the distance to the maximum, in a round


def settled_distribution(
    position: Objective, steps: Callable[[Objective], Iterator[tuple[Objective, float]]]
) -> Objective:
    """A position near the maximum, whose prior and model hold the final variances."""
    likelihood, prior = position.expectation.tables.likelihood, position.prior
    distribution = prior.distribution
    assert distribution
    move, damping = np.zeros(len(distribution.variance)), np.full(len(distribution.variance), 0.8)
    for round_ in range(_MOST_ROUNDS):
        point, covariance = position.expectation.point, _posterior_covariance(position, round_ > 0)
        if round_:
            # What the climb left undone would pass for spread among the items.
            ahead = (point.values + position.solve(position.gradient))[: point.model.items.size]
            found = distribution.updated(point, ahead, covariance(prior))
            wanted = np.log(found.variance / distribution.variance).clip(-_LONGEST, _LONGEST)
            damping /= 1 + (wanted * move < 0)  # a variance that swings is closed in on
            move = damping * wanted
            distribution = replace(found, variance=distribution.variance * np.exp(move))
            prior = ItemPrior(prior.stated, prior.held, point, (), distribution)
        point.model.uncertainty = distribution.uncertainty(point, covariance(prior))
        position = Objective(likelihood.evaluate(point.model.at(point.values)), prior)
        if round_ > 1 and np.abs(move).max() < _SETTLED:
            break
        goal = 0.0
        for step, (position, distance) in enumerate(steps(position)):  # noqa: B007, B020
            goal = goal or max(_REDUCTION * distance, 0.1)
            if distance < goal or step == _MOST_STEPS:
                break
    return position


def _posterior_covariance(
    position: Objective, observed: bool
) -> Callable[[ItemPrior], BlockMatrix]:
    """Of each item under a prior, in the optimiser's parameters."""
    point = position.expectation.point
    if point.model.sites.are_many or not observed:
        return lambda prior: position.with_prior(prior).preconditioner.item_covariance
    known, jacobian = observed_in_items(position.expectation), point.item_jacobian

    def covariance(prior: ItemPrior) -> BlockMatrix:
        whole = known + prior.information(point.item_values)
        return item_covariance(point, whole.between(jacobian) if jacobian else whole)

    return covariance


def random_items(position: Objective) -> RandomItems | None:
    point, distribution = position.expectation.point, position.prior.distribution
    if not (distribution and point.uncertainty):
        return None
    design = point.model.design
    # Over all the persons on its scale, in any wave or group.
    scale = design.axis_dimension[design.slot_axis]
    persons = np.bincount(design.axis_dimension, design.group_sizes[design.axis_group])[scale]
    shares = design.first_slots * design.slot_answers / persons
    absent = 1 - np.bincount(design.slot_item, shares, len(design.used))
    rows = np.vstack([point.uncertainty.values, absent]).T.tolist()
    return RandomItems(tuple(map(tuple, rows)), float(distribution.shrinkage))


def averaged_over_fits(each: list[RandomItems | None]) -> RandomItems | None:
    """Each item's mean over those fits that drew it."""
    if not (found := [own for own in each if own]):
        return None
    total = np.sum([own.table * own.drawn for own in found], axis=0)
    rows = (total / np.sum([own.drawn for own in found], axis=0).clip(1)).T.tolist()
    return RandomItems(tuple(map(tuple, rows)), float(np.mean([own.shrinkage for own in found])))
