"""The check of the population's shape, and whether its advice works."""

import numpy as np
import polars as pl
import pytest
from generated import answers, normal, panel

import ogive
from ogive.diagnostics.population_shape import flagged_shape

B = np.linspace(-1, 1.5, 8)


def drawn(shape, waves, persons=1500):
    rng = np.random.default_rng(waves)
    theta = normal(rng, persons, waves, 0.7)
    if shape == "log-normal":
        theta = 1.2 * np.expm1(0.7 * theta)
    elif shape != "normal":
        theta[: persons // 7] = np.inf if shape == "ceiling" else -np.inf
    return answers(rng, 1.5 * (theta[..., None] - B))


def advice(fit):
    return [row["text"] for row in fit.findings.filter(kind="population_shape").rows(named=True)]


@pytest.mark.parametrize(
    ("shape", "waves", "latent"),
    [
        ("floor", 1, "floor"),
        ("ceiling", 3, "ceiling"),
        ("log-normal", 2, "mixture"),
        ("log-normal", 3, "skew-normal"),
    ],
)
def test_the_latent_that_is_named_fits_better(shape, waves, latent, tmp_path):
    data = drawn(shape, waves)
    fit = ogive.fit(data, se=False, threads=1)
    [text] = advice(fit)
    assert f"with --latent {latent}," in text
    again = ogive.fit(data, latent=latent, se=False, threads=1)
    assert again.converged
    assert again.bic < fit.bic
    assert flagged_shape(again) is None
    fit.save(tmp_path)
    assert flagged_shape(ogive.load(tmp_path)) == latent


def test_z_is_near_the_root_of_the_likelihood_ratio():
    rng = np.random.default_rng(1)
    theta = (rng.gamma(25, size=(8000, 1)) - 25) / 5  # a skewness of 0.4
    data = answers(rng, 1.5 * (theta - B), cuts=(-1, 1))
    fit, skewed = (
        ogive.fit(data, model="graded", latent=name, se=False) for name in ("normal", "skew-normal")
    )
    row = fit.table("population_shape").row(2, named=True)
    assert row["z"] == pytest.approx(np.sqrt(2 * (skewed.loglik - fit.loglik)), rel=0.15)
    assert row["value"] == pytest.approx(skewed.population["skewness"][0], rel=0.25)


def test_z_is_standard_on_sound_panels():
    fits = (ogive.fit(panel(seed, 400), items="q*", se=False, threads=1) for seed in range(40))
    z = np.array([fit.table("population_shape")["z"][2] for fit in fits], float)
    assert abs(z.mean()) < 0.45
    assert 0.65 < z.std() < 1.25


def test_a_skewed_covariate_is_no_skewed_residual():
    rng = np.random.default_rng(2)
    x = rng.exponential(size=3000)
    data = answers(rng, 1.5 * ((x - 1 + 0.6 * rng.normal(size=3000))[:, None] - B)).with_columns(
        x=x
    )
    assert flagged_shape(ogive.fit(data, items="q*", se=False)) in ("skew-normal", "mixture")
    assert flagged_shape(ogive.fit(data, regress="x", se=False)) is None


def test_a_later_scale_must_be_put_first():
    rng = np.random.default_rng(3)
    theta = np.c_[rng.normal(size=2500), rng.exponential(size=2500) - 1]
    data = answers(rng, 1.5 * (theta.repeat(8, axis=1) - np.tile(B, 2)))
    table = pl.DataFrame({"item": data.columns[1:], "dimension": [*"a" * 8, *"b" * 8]})
    fit = ogive.fit(data, item_table=table, se=False)
    assert flagged_shape(fit) is None
    assert "put b first in the item table" in advice(fit)[0]
    assert flagged_shape(ogive.fit(data, item_table=table.reverse(), se=False))


def test_another_method_is_told_to_use_ml():
    fit = ogive.fit(drawn("floor", 3), method="pairwise", se=False)
    assert "--latent floor and --method ml" in advice(fit)[0]
