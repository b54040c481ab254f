"""The regression of difficulties on features, with a residual for each item.

Each difficulty is an estimate with a known error, so this is a random-effects meta-regression
(Viechtbauer's restricted likelihood), in which the errors are correlated since the items share
their persons and their scale.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ogive.arrays import Floats, Ints
from ogive.data.covariates.terms import TermCoding
from ogive.model.item_uncertainty import Shrinkage

_LEAST_SD = 1e-4  # of the residuals. Fixed items have no error, and must keep a finite weight


@dataclass(frozen=True, eq=False)
class Difficulties:
    values: Floats
    variance: Floats
    times: Callable[[Floats], Floats]  # multiplies their covariance into (items, n)

    def of(self, items: Ints) -> "Difficulties":
        def times(vectors: Floats) -> Floats:
            padded = np.zeros((len(self.values), vectors.shape[1]))
            padded[items] = vectors
            return self.times(padded)[items]

        return Difficulties(self.values[items], self.variance[items], times)


@dataclass(frozen=True)
class ScaleRegression:
    """What predicts a difficulty on one scale. Each vector starts with the intercept."""

    dimension: int
    coefficients: tuple[float, ...]
    # Those of a prediction, averaged over what is known of the residual SD.
    covariance: tuple[tuple[float, ...], ...]
    residual_variance: float
    aliases: tuple[tuple[float, ...], ...] = ()  # combinations of terms that were 0 in every item

    def predicted(self, values: Floats) -> tuple[Floats, Floats]:
        """For new items (n, terms), with its error. NaN for one unlike any that were fitted."""
        aliases = np.reshape(self.aliases, (-1, len(self.coefficients))).T
        is_new = np.abs(values @ aliases) > 1e-6 * (1 + np.abs(values) @ np.abs(aliases))
        values = np.where(is_new.any(axis=1, keepdims=True), np.nan, values)
        variance = self.residual_variance + _diagonal(values @ np.array(self.covariance), values)
        return values @ np.array(self.coefficients), np.sqrt(variance)


@dataclass(frozen=True)
class ItemRegression:
    coding: TermCoding
    scales: tuple[ScaleRegression, ...]

    def is_coherent(self, dimensions: int) -> bool:
        size = 1 + len(self.coding.terms)
        return bool(self.scales) and all(
            own.dimension in range(dimensions)
            and {*map(len, (own.coefficients, own.covariance, *own.covariance, *own.aliases))}
            == {size}
            for own in self.scales
        )


@dataclass(frozen=True, eq=False)
class MetaRegression:
    coefficients: Floats
    of_persons: Floats  # the coefficients' covariance from the errors in the difficulties
    of_items: Floats  # and from the residuals, for each unit of their variance
    residual_variance: float  # by restricted likelihood
    likeliest_variance: float  # by maximum likelihood
    expected_variance: float  # the posterior mean, under a flat prior on the SD
    sd_interval: tuple[float, float]
    total_variance: float  # without the features
    standardised: Floats  # (items,) residuals over their SD

    def covariance(self, residual_variance: float) -> Floats:
        return self.of_persons + residual_variance * self.of_items


def unshrunk(found: Difficulties, slopes: Floats, shrinkage: Shrinkage) -> Difficulties:
    """What the answers alone say of each difficulty, with the items' distribution divided out.

    With its precision P and the answers' own variances v, it shrank them by S = (I + vP)⁻¹. So the
    posterior variance Sv gives way to v. The error that the items share stays as it is.
    """
    own, precision = shrinkage.noise / slopes**2, shrinkage.precision * slopes**2
    basis, seen = shrinkage.basis, 1 / (1 + own * precision)
    weighted = basis * np.abs(slopes)[:, None]
    to_means = weighted @ np.linalg.pinv(basis.T @ weighted)
    pulled = basis * precision[:, None]
    # The means are read off the items, so P is its diagonal plus left rightᵀ. By Woodbury's
    # identity S is then its own diagonal less another such product.
    right = np.c_[to_means, pulled]
    left = np.c_[to_means @ (basis.T @ pulled) - pulled, -to_means] * (seen * own)[:, None]
    left = left @ np.linalg.inv(np.eye(left.shape[1]) + right.T @ left)
    right *= seen[:, None]
    excess = shrinkage.design_effect - 1  # a sandwich adds this multiple of S v Sᵀ, in place of v

    def times(vectors: Floats) -> Floats:
        plain = own[:, None] * vectors
        back = own[:, None] * (seen[:, None] * vectors - right @ (left.T @ vectors))
        inner = plain + excess * back
        shrunk = seen[:, None] * inner - left @ (right.T @ inner)
        return np.asarray(found.times(vectors) + (1 + excess) * plain - shrunk)

    coupled = _diagonal(left, right)
    twice = seen * own * (seen - 2 * coupled)
    twice += _diagonal(left @ (right.T @ (own[:, None] * right)), left)
    variance = found.variance + own * (1 - seen + coupled) + excess * (own - twice)
    pull = -precision * shrinkage.residual / slopes
    values = found.values + own * (pull - to_means @ (pull @ basis))
    return Difficulties(values, variance.clip(0), times)


def meta_regression(found: Difficulties, terms: Floats) -> MetaRegression:
    """`terms` (items, terms) has full rank, and a column of ones."""
    basis, root = np.linalg.qr(terms)
    noise = _own_variances(found, basis)
    likelihood = _Likelihood(found.values, noise, basis)
    variance = likelihood.likeliest(restricted=True)
    combinations = _least_squares(basis, 1 / (variance + noise))
    residual = found.values - basis @ (found.values @ combinations)
    leverage = _diagonal(basis, combinations)
    spread = np.sqrt((variance + noise) * np.where(leverage < 1 - 1e-9, 1 - leverage, np.nan))
    combinations = np.linalg.solve(root, combinations.T).T
    sds, weights = likelihood.posterior(variance)
    ends = np.interp([0.025, 0.5, 0.975], weights.cumsum() - weights / 2, np.log(sds))
    unit = _unit_variance(found, noise, 1 / (variance + noise))
    below, above = np.sqrt(np.diff(ends) ** 2 + 1.96**2 * unit)
    low, high = np.exp(ends[1] + np.array([-below, above])).tolist()
    alike = _Likelihood(found.values, noise, np.ones((len(noise), 1)))
    return MetaRegression(
        found.values @ combinations,
        combinations.T @ found.times(combinations),
        combinations.T @ combinations,
        variance,
        likelihood.likeliest(restricted=False),
        float(weights @ sds**2 * np.exp(2 * unit)),
        (min(low, variance**0.5), high),
        alike.likeliest(restricted=True),
        residual / spread,
    )


def _own_variances(found: Difficulties, basis: Floats) -> Floats:
    """Less the error that moves the whole regression, as that of θ's origin and unit does."""
    combinations = _least_squares(basis, 1 / (found.variance + np.median(found.variance) + 0.01))
    whole, own = combinations.T @ found.times(combinations), found.variance
    for _ in range(8):
        shared = whole - combinations.T @ (own[:, None] * combinations)
        own = (found.variance - _diagonal(basis @ shared, basis)).clip(0, 1.5 * found.variance)
    return np.asarray(own)


