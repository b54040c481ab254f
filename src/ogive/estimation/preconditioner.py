"""A cheap stand-in for the observed information, which turns gradients into good steps.

EM crawls in the directions where a change in the items acts like a shift or stretch of an axis: the
whole scale, or a link in a chain of anchors. Here item changes are split into the shift and stretch
that they equal on each axis, and a remainder. The remainder has the information that known θ would
give; the rest joins the population, whose information is that of noisy normal measurements. The
result is block diagonal plus two ranks for each axis.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import block_diag, csr_array

from ogive.arrays import Floats, Ints
from ogive.compute.matrices import positive
from ogive.engine.likelihood import Expectation
from ogive.estimation.school_steps import with_schools
from ogive.model.block_matrix import BlockMatrix
from ogive.model.item_blocks import ItemBlock
from ogive.model.model import Point

_SEEN = 0.7  # roughly, the share of a difference between two scales that their items show


@dataclass(frozen=True)
class _Group:
    span: slice  # of the parameters
    ranks: slice  # of the shifts and stretches
    inverse: Floats  # of the information in the group's parameters
    follows: Floats  # (parameters, ranks) how they would offset an equivalent change


class Preconditioner:
    def __init__(self, expectation: Expectation, prior: BlockMatrix) -> None:
        point = expectation.point
        model, self._size = point.model, point.model.items.size
        known, cross, own = _item_information(expectation)
        if jacobian_of_items := point.item_jacobian:
            known, prior = known.between(jacobian_of_items), prior.between(jacobian_of_items)
            cross = (jacobian_of_items.transposed @ cross.T).T
        self.item_covariance = item_covariance(point, known + prior)
        ridge = 1e-9 * (1 + own.max())
        self.equivalent_moves, weighted = np.empty((2, *cross.shape))  # (ranks, item parameters)
        self._groups = []
        for group, information in enumerate(moment_information(expectation)):
            population, axes = point.populations[group], model.design.group_axes[group]
            gradient, schools = expectation.moment_gradients[group], expectation.tables.schools
            if schools and population.family.is_nested:
                information, jacobian, equivalent, bend = with_schools(
                    schools, group, information, gradient
                )
            else:
                jacobian, equivalent = (
                    population.standard_jacobian,
                    population.shifts_and_stretches(),
                )
                bend = population.hessian_term(gradient)
            # At a boundary the information vanishes and the Hessian term is all there is.
            own_information = positive(jacobian.T @ information @ jacobian) + positive(bend, 0.0)
            inverse = np.asarray(np.linalg.inv(own_information))
            coupling = jacobian.T @ (information @ equivalent)
            span = slice(2 * axes.start, 2 * axes.stop)
            self._groups.append(_Group(model.spans[group], span, inverse, inverse @ coupling))
            left = equivalent.T @ information @ equivalent - coupling.T @ inverse @ coupling
            known_theta = own[span, : len(left)] + ridge * np.eye(len(left))
            self.equivalent_moves[span] = np.linalg.inv(known_theta) @ cross[span]
            core = left - known_theta + 1e-7 * np.diag(known_theta.diagonal())
            weighted[span] = core.T @ self.equivalent_moves[span]

        # Woodbury's identity takes in those ranks, and any of the prior's.
        left = np.hstack([weighted.T, *(left for left, _ in prior.terms)])
        right = np.hstack([self.equivalent_moves.T, *(right for _, right in prior.terms)])
        if left.shape[1] > len(left):  # as with many groups
            left, right = left @ right.T, np.eye(len(left))
        self.modes, carried = self.item_covariance @ right, self.item_covariance @ left
        self._corrections = carried @ np.linalg.inv(np.eye(left.shape[1]) + right.T @ carried)

    def solve(self, gradient: Floats) -> Floats:
        offsets = np.concatenate([gradient[g.span] @ g.follows for g in self._groups])
        pull = gradient[: self._size] - offsets @ self.equivalent_moves
        items = self.item_covariance @ pull - self._corrections @ (pull @ self.modes)
        equivalent = self.equivalent_moves @ items
        groups = [
            g.inverse @ gradient[g.span] - g.follows @ equivalent[g.ranks] for g in self._groups
        ]
        return np.concatenate([items, *groups])

    def covariance(self) -> tuple[BlockMatrix, Floats]:
        """Its inverse among the items, and among the groups."""
        groups = sum(len(group.inverse) for group in self._groups)
        columns = [
            self.solve(np.eye(1, self._size + groups, self._size + at)[0]) for at in range(groups)
        ]
        among = np.reshape([column[self._size :] for column in columns], (groups, groups))
        items = self.item_covariance.plus(-self._corrections, self.modes)
        return items, (among + among.T) / 2


def item_covariance(point: Point, information: BlockMatrix) -> BlockMatrix:
    """The inverse of each item's block, along the directions that are free."""
    items = point.model.items
    # The ridge is far below the weak prior: it only keeps a runaway item's block invertible.
    ridge = items.matrix([1e-6 * each.mT @ each for each in point.standardisers])
    return (information + ridge).inverse(items.shared)


