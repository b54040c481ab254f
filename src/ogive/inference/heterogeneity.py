"""How much a person's θ varies between clusters of items, as a random-effects meta-analysis.

A unit is one score, or the difference of two. Each cluster gives an estimate of it, which errs by
chance and by an effect of variance τ². A few clusters say little about one unit's τ², so it is
drawn towards that of all the units.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.statistics import column_sums
from ogive.compute.threads import Workers

FEWEST_DF = 3.0  # with fewer, Student's t has no variance
_DIVERSITY = (0.1, 2.0)  # bounds on the squared coefficient of variation of τ² between units
_TAIL = 0.005
_TINY = 1e-12


@dataclass(frozen=True)
class ClusterEffects:
    """Persons' own effects on the clusters of one scale."""

    variance: float  # τ², on average over persons
    df: float  # of that estimate
    prior_df: float  # its weight against one person's own estimate
    persistence: float  # an effect's correlation between waves
    leverage: float  # the share of τ² that the items' parameters took from the fit's residuals

    def __post_init__(self) -> None:
        is_positive = self.variance >= 0 and self.df >= FEWEST_DF and self.prior_df > 0
        if not (is_positive and 0 <= self.persistence <= 1 and 0 <= self.leverage < 1):
            raise ValueError("a value is out of range")


def inflation(df: Floats | float) -> Floats:
    """The variance of Student's t, by which an estimated τ² makes errors larger."""
    return np.asarray(df / (df - 2))


@dataclass(frozen=True, eq=False)
class Heterogeneity:
    """Cochran's Q for each unit, whose mean is df + τ² × `gain`."""

    q: Floats
    df: Floats
    gain: Floats
    square_gain: Floats  # half the variance of Q is df + 2 τ² × gain + τ⁴ × square_gain

    @staticmethod
    def of(
        unit: Ints, units: int, estimate: Floats, precision: Floats, exposure: Floats
    ) -> "Heterogeneity":
        """From a row for each unit and cluster. `exposure` is the share of τ² in its estimate."""

        def total(values: Floats) -> Floats:
            return np.bincount(unit, values, units).astype(float)

        share, shown = precision / total(precision)[unit], precision * exposure
        return Heterogeneity(
            total(precision * (estimate - total(share * estimate)[unit]) ** 2),
            (np.bincount(unit, minlength=units) - 1.0).clip(0),
            total(shown * (1 - share)),
            (total(shown**2 * (1 - 2 * share)) + total(share * shown) ** 2).clip(0),
        )

    @staticmethod
    def joined(parts: Sequence["Heterogeneity"]) -> "Heterogeneity":
        return Heterogeneity(*np.hstack([np.zeros((4, 0)), *([*vars(p).values()] for p in parts)]))

    def where(self, kept: Flags) -> "Heterogeneity":
        return Heterogeneity(*(values[kept] for values in vars(self).values()))

    def pooled(self, workers: Workers) -> float:
        """DerSimonian and Laird's τ², from the units of all shards. 0 if none has two clusters."""
        excess, gain = column_sums(workers, self.q - self.df, self.gain)
        return max(float(excess / gain), 0.0) if gain > _TINY else 0.0

    def _half_variance(self, variance: Floats | float) -> Floats:
        return self.df + 2 * variance * self.gain + variance**2 * self.square_gain + _TINY

    def df_of_q(self, variance: Floats | float) -> Floats:
        """Satterthwaite's degrees of freedom, which unequal clusters lower."""
        return (self.df + variance * self.gain) ** 2 / self._half_variance(variance)

    def _df_of_estimate(self, variance: Floats | float) -> Floats:
        return (variance * self.gain) ** 2 / self._half_variance(variance)

    def prior_df(self, expected: float, workers: Workers) -> float:
        """The weight that `expected` deserves, from how far the units' own τ² lie around it."""
        gaps = (self.q - self.df - expected * self.gain) ** 2 / self._half_variance(expected)
        squares, df, count = column_sums(workers, gaps, self._df_of_estimate(expected), self.df > 0)
        diversity = (squares - 2 * count) / (df + 2 * count + _TINY)
        return 2 + 2 / float(np.clip(diversity, *_DIVERSITY))

    def credibility(self, variance: Floats, prior_df: Floats | float) -> Floats:
        """The weight of a unit's own estimate of τ², if τ² is about `variance`."""
        df = self._df_of_estimate(variance)
        return df / (df + prior_df)

    def moderated(self, expected: Floats, prior_df: Floats | float) -> Floats:
        """Each unit's τ², by empirical Bayes as in Smyth's moderated t.

        It stays within the unit's own 99% interval, so that an exception to the rest shows as one.
        """
        gain, variance = self.gain.clip(_TINY), expected
        own = (self.q - self.df) / gain
        # The quantiles are slow, so they are found for whole degrees of freedom.
        df, at = np.unique(self.df_of_q(expected).clip(1).round(), return_inverse=True)
        least, most = (self.q * (df / chdtri(df, [[_TAIL], [1 - _TAIL]]))[:, at] - self.df) / gain
        for _ in range(2):  # a larger τ² stands out better from chance
            weight = self.credibility(np.maximum(variance, expected), prior_df)
            variance = (expected + weight * (own - expected)).clip(least, most).clip(0)
        return np.where(self.gain > _TINY, variance, expected)
