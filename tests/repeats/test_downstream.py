"""Scores, diagnostics, simulation and the report under dependent repeats and several dimensions."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from blanks import assert_close
from loaded_data import bifactor, repeated_panel
from scipy.special import expit
from scipy.stats import multivariate_normal

import ogive
from ogive.data.responses import Item
from ogive.errors import InputError
from ogive.report.highlights import highlights
from ogive.report.methods import methods_paragraph
from ogive.scoring.bank import Bank

QUICK = {"threads": 1, "se": False, "progress": False}
EFFECT = np.linspace(-8, 8, 801)
MASS = np.exp(-(EFFECT**2) / 2) / np.exp(-(EFFECT**2) / 2).sum()


@pytest.fixture(scope="module")
def panel():
    data, _ = repeated_panel(np.random.default_rng(1), 1500, 2, 8, sd=(1.0, 2.0))
    return data, ogive.fit(data, **QUICK)


@pytest.fixture(scope="module")
def testlets():
    data, table = bifactor(np.random.default_rng(2), 1000, 3, 4)
    return data, ogive.fit(data, item_table=table, **QUICK)


def given_effect(fit, theta):
    """P(1) of binary items, (items, θ, effect)."""
    a, b, sd = fit.items["a", "b", "repeat_sd"].to_numpy().T[..., None, None]
    return expit(a * (theta[:, None] - b) + sd * EFFECT)


def assert_scores_again(fit, data):
    columns = ["theta", "theta_se", "change_se"]
    again = fit.score(data, threads=1)[columns].to_numpy()
    no_change = len(again) * (len(fit.calibration.waves) == 1)
    assert_close(again, fit.scores[columns].to_numpy(), no_change, atol=1e-4)


def test_a_saved_fit_gives_its_own_scores(panel, testlets, tmp_path):
    for number, (data, fit) in enumerate((panel, testlets)):
        fit.save(tmp_path / str(number), report=False)
        assert_scores_again(ogive.load(tmp_path / str(number)), data)


def test_scores_and_draws_follow_a_regression():
    data, _ = repeated_panel(np.random.default_rng(3), 500, 2, 6, sd=(1.0, 2.0))
    data = data.with_columns(x=pl.col("person") % 2)
    steep = data.with_columns(q01=pl.max_horizontal("q01", "q02"))  # slopes near 9
    for own in (steep, data):
        fit = ogive.fit(own, regress="x", repeats="dependent", **QUICK)
        assert_scores_again(fit, own)
    draws = fit.plausible_values(10, threads=1).table.select("^pv.*$").to_numpy()
    gaps = (draws - fit.scores[["theta"]].to_numpy()) / fit.scores[["theta_se"]].to_numpy()
    assert abs(gaps.mean()) < 0.04
    assert gaps.std() == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("sd", [0.3, 1.5, 4.5])
@pytest.mark.parametrize(
    ("model", "categories"), [("2pl", 2), ("3pl", 2), ("probit", 2), ("graded", 5), ("gpcm", 5)]
)
def test_curves_are_averaged_over_the_effect(model, categories, sd):
    thresholds = {f"b{k}": k / 2 - 1 for k in range(1, 5)} if categories > 2 else {"b": 0.3}
    values = {"a": 1.4, **thresholds} | ({"c": 0.2} if model == "3pl" else {})
    item = Item("q", tuple("01234"[:categories]), (0,), model, values | {"repeat_sd": sd})
    plain, theta = Bank([replace(item, fixed=values)]), np.linspace(-4, 4, 17)

    def averaged(at):
        spread = (at[:, None] + sd / 1.4 * EFFECT).ravel()
        chances = plain.probabilities(plain.calibrated, spread)[0]
        return chances.reshape(categories, len(at), -1) @ MASS

    bank, slope = Bank([item]), (averaged(theta + 1e-5) - averaged(theta - 1e-5)) / 2e-5
    chances = np.exp(bank.log_probabilities(bank.calibrated, theta)[0])
    np.testing.assert_allclose(chances, averaged(theta), atol=1e-4)
    information = (slope**2 / averaged(theta)).sum(axis=0)
    np.testing.assert_allclose(bank.information(bank.calibrated, theta)[0], information, atol=1e-3)


def test_ml_scores_peak_on_the_averaged_curves(panel):
    data, fit = panel
    rows, theta = data.filter(wave=1).head(40), np.linspace(-8, 8, 1601)
    right, answers = given_effect(fit, theta) @ MASS, rows.select("^q.*$").to_numpy()
    peaks = theta[(answers @ np.log(right) + (1 - answers) @ np.log1p(-right)).argmax(axis=1)]
    scores = fit.score(rows, method="ml").filter(pl.col("answered") > 0)["theta"].to_numpy()
    np.testing.assert_allclose(scores.clip(-8, 8), peaks, atol=0.006)


def test_draws_follow_the_exact_posterior(panel):
    data, fit = panel
    rows, theta = data.filter(pl.col("person") < 3).sort("person", "wave"), np.linspace(-5, 5, 81)
    right, group = given_effect(fit, theta), fit.calibration.groups[0]
    grid = np.stack(np.meshgrid(theta, theta, indexing="ij"), axis=2)
    prior = multivariate_normal(group.mean, group.covariance).pdf(grid)
    draws = np.hstack(
        [fit.plausible_values(1000, rows, seed=seed).table.select("^pv.*$") for seed in range(4)]
    ).reshape(3, 2, -1)
    for answers, own in zip(rows.select("^q.*$").to_numpy().reshape(3, 2, -1), draws, strict=True):
        first, second = np.where(answers[..., None, None], right, 1 - right)
        mass = (prior * ((first * MASS) @ second.mT).prod(axis=0)).ravel()
        points = grid.reshape(-1, 2).T
        np.testing.assert_allclose(own.mean(axis=1), points @ mass / mass.sum(), atol=0.04)
        np.testing.assert_allclose(np.cov(own), np.cov(points, aweights=mass, ddof=0), atol=0.035)


def test_draws_reproduce_the_population(panel, testlets):
    for _, fit in (panel, testlets):
        group = fit.calibration.groups[0]
        draws = fit.plausible_values(10, threads=1).table.select("^pv.*$").to_numpy()
        draws = draws.reshape(-1, len(group.mean), 10).swapaxes(0, 1).reshape(len(group.mean), -1)
        np.testing.assert_allclose(np.cov(draws), group.covariance, atol=0.05)


def test_a_fit_links_to_itself(panel, testlets):
    for _, fit in (panel, testlets):
        assert ogive.link([fit, fit]).constants["slope"][1] == pytest.approx(1)
    assert len(fit.reliability) == 4


@pytest.mark.parametrize("method", ["pairwise", "pairwise-average", "concurrent"])
def test_pairwise_methods_refuse_several_dimensions(method):
    data, _ = repeated_panel(np.random.default_rng(4), 100, 2, 6)
    table = pl.DataFrame({"item": data.columns[2:], "dimension": ["a", "a", "a+b", "b", "b", "b"]})
    with pytest.raises(InputError, match="--method ml"):
        ogive.fit(data, item_table=table, method=method, **QUICK)


def test_items_fit_and_repeats_are_explained(panel):
    data, fit = panel
    assert fit.item_fit["flag"].count() == 0
    assert fit.item_fit["rmsd"].max() < 0.03
    assert fit.repeat_correlations["q3"].abs().max() < 0.06
    assert ogive.fit(data, repeats="independent", **QUICK).repeat_correlations["q3"].mean() > 0.15


def test_drift_is_found_and_sized():
    known = ogive.simulate(persons=10, items=8, waves=2, anchors=1, repeat_sd=1.5).items
    a, b = known["a", "b"].to_numpy().T
    rng, frames = np.random.default_rng(5), []
    theta = rng.multivariate_normal([0, 0.3], [[1, 0.7], [0.7, 1]], 4000)
    effects = 1.5 * rng.normal(size=(4000, 8))
    for wave in range(2):
        predictor = a * (theta[:, [wave]] - b) + effects - 0.6 * wave * (np.arange(8) == 2)
        answers = pl.DataFrame(1 * (rng.random(predictor.shape) < expit(predictor)), orient="row")
        frames.append(answers.with_columns(person=np.arange(4000), wave=wave))
    data = pl.concat(frames)
    fit = ogive.fit(data, drift="keep", **QUICK)
    assert fit.drift.filter(pl.col("flag").str.contains("difficulty"))["item"].to_list() == [
        "column_2"
    ]
    assert fit.drift["shift"][2] == pytest.approx(0.6, abs=3 * fit.drift["shift_se"][2])
    released = ogive.fit(data, free="column_2", **QUICK).growth["change"][0]
    sensitivity = fit.anchor_sensitivity.row(2, named=True)
    assert sensitivity["moved"] > 0.03
    assert sensitivity["change_if_released"] == pytest.approx(released, abs=0.015)


def test_simulated_answers_keep_the_effects(panel):
    _, fit = panel
    drawn = ogive.simulate(fit, persons=40_000)
    answers = drawn.data.select("^q.*$").to_numpy().reshape(40_000, 2, -1)
    theta, group = np.linspace(-5, 5, 41), fit.calibration.groups[0]
    grid = np.stack(np.meshgrid(theta, theta, indexing="ij"), axis=2)
    prior, right = (
        multivariate_normal(group.mean, group.covariance).pdf(grid),
        given_effect(fit, theta),
    )
    twice = ((right * MASS) @ right.mT * prior).sum(axis=(1, 2)) / prior.sum()
    np.testing.assert_allclose(answers.prod(axis=1).mean(axis=0), twice, atol=0.01)
    with pytest.raises(InputError, match="--repeat-sd needs repeated items"):
        ogive.simulate(repeat_sd=1)


def test_simulated_answers_keep_further_loadings(testlets):
    _, fit = testlets
    drawn = ogive.simulate(fit, persons=40_000)
    theta = drawn.theta["theta"].to_numpy().reshape(40_000, -1)
    for item in fit.calibration.items:
        (first, second), values = theta[:, item.dimensions].T, item.fixed
        chance = expit(values["a"] * (first - values["b"]) + values["a2"] * second)
        assert abs(np.mean((drawn.data[item.name].to_numpy() - chance) * second)) < 0.01


def test_the_report_describes_the_model(panel, testlets, tmp_path):
    fit = panel[1]
    assert "lasting leaning" in " ".join(highlights(fit))
    assert fit.facts.repeats in methods_paragraph(fit)
    assert "by expectation propagation" in methods_paragraph(fit)
    testlets[1].save(tmp_path / "fit")
    page = (tmp_path / "fit" / "report.html").read_text(encoding="utf-8")
    assert "Specific factors (passage1, passage2, passage3)" in page
    assert "scales correlate" not in page


@pytest.mark.parametrize("method", ["pairwise", "pairwise-average", "concurrent", "cadem"])
@pytest.mark.parametrize("sd", [0, 1.5])
def test_other_methods_warn_of_dependence(method, sd):
    design = {"persons": 400, "items": 10, "waves": 2, "anchors": 1, "model": "probit"}
    data = ogive.simulate(**design, repeat_sd=sd).data
    fit = ogive.fit(data, method=method, model="probit", **QUICK)
    assert fit.facts.repeats.startswith("independent, although" if sd else "independent, since")
    assert any("Use --method ml, which models it" in note for note in fit.notes) == bool(sd)
