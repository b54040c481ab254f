"""Panels whose θ depends on covariates or on each person's own times, and a plain likelihood."""

import itertools

import numpy as np
import polars as pl
import twin
from scipy.special import expit, logsumexp

GROWTH = {
    "intercept_sd": 0.8,
    "slope_sd": 0.3,
    "intercept_slope_correlation": -0.3,
    "residual_sd": 0.4,
}


def item_values(items):
    return np.linspace(0.9, 1.7, items), np.linspace(-1.2, 2.0, items)[::-1] * (-1) ** np.arange(
        items
    )


def answer(theta, covariates, items, rng, kept):
    """A row for each person and wave that is kept. Every array is (persons, waves)."""
    person, wave = np.indices(theta.shape)
    a, b = item_values(items)
    right = rng.random((theta.size, items)) < expit(a * (theta.reshape(-1, 1) - b))
    columns = {"person": person, "wave": wave + 1, **covariates}
    columns = {name: np.broadcast_to(v, theta.shape).ravel() for name, v in columns.items()}
    answers = {f"q{item}": right[:, item].astype(int) for item in range(items)}
    return pl.DataFrame(columns | answers).filter(kept.ravel())


def regression_panel(persons, waves, items=10, seed=0, correlation=0.6, leaving=0.2):
    """θ = 0.3 (wave − 1) + (0.4 + 0.2 (wave − 1)) female + 0.5 hours + 0.3 region b + residual.

    Those with few hours are the likelier to leave. Returns the data and every θ.
    """
    rng, steps = np.random.default_rng(seed), np.arange(waves)
    female, region = rng.integers(0, 2, (persons, 1)), rng.choice(list("abc"), (persons, 1))
    hours = 0.8 * rng.normal(size=(persons, 1)) + 0.6 * rng.normal(size=(persons, waves))
    residual = 0.64 * (correlation + (1 - correlation) * np.eye(waves))
    theta = rng.multivariate_normal(0.3 * steps, residual, persons)
    theta += (0.4 + 0.2 * steps) * female + 0.5 * hours + 0.3 * (region == "b")
    leaves = rng.random(theta.shape) < 2 * leaving * expit(-2 * hours)
    kept = leaves.cumsum(axis=1) - leaves == 0
    covariates = {"female": female, "region": region, "hours": hours}
    return answer(theta, covariates, items, rng, kept), theta


def growth_covariance(since, parameters):
    """At times (T,) since that of the intercept."""
    intercept, slope, correlation, residual = (parameters[name] for name in GROWTH)
    both = correlation * intercept * slope
    loadings = np.c_[np.ones(len(since)), since]
    random = loadings @ [[intercept**2, both], [both, slope**2]] @ loadings.T
    return random + residual**2 * np.eye(len(since))


def timed_panel(persons, waves, items=10, seed=0, spread=0.7):
    """θ grows by 0.4 a year from the mean age of 8, with the random terms of GROWTH."""
    rng = np.random.default_rng(seed)
    since = np.arange(waves) + spread * rng.normal(size=(persons, 1))
    since += spread * rng.uniform(-0.5, 0.5, since.shape)
    intercept, slope, correlation, residual = GROWTH.values()
    first, second = rng.normal(size=(2, persons, 1))
    rate = 0.4 + slope * (correlation * first + np.sqrt(1 - correlation**2) * second)
    theta = intercept * first + rate * since + residual * rng.normal(size=since.shape)
    return answer(theta, {"age": 8 + since}, items, rng, rng.random(theta.shape) > 0.15), theta


def regression_means(fit, rows):
    """For rows of data, the mean of θ that the table of coefficients states."""
    means = []
    for row in rows:
        terms = {"Intercept": 1.0, f"region[T.{row.get('region')}]": 1.0, **row}
        own = fit.tables["regression"].filter(pl.col("wave").fill_null(row["wave"]) == row["wave"])
        means.append(sum(terms.get(t, 0.0) * c for t, c in own["term", "coefficient"].rows()))
    return np.array(means)


def plain_posterior(rows, items, mean, covariance, nodes=23):
    """One person's log-likelihood, and the mean and SD of θ in the waves of their rows."""
    line = np.linspace(-5.5, 5.5, nodes)
    standard = np.array(list(itertools.product(line, repeat=len(rows))))
    points = mean + standard @ np.linalg.cholesky(covariance).T
    log_joint = -0.5 * (standard**2).sum(axis=1)
    log_joint -= logsumexp(log_joint)
    for row, theta in zip(rows, points.T, strict=True):
        for item in items:
            log_joint += np.log(twin.probabilities(item, theta)[row[item["item"]]].clip(1e-300))
    weights = np.exp(log_joint - logsumexp(log_joint))
    centre = weights @ points
    return logsumexp(log_joint), centre, np.sqrt(weights @ (points - centre) ** 2)