def observed_in_items(expectation: Expectation) -> BlockMatrix:
    """Each item's own observed information, in the engine's parameters."""
    return _item_information(expectation, observed=True)[0]


def _item_information(
    expectation: Expectation, observed: bool = False
) -> tuple[BlockMatrix, Floats, Floats]:
    """Information under known θ: of items, between them and each axis's shift and stretch
    (ranks, item parameters), and of those alone (ranks, a group's ranks)."""
    point, tables, model = expectation.point, expectation.tables, expectation.point.model
    by_chunk, ranks = expectation.slot_information(observed), 2 * len(point.mean)
    cross, own = np.zeros((ranks, model.items.size)), np.zeros((ranks, 2 * model.design.most_axes))
    first_axis = np.searchsorted(model.design.axis_group, model.sites.design.axis_group)
    for number, chunk in enumerate(tables.layout.chunks):
        block, (item, site) = chunk.block, tables.slots_of(chunk)
        index, terms = block.index[model.items.rank_in_block[item]], len(block.loadings)
        axis = first_axis[site, None] + model.sites.variable[site, :terms]  # (slots, terms)
        loadings = point.item_values[index[:, block.loadings]]
        if terms > 1:
            by_chunk[number] = _in_loadings(point, block, by_chunk[number], item, axis, loadings)
        equivalents = np.zeros((*index.shape, terms, 2))  # θ → θ + shift + stretch × (θ − mean)
        equivalents[:, block.intercepts, :, 0] = loadings[:, None]
        equivalents[:, block.intercepts, :, 1] = -(loadings * point.mean[axis])[:, None]
        equivalents[:, block.loadings, np.arange(terms), 1] = loadings
        equivalents = equivalents.reshape(*index.shape, -1)
        rank, along = (
            (2 * axis[:, :, None] + [0, 1]).reshape(len(axis), -1),
            by_chunk[number] @ equivalents,
        )
        within = rank - 2 * first_axis[site, None]
        np.add.at(
            cross.ravel(),
            (rank[:, None] * cross.shape[1] + index[:, :, None]).ravel(),
            along.ravel(),
        )
        np.add.at(
            own.ravel(),
            (rank[:, :, None] * own.shape[1] + within[:, None]).ravel(),
            (equivalents.mT @ along).ravel(),
        )
    return tables.by_item(by_chunk), cross, own


def _in_loadings(
    point: Point, block: ItemBlock, information: Floats, item: Ints, axis: Ints, loadings: Floats
) -> Floats:
    """From slots' information along their sites to that in all their parameters.

    Each axis is its regression on the site, which acts as a slope, plus a residual.
    """
    whole = csr_array(block_diag([population.covariance for population in point.populations]))
    one, other = np.broadcast_arrays(axis[:, :, None], axis[:, None, :])
    mean, covariance = point.mean[axis], whole[one.ravel(), other.ravel()].reshape(one.shape)
    shared = (covariance @ loadings[:, :, None])[..., 0]
    slopes = shared / ((shared * loadings).sum(axis=1, keepdims=True) + 1e-12)
    to_site = np.tile(np.eye(block.curve_width, block.width), (len(item), 1, 1))
    to_site[:, 0, block.loadings] = slopes
    level = mean - slopes * (mean * loadings).sum(axis=1, keepdims=True)
    to_site[:, block.intercepts, block.loadings] = level[:, None]
    restated = to_site.mT @ information @ to_site
    shift = information[:, block.intercepts, block.intercepts].sum(axis=(1, 2))
    residual = covariance - slopes[:, :, None] * shared[:, None]
    columns = np.array(block.loadings)
    restated[:, columns[:, None], columns] += _SEEN * shift[:, None, None] * residual
    return np.asarray(restated)


def moment_information(expectation: Expectation) -> list[Floats]:
    """For each group, the information in its standard moments."""
    informations = [np.zeros((len(g), len(g))) for g in expectation.moment_gradients]
    for part, sums in zip(expectation.tables.likelihood.parts, expectation.sums, strict=True):
        informations[part.group][np.ix_(part.moments, part.moments)] += part.moment_information(
            sums
        )
    return informations
