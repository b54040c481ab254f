"""Priors on many items must not outweigh the few persons who set the scale."""

import numpy as np
import polars as pl
import pytest
from derivatives import check_gradient, check_information, maximum
from panels import FAMILIES, mixed_panel
from scipy.special import expit

import ogive


def posterior_moments(fit):
    scores = fit.scores.filter(wave=1) if fit.scores["wave"][0] else fit.scores
    theta, error = scores["theta"].to_numpy(), scores["theta_se"].to_numpy()
    return theta.mean(), np.sqrt(theta.var() + np.mean(error**2))


@pytest.mark.parametrize(
    ("persons", "items", "prior", "shrunk"), [(14, 600, None, True), (60, 110, "weak", False)]
)
def test_the_persons_keep_mean_0_and_sd_1(persons, items, prior, shrunk):
    fit = ogive.fit(mixed_panel(persons, 1, FAMILIES[:1], items)[0], prior=prior, se=False)
    assert fit.converged
    assert bool(fit.calibration.random_items) == shrunk
    assert posterior_moments(fit) == pytest.approx((0, 1), abs=0.002)


@pytest.mark.parametrize("anchors", [0, 60])
def test_free_slopes_cannot_bend_the_scale(anchors):
    rng = np.random.default_rng(6)
    theta, a, b = rng.normal(size=15), rng.lognormal(0, 0.3, 1000), rng.normal(size=1000)
    theta = (theta - theta.mean()) / theta.std()
    answers = 1 * (rng.random((15, 1000)) < expit(a * (theta[:, None] - b)))
    table = pl.DataFrame({"item": [f"item{number + 1}" for number in range(1000)], "a": a, "b": b})
    fit = ogive.fit(answers, item_table=table.head(anchors) if anchors else None, se=False)
    assert fit.converged
    assert np.corrcoef(fit.scores["theta"], theta)[0, 1] > 0.99
    assert fit.population["sd"][0] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("share", [0, 0.1, 0.45])
def test_shrunk_slopes_keep_their_signs(share):
    rng = np.random.default_rng(2)
    theta, b = rng.normal(size=(30, 1)), rng.normal(size=400)
    a = rng.lognormal(0.3, 0.2, 400) * np.where(np.arange(400) < share * 400, -1, 1)
    fit = ogive.fit(1 * (rng.random((30, 400)) < expit(a * (theta - b))), se=False)
    assert fit.calibration.random_items
    agrees = fit.items["a"].fill_null(np.nan).to_numpy() * a > 0
    assert agrees[a > 0].mean() > 0.95
    assert not share or agrees[a < 0].mean() > 0.75


def test_a_stated_prior_that_sets_the_scale_is_noted():
    fit = ogive.fit(mixed_panel(14, 1, FAMILIES[:1], 600)[0], prior="a=1,0.5", se=False)
    assert f"SD {posterior_moments(fit)[1]:.2f}, unlike" in " ".join(fit.notes)


@pytest.mark.parametrize(("model", "each"), [("rasch", 45), ("2pl", 30), ("2pl", 120)])
def test_the_weak_prior_has_the_derivatives_that_it_claims(model, each):
    data, _ = mixed_panel(30, 2, [("2pl", 2), ("gpcm", 3)], each=each)
    position = maximum(data, model=model, prior="weak")
    assert position.prior.frames
    check_gradient(position)
    check_information(position)
