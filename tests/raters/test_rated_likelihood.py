"""The many-facet fit against a plain twin that integrates on product grids."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from numpy.polynomial.hermite_e import hermegauss
from rated_data import draw_ratings
from scipy.special import log_softmax

import ogive
from ogive.estimation.repeats import SIGNIFICANT

PLAIN = {"rater": "rater", "prior": "none", "progress": False}


def normal_rule(nodes, sd):
    points, weights = hermegauss(nodes if sd else 1)
    return sd * points, weights / weights.sum()


def twin(data, a, b, severity, sd, halo=0.0, criterion=0.0):
    """The log-likelihood and the posterior means and SDs, with two ratings of each person."""
    answers = data.drop("person", "rater").to_numpy().reshape(-1, 2, len(a))
    harsh = severity[data["rater"].to_numpy()].reshape(-1, 2, 1, 1, 1)
    z = np.linspace(-6, 6, 49)
    (halos, halo_mass), (effects, mass) = normal_rule(9, halo), normal_rule(9, criterion)
    likelihood = 0.0
    for (one, first), (other, second) in product(zip(halos, halo_mass, strict=True), repeat=2):
        level = sd * z[:, None] + effects - harsh + np.reshape([one, other], (2, 1, 1, 1))
        steps = a[:, None, None, None] * (level[..., None] - b[:, None, None])
        log = log_softmax(np.pad(steps.cumsum(axis=-1), [(0, 0)] * 5 + [(1, 0)]), axis=-1)
        given = np.take_along_axis(log, answers[..., None, None, None], -1)[..., 0]
        likelihood += first * second * (np.exp(given.sum(axis=1)) @ mass).prod(axis=1)
    joint = likelihood * np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum()
    whole = joint.sum(axis=1)
    mean = joint @ (sd * z) / whole
    return np.log(whole).sum(), mean, np.sqrt(joint @ (sd * z) ** 2 / whole - mean**2)


def values_of(fit):
    a, b = fit.items["a"].to_numpy(), fit.items.select(r"^b\d$").to_numpy()
    return a, b, fit.raters["severity"].to_numpy(), fit.population["sd"][0]


@pytest.mark.parametrize(("seed", "model"), [(1, "pcm"), (2, "gpcm")])
def test_it_is_the_twins_maximum_with_the_twins_errors(seed, model):
    data, _ = draw_ratings(seed, persons=120, raters=4, criteria=3, steps=2)
    fit = ogive.fit(data, model=model, repeats="independent", **PLAIN)
    a, b, severity, sd = values_of(fit)

    def loglik(x):
        scale = (a, x[9]) if model == "pcm" else (x[9:], 1.0)
        own = np.r_[x[6:9], -x[6:9].sum()]
        return twin(data, scale[0], x[:6].reshape(3, 2), own, scale[1])[0]

    x = np.r_[b.ravel(), severity[:3], sd if model == "pcm" else a]
    moves, centre = 1e-3 * np.eye(len(x)), loglik(x)
    ahead, behind = (np.array([loglik(x + sign * m) for m in moves]) for sign in (1, -1))
    both = np.array([[loglik(x + one + other) for one in moves] for other in moves])
    covariance = np.linalg.inv((ahead[:, None] + ahead - both - centre) / 1e-6)
    gradient, errors = (ahead - behind) / 2e-3, np.sqrt(covariance.diagonal())

    assert abs(severity.sum()) < 1e-9
    assert fit.facts.free_parameters == len(x)
    assert fit.loglik == pytest.approx(centre, abs=2e-3)
    assert gradient @ covariance @ gradient < 0.01**2
    assert fit.items.select(r"^b\d_se$").to_numpy().ravel() == pytest.approx(errors[:6], rel=0.02)
    assert fit.raters["severity_se"].to_numpy()[:3] == pytest.approx(errors[6:9], rel=0.03)
    _, mean, spread = twin(data, a, b, severity, sd)
    assert fit.scores["theta"].to_numpy() == pytest.approx(mean, abs=0.02)
    assert 1 < np.mean(fit.scores["theta_se"].to_numpy() / spread) < 1.03


@pytest.mark.parametrize(("halo", "criterion"), [(0.8, 0.0), (0.8, 0.8)])
def test_effects_are_integrated_as_the_twin_does(halo, criterion):
    data, _ = draw_ratings(3, 80, 4, criteria=3, steps=2, halo=halo, criterion=criterion)
    fit = ogive.fit(data, model="pcm", repeats="dependent", **PLAIN)
    loglik, mean, spread = twin(data, *values_of(fit), *fit.calibration.raters.effect_sd[:2])
    assert fit.loglik == pytest.approx(loglik, abs=0.005 * 80)
    assert fit.scores["theta"].to_numpy() == pytest.approx(mean, abs=0.03)
    assert fit.scores["theta_se"].to_numpy() == pytest.approx(spread, rel=0.04)


@pytest.mark.parametrize(
    "design",
    [
        {},
        {"halo": 0.7},
        {"criterion": 0.7},
        {"halo": 0.7, "criterion": 0.7},
        {"repeat": 0.7, "means": (0.0, 0.4)},
        {"halo": 0.3, "persons": 60, "raters": 20, "each": 20, "criteria": 8},
    ],
    ids=str,
)
def test_auto_finds_the_effects_that_are_there(design):
    fit = ogive.fit(draw_ratings(4, **{"persons": 600} | design)[0], rater="rater", model="pcm")
    found = {
        row["effect"]: row for row in fit.table("rater_effects").drop_nulls("sd_se").to_dicts()
    }
    assert fit.converged
    assert found.keys() == design.keys() & {"halo", "criterion", "repeat"}
    for name, row in found.items():
        assert abs(row["sd"] - design[name]) < 3 * row["sd_se"] < 0.3


def test_a_halo_is_found_where_few_persons_have_several_ratings():
    """As where only a handful are read by everyone. The score test alone is too weak there."""
    data, _ = draw_ratings(5, persons=100, raters=8, each=8, criteria=5, halo=1.0)
    data = data.filter((pl.col("person") < 6) | pl.col("person").is_first_distinct())
    fit = ogive.fit(data, rater="rater", model="pcm")
    halo = fit.table("rater_effects").filter(effect="halo").row(0, named=True)
    assert halo["z"] < SIGNIFICANT
    assert abs(halo["sd"] - 1.0) < 2 * halo["sd_se"] < 0.6


def test_a_crowd_is_drawn_from_its_distribution_and_intervals_cover():
    data, truth = draw_ratings(5, persons=2500, raters=1700, halo=0.5)
    fit = ogive.fit(data, rater="rater", model="pcm")
    raters, scores = fit.raters, fit.scores
    off = (raters["severity"] - truth.severity[raters["rater"]]) / raters["severity_se"]
    assert fit.calibration.raters.sd == pytest.approx(0.5, abs=0.07)
    assert 0.93 < (off.abs() < 1.96).mean() < 0.97
    assert (
        0.93
        < ((scores["theta"] - truth.theta[:, 0]).abs() < 1.96 * scores["theta_se"]).mean()
        < 0.97
    )
