"""Visits at irregular times with known truth, and a plain likelihood for them."""

import numpy as np
import polars as pl
from scipy.special import expit

TRUTH = {"intercept_sd": 0.8, "slope_sd": 0.3, "residual_sd": 0.5}


def visits(persons, most=6, items=6, scales=1, repeat=0.0, seed=0):
    """θ is 0.4 × age + (0.3 + 0.2 × arm) × months and the random terms. Returns θ too."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, most + 1, persons)
    person = np.arange(persons).repeat(counts)
    months = np.concatenate([np.sort(rng.uniform(0, 4, count)) for count in counts])
    arm, age = (person % 2), rng.normal(size=persons)[person]
    linked = np.linalg.cholesky(0.5 + 0.5 * np.eye(scales)).T
    level, slope = (rng.normal(size=(2, persons, scales)) @ linked)[:, person]
    theta = 0.8 * level + 0.3 * slope * months[:, None]
    theta += 0.5 * rng.normal(size=theta.shape) @ linked
    theta += (0.4 * age + (0.3 + 0.2 * arm) * months)[:, None]
    eta = theta.repeat(items, axis=1) - np.tile(np.linspace(-0.5, 2, items), scales)
    eta = 1.3 * eta + repeat * rng.normal(size=(persons, items * scales))[person]
    answers = pl.DataFrame(
        1 * (rng.random(eta.shape) < expit(eta)), [f"q{at}" for at in range(items * scales)]
    )
    return answers.with_columns(person=person, months=months, arm=arm, age=age), theta


def plain_posterior(answers, a, b, mean, since, stated):
    """One person's log-likelihood and the posterior means and SDs of each θ, the random intercept
    and the random slope, by nested Gauss-Hermite quadrature."""
    nodes, mass = np.polynomial.hermite_e.hermegauss(25)
    mass = mass / mass.sum()
    first, second = (each.ravel() for each in np.meshgrid(nodes, nodes))
    rho = stated["intercept_slope_correlation"]
    level = stated["intercept_sd"] * first
    slope = stated["slope_sd"] * (rho * first + np.sqrt(1 - rho**2) * second)
    theta = (mean + level[:, None] + slope[:, None] * since)[..., None]
    theta = theta + stated["residual_sd"] * nodes  # (points, visits, nodes)
    right = expit(a * (theta[..., None] - b))
    likelihood = np.where(answers[:, None], right, 1 - right).prod(axis=3) * mass
    by_visit = likelihood.sum(axis=2)
    weight = np.outer(mass, mass).ravel() * by_visit.prod(axis=1)
    moments = [
        weight @ np.c_[(likelihood * theta**k).sum(axis=2) / by_visit, level**k, slope**k]
        for k in (1, 2)
    ] / weight.sum()
    return np.log(weight.sum()), moments[0], np.sqrt(moments[1] - moments[0] ** 2)
