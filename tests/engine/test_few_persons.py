"""Priors on many items must not outweigh the few persons who set the scale."""

import numpy as np
import pytest
from derivatives import check_gradient, check_information, maximum
from panels import FAMILIES, mixed_panel

import ogive


def posterior_moments(fit):
    scores = fit.scores.filter(wave=1) if fit.scores["wave"][0] else fit.scores
    theta, error = scores["theta"].to_numpy(), scores["theta_se"].to_numpy()
    return theta.mean(), np.sqrt(theta.var() + np.mean(error**2))


@pytest.fixture(scope="module")
def few():
    return mixed_panel(14, 1, FAMILIES[:1], each=600)[0]


@pytest.mark.parametrize("prior", [None, "weak"])
def test_the_persons_keep_mean_0_and_sd_1(few, prior):
    fit = ogive.fit(few, prior=prior, se=False)
    assert fit.converged
    assert prior or fit.items["note"].str.contains("weak prior").sum() > 10
    assert posterior_moments(fit) == pytest.approx((0, 1), abs=0.002)


def test_a_stated_prior_that_sets_the_scale_is_noted(few):
    fit = ogive.fit(few, prior="a=1,0.5", se=False)
    assert f"SD {posterior_moments(fit)[1]:.2f}, unlike" in " ".join(fit.notes)


@pytest.mark.parametrize("model", ["rasch", "2pl"])
def test_the_weak_prior_has_the_derivatives_that_it_claims(model):
    data, _ = mixed_panel(30, 2, [("2pl", 2), ("gpcm", 3)], each=30)
    position = maximum(data, model=model, prior="weak")
    check_gradient(position)
    check_information(position)
