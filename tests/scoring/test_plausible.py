"""Plausible values and their pooling."""

import numpy as np
import polars as pl
import pytest
import twin
from panels import simulated
from scipy.stats import skew

import ogive
from ogive.scoring.pooling import rubin


def columns(table):
    return table.select(pl.selectors.starts_with("pv")).to_numpy()


@pytest.mark.parametrize("waves", [1, 2, 3])
def test_draws_follow_a_skewed_posterior_and_not_its_normal_approximation(waves):
    """Three steep 3PL items that everyone took in every wave; one right answer may be a guess."""
    items = pl.DataFrame({"item": list("xyz"), "a": 4.0, "b": [-0.5, 0.0, 0.5], "c": 0.2})
    rng = np.random.default_rng(0)
    theta = (0.7 * rng.normal(size=(800, 1)) + 0.7 * rng.normal(size=(800, waves))).ravel()
    data = {"person": np.arange(800).repeat(waves), "wave": np.tile(np.arange(waves), 800)}
    for item in items.with_columns(model=pl.lit("3pl"), categories=pl.lit("0 1")).rows(named=True):
        data[item["item"]] = 1 * (rng.random(len(theta)) < twin.probabilities(item, theta)[1])
    fit = ogive.fit(
        pl.DataFrame(data), model="3pl", item_table=items, se=False, repeats="independent"
    )

    person = pl.DataFrame({"person": 0, "wave": range(waves), "x": 1, "y": 1, "z": 0})
    _, points, (weights,) = twin.posteriors(person, fit.items, *twin.moments(fit), nodes=81)
    centred = points - weights @ points
    covariance = (centred.T * weights) @ centred
    skewness = weights @ centred[:, 0] ** 3 / covariance[0, 0] ** 1.5
    copies = pl.concat(person.with_columns(person=number) for number in range(30))
    draws = np.hstack(columns(fit.score(copies, plausible=1000)).reshape(30, waves, -1))
    assert skewness < -0.4
    assert skew(draws[0]) == pytest.approx(skewness, abs=0.12)
    np.testing.assert_allclose(draws.mean(axis=1), weights @ points, atol=0.012)
    np.testing.assert_allclose(np.atleast_2d(np.cov(draws)), covariance, atol=0.012)


@pytest.fixture(scope="module")
def fit():
    data = simulated(persons=6000, items=8, waves=3, groups=2, dropout=0.15, correlation=0.85)
    return ogive.fit(data.rename({"group": "arm"}), group="arm")


def test_draws_reproduce_each_groups_variances_and_correlations(fit):
    table = fit.plausible_values(30).table
    for group in (1, 2):
        _, mean, covariance = twin.moments(fit, group)
        draws = columns(table.filter(group=group)).reshape(-1, 3, 30).swapaxes(0, 1).reshape(3, -1)
        sd = np.sqrt(covariance.diagonal())
        np.testing.assert_allclose(draws.mean(axis=1), mean, atol=0.01)
        np.testing.assert_allclose(draws.var(axis=1), sd**2, rtol=0.02)
        np.testing.assert_allclose(np.corrcoef(draws), covariance / np.outer(sd, sd), rtol=0.02)


def test_the_seed_decides_the_draws(fit):
    first, again, other = (columns(fit.plausible_values(1, seed=s).table) for s in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).all()


def test_pooling_recovers_the_fitted_contrast(fit):
    def gap(frame):
        arms = frame.filter(wave=1).group_by("arm").agg(
            mean=pl.mean("theta"), variance=pl.var("theta") / pl.len()
        ).sort("arm")  # fmt: skip
        return {"gap": (arms["mean"].diff()[1], arms["variance"].sum() ** 0.5)}

    pooled = fit.plausible_values(20).pool(gap, "arm").row(0, named=True)
    fitted = fit.contrasts.row(0, named=True)
    assert pooled["estimate"] == pytest.approx(fitted["difference"], abs=0.01)
    assert pooled["estimate_se"] == pytest.approx(fitted["difference_se"], rel=0.15)


def test_pooling_refuses_what_the_draws_cannot_support(fit):
    with pytest.raises(ogive.InputError, match=r"not conditioned on income.*on arm"):
        fit.plausible_values(2).pool(dict, ["arm", "income"])
    with pytest.raises(ogive.InputError, match="two plausible values"):
        fit.plausible_values(1).pool(dict)
    with pytest.raises(ogive.InputError, match="must return"):
        fit.plausible_values(2).pool(lambda frame: frame["theta"].mean())


def test_rubins_rules_by_hand():
    # Within 1 and between (1 + 1/3) × 1, so the share is 4/7 and the large-sample df 2 × (7/4)².
    estimates, errors = np.array([[1.0], [2.0], [3.0]]), np.ones((3, 1))
    large = rubin(["x"], estimates, errors, np.inf)["estimate", "estimate_se", "df"].row(0)
    assert large == pytest.approx((2, np.sqrt(7 / 3), 6.125))
    observed = 11 / 13 * 10 * 3 / 7
    assert rubin(["x"], estimates, errors, 10)["df"][0] == pytest.approx(
        1 / (1 / 6.125 + 1 / observed)
    )
