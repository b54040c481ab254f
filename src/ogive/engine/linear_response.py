"""The derivative of expectation propagation's fixed point. On one axis it is exact.

Axes talk to each other through their first two moments only. Write u for a marginal's standardised
linear and quadratic terms, G for the covariance of all the u under the normal posterior, and A for
one axis's under its true marginal. Keeping the sites converged turns G into (G⁻¹ − D)⁻¹, where D
has the blocks I − A⁻¹.
"""

import numpy as np

from ogive.arrays import Floats
from ogive.engine.batch import Batch, LinearResponse
from ogive.engine.cumulants import standard_moments


def linear_response(batch: Batch) -> LinearResponse:
    """For sites without effects."""
    (persons, sites), axes = batch.present.shape, batch.score.shape[1]
    prior, own = batch.priors[1], np.arange(sites)
    mean, covariance = batch.site_moments()
    sd = np.sqrt(covariance[:, own, own])
    linked = covariance / (sd[:, :, None] * sd[:, None, :])
    normal: Floats = np.zeros((persons, sites, 2, sites, 2))
    normal[:, :, 0, :, 0], normal[:, :, 1, :, 1] = linked, linked**2

    inverse_roots = np.zeros_like(normal)  # of each A, by Cholesky: from u to the polynomials
    third, fourth = standard_moments(batch, mean, sd)
    rest = np.sqrt(np.maximum(fourth - 1 - third**2, 1e-3) / 2)
    inverse_roots[:, own, 0, own, 0], inverse_roots[:, own, 1, own, 1] = 1.0, 1 / rest
    inverse_roots[:, own, 1, own, 0] = -third / np.sqrt(2) / rest
    normal, roots = (m.reshape(persons, 2 * sites, 2 * sites) for m in (normal, inverse_roots))
    skew = np.eye(2 * sites) - roots.transpose(0, 2, 1) @ roots
    amplified = np.linalg.inv(np.eye(2 * sites) - normal @ skew)
    to_polynomials = roots @ amplified

    # How each u would move with the standard moments if the sites stood still.
    pull, links = np.eye(axes) - prior @ batch.curvature, batch.grid.links
    pull = (links.rows[:, :-1] @ pull if links else pull) / sd[:, :, None]  # (n, R, T)
    direct = np.zeros((persons, sites, 2, 1 + axes, axes))
    direct[:, :, 0, 0] = pull
    np.multiply(pull[..., None], batch.score[:, None, None, :], out=direct[:, :, 0, 1:])
    np.multiply(pull[..., None], pull[:, :, None, :] / np.sqrt(2), out=direct[:, :, 1, 1:])
    moves, grid = direct.reshape(persons, 2 * sites, -1), batch.grid
    return LinearResponse(
        (to_polynomials @ normal @ roots.transpose(0, 2, 1)).reshape(persons, sites, 2, sites, 2),
        grid.pull_back(batch.persons, to_polynomials @ moves).reshape(persons, sites, 2, -1),
        grid.quadratic_form(batch.persons, moves, batch.weight[:, None, None] * (skew @ amplified)),
    )
