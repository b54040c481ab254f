"""Persons' priors under a saved --time fit that has a mean for each visit number.

No such model is fitted: it only scores. Real time is in random_growth.py.
"""

from collections.abc import Sequence

import numpy as np

from ogive.arrays import Flags, Floats
from ogive.model.population.covariates import Covariates
from ogive.model.population.patterned import Growth, symmetric_products


class OwnTimes(Growth):
    """Its covariance is the average over persons. The waves' times are their mean times."""

    def __init__(
        self, covariates: Covariates, traits: Flags, unit_sd: Flags, labels: Sequence[object]
    ) -> None:
        """Of a group's T axes, `traits` grow. `unit_sd` and `labels` are of those alone."""
        assert covariates.time is not None
        self._variables, time = covariates.time, covariates.time[traits]
        super().__init__(covariates.mean[time], unit_sd, labels)
        count, place = len(self._labels), np.eye(len(traits))[traits]
        member = np.eye(count)[self._scale].T
        of_slopes = symmetric_products(np.vstack([0 * member, member])) / self._span**2
        self._basis[: len(of_slopes)] += of_slopes * covariates.covariance[np.ix_(time, time)]

        self.members, self._shares = member @ place, self._times @ place / self._span
        self._timed = slice(count * (count + 1) // 2, len(of_slopes))  # those that meet the times
        basis = place.T @ self._basis @ place
        self._average = basis[self._timed]
        # (terms, T²) reads the slopes' variances and covariances off the average covariance.
        self._slope_terms = np.linalg.pinv(basis.reshape(len(basis), -1).T)[self._timed]

    def departures(self, average: Floats, centred: Floats) -> Floats:
        """(n, T, T) the covariances of persons with these centred variables, less the average."""
        slopes = self.members * (centred[:, None, self._variables] / self._span + self._shares)
        loadings = np.concatenate([np.broadcast_to(self.members, slopes.shape), slopes], axis=1)
        products = symmetric_products(loadings, self._timed) - self._average
        return np.tensordot(products, self._slope_terms @ average.ravel(), (1, 0))
