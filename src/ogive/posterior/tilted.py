"""One axis under a non-normal population: the normal quadrature, with its weights tilted.

A normal population's scores follow from each posterior's first two moments. Here they are the
posterior means of the node masses' own derivatives.
"""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats
from ogive.compute.threads import Workers
from ogive.model.design import Design
from ogive.population.differences import differentiate
from ogive.population.non_normal import NonNormalPopulation
from ogive.population.normal import Population
from ogive.population.shape import log_normal
from ogive.posterior.alike import StandIns
from ogive.posterior.batch import Batch, Response
from ogive.posterior.grid import Grid
from ogive.posterior.line import Line
from ogive.posterior.part import Part
from ogive.posterior.polynomials import DEGREES, Polynomials
from ogive.posterior.sums import Sums

_NODES_PER_BEND = 8.0  # a density that bends with curvature c is treated as a slope of √(8c)


@dataclass(frozen=True, eq=False)
class TiltedGrid(Grid):
    scores: Floats  # (nodes, M) of each node's log mass, in the standard moments and the shape
    hessians: Floats  # (nodes, M, M)


def _windowed(batch: Batch) -> tuple[TiltedGrid, Floats]:
    """The batch's grid, and its posteriors (n, nodes) with zeros outside the windows."""
    assert isinstance(batch.grid, TiltedGrid)
    node = np.arange(batch.weights.shape[1], dtype=np.int32)
    return batch.grid, np.where((batch.low <= node) & (node < batch.high), batch.weights, 0.0)


class TiltedLine(Line):
    def response(self, batch: Batch, polynomials: Polynomials) -> Response:
        grid, weights = _windowed(batch)
        persons, scores = len(weights), weights @ grid.scores
        inside = np.where(weights[:, :, None] > 0, polynomials.values[:, :, 1:], 0.0)
        cross = (inside * weights[:, :, None]).transpose(0, 2, 1) @ grid.scores
        complete = grid.hessians + grid.scores[:, :, None] * grid.scores[:, None, :]
        information = (scores.T * batch.weight) @ scores
        information -= np.tensordot(batch.weight @ weights, complete, 1)
        coupling = np.tile(np.eye(DEGREES)[None, :, None, :], (persons, 1, 1, 1, 1))
        return Response(coupling, cross[:, None], np.zeros(0), (scores, information))


class TiltedPart(Part):
    def __init__(
        self,
        design: Design,
        axis: int,
        shapes: int,
        workers: Workers,
        stand_ins: StandIns | None = None,
    ) -> None:
        super().__init__(design, [axis], TiltedLine(), workers, stand_ins)
        self.moments = np.arange(2 + shapes)

    def grid(self, population: Population, steepest: Floats, leeway: float) -> Grid:
        assert isinstance(population, NonNormalPopulation)
        bend = np.sqrt(_NODES_PER_BEND * population.sharpest()) / population.sd
        grid = super().grid(population, np.maximum(steepest, bend), leeway)

        def log_masses(move: Floats) -> Floats:
            return population.log_masses(grid.nodes, move)

        tilted = log_masses(np.zeros(len(self.moments))) - log_normal(grid.nodes, 1.0)
        derivatives = differentiate(log_masses, len(self.moments))
        return TiltedGrid(grid.plan, grid.correlation, grid.nodes, tilted, *derivatives)

    def tally(self, batch: Batch) -> Floats:
        """Σ score, then Σ score ⊗ score, over the persons who answered."""
        grid, weights = _windowed(batch)
        scores, weight = weights @ grid.scores, batch.weight * batch.present[:, 0]
        return np.vstack([weight @ scores, (scores.T * weight) @ scores])

    def moment_gradient(self, sums: Sums) -> Floats:
        return np.asarray(np.asarray(sums.tally)[0])

    def moment_information(self, sums: Sums) -> Floats:
        return np.asarray(sums.tally)[1:]
