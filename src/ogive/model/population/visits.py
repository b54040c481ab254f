"""One group's visits under real time: when each took place, and the terms of the regression."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.threads import Workers
from ogive.model.population.gaps import GapModel


@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted, over all shards, with any leading axes."""

    weight: Floats
    mean: Floats  # (..., k)
    covariance: Floats  # (..., k, k)


def moments_of(values: Floats, weight: Floats, workers: Workers) -> Moments:
    """Of values (..., n, k) with weights (..., n). A value whose weight is 0 may be NaN."""
    values = np.where(weight[..., None] > 0, values, 0.0)
    total, sums = workers.pooled((weight.sum(axis=-1), (weight[..., None, :] @ values)[..., 0, :]))
    divisor = np.maximum(total, 1e-300)[..., None]
    centred = values - (sums / divisor)[..., None, :]
    products = workers.pooled(centred.mT @ (centred * weight[..., None]))
    return Moments(total, sums / divisor, products / divisor[..., None])


@dataclass(frozen=True, eq=False)
class Visits:
    """Of n persons, with W visits at most, on S scales. The Q terms begin with a 1.

    A visit that did not take place has the mean time and terms of those that did.
    """

    wave: Ints  # (T,) each axis's visit
    scale: Ints  # (T,) and its scale, counted within the group
    kept: Flags  # (S, Q) the term has a coefficient
    terms: Floats  # (n, W, Q)
    times: Floats  # (n, W) since the start, over `span`
    span: float
    took_place: Flags  # (n, W)
    by_wave: Moments  # (W,) of the terms and then the time, among those who answered
    # Each term without its factors in time, at the person's first visit.
    static: Floats  # (n, Q)
    weight: Floats  # (n,) 0 for those who never answered
    of_variables: Moments  # of those, and then of what else predicts a gap
    at_start: Floats  # (Q,) the factors in time
    # With gaps, all the above is under the moments from which their model starts.
    gaps: GapModel | None = None
    in_time: Floats | None = None  # (n, W, Q) each visit's factors in time

    @cached_property
    def of_static(self) -> Moments:
        own, terms = self.of_variables, len(self.at_start)
        return Moments(own.weight, own.mean[:terms], own.covariance[:terms, :terms])

    @cached_property
    def centre(self) -> Floats:
        """(Q,) the terms' means at the start, but 0 for the first."""
        return np.append(0.0, (self.of_static.mean * self.at_start)[1:])

    @cached_property
    def products(self) -> Floats:
        """(Q, Q) the mean products of the centred terms, over all visits."""
        own, share = self.by_wave, self.by_wave.weight / max(self.by_wave.weight.sum(), 1e-300)
        mean = own.mean[:, :-1] - self.centre
        within = np.tensordot(share, own.covariance[:, :-1, :-1], 1)
        return np.asarray(within + (mean.T * share) @ mean)

    def loadings(self, times: Floats) -> Floats:
        """(..., T, 2S) of the axes on the intercepts and slopes, at times (..., W)."""
        member = np.eye(len(self.kept))[self.scale]
        slopes = member * times[..., self.wave, None]
        return np.concatenate([np.broadcast_to(member, slopes.shape), slopes], axis=-1)
