"""A cheap stand-in for the observed information, which turns gradients into good steps.

EM crawls in the directions where a change in the items mimics a shift or stretch of an axis: the
whole scale, or a link in a chain of anchors. Here item changes are split into the shift and stretch
that they mimic on each axis, and a remainder. The remainder has the information that known θ would
give; the rest joins the population, whose information is that of noisy normal measurements. The
result is block diagonal plus two ranks for each axis.
"""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats
from ogive.compute.matrices import positive
from ogive.model.item_parameters import ItemBlocks
from ogive.posterior.marginal_likelihood import Expectation


@dataclass(frozen=True)
class _Group:
    span: slice  # of the parameters
    ranks: slice  # of the shifts and stretches
    inverse: Floats  # of the information in the group's parameters
    follows: Floats  # (parameters, ranks) how they would offset a mimicked change


class Metric:
    def __init__(self, expectation: Expectation, prior: ItemBlocks) -> None:
        point = expectation.point
        model, self._size = point.model, point.model.items.size
        known, cross, own = _item_information(expectation)
        # The ridge is far below the weak prior: it only keeps a runaway item's block invertible.
        ridge = [1e-6 * each.transpose(0, 2, 1) @ each for each in point.standardisers]
        self.item_covariance = (known + prior + model.items.blocks(ridge)).inverse()
        own += 1e-9 * np.eye(2) * (1 + own.max())
        self.mimic = (np.linalg.inv(own) @ cross).reshape(
            -1, self._size
        )  # (ranks, item parameters)

        ranks = np.arange(len(self.mimic)).reshape(-1, 2)
        core = np.zeros((ranks.size, ranks.size))
        core[ranks[:, :, None], ranks[:, None, :]] = -own
        self._groups = []
        for group, information in enumerate(_moment_information(expectation)):
            population, axes = point.populations[group], model.design.group_axes[group]
            jacobian, mimicked = population.standard_jacobian, population.shifts_and_stretches()
            bend = population.bend(expectation.moment_gradients[group])
            # At a boundary the information vanishes and the bend is all the curvature there is.
            own_information = positive(jacobian.T @ information @ jacobian) + positive(bend, 0.0)
            inverse = np.asarray(np.linalg.inv(own_information))
            coupling = jacobian.T @ (information @ mimicked)
            span = slice(2 * axes.start, 2 * axes.stop)
            self._groups.append(_Group(model.spans[group], span, inverse, inverse @ coupling))
            left = mimicked.T @ information @ mimicked - coupling.T @ inverse @ coupling
            core[span, span] += left + 1e-7 * np.diag(-core[span, span].diagonal())

        # Woodbury's identity takes in those ranks, and any of the prior's.
        left = np.hstack([self.mimic.T @ core, *(left for left, _ in prior.terms)])
        right = np.hstack([self.mimic.T, *(right for _, right in prior.terms)])
        self.modes, carried = self.item_covariance @ right, self.item_covariance @ left
        self._corrections = carried @ np.linalg.inv(np.eye(left.shape[1]) + right.T @ carried)

    def solve(self, gradient: Floats) -> Floats:
        offsets = np.concatenate([gradient[g.span] @ g.follows for g in self._groups])
        pull = gradient[: self._size] - offsets @ self.mimic
        items = self.item_covariance @ pull - self._corrections @ (pull @ self.modes)
        mimicked = self.mimic @ items
        groups = [
            g.inverse @ gradient[g.span] - g.follows @ mimicked[g.ranks] for g in self._groups
        ]
        return np.concatenate([items, *groups])


def _item_information(expectation: Expectation) -> tuple[ItemBlocks, Floats, Floats]:
    """Information under known θ: of items, between them and each axis's shift and stretch
    (axes, 2, item parameters), and of those alone (axes, 2, 2)."""
    point, tables = expectation.point, expectation.tables
    design, items = point.model.design, point.model.items
    by_chunk = expectation.slot_information()
    cross, own = np.zeros((len(point.mean), items.size, 2)), np.zeros((len(point.mean), 2, 2))
    for chunk, information in zip(tables.layout.chunks, by_chunk, strict=True):
        slots = tables.likelihood.slots[chunk.slots]
        item, axis = design.slot_item[slots], design.slot_axis[slots]
        slope = point.slopes[item, None]
        mimics = np.zeros((*chunk.index.shape, 2))  # θ → θ + shift + stretch × (θ − mean)
        mimics[:, chunk.kind.intercepts, 0] = mimics[:, :1, 1] = slope
        mimics[:, chunk.kind.intercepts, 1] = -slope * point.mean[axis, None]
        along = information @ mimics
        np.add.at(cross, (axis[:, None], chunk.index), along)
        np.add.at(own, axis, mimics.transpose(0, 2, 1) @ along)
    return tables.by_item(by_chunk), cross.transpose(0, 2, 1), own


def _moment_information(expectation: Expectation) -> list[Floats]:
    """For each group, the information in its standard moments."""
    informations = [np.zeros((len(g), len(g))) for g in expectation.moment_gradients]
    for part, sums in zip(expectation.tables.likelihood.parts, expectation.sums, strict=True):
        informations[part.group][np.ix_(part.moments, part.moments)] += part.moment_information(
            sums
        )
    return informations
