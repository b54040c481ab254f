"""The information along a few directions, by differencing the gradient: a pass for each.

It is exact for any model, and so covers what Louis's identity here does not: a few items' loadings
on sites of their own, a shape, covariates with gaps, very many visits, and items too steep for the
polynomials.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import qr

from ogive.arrays import Flags, Floats
from ogive.engine.likelihood import Expectation
from ogive.model.block_matrix import BlockMatrix
from ogive.model.item_prior import ItemPrior
from ogive.model.model import Model, Point
from ogive.model.population.regression import RegressedPopulation

_CENTRAL_STEP, _FORWARD_STEP = 2e-3, 2e-4
_MOST_CENTRAL = 3_000_000  # answers × directions. Small data have the flattest likelihoods.
_PASSES_WORTH = 12  # squared axes, for each parameter
_MOST_DIFFERENCED, _ALWAYS_AFFORDABLE = 300_000_000, 20  # answers × passes, and passes

Gradient = Callable[[Floats, bool], Floats]


class Maximum(Protocol):
    """The log posterior at its mode."""

    @property
    def expectation(self) -> Expectation: ...
    @property
    def prior(self) -> ItemPrior: ...
    @property
    def engine_gradient(self) -> Floats: ...
    @property
    def modes(self) -> Floats:
        """(item parameters, ranks) the item changes that act like each axis's shift and stretch."""

    def covariance_given_scores(self) -> tuple[BlockMatrix, Floats]:
        """Of each item and among the groups, were θ known but for each axis's origin and unit."""

    def gradient_at(self, values: Floats, precise: bool) -> Floats:
        """Along the directions that are free, in the optimiser's parameters."""

    def exact_gradient(self) -> Gradient | None:
        """The same by quadrature, if that has moved the mode from expectation propagation's."""


@dataclass(frozen=True, eq=False)
class Differences:
    directions: Floats  # (parameters, k) orthonormal
    images: Floats  # the information times those

    def mended(self, times: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
        """Multiplication by a symmetric matrix that is `times` but for these directions."""
        directions, half = self.directions, self._half(times(self.directions))
        return lambda v: times(v) + half @ (directions.T @ v) + directions @ (half.T @ v)

    def mend(self, information: Floats) -> Floats:
        """It may have only its first rows, if the directions lie within those."""
        own = self.directions[: len(information)]
        half = self._half(information.T @ own)
        return np.asarray(information + own @ half.T + half[: len(own)] @ self.directions.T)

    def _half(self, before: Floats) -> Floats:
        gap = self.images - before
        return np.asarray(gap - self.directions @ (self.directions.T @ gap) / 2)


def differences(
    maximum: Maximum, parameters: Flags, progress: Callable[[str], None]
) -> Differences:
    """Along every free direction that moves one of the `parameters`."""
    point, model = maximum.expectation.point, maximum.expectation.point.model
    moves = np.zeros((model.size, parameters.sum()))
    moves[parameters, np.arange(moves.shape[1])] = 1.0
    moves[: model.items.size] = model.items.projector @ moves[: model.items.size]
    # With gaps, a prior's covariance is curved in the coefficients, but only along a few of them.
    for own, span in zip(point.populations, model.spans, strict=True):
        if isinstance(own, RegressedPopulation) and parameters[span][own.family.gap].any():
            family = own.family
            on_gaps = (family.on_gaps @ family.ties).reshape(-1, family.ties.shape[1])
            curved = np.vstack([on_gaps, own.unit_jacobian[:, family.effects]])
            moves = np.pad(moves, [(0, 0), (0, len(curved))])
            moves[span][family.effects, -len(curved) :] = curved.T
    basis, triangle, _ = qr(moves, mode="economic", pivoting=True)
    directions = np.asarray(basis[:, np.abs(triangle.diagonal()) > 1e-8], float)

    central = directions.shape[1] * model.design.responses.answer_count <= _MOST_CENTRAL
    return Differencing(point, maximum.gradient_at, central, progress).along(directions)


class Differencing:
    def __init__(
        self, point: Point, gradient_at: Gradient, central: bool, progress: Callable[[str], None]
    ) -> None:
        self._point, self._gradient_at, self._progress = point, gradient_at, progress
        self._central = central
        gradient_at(point.values, True)  # this pass may still move the windows
        self._centre = gradient_at(point.values, True)

    def along(self, directions: Floats) -> Differences:
        point, model, central = self._point, self._point.model, self._central
        images = np.empty(directions.shape)
        for number, direction in enumerate(directions.T):
            self._progress(f"Standard errors: parameter {number + 1} of {directions.shape[1]}")
            step = (_CENTRAL_STEP if central else _FORWARD_STEP) * direction
            # The gap between two graded intercepts, around a rare answer, must dwarf the step.
            while not all(model.at(point.values + far * step).is_ordered for far in (-20, 20)):
                step /= 4
            after = self._gradient_at(point.values + step, central or not model.sites.are_many)
            before = self._gradient_at(point.values - step, True) if central else self._centre
            images[:, number] = (before - after) / (np.linalg.norm(step) * (1 + central))
        for population, span in zip(point.populations, model.spans, strict=True):
            images[span] += population.stiffness @ directions[span]
        return Differences(directions, images)


def most_passes(model: Model) -> int:
    return max(_MOST_DIFFERENCED // model.design.responses.answer_count, _ALWAYS_AFFORDABLE)


def is_all_differenced(model: Model) -> bool:
    """Under real time a pass is linear in the visits, and Louis's identity cubic."""
    is_long = model.design.most_axes**2 > _PASSES_WORTH * model.size
    return model.design.has_real_time and (is_long or any(own.gaps for own in model.families))


def beyond_louis(maximum: Maximum) -> Flags:
    """(parameters,) those whose information needs differences whatever the data."""
    model = maximum.expectation.point.model
    needed = np.full(model.size, is_all_differenced(model))
    if not model.sites.are_many:
        needed[: model.items.size] |= model.items.is_further
        needed[model.items.first[model.sites.own_slope]] = True
    for family, span in zip(model.families, model.spans, strict=True):
        needed[span] |= family.latent is not None
        needed[span][family.gap] = True
    return needed