def _unit_variance(found: Difficulties, noise: Floats, weights: Floats) -> float:
    """That of the log of θ's unit, whose error stretches all the residuals alike."""
    centred = found.values - np.average(found.values, weights=weights)
    stretch = weights * centred / max(float(weights @ centred**2), len(noise))
    return max(float(stretch @ found.times(stretch[:, None])[:, 0] - noise @ stretch**2), 0.0)


def _least_squares(basis: Floats, weights: Floats) -> Floats:
    """(items, terms) the combinations of the items that give the coefficients."""
    weighted = weights[:, None] * basis
    return np.asarray(np.linalg.solve(basis.T @ weighted, weighted.T).T)


def _diagonal(left: Floats, right: Floats) -> Floats:
    """Of left rightᵀ."""
    return np.asarray(np.einsum("nk,nk->n", left, right))


@dataclass(frozen=True, eq=False)
class _Likelihood:
    """Of the residual SD."""

    values: Floats
    noise: Floats
    basis: Floats

    def deviance(self, sd: float, restricted: bool = True) -> float:
        weights = 1 / (sd**2 + self.noise)
        weighted = weights[:, None] * self.basis
        information = self.basis.T @ weighted
        left = self.values - self.basis @ np.linalg.solve(information, self.values @ weighted)
        plain = weights @ left**2 - np.log(weights).sum()
        return float(plain + restricted * np.linalg.slogdet(information)[1])

    def likeliest(self, restricted: bool) -> float:
        """The variance. A coarse grid comes first, since there may be several maxima."""
        from scipy.optimize import minimize_scalar  # slow to import

        grid = np.geomspace(_LEAST_SD, 1 + 2 * np.ptp(self.values), 16)
        best = int(np.argmin([self.deviance(sd, restricted) for sd in grid]))
        bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        found = minimize_scalar(self.deviance, None, bounds, (restricted,), options={"xatol": 1e-6})
        return float(found.x**2)

    def posterior(self, variance: float) -> tuple[Floats, Floats]:
        """Values of the SD, and their probabilities under a flat prior."""
        # The information is nearly constant in log(variance + noise), so that is spaced evenly.
        floor, freedom = np.median(self.noise), len(self.noise) - self.basis.shape[1]
        moves = np.exp(np.linspace(-7, 7 + 40 / freedom, 201) * np.sqrt(2 / freedom))
        edges = np.unique(np.sqrt(((variance + floor) * moves - floor).clip(_LEAST_SD**2)))
        sds = (edges[1:] + edges[:-1]) / 2
        return sds, softmax(np.log(np.diff(edges)) - np.array([*map(self.deviance, sds)]) / 2)
