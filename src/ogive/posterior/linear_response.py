"""The derivative of expectation propagation's fixed point. On one axis it is exact.

Axes talk to each other through their first two moments only. Write u for a marginal's standardised
linear and quadratic terms, G for the covariance of all the u under the normal posterior, and A for
one axis's under its true marginal. Keeping the sites converged turns G into (G⁻¹ − D)⁻¹, where D
has the blocks I − A⁻¹.
"""

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.jit import kernel
from ogive.posterior.batch import Batch, Response


def linear_response(batch: Batch) -> Response:
    persons, axes = batch.present.shape
    prior, own = batch.priors[1], np.arange(axes)
    mean, covariance = batch.posterior_moments()
    sd = np.sqrt(covariance[:, own, own])
    linked = covariance / (sd[:, :, None] * sd[:, None, :])
    normal: Floats = np.zeros((persons, axes, 2, axes, 2))
    normal[:, :, 0, :, 0], normal[:, :, 1, :, 1] = linked, linked**2

    inverse_roots = np.zeros_like(normal)  # of each A, by Cholesky: from u to the polynomials
    _inverse_roots(batch.grid.plan.start, batch.grid.nodes, batch.present, batch.low, batch.high,
                   batch.weights, mean, sd, inverse_roots)  # fmt: skip
    normal, roots = (m.reshape(persons, 2 * axes, 2 * axes) for m in (normal, inverse_roots))
    skew = np.eye(2 * axes) - roots.transpose(0, 2, 1) @ roots
    amplified = np.linalg.inv(np.eye(2 * axes) - normal @ skew)
    to_polynomials = roots @ amplified

    # How each u would move with the standard moments if the sites stood still.
    pull = (np.eye(axes) - prior @ batch.curvature) / sd[:, :, None]  # (n, T, T)
    direct = np.zeros((persons, axes, 2, 1 + axes, axes))
    direct[:, :, 0, 0] = pull
    np.multiply(pull[..., None], batch.score[:, None, None, :], out=direct[:, :, 0, 1:])
    np.multiply(pull[..., None], pull[:, :, None, :] / np.sqrt(2), out=direct[:, :, 1, 1:])
    moves = batch.grid.pull_back(batch.persons, direct.reshape(persons, 2 * axes, -1))

    # A covariance moves on both sides of its diagonal at once, which halves the dearest product.
    own = np.arange(moves.shape[2])
    mirror = own.copy()
    mirror[axes : axes + axes**2] = own[axes : axes + axes**2].reshape(axes, axes).T.ravel()
    kept, place = np.unique(np.minimum(own, mirror), return_inverse=True)
    doubled = moves.take(kept, axis=2) + moves.take(mirror[kept], axis=2)
    extra = (batch.weight[:, None, None] / 4 * (skew @ amplified)) @ doubled
    excess = doubled.reshape(-1, len(kept)).T @ extra.reshape(-1, len(kept))
    return Response(
        (to_polynomials @ normal @ roots.transpose(0, 2, 1)).reshape(persons, axes, 2, axes, 2),
        (to_polynomials @ moves).reshape(persons, axes, 2, -1),
        excess[place][:, place],
    )


@kernel
def _inverse_roots(
    axis_start: Ints,
    nodes: Floats,
    present: Flags,
    low: Ints,
    high: Ints,
    weights: Floats,
    mean: Floats,
    sd: Floats,
    inverse_roots: Floats,
) -> None:
    for person in range(len(low)):
        for axis in range(low.shape[1]):
            third, fourth = 0.0, 3.0
            if present[person, axis]:
                fourth, first = 0.0, axis_start[axis]
                for node in range(first + low[person, axis], first + high[person, axis]):
                    standard = (nodes[node] - mean[person, axis]) / sd[person, axis]
                    third += weights[person, node] * standard**3
                    fourth += weights[person, node] * standard**4
            rest = np.sqrt(max(fourth - 1 - third**2, 1e-3) / 2)
            inverse_roots[person, axis, 0, axis, 0] = 1.0
            inverse_roots[person, axis, 1, axis, 0] = -third / np.sqrt(2) / rest
            inverse_roots[person, axis, 1, axis, 1] = 1 / rest
