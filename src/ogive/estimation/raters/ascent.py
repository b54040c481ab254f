"""One climb for the model's parameters, the severities and the effects' SDs.

Raters with few ratings are integrated out by expectation propagation. While each rating's offset
and variance stay still, the maximum over the severities is their posterior mean. Between stretches
of the climb those are renewed, and so is the variance of the raters' distribution.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.arrays import Floats
from ogive.data.tables.ratings import Ratings
from ogive.engine.rater_derivatives import RatingTerms, rater_derivatives
from ogive.estimation.objective import Objective, Reparameterised
from ogive.estimation.optimiser import MEMORY, climb
from ogive.model.model import Point
from ogive.model.raters import EFFECTS, RaterValues

# The raters' SD is estimated as if there were two more raters, half an SD of θ from the average.
_MORE_RATERS, _TYPICAL = 2.0, 0.5
_LONGEST_STEP = 3.0  # of a severity, in SDs of θ
_REDUCTION, _MOST_STEPS, _MOST_ROUNDS = 0.3, 4, 40  # of a stretch, and of stretches
_SETTLED = 0.003  # the typical change in a rating's severity, in its SDs


def severity_variance(point: Point, squares: float, freedom: float) -> float:
    """From a sum of squared severities with these degrees of freedom."""
    return (squares + _MORE_RATERS * (_TYPICAL * _unit(point)) ** 2) / (freedom + _MORE_RATERS)


def _unit(point: Point) -> float:
    return max(float(point.sd.mean()), 0.5 / float(np.abs(point.slopes).max()))


def raters_at(position: Objective) -> RaterValues:
    values = position.expectation.point.raters
    assert values is not None
    return values


def with_raters(position: Objective, values: RaterValues, precise: bool = False) -> Objective:
    point, likelihood = position.expectation.point, position.expectation.tables.likelihood
    return replace(
        position, expectation=likelihood.evaluate(replace(point, raters=values), precise)
    )


@dataclass(frozen=True, eq=False)
class Rated:
    """An objective, as the optimiser sees it with the raters' values at the end."""

    model: Reparameterised
    precision: Floats  # (raters,) of each one's prior

    @cached_property
    def _own(self) -> Floats:
        raters = raters_at(self.model.inner)
        return np.append(raters.severity, raters.effect_sd)

    @cached_property
    def _prior(self) -> Floats:
        return np.append(self.precision, np.zeros(len(EFFECTS)))

    @cached_property
    def _derivatives(self) -> tuple[Floats, Floats]:
        return rater_derivatives(self.model.inner.expectation)

    @cached_property
    def values(self) -> Floats:
        return np.append(self.model.values, self._own)

    @property
    def objective(self) -> float:
        return self.model.objective - float(self._prior @ self._own**2) / 2

    @cached_property
    def own_gradient(self) -> Floats:
        return self._derivatives[0] - self._prior * self._own

    @cached_property
    def gradient(self) -> Floats:
        return np.append(self.model.gradient, self.own_gradient)

    @property
    def noise(self) -> float:
        return self.model.noise

    @property
    def followed_long_step(self) -> bool:
        return self.model.followed_long_step

    def solve(self, gradient: Floats) -> Floats:
        """Its steps keep the severities' sum."""
        size, raters = len(self.model.values), slice(len(self.precision))
        variance = 1 / (self._derivatives[1] + self._prior + 1e-9)
        step = variance * gradient[size:]
        step[raters] -= variance[raters] * step[raters].sum() / variance[raters].sum()
        return np.append(self.model.solve(gradient[:size]), step)

    def moved(self, step: Floats) -> "Rated | None":
        point, size = self.model.inner.expectation.point, len(self.model.values)
        if np.abs(step[size:]).max() > _LONGEST_STEP * _unit(point):
            return None
        severity, effect_sd = np.split(self._own + step[size:], [len(self.precision)])
        point.model.raters = replace(
            raters_at(self.model.inner), severity=severity, effect_sd=effect_sd
        )
        reached = self.model.moved(step[:size])
        return None if reached is None else Rated(reached, self.precision)


class RaterAscent:
    """An `Ascent`, which keeps the raters' prior from one climb to the next."""

    def __init__(self, ratings: Ratings, precision: Floats, draws: bool) -> None:
        self.precision, self.draws, self._rater = precision, draws, ratings.rater
        self.freedom = len(precision) - 1.0  # that the severities use

    def __call__(self, position: Objective) -> Iterator[tuple[Objective, float]]:
        memory, rounds = deque[tuple[Floats, Floats]](maxlen=MEMORY), _MOST_ROUNDS * self.draws
        reached, is_first = Rated(Reparameterised(position), self.precision), True
        while True:
            goal = 0.0
            for step, (reached, distance) in enumerate(climb(reached, memory)):  # noqa: B020
                position = reached.model.inner
                position.expectation.point.model.raters = raters_at(position)
                if step or is_first or not rounds:
                    yield position, max(distance, 0.5) if rounds else distance
                goal = goal or max(_REDUCTION * distance, 0.05)
                if rounds and (distance < goal or step == _MOST_STEPS):
                    break
            if not rounds:
                return
            values, change = self._renewed(position)
            rounds, is_first = (rounds - 1) * (change > _SETTLED or distance > 3), False
            model = replace(reached.model, inner=with_raters(position, values))
            reached = Rated(model, self.precision)

    def _renewed(self, position: Objective) -> tuple[RaterValues, float]:
        """With how far they moved."""
        old, heard = raters_at(position), RatingTerms(position.expectation).by_rating
        _, whole, pull = old.given_others(self._rater, heard[0], heard[1], self.precision)
        own, before = whole - self.precision, float(self.precision[0])
        evidence, precision = own * old.severity + pull, before
        for _ in range(3):  # MacKay's update
            mean = evidence / (own + precision)
            self.freedom = float((own / (own + precision)).mean() * (len(own) - 1))
            squares = float(mean.var() * len(mean))
            precision = 1 / severity_variance(position.expectation.point, squares, self.freedom)
        self.precision = np.full(len(own), precision)
        new, _, _ = old.given_others(self._rater, heard[0], heard[1], self.precision)
        moves = np.sqrt(np.mean((new.offset - old.offset) ** 2 / new.variance))
        return new, max(float(moves), abs(float(np.log(precision / before))))
