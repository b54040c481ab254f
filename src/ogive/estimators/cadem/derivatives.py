"""The parts of J, minus the derivative of CADEM's slopes, that involve the populations.

CADEM maximises no single objective, so J is not symmetric. These parts are taken by differences,
each costing one pass over the answers.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from ogive.arrays import Floats
from ogive.compute.threads import Workers
from ogive.estimators.cadem.iterate import FixedPoint
from ogive.estimators.cadem.population import Population
from ogive.estimators.cadem.steps import item_basis
from ogive.estimators.cadem.sweep import BlockSweep, State, Sweep, sweep_block
from ogive.estimators.one_parameter.layout import Layout

_DIFFERENCE = 1e-3


@dataclass(frozen=True)
class Derivatives:
    """p counts the free parameters of all populations."""

    of_items: Floats  # (free items, p) the items' slopes as the populations move
    on_populations: Floats  # (p, p) the populations' slopes as they themselves move
    on_difficulties: Floats  # (p, free items) and as the difficulties move
    reported: Floats  # (values, p) the plain derivative of Population.reported


def free_moves(layout: Layout, group: int, population: Population) -> Floats:
    """(T + k, free): the moves of a group's means and spread that the fit was free to make."""
    free = layout.free_means[layout.groups[group].axes]
    return np.asarray(block_diag(np.eye(len(free))[:, free], population.directions), float)


def population_derivatives(layout: Layout, point: FixedPoint, workers: Workers) -> Derivatives:
    state, free = point.state, layout.free_items
    moves = [free_moves(layout, group, p) for group, p in enumerate(state.populations)]
    # Every θ̂ takes its last small step first, so that differences do not pick that step up.
    settled = point.sweep.follow(state.b, 0 * state.b, state.populations, workers)
    base = Sweep.at(settled, layout, [block.cells for block in point.sweep.blocks], workers)

    def measure(sweep: Sweep, populations: tuple[Population, ...]) -> Floats:
        groups = zip(layout.groups, sweep.spread_gradients, moves, strict=True)
        slopes = [np.r_[sweep.mean_gradient[c.axes], spread] @ own for c, spread, own in groups]
        minus_slopes = -np.concatenate([sweep.item_gradient[free], *slopes])
        return np.concatenate([minus_slopes, *(p.reported() for p in populations)])

    def difference(moved: State, group: int | None) -> Floats:
        row_shift = base.share @ (moved.b - state.b)

        def again(block: BlockSweep) -> BlockSweep:
            if group not in (None, block.cells.group):
                return block
            population = moved.populations[block.cells.group]
            theta = block.theta_after(population, row_shift[block.cells.rows])
            return sweep_block(layout, block.cells, theta, moved.b, population)

        sweep = Sweep.of(list(workers.map(again, base.blocks)), moved, layout, workers)
        return (measure(sweep, moved.populations) - unmoved) / _DIFFERENCE

    unmoved, columns = measure(base, state.populations), []
    for group, old in enumerate(state.populations):
        for move in _DIFFERENCE * moves[group].T:
            mean, spread = np.split(move, [len(old.mean)])
            new = old.moved_to(old.mean + mean, old.spread + spread)
            populations = tuple(new if p is old else p for p in state.populations)
            columns.append(difference(replace(state, populations=populations), group))
    edges = np.cumsum([free.sum(), len(columns)])
    of_items, own, reported = np.split(np.reshape(columns, (-1, len(unmoved))).T, edges)

    # Symmetry is near enough for single items, but not for rows that shift or stretch as one.
    information = base.item_information(layout)[free]
    together = np.vstack([base.curvature[:, free] / information, state.b[free]]).T
    on_difficulties = of_items.T.copy()
    for move in item_basis(information, together).T if columns else ():
        b, size = state.b.copy(), np.abs(move).max()
        b[free] += _DIFFERENCE * move / size
        measured = size * difference(replace(state, b=b), None)[slice(*edges)]
        on_difficulties += np.outer(measured - move @ of_items, information * move)
    return Derivatives(of_items, own, on_difficulties, reported)
