"""The ready analyses of plausible values. Each gives estimates and errors, both (draws, terms)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ogive.arrays import Floats, Ints
from ogive.scoring.design_errors import DesignErrors

Results = tuple[Floats, Floats]
_COLLINEAR = 1e-12  # the least eigenvalue of the terms' correlations


@dataclass(frozen=True, eq=False)
class Domain:
    """Some persons' draws on one scale in one wave."""

    design: DesignErrors
    persons: Ints  # (n,)
    weight: Floats  # (n,) positive
    theta: Floats  # (n, draws)

    def _averages(self, values: Floats) -> Results:
        """Of values (n, draws, terms)."""

        def statistic(weight: Floats) -> Floats:
            return np.asarray(np.tensordot(weight, values, 1) / weight.sum())

        mean, share = statistic(self.weight), self.weight[:, None] / self.weight.sum()
        return mean, self.design.errors(
            self.persons,
            self.weight,
            statistic,
            lambda draw: share * (values[:, draw] - mean[draw]),
        )

    def mean_and_sd(self) -> Results:
        def statistic(weight: Floats) -> Floats:
            mean = weight @ self.theta / weight.sum()
            return np.column_stack(
                [mean, np.sqrt(weight @ (self.theta - mean) ** 2 / weight.sum())]
            )

        def influence(draw: int) -> Floats:
            mean, sd = estimate[draw]
            away = self.theta[:, draw] - mean
            return np.asarray(np.c_[away, (away**2 - sd**2) / (2 * sd)] * share)

        estimate, share = statistic(self.weight), self.weight[:, None] / self.weight.sum()
        return estimate, self.design.errors(self.persons, self.weight, statistic, influence)

    def shares(self, cuts: Floats) -> Results:
        """Of each level, lowest first. A value at a cut is in the level above."""
        level = np.searchsorted(cuts, self.theta, side="right")
        return self._averages(1.0 * (level[..., None] == np.arange(len(cuts) + 1)))

    def quantiles(self, probabilities: Floats) -> Results:
        """With Woodruff's errors, from the interval for the share below each: unlike those of
        replicated quantiles, they are consistent under a jackknife."""

        def at(shares: Floats) -> Floats:
            pairs = zip(self.theta.T, shares.clip(0, 1), strict=True)
            return np.array(
                [
                    np.quantile(y, own, weights=self.weight, method="inverted_cdf")
                    for y, own in pairs
                ]
            )

        estimate = at(np.tile(probabilities, (self.theta.shape[1], 1)))
        below, errors = self._averages((self.theta[..., None] <= estimate).astype(float))
        t = stdtrit(self.design.freedom(self.persons), 0.975)
        low, high = (at(below + side * t * np.nan_to_num(errors)) for side in (-1, 1))
        return estimate, np.where(errors > 0, (high - low) / (2 * t), np.nan)

    def regression(self, terms: Floats) -> Results:
        """Weighted least squares on an intercept and the terms (n, k), or NaN if collinear."""
        centre, spread = terms.mean(axis=0), terms.std(axis=0).clip(1e-300)
        x = np.c_[np.ones(len(terms)), (terms - centre) / spread]
        to_terms = np.diag(np.r_[1, 1 / spread])
        to_terms[0, 1:] = -centre / spread

        def bread(weight: Floats) -> Floats:
            products = (x.T * weight) @ x
            if not np.linalg.eigvalsh(products)[0] > _COLLINEAR * weight.sum():
                return np.full(products.shape, np.nan)
            return np.asarray(np.linalg.inv(products))

        def statistic(weight: Floats) -> Floats:
            return np.asarray(to_terms @ bread(weight) @ ((x.T * weight) @ self.theta)).T

        pull = (x * self.weight[:, None]) @ bread(self.weight)
        residuals, pull = self.theta - x @ (pull.T @ self.theta), pull @ to_terms.T
        return statistic(self.weight), self.design.errors(
            self.persons, self.weight, statistic, lambda draw: pull * residuals[:, [draw]]
        )
