import numpy as np
import polars as pl
import pytest
from factor_data import clustered
from hypothesis import given, settings
from hypothesis import strategies as st

from ogive.compute.threads import ALONE
from ogive.data.read import read_responses
from ogive.model.design import build_design
from ogive.model.polychoric import polychoric
from ogive.model.rotation import ROTATIONS
from ogive.options import Options


def rotate(name, loadings, pattern):
    turn = ROTATIONS[name].best(loadings, pattern, 0)
    return loadings @ np.linalg.inv(turn).T, turn.T @ turn


@pytest.mark.parametrize("name", ROTATIONS)
def test_a_gradient_is_that_of_its_criterion(name):
    loadings, direction = np.random.default_rng(0).normal(0, 0.4, (2, 9, 3))
    criterion, pattern = ROTATIONS[name].criterion, np.eye(3).repeat(3, axis=0)
    above, below = (criterion(loadings + h * direction, pattern)[0] for h in (1e-6, -1e-6))
    slope = (criterion(loadings, pattern)[1] * direction).sum()
    assert (above - below) / 2e-6 == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize("name", ROTATIONS)
@settings(max_examples=5, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), count=st.integers(3, 5))
def test_a_rotation_keeps_the_model_and_forgets_the_axes_that_came_in(name, seed, count):
    rng = np.random.default_rng(seed)
    loadings = clustered(rng, count, 4) @ np.linalg.cholesky(0.3 + 0.7 * np.eye(count)) / 2.5
    pattern = np.eye(count).repeat(4, axis=0) * (name == "target")
    turned, correlation = rotate(name, loadings, pattern)
    np.testing.assert_allclose(turned @ correlation @ turned.T, loadings @ loadings.T, atol=1e-9)
    np.testing.assert_allclose(
        ROTATIONS[name].conditions(turned, correlation, pattern), 0, atol=1e-5
    )
    spun = loadings @ np.linalg.qr(rng.normal(size=(count, count)))[0]
    np.testing.assert_allclose(rotate(name, spun, pattern)[0], turned, atol=1e-4)


@pytest.mark.parametrize("name", ["oblimin", "target"])
def test_perfect_clusters_are_found_with_the_order_and_signs_of_a_pattern(name):
    true = np.eye(15)[::-1].repeat(3, axis=0) * np.linspace(0.4, 0.8, 45)[:, None]
    true[:, 1] *= -1
    correlation = 0.3 + 0.7 * np.eye(15)
    found, among = rotate(name, true @ np.linalg.cholesky(correlation), np.sign(true))
    np.testing.assert_allclose(found, true, atol=1e-4)
    np.testing.assert_allclose(among, correlation, atol=1e-4)


def test_polychoric_correlations_are_those_of_the_variables_that_were_cut():
    rng, loadings = np.random.default_rng(0), np.array([0.9, 0.85, -0.7, 0.3])
    true = np.outer(loadings, loadings) + np.diag(1 - loadings**2)
    values = rng.multivariate_normal(np.zeros(4), true, 60_000)
    values[rng.random(values.shape) < 0.2] = np.nan
    cuts = [1.0], [-0.5], [-1, 0, 0.4, 1.5], [0, 1]
    columns = {f"q{at}": np.digitize(own, cuts[at]) + 0 * own for at, own in enumerate(values.T)}
    design = build_design(read_responses(pl.DataFrame(columns), Options(), ALONE), "graded")
    np.testing.assert_allclose(polychoric(design, ALONE).correlation, true, atol=0.025)
    np.testing.assert_allclose(polychoric(design, ALONE, rng).correlation, np.eye(4), atol=0.03)
