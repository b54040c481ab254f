"""The information along a few directions, by differencing the gradient: a pass for each.

It is exact for any model, and so covers what Louis's identity here does not: a few items' loadings
on sites of their own, a shape, covariates with gaps, very many visits, and items too steep for the
polynomials.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import eigh, qr

from ogive.arrays import Flags, Floats
from ogive.engine.likelihood import Expectation
from ogive.model.block_matrix import BlockMatrix
from ogive.model.item_prior import ItemPrior
from ogive.model.model import Model
from ogive.model.population.regression import RegressedPopulation

_CENTRAL_STEP, _FORWARD_STEP = 2e-3, 2e-4
_MOST_CENTRAL = 3_000_000  # answers × directions. Small data have the flattest likelihoods.
_FEWEST_FLAT = 4
_PASSES_WORTH = 12  # squared axes, for each parameter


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

    @property
    def exact_gradient(self) -> Callable[[Floats], Floats] | None:
        """The same by quadrature, where that moved the maximum of expectation propagation."""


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

    images = np.empty(directions.shape)
    central = directions.shape[1] * model.design.responses.answer_count <= _MOST_CENTRAL
    maximum.gradient_at(point.values, True)  # this pass may still move the windows
    centre = maximum.gradient_at(point.values, True)
    for number, direction in enumerate(directions.T):
        progress(f"Standard errors: parameter {number + 1} of {directions.shape[1]}")
        step = _CENTRAL_STEP if central else _FORWARD_STEP
        # The gap between two graded intercepts, around a rare answer, must dwarf the step.
        while not all(
            model.at(point.values + far * step * direction).is_ordered for far in (-20, 20)
        ):
            step /= 4
        after = maximum.gradient_at(
            point.values + step * direction, central or not model.sites.are_many
        )
        before = maximum.gradient_at(point.values - step * direction, True) if central else centre
        images[:, number] = (before - after) / (step * (1 + central))
    for population, span in zip(point.populations, model.spans, strict=True):
        images[span] += population.stiffness @ directions[span]
    return Differences(directions, images)


def flattest_by_quadrature(maximum: Maximum, covariance: Floats, most: int) -> Differences | None:
    """Along the directions of most variance, where items have asymptotes.

    Their curves are not log-concave, which leaves a small error in the information under
    expectation propagation. In such a direction it can outweigh all that there is.
    """
    point, model = maximum.expectation.point, maximum.expectation.point.model
    blocks = [block for block in model.items.blocks if block.family.asymptotes]
    if not (blocks and (gradient := maximum.exact_gradient)):
        return None
    # With a site of its own, an item has such a direction for all but its slope and intercept.
    count = _FEWEST_FLAT + sum(
        len(k.items) * (k.width - 2) for k in blocks if k.width > k.curve_width
    )
    last = max(model.size - min(count, most), 0), model.size - 1
    variances, directions = eigh(covariance, subset_by_index=last)
    directions, centre = directions[:, variances > 1e-9], gradient(point.values)
    images = np.empty(directions.shape)
    for image, direction in zip(images.T, directions.T, strict=True):
        image[:] = (centre - gradient(point.values + _FORWARD_STEP * direction)) / _FORWARD_STEP
    for population, span in zip(point.populations, model.spans, strict=True):
        images[span] += population.stiffness @ directions[span]
    return Differences(directions, images)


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
