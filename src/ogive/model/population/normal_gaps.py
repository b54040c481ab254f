"""Jointly normal variables with gaps: their moments, and each gap's regression on what is known."""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.statistics import column_sums, mean_and_sd, pattern_products
from ogive.compute.threads import ALONE, Workers

RIDGE = 1e-9  # ages at fixed intervals are exactly collinear
_MOST_ROUNDS = 200
_SETTLED = 1e-7


@dataclass(frozen=True, eq=False)
class Completed:
    """Of n persons and D variables, U of which somebody lacks."""

    centred: Floats  # (n, D)
    pattern: Ints  # (n,) of each person's gaps
    unknown: Ints  # (U,)
    left: Floats  # (patterns, U, U) the covariance that is left


def complete(values: Floats, mean: Floats, covariance: Floats) -> Completed:
    """Each gap takes its conditional mean."""
    known, pattern, members = _patterns(values)
    sd, correlation = standardised(covariance)
    unknown, gains, left = _predictors(correlation, known)
    centred = np.nan_to_num(values - mean)
    for gain, seen, rows in zip(gains, known, members, strict=True):
        if not seen.all():
            centred[np.ix_(rows, unknown)] = (centred[rows] / sd) @ gain.T * sd[unknown]
    return Completed(centred, pattern, unknown, left * np.outer(sd[unknown], sd[unknown]))


def moments_with_gaps(
    values: Floats, weight: Floats, workers: Workers = ALONE
) -> tuple[Floats, Floats]:
    """The weighted mean and covariance, by EM on each pattern's sums of products.

    A variable that nobody has is 0.
    """
    if not (counts := column_sums(workers, ~np.isnan(values))[0]).all():
        values = np.where(counts > 0, values, 0.0)
    known, _, members = _patterns(values)
    centre, sd = mean_and_sd(workers, values)
    constant = sd <= 1e-12 * np.abs(centre)
    sd[constant] = 1.0
    rooted = np.c_[np.ones(len(values)), np.nan_to_num((values - centre) / sd)]
    rooted *= np.sqrt(weight)[:, None]
    known, products = pattern_products(workers, known, (rooted[rows] for rows in members))
    products /= products[:, 0, 0].sum()
    seen, mean, covariance = (
        products.sum(axis=0),
        np.zeros(len(sd)),
        np.diag(np.where(constant, 0.0, 1.0)),
    )
    for _ in range(_MOST_ROUNDS):
        unknown, gains, left = _predictors(covariance, known)
        fill = np.concatenate([(mean[unknown] - gains @ mean)[..., None], gains], axis=2)
        filled, moments, at = fill @ products, seen.copy(), 1 + unknown
        moments[at] = filled.sum(axis=0)
        moments[:, at] = moments[at].T
        moments[np.ix_(at, at)] = np.tensordot(filled, fill, ([0, 2], [0, 2]))
        moments[np.ix_(at, at)] += np.tensordot(products[:, 0, 0], left, 1)
        mean, before = moments[0, 1:], covariance
        covariance = (moments + moments.T)[1:, 1:] / 2 - np.outer(mean, mean)
        if not len(unknown) or np.abs(covariance - before).max() < _SETTLED:
            break
    return centre + sd * mean, covariance * np.outer(sd, sd)


def standardised(covariance: Floats) -> tuple[Floats, Floats]:
    """The SDs, with 1 for a constant, and the correlations."""
    sd = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1.0))
    return sd, covariance / np.outer(sd, sd)


def _patterns(values: Floats) -> tuple[Flags, Ints, list[Ints]]:
    """The variables known (patterns, D), each row's pattern, and each pattern's rows."""
    known = ~np.isnan(values)
    if known.all():
        return (
            np.ones((1, known.shape[1]), bool),
            np.zeros(len(values), int),
            [np.arange(len(values))],
        )
    packed = np.ascontiguousarray(np.packbits(known, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, pattern, counts = np.unique(keys, True, True, True)
    return known[first], pattern, np.split(np.argsort(pattern, kind="stable"), counts.cumsum()[:-1])


def _predictors(covariance: Floats, known: Flags) -> tuple[Ints, Floats, Floats]:
    """The U variables that some pattern lacks; and for each pattern their regression (U, D) on what
    it has, and the covariance (U, U) that this leaves. Those that all have are taken out once."""
    whole, unknown = np.flatnonzero(known.all(axis=0)), np.flatnonzero(~known.all(axis=0))
    gains = np.zeros((len(known), len(unknown), len(covariance)))
    if not len(unknown):
        return unknown, gains, gains[..., :0]
    between = covariance[np.ix_(whole, unknown)]
    among = covariance[np.ix_(whole, whole)] + RIDGE * np.eye(len(whole))
    slopes = np.linalg.solve(among, between).T
    rest = covariance[np.ix_(unknown, unknown)] - slopes @ between
    identity, row = np.eye(len(unknown)), known[:, unknown, None]
    among_known = np.where(row & row.mT, rest + RIDGE * identity, identity)
    own = np.where(row, identity, np.linalg.solve(among_known, rest * row).mT)
    gains[..., unknown], gains[..., whole] = own, (identity - own) @ slopes
    return unknown, gains, (rest - own @ rest) * ~(row | row.mT)
