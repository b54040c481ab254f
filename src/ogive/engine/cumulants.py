"""The third and fourth moments of the sites, and what they add to EP's log-likelihood."""

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.jit import kernel
from ogive.compute.lanes import LANES, load, splat, total
from ogive.engine.batch import Batch

_RIDGE = 1e-4  # sites that correlate at 1 share their skewness


def standard_moments(batch: Batch, mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
    """Skewness and kurtosis (n, R) of each site's posterior, about the given mean and SD."""
    third, fourth = np.zeros(mean.shape), np.full(mean.shape, 3.0)
    mean, sd = np.ascontiguousarray(mean), np.ascontiguousarray(sd)
    _moments(batch.grid.plan.start, batch.grid.nodes, batch.present, batch.low, batch.high,
             batch.weights, mean, sd, third, fourth)  # fmt: skip
    return third, fourth


def second_order_terms(batch: Batch, mean: Floats, covariance: Floats) -> Floats:
    """(n,) what EP's log-likelihood lacks, to second order (Opper, Paquet and Winther 2013).

    With the sites' correlations R, and h_k the mean of the Hermite polynomial of degree k under a
    site's posterior, it is ½ Σ_{i≠j} Σ_k h_ik h_jk R_ijᵏ / k! for k = 3 and 4. `mean` and
    `covariance` are the axes' posterior moments.
    """
    if links := batch.grid.links:
        mean, covariance, _ = _on_sites(batch, links.rows, links.run, mean, covariance)
    sd = np.sqrt(covariance.diagonal(axis1=1, axis2=2))
    third, fourth = standard_moments(batch, mean, sd)
    terms = np.empty(len(mean))
    _add_pairs(np.ascontiguousarray(covariance), third / sd**3, (fourth - 3) / sd**4, terms)
    return terms


def combination_moments(batch: Batch, rows: Floats) -> tuple[Floats, Floats, Floats]:
    """The posterior mean, SD and skewness (n, k) of combinations (k, T) of the standard axes.

    To first order each site adds its own skewness times the cube of its correlation with the
    combination, as in the corrections to EP's marginals of Opper, Paquet and Winther (2013).
    """
    mean, covariance = batch.posterior_moments()
    centre, among, with_axes = mean, covariance, covariance
    if links := batch.grid.links:
        centre, among, with_axes = _on_sites(batch, links.rows, links.run, mean, covariance)
    site_sd = np.sqrt(among.diagonal(axis1=1, axis2=2))
    skewness, _ = standard_moments(batch, centre, site_sd)
    if not batch.memory.shape[2]:  # an exact marginal also holds what the other sites add to it
        both = batch.present[:, :, None] & batch.present[:, None]
        cubes = (among / (site_sd[:, :, None] * site_sd[:, None])) ** 3 * both
        cubes += _RIDGE * np.eye(cubes.shape[1])
        skewness = np.asarray(np.linalg.solve(cubes, skewness[..., None])[..., 0], float)
    sd = np.sqrt((covariance @ rows.T * rows.T).sum(axis=1).clip(1e-12))
    correlation = with_axes @ rows.T / (site_sd[:, :, None] * sd[:, None])  # (n, R, k)
    return mean @ rows.T, sd, (skewness[:, None] @ correlation**3)[:, 0]


def _on_sites(
    batch: Batch, rows: Floats, run: Ints, mean: Floats, covariance: Floats
) -> tuple[Floats, Floats, Floats]:
    """The sites' posterior moments, and their covariances (n, R, T) with the axes.

    Given the axes, each run's effect is normal on its own.
    """
    on_axes, on_effect = rows[:, :-1], rows[:, -1]
    member = np.eye(run[-1] + 1)[run]  # (sites, runs)
    pull, shift = (batch.memory[:, :, term] * on_effect for term in (0, 1))
    variance = 1 / (1 + (pull * on_effect) @ member)  # (n, runs)
    slopes = member.T @ (pull[:, :, None] * on_axes) * variance[:, :, None]  # (n, runs, T)
    given = on_axes - on_effect[:, None] * slopes[:, run]
    centre = (given @ mean[:, :, None])[..., 0] + on_effect * (shift @ member * variance)[:, run]
    with_axes = given @ covariance
    among = with_axes @ given.mT
    one, other = np.nonzero(np.outer(on_effect, on_effect) * (run[:, None] == run))
    among[:, one, other] += on_effect[one] * on_effect[other] * variance[:, run[one]]
    return centre, among, with_axes


@kernel
def _moments(
    site_start: Ints,
    nodes: Floats,
    present: Flags,
    low: Ints,
    high: Ints,
    weights: Floats,
    mean: Floats,
    sd: Floats,
    third: Floats,
    fourth: Floats,
) -> None:
    for person in range(len(low)):
        for site in range(low.shape[1]):
            if present[person, site]:
                cubes = squared_squares = splat(0.0)
                first, per_sd = site_start[site], 1 / sd[person, site]
                for node in range(first + low[person, site], first + high[person, site], LANES):
                    standard = (load(nodes, node) - mean[person, site]) * per_sd
                    cube = load(weights[person], node) * standard * standard * standard
                    cubes, squared_squares = cubes + cube, squared_squares + cube * standard
                third[person, site], fourth[person, site] = total(cubes), total(squared_squares)


@kernel
def _add_pairs(covariance: Floats, third: Floats, fourth: Floats, terms: Floats) -> None:
    for person in range(len(terms)):
        whole = 0.0
        for site in range(third.shape[1]):
            skew, tail = third[person, site] / 6, fourth[person, site] / 24
            for other in range(np.uint64(site)):
                own = covariance[person, site, other]
                whole += own**3 * (skew * third[person, other] + own * tail * fourth[person, other])
        terms[person] = whole
