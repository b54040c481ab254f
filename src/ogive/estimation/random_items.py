"""Integrate out the items that have few answers, by variational Bayes.

Each item's posterior is taken as normal. The climb finds its centre, with the curves averaged over
its spread. Between climbs that spread, and the variances of the items' distribution, are renewed.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ogive.estimation.objective import Objective
from ogive.estimation.preconditioner import item_covariance, observed_in_items
from ogive.inference.full_covariance import ParameterCovariance
from ogive.inference.standard_errors import needs_sandwich
from ogive.model.block_matrix import BlockMatrix
from ogive.model.item_distribution import ItemDistribution
from ogive.model.item_prior import ItemPrior
from ogive.model.item_spreads import with_spreads
from ogive.model.item_strata import taper
from ogive.model.item_uncertainty import RandomItems, Shrinkage

_MOST_ROUNDS, _MOST_STEPS = 10, 4
_LONGEST, _SETTLED = 1.0, 0.15  # changes in the log of a variance, over a round
_REDUCTION = 0.15  # of the distance to the maximum, in a round
_FEW_MORE = 0.002  # outliers in a round, as a share of the parameters
_MINOR = 0.1  # a share of the answers, below which the drawn items hardly move the rest


class Renewal:
    """The items' distribution as the climb goes on, until its variances have settled."""

    def __init__(self, distribution: ItemDistribution) -> None:
        design = distribution.model.design
        self.distribution, self.is_settled, self._rounds, self._goal = distribution, False, 0, 0.0
        self._is_minor = np.average(taper(design), weights=design.answered) < _MINOR
        self._move = np.zeros(len(distribution.variance))
        self._damping = np.full(len(self._move), 1.0 if self._is_minor else 0.8)

    def is_due(self, step: int, distance: float) -> bool:
        """After this step of a climb."""
        if self._is_minor:
            return distance < 1
        self._goal = self._goal if step else max(_REDUCTION * distance, 0.1)
        return distance < self._goal or step == _MOST_STEPS

    def started(self, position: Objective) -> Objective:
        """With the spread that the typical variances give."""
        return self._averaged(position, position.preconditioner.item_covariance)

    def renewed(self, position: Objective) -> Objective:
        point, prior, before = position.expectation.point, position.prior, self.distribution
        covariance = _posterior_covariance(position)
        # What the climb left undone would pass for spread among the items.
        ahead = (point.values + position.solve(position.gradient))[: point.model.items.size]
        found = before.at(point)
        found = with_spreads(found, found.departures(point, ahead, covariance(prior)))
        wanted = np.log(found.variance / before.variance)
        wanted = wanted if self._is_minor else wanted.clip(-_LONGEST, _LONGEST)
        self._damping /= 1 + (wanted * self._move < 0)  # a variance that swings is closed in on
        self._move, self._rounds = self._damping * wanted, self._rounds + 1
        self.distribution = replace(found, variance=before.variance * np.exp(self._move))
        is_still = np.abs(self._move * before.weight).max() < _SETTLED
        is_still &= (found.is_outlier != before.is_outlier).mean() < _FEW_MORE
        self.is_settled = self._rounds > 1 and (is_still or self._rounds == _MOST_ROUNDS)
        prior = ItemPrior(prior.stated, prior.held, point, (), self.distribution)
        return self._averaged(position.with_prior(prior), covariance(prior))

    def _averaged(self, position: Objective, covariance: BlockMatrix) -> Objective:
        point, likelihood = position.expectation.point, position.expectation.tables.likelihood
        point.model.uncertainty = self.distribution.uncertainty(point, covariance)
        return Objective(likelihood.evaluate(point.model.at(point.values)), position.prior)


def _posterior_covariance(position: Objective) -> Callable[[ItemPrior], BlockMatrix]:
    """Of each item under a prior, in the optimiser's parameters."""
    point = position.expectation.point
    if point.model.sites.are_many:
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


def shrinkage(position: Objective, covariance: ParameterCovariance) -> Shrinkage | None:
    """Only where features are to explain the items that were drawn."""
    point, distribution = position.expectation.point, position.prior.distribution
    responses = point.model.design.responses
    if not (distribution and responses.features):
        return None
    sampled = distribution.location_variances(point, covariance.items, covariance.among_items)
    # How far an item is shrunk depends on the information, whatever a sandwich says of its error.
    if covariance.naive is not None:
        blocks = BlockMatrix.diagonal_of(point.model.items.blocks, covariance.naive)
        covariance = replace(covariance, items=blocks, whole=covariance.naive)
    elif needs_sandwich(responses):
        whole = position.covariance_given_scores()[0]
        covariance = replace(covariance, items=whole.diagonal(), low_rank=whole)
    posterior = distribution.location_variances(point, covariance.items, covariance.among_items)
    return distribution.location_shrinkage(point, posterior, sampled)


def averaged_over_fits(each: list[RandomItems | None]) -> RandomItems | None:
    """Each item's mean over those fits that drew it."""
    if not (found := [own for own in each if own]):
        return None
    total = np.sum([own.table * own.drawn for own in found], axis=0)
    rows = (total / np.sum([own.drawn for own in found], axis=0).clip(1)).T.tolist()
    return RandomItems(tuple(map(tuple, rows)), float(np.mean([own.shrinkage for own in found])))
