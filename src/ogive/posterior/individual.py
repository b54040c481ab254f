"""Posteriors under a prior of each person's own, by expectation propagation on any number of axes.

The grid follows the group's total mean and SD. Derivatives come for each person's own mean and
covariance, which are linear in the population's moments, and are pulled back to those.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.compute.threads import Workers
from ogive.model.design import Design
from ogive.population.covariates import Covariates
from ogive.population.normal import Population
from ogive.population.regression import RegressedPopulation
from ogive.posterior.batch import Batch, Response
from ogive.posterior.grid import Grid
from ogive.posterior.part import Part
from ogive.posterior.polynomials import Polynomials
from ogive.posterior.propagation import Propagation
from ogive.posterior.sums import Sums


@dataclass(frozen=True, eq=False)
class IndividualGrid(Grid):
    population: RegressedPopulation
    row: Ints  # each of Responses.persons' row in the group's covariates

    def priors(self, persons: Ints) -> tuple[Floats, Floats]:
        return self.population.priors(self.row[persons])

    def pull_back(self, persons: Ints, derivatives: Floats) -> Floats:
        axes, covariates = len(self.correlation), self.population.family.covariates
        terms = covariates.completed[0][self.row[persons]] @ covariates.whitener
        by_effect = derivatives[..., covariates.axis] * terms[:, None, :]
        departures = self.population.departures(self.row[persons])
        by_slope = derivatives[..., axes:] @ departures.reshape(len(persons), -1, axes**2).mT
        return np.concatenate([derivatives, by_effect, by_slope], axis=2)


def with_individual_moments(batch: Batch, response: Response) -> Response:
    """Add each person's score in the part's moments, and the information in them."""
    grid, weight, (persons, axes) = batch.grid, batch.weight, batch.score.shape
    assert isinstance(grid, IndividualGrid)
    scores = grid.pull_back(batch.persons, batch.moment_scores()[:, None])

    # With curvature C and score s, a change (m, S) has the information
    # (m + Ss)ᵀC(m + Ss) − tr(CSCS) / 2 under a normal posterior.
    moves = np.eye(axes)[:, None, :] * np.c_[np.ones(persons), batch.score][:, None, :, None]
    moves = grid.pull_back(batch.persons, moves.reshape(persons, axes, -1))
    weighted = weight[:, None, None] * batch.curvature
    information = np.tensordot(moves, weighted @ moves, ([0, 1], [0, 1])) - response.excess

    pairs = slice(axes, axes + axes**2)
    squares = np.einsum("nij,nkl->ikjl", weighted, batch.curvature, optimize=True)
    information[pairs, pairs] -= squares.reshape(axes**2, -1) / 2
    departures = grid.population.departures(grid.row[batch.persons])
    if count := departures.shape[1]:
        carried = (weighted[:, None] @ departures @ batch.curvature[:, None]) / 2
        carried = np.pad(carried.reshape(persons, count, -1), [(0, 0), (0, 0), (axes, 0)])
        border = grid.pull_back(batch.persons, carried).sum(axis=0)
        information[-count:] -= border
        information[:-count, -count:] -= border[:, :-count].T
    return replace(response, non_normal=(scores[:, 0], information))


class IndividualPropagation(Propagation):
    def response(self, batch: Batch, polynomials: Polynomials) -> Response:
        return with_individual_moments(batch, super().response(batch, polynomials))


class IndividualPart(Part):
    """A whole group."""

    def __init__(
        self, design: Design, axes: Sequence[int], covariates: Covariates, workers: Workers
    ) -> None:
        super().__init__(design, axes, IndividualPropagation(), workers)
        self._covariates, self._slopes = covariates, 0 if covariates.time is None else 2
        self.moments = np.arange(len(self.moments) + len(covariates.axis) + self._slopes)
        self._row = design.row_in_group
        # For each attendance, the mean products of 1 and the variables.
        count = 1 + len(covariates.mean)
        self._products = np.zeros((len(self.attendance_weight), count, count))
        for block in self.blocks:
            centred = covariates.completed[0][self._row[block.cells.persons]]
            rooted = np.c_[np.ones(len(centred)), centred] * np.sqrt(block.weight)[:, None]
            for attendance in np.unique(block.attendance):
                own = rooted[block.attendance == attendance]
                self._products[attendance] += own.T @ own / self.attendance_weight[attendance]
        self._products = workers.pooled(self._products)

    def grid(self, population: Population, steepest: Floats, leeway: float) -> Grid:
        assert isinstance(population, RegressedPopulation)
        grid = super().grid(population, steepest, leeway)
        return IndividualGrid(
            grid.plan, grid.correlation, grid.nodes, grid.log_width, population, self._row
        )

    def tally(self, batch: Batch) -> Floats:
        """Σ score in the coefficients and the slope terms, and Σ score ⊗ score in the latter."""
        assert isinstance(batch.grid, IndividualGrid)
        covariates, rows = self._covariates, self._row[batch.persons]
        by_variable = covariates.completed[0][rows].T @ (batch.weight[:, None] * batch.score)
        by_effect = (by_variable[:, covariates.axis] * covariates.whitener).sum(axis=0)
        if not self._slopes:
            return np.asarray(by_effect)
        departures = batch.grid.population.departures(rows).reshape(len(rows), self._slopes, -1)
        scores = np.einsum("nkp,np->nk", departures, batch.moment_scores()[:, len(self.axes) :])
        return np.concatenate(
            [by_effect, batch.weight @ scores, *(scores.T * batch.weight) @ scores]
        )

    def moment_gradient(self, sums: Sums) -> Floats:
        own = np.asarray(sums.tally)[: len(self._covariates.axis) + self._slopes]
        return np.concatenate([super().moment_gradient(sums), own])

    def moment_information(self, sums: Sums) -> Floats:
        """Persons who attended the same axes are taken to have the same curvature."""
        axes, covariates, normal = (
            len(self.axes),
            self._covariates,
            super().moment_information(sums),
        )
        information = np.pad(normal, (0, len(self.moments) - len(normal)))
        # The means are the coefficients of 1.
        axis = np.r_[np.arange(axes), covariates.axis]
        terms = np.pad(covariates.whitener, [(1, 0), (axes, 0)])
        terms[0, :axes] = 1.0
        place = np.r_[np.arange(axes), len(normal) + np.arange(len(covariates.axis))]
        curvature = self.positive_curvature(sums)
        for own in range(axes):
            products = np.tensordot(curvature[:, own].T, self._products, 1)  # (T, 1 + D, 1 + D)
            rows = (terms[:, axis == own].T @ products)[axis]
            information[np.ix_(place[axis == own], place)] = np.einsum("cid,dc->ic", rows, terms)
        if count := self._slopes:
            information[-count:, -count:] = np.asarray(sums.tally)[-(count**2) :].reshape(count, -1)
        return information
