"""P(k) ∝ exp(a_k θ + d_k): Bock's nominal model, for options without an order.

It is held as a partial credit item whose inner categories score s_k in place of k:

    log odds of k against 0 = Σ_{v≤k} a (θ − b_v) + (s_k − k) a (θ − mean b)

Thus a_k = a s_k, and no shift or stretch of θ changes an s. This form fails only where the first
and last categories have one slope. So data/coding/option_order.py puts first and last the options
whose slopes lie furthest apart.
"""

import numpy as np

from ogive.arrays import Floats
from ogive.model.items.family import Family

_TYPICAL_RANGE = 1.8  # of an item's slopes


class Nominal(Family):
    ordered = False

    def extras(self, steps: int) -> tuple[str, ...]:
        return tuple(f"s{category}" for category in range(1, steps))

    def raw_extras(self, reported: Floats) -> Floats:
        return reported

    def reported_extras(self, raw: Floats) -> Floats:
        return raw

    def curves(self, predictors: Floats) -> tuple[Floats, Floats]:
        steps = (len(predictors) + 1) // 2
        passed = np.triu(np.ones((steps, steps + 1)), 1)  # (steps, K): category k passes step v
        level = predictors[:steps].mean(axis=0)
        beyond = np.zeros((steps + 1, len(level)))  # s_k − k
        beyond[1:-1] = predictors[steps:] - np.arange(1, steps)[:, None]
        log_odds = passed.T @ predictors[:steps] + beyond * level
        log_odds -= log_odds.max(axis=0)
        odds = np.exp(log_odds)
        total = odds.sum(axis=0)
        chance = odds / total

        derivatives = np.empty((len(predictors), *chance.shape))
        derivatives[:steps] = passed[:, :, None] - (passed @ chance)[:, None]
        derivatives[:steps] += (beyond - (beyond * chance).sum(axis=0)) / steps
        derivatives[steps:] = (np.eye(steps + 1)[1:-1, :, None] - chance[1:-1, None]) * level
        return log_odds - np.log(total), derivatives

    def start(self, counts: Floats) -> Floats:
        scores = np.tile(np.arange(1, counts.shape[1] - 1), (len(counts), 1))
        return np.asarray(np.c_[super().start(counts), scores])

    def weak_prior(self, steps: int) -> tuple[Floats | float, float]:
        return np.full(steps - 1, steps / 2), steps

    def steepness(self, extras: Floats) -> Floats:
        ends = np.tile([0, extras.shape[1] + 1], (len(extras), 1))
        return np.asarray(np.diff(np.sort(np.c_[ends, extras])).max(axis=1))

    def typical_slope(self, steps: int) -> float:
        return _TYPICAL_RANGE / steps


def option_lines(a: float, b: Floats, s: Floats) -> tuple[Floats, Floats]:
    """Bock's slope and intercept of each category, against the first."""
    scores = np.r_[0, s, len(b)]
    return a * scores, -a * (np.r_[0, b.cumsum()] + (scores - np.arange(len(scores))) * b.mean())


def from_option_lines(slopes: Floats, intercepts: Floats) -> tuple[float, Floats, Floats]:
    """The inverse of `option_lines`: a, b and s."""
    slopes, intercepts, steps = slopes - slopes[0], intercepts - intercepts[0], len(slopes) - 1
    a, mean = slopes[-1] / steps, -intercepts[-1] / slopes[-1]
    b = np.diff(-intercepts / a - (slopes / a - np.arange(steps + 1)) * mean)
    return float(a), b, slopes[1:-1] / a
