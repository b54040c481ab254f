"""The line θ_earlier = slope × θ_later + intercept that best matches two sets of anchors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import least_squares

from ogive.arrays import Flags, Floats
from ogive.linking.exchange.parameters import Parameters
from ogive.linking.item_curves import bank_of, shares_unit
from ogive.model.averaging import flattening

BY_MOMENTS = ("mean-mean", "mean-sigma")
METHODS = (*BY_MOMENTS, "haebara", "stocking-lord")
_STANDARD_POINTS = np.linspace(-6, 6, 101)
# With more anchors than this, one matters so little that a Newton step finds the line without it.
_MOST_SOLVED_AGAIN = 40
_STEP = 1e-3


@dataclass(frozen=True)
class Weighting:
    """Where curves are matched: the earlier population, with its SD multiplied by `spread`."""

    mean: float
    sd: float
    spread: float


class Anchors:
    """The same items, in the same order, as two calibrations found them.

    A line is a slope and an intercept, which are NaN where the anchors are too few.
    """

    def __init__(
        self,
        earlier: Sequence[Parameters],
        later: Sequence[Parameters],
        weighting: Weighting,
        method: str,
    ) -> None:
        self.earlier, self.later, self._method = earlier, later, method
        self._same_unit = any(map(shares_unit, earlier, later))
        self._theta = weighting.mean + weighting.sd * _STANDARD_POINTS
        weights = np.exp(-((_STANDARD_POINTS / weighting.spread) ** 2) / 2)
        self._root_weight = np.sqrt(weights / weights.sum())
        banks = bank_of(earlier), bank_of(later)
        self._every, self._bank = np.arange(len(later)), banks[1]
        self._target = np.exp(banks[0].log_probabilities(self._every, self._theta))
        # (2, anchors, 5): 1, the slope, and the number, sum and sum of squares of the thresholds.
        self._terms = np.array(
            [
                [(1, abs(i.a), len(i.b), sum(i.b), sum(b * b for b in i.b)) for i in side]
                for side in (earlier, later)
            ]
        )
        self._terms[..., 1] /= flattening(np.array([bank.effect_sd for bank in banks]))

    @cached_property
    def line(self) -> Floats:
        by_moments = self._match_moments(self._terms.sum(axis=1))
        if self._method in BY_MOMENTS:
            return by_moments
        # The median is not misled by a flat item, whose difficulty can be anywhere.
        earlier, later = (
            np.concatenate([i.b for i in side]) for side in (self.earlier, self.later)
        )
        start = np.array([by_moments[0], np.median(earlier - by_moments[0] * later)])
        return self._match_curves(start, self._every >= 0)

    def lines_without_each(self) -> Floats:
        """(anchors, 2)"""
        if len(self._every) == 1:
            return np.full((1, 2), np.nan)
        if self._method in BY_MOMENTS:
            return self._match_moments(self._terms.sum(axis=1, keepdims=True) - self._terms)
        if len(self._every) > _MOST_SOLVED_AGAIN:
            return self._newton_steps()
        return np.array([self._match_curves(self.line, self._every != at) for at in self._every])

    def misfits(self, line: Floats) -> Floats:
        """Each anchor's root mean square gap in expected score under a line."""
        return np.asarray(np.linalg.norm(expected_scores(self._gaps(line)), axis=1))

    def _match_moments(self, sums: Floats) -> Floats:
        """From sums of the terms (2, ..., 5) to lines (..., 2)."""
        _, slopes, count, total, squares = np.moveaxis(sums, -1, 0)
        mean = total / count
        if self._same_unit:
            slope = np.ones_like(mean[0])
        elif self._method == "mean-sigma":
            variance = squares / count - mean**2
            variance[variance <= 1e-12 * (1 + squares)] = np.nan
            slope = np.sqrt(variance[0] / variance[1])
        else:
            slope = slopes[1] / slopes[0]
        return np.stack([slope, mean[0] - slope * mean[1]], axis=-1)

    def _moved(self, line: Floats, step: Floats) -> Floats:
        """A step (..., free) changes the intercept, and then the log of any free slope."""
        stretch = np.exp(step[..., 1:].sum(axis=-1))
        return np.stack([line[0] * stretch, line[1] + step[..., 0]], axis=-1)

    def _match_curves(self, start: Floats, kept: Flags) -> Floats:
        def misfit(step: Floats) -> Floats:
            gaps = self._gaps(self._moved(start, step))[kept]
            return gaps.ravel() if self._method == "haebara" else expected_scores(gaps).sum(axis=0)

        no_step = np.zeros(2 - self._same_unit)
        return self._moved(
            start, least_squares(misfit, no_step, method="lm", xtol=1e-10, ftol=1e-12).x
        )

    def _newton_steps(self) -> Floats:
        def losses(step: Floats) -> Floats:
            """Without each anchor."""
            gaps = self._gaps(self._moved(self.line, step))
            if self._method == "haebara":
                squares = (gaps**2).sum(axis=(1, 2))
                return np.asarray(squares.sum() - squares)
            scores = expected_scores(gaps)
            return np.asarray(((scores.sum(axis=0) - scores) ** 2).sum(axis=1))

        steps = _STEP * np.eye(2 - self._same_unit)
        gradient = np.array([losses(step) - losses(-step) for step in steps]) / (2 * _STEP)
        hessian = (
            np.array(
                [
                    [losses(i + j) - losses(i - j) - losses(j - i) + losses(-i - j) for i in steps]
                    for j in steps
                ]
            )
            / (2 * _STEP) ** 2
        )
        return self._moved(self.line, -np.linalg.solve(hessian.T, gradient.T[..., None])[..., 0])

    def _gaps(self, line: Floats) -> Floats:
        moved = np.exp(self._bank.log_probabilities(self._every, (self._theta - line[1]) / line[0]))
        return np.asarray((moved - self._target) * self._root_weight)


def expected_scores(by_category: Floats) -> Floats:
    return np.asarray(np.arange(by_category.shape[1]) @ by_category)
