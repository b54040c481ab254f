"""The many-facet model. A rater's answers depend on θ less that rater's severity.

Three normal effects may join it, all in units of θ. A halo belongs to one rating, and is the same
on all its criteria. A criterion effect belongs to a record and a criterion, and is the same for all
raters. A repeat effect belongs to a person and a criterion, and is the same in all waves too.
"""

from dataclasses import dataclass, replace

import numpy as np

from ogive.arrays import Floats, Ints

EFFECTS = ("halo", "criterion", "repeat")
HALO = 0


@dataclass(frozen=True, eq=False)
class RaterValues:
    severity: Floats  # (raters,)
    effect_sd: Floats  # (3,) 0 for an effect that the model lacks
    # (ratings,) Where severities are uncertain, a rating's is normal given all other ratings. These
    # are how far its mean lies from `severity`, and its variance.
    offset: Floats
    variance: Floats

    @staticmethod
    def neutral(raters: int, ratings: int) -> "RaterValues":
        return RaterValues(np.zeros(raters), np.zeros(len(EFFECTS)), *np.zeros((2, ratings)))

    @property
    def are_independent(self) -> bool:
        """Whether nothing but θ is unknown."""
        return not (self.effect_sd.any() or self.variance.any())

    def taken_as_known(self) -> "RaterValues":
        return replace(self, offset=0 * self.offset, variance=0 * self.variance)

    def given_others(
        self, rater: Ints, slope: Floats, curvature: Floats, precision: Floats
    ) -> tuple["RaterValues", Floats, Floats]:
        """A step of expectation propagation between the ratings and their raters.

        `slope` and `curvature` (ratings,) are those of the log-likelihood in each rating's own
        severity, at these values. `precision` (raters,) is that of the prior. Returns the values
        with new offsets and variances, and each rater's posterior precision and likelihood slope.
        """
        kept = (1 - self.variance * curvature).clip(1e-3)
        own, pull = curvature / kept, (slope + self.offset * curvature) / kept
        whole = precision + np.bincount(rater, own, len(precision))
        variance = 1 / (whole[rater] - own).clip(1e-6)
        renewed = replace(self, offset=-variance * pull, variance=variance)
        return renewed, whole, np.bincount(rater, pull, len(precision)).astype(float)


@dataclass(frozen=True)
class KnownRaters:
    """What a fit keeps of its raters."""

    labels: tuple[str, ...]
    severity: tuple[float, ...]
    error: tuple[float, ...]  # without what the raters share, which the thresholds take up
    sd: float  # of severities, and so of a new rater's
    effect_sd: tuple[float, float, float]

    @property
    def is_coherent(self) -> bool:
        numbers = np.r_[self.severity, self.error, self.sd, self.effect_sd]
        is_whole = len(self.labels) == len(self.severity) == len(self.error)
        return bool(is_whole and np.isfinite(numbers).all() and self.sd > 0)
