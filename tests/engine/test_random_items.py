"""Items with few answers are drawn from a distribution, and integrated out."""

import numpy as np
import polars as pl
import pytest
from derivatives import check_gradient, check_information, maximum
from panels import mixed_panel
from scipy.special import expit
from scipy.stats import spearmanr

import ogive
from ogive.estimation import identical_items
from ogive.model.item_uncertainty import ItemUncertainty, averaged_curves
from ogive.model.items.registry import item_model


def right(rng, theta, a, b, c=0.0):
    chance = c + (1 - c) * expit(a * (np.asarray(theta)[:, None] - b))
    return 1 * (rng.random(chance.shape) < chance)


def ratings(rng, theta, a, cuts=(-1.5, 0, 1.5)):
    latent = a * theta[:, None] + rng.normal(0, 0.6, len(a))
    return ((latent + rng.logistic(size=latent.shape))[..., None] > cuts).sum(axis=2)


def standard_errors_off(fit, theta):
    """Each score's error over its SE, once the truth has the fit's mean and SD."""
    estimate, error = fit.scores.select("theta", "theta_se").to_numpy().T
    spread = np.sqrt(estimate.var() + np.mean(error**2))
    return (estimate - estimate.mean() - spread * (theta - theta.mean()) / theta.std()) / error


@pytest.mark.parametrize("predictive", [False, True])
@pytest.mark.parametrize(("name", "steps"), [("2pl", 1), ("3pl", 1), ("graded", 3), ("gpcm", 2)])
def test_averaged_curves_match_a_fine_rule_and_their_differences(name, steps, predictive):
    family, level = item_model(name, "q", steps + 1).family, np.linspace(-3, 3, 7)
    predictors = np.array([*(level - k for k in range(steps)), *[0 * level - 1] * (name == "3pl")])
    errors = ItemUncertainty(np.tile([[0.3], [0.15], [0.02]], 7), predictive)
    log, derivatives = averaged_curves(family, steps, predictors, errors)

    nodes, weights = np.polynomial.hermite_e.hermegauss(21)
    sd = np.sqrt(0.15 + 0.02 * (predictors[:steps].mean(axis=0) - 0.3) ** 2)
    moves = (np.arange(len(predictors)) < steps)[:, None] * sd
    each = np.array([family.curves(predictors + node * moves)[0] for node in nodes])
    fine = np.average(np.exp(each) if predictive else each, axis=0, weights=weights)
    np.testing.assert_allclose(np.exp(log) if predictive else log, fine, atol=0.01)
    for found, move in zip(derivatives, 1e-6 * np.eye(len(predictors))[:, :, None], strict=True):
        low, high = (
            averaged_curves(family, steps, predictors + s * move, errors)[0] for s in (-1, 1)
        )
        np.testing.assert_allclose(found, (high - low) / 2e-6, atol=1e-6)


@pytest.mark.parametrize("model", ["rasch", "3pl", "graded", "gpcm"])
def test_the_objective_has_the_derivatives_that_it_claims(model):
    data, _ = mixed_panel(25, 2, [("2pl", 2), ("gpcm", 4)], each=8)
    position = maximum(data, model=model)
    assert position.prior.distribution
    check_gradient(position)
    check_information(position)


def test_the_distribution_is_blind_to_origin_and_unit():
    rng = np.random.default_rng(0)
    position = maximum(ratings(rng, rng.normal(size=20), np.r_[-2, np.ones(14)]), model="graded")
    point, density = position.expectation.point, position.prior.distribution.log_density
    items, values = point.model.items, point.item_values
    moved = values + values[items.slope] * (0.7 * items.shifts + 0.4 * items.stretches)
    assert density(moved)[0] == pytest.approx(density(values)[0], abs=1e-9)


def test_it_tapers_to_nothing():
    rng = np.random.default_rng(1)
    table = right(rng, rng.normal(size=350), rng.lognormal(0.2, 0.4, 12), rng.normal(size=12))
    gaps = []
    for persons in (100, 300, 349, 350):
        own, plain = (ogive.fit(table[:persons], prior=prior) for prior in (None, "none"))
        gaps.append(np.abs((own.items["a"] - plain.items["a"]).to_numpy()).max())
    assert gaps[0] > gaps[1] > gaps[2]
    assert gaps[2] < 0.01
    assert gaps[3] == 0


def test_only_the_new_items_of_a_mature_bank_are_drawn():
    rng = np.random.default_rng(2)
    table = right(rng, rng.normal(size=2000), 1.4, rng.normal(size=40)).astype(float)
    table[15:, 30:] = np.nan
    fit, mature = ogive.fit(table), ogive.fit(table[:, :30])
    np.testing.assert_allclose(fit.items["a"][:30], mature.items["a"], atol=0.02)
    assert np.abs(fit.items["a"][30:].to_numpy() - 1.4).max() < 0.3
    drawn = fit.parameters.filter(prior="the items' distribution")["owner"].unique()
    assert set(drawn) == {f"item{number}" for number in range(31, 41)}


def test_the_loglik_is_that_of_the_reported_estimates():
    rng = np.random.default_rng(3)
    table = right(rng, rng.normal(size=30), 1.3, rng.normal(0, 0.7, 10))
    fit, nodes = ogive.fit(table), np.linspace(-7, 7, 281)
    chance = expit(fit.items["a"].to_numpy() * (nodes[:, None] - fit.items["b"].to_numpy()))
    likelihood = np.exp(table @ np.log(chance).T + (1 - table) @ np.log1p(-chance).T)
    density = np.exp(-(nodes**2) / 2)
    assert fit.loglik == pytest.approx(np.log(likelihood @ density / density.sum()).sum(), abs=1e-3)


@pytest.mark.parametrize("prior", [None, "none"])
def test_no_slope_runs_away_in_a_small_class(prior):
    rng = np.random.default_rng(0)
    for _ in range(12):
        table = right(rng, rng.normal(size=24), 1.5, rng.normal(size=12))
        fit = ogive.fit(table, prior=prior, se=False)
        free = fit.items.filter(pl.col("note").is_null())["a"].to_numpy()
        assert fit.converged
        assert np.abs(free).max() < (12 if prior else 4)


def test_scores_follow_accuracy_where_weak_models_lean_to_yes():
    rng = np.random.default_rng(4)
    key, skill = np.where(rng.random(600) < 0.65, 1, -1), rng.normal(size=50)
    lean = np.outer(0.7 - 0.4 * skill, key)
    table = 1 * (
        rng.random(lean.shape) < expit(1 + skill[:, None] / 2 + rng.normal(size=600) + lean)
    )
    table[:10] = key > 0
    assert spearmanr(ogive.fit(table, se=False).scores["theta"], table.mean(axis=1))[0] > 0.85


def test_five_answers_to_an_item_beat_the_mean_score():
    rng = np.random.default_rng(5)
    theta = rng.normal(size=400)
    table = right(rng, theta, 1.3, rng.normal(size=800)).astype(float)
    table[rng.random(table.shape).argsort(axis=1) >= 10] = np.nan
    fit = ogive.fit(table, se=False)
    plain = np.corrcoef(np.nanmean(table, axis=1), theta)[0, 1]
    assert np.corrcoef(fit.scores["theta"], theta)[0, 1] > plain
    assert standard_errors_off(fit, theta).std() == pytest.approx(1, abs=0.1)


def test_ratings_with_few_answers_keep_the_whole_scale_in_its_direction():
    rng = np.random.default_rng(6)
    table = 1.0 + ratings(rng, rng.normal(size=60), np.full(150, 1.5))
    table[rng.random(table.shape) > 0.1] = np.nan
    turned = np.c_[5 - table[:, :50], table[:, 50:]]
    names = [f"item{number + 1}" for number in range(50)]
    plain = ogive.fit(table, model="graded", se=False, categories="1,2,3,4")
    fit = ogive.fit(turned, model="graded", se=False, reverse=names)
    np.testing.assert_allclose(fit.scores["theta"], plain.scores["theta"], atol=0.01)


def test_binary_items_stay_binary_among_sparse_ratings():
    rng = np.random.default_rng(7)
    theta = rng.normal(size=12)
    table = np.c_[right(rng, theta, 1.3, rng.normal(0, 1.5, 60)), ratings(rng, theta, np.ones(90))]
    items = ogive.fit(table, model="graded", se=False).items
    assert items["model"][:60].to_list() == ["2pl"] * 60
    assert items["b3"][60:].null_count() < 15


@pytest.mark.parametrize("backward", [1, 4, 10])
def test_reversed_ratings_keep_their_sign(backward):
    rng = np.random.default_rng(backward)
    a = 1.6 * np.where(np.arange(20) < backward, -1, 1)
    fit = ogive.fit(ratings(rng, rng.normal(size=40), a), model="graded", se=False)
    agrees = np.sign(fit.items["a"].to_numpy() * a)
    assert abs(agrees.sum()) == 20
    assert backward == 10 or agrees[0] == 1
    assert any("either way round" in note for note in fit.notes) == (backward == 10)


@pytest.mark.parametrize("seed", range(6))
def test_theta_rises_with_the_total_whatever_the_first_factor(seed):
    rng = np.random.default_rng(seed)
    table = right(rng, rng.normal(size=500), np.r_[-3, -3, np.full(5, 0.3)], 0.0)
    fit = ogive.fit(table, se=False)
    assert np.corrcoef(fit.scores["theta"], table.sum(axis=1))[0, 1] > 0


def test_a_harder_form_does_not_shrink_growth():
    rng, changes = np.random.default_rng(8), []
    for _ in range(12):
        theta = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 40)
        theta = (theta - theta.mean(axis=0)) / theta.std(axis=0) + [0, 1.5]
        b = rng.normal(0, 0.7, 68) + np.repeat([0, 0.75, 1.5], [30, 8, 30])
        waves = [right(rng, own, 1.5, b).astype(float) for own in theta.T]
        waves[0][:, 38:] = waves[1][:, :30] = np.nan
        data = pl.DataFrame(np.vstack(waves), nan_to_null=True).with_columns(
            person=np.tile(np.arange(40), 2), wave=np.repeat([1, 2], 40)
        )
        changes.append(ogive.fit(data, se=False).growth["change"][0])
    assert np.mean(changes) == pytest.approx(1.5, abs=0.12)


@pytest.mark.parametrize("model", ["rasch", "2pl"])
def test_identical_items_give_the_fit_of_them_all(model, monkeypatch):
    rng = np.random.default_rng(9)
    table = right(rng, rng.normal(size=7), 1.2, rng.normal(size=1600))
    quick = ogive.fit(table, model=model)
    monkeypatch.setattr(identical_items, "_FEWEST_ITEMS", 10**9)
    slow = ogive.fit(table, model=model)
    assert quick.facts.free_parameters == slow.facts.free_parameters
    assert quick.loglik == pytest.approx(slow.loglik, abs=1)
    for name, tolerance in (("theta", 0.005), ("theta_se", 0.001)):
        np.testing.assert_allclose(quick.scores[name], slow.scores[name], atol=tolerance)
    np.testing.assert_allclose(quick.items["b"], slow.items["b"], atol=0.01)
    np.testing.assert_allclose(quick.items["b_se"], slow.items["b_se"], rtol=0.05)


def test_the_items_errors_include_the_origin_that_few_persons_set():
    rng = np.random.default_rng(10)
    fit = ogive.fit(right(rng, rng.normal(size=12), 1, rng.normal(size=12000)), model="rasch")
    alone = fit.calibration.random_items.table[1]
    shared = (fit.items["b_se"].to_numpy() ** 2 - alone)[alone > 0]
    assert np.median(shared) == pytest.approx(fit.population["sd"][0] ** 2 / 12, rel=0.15)


def test_new_persons_land_on_the_scale_and_the_fits_own_keep_their_scores(tmp_path):
    rng = np.random.default_rng(11)
    theta = np.r_[np.linspace(-1.6, 1.6, 12), rng.uniform(-1.6, 1.6, 60)]
    table = right(rng, theta, rng.lognormal(0.2, 0.25, 2500), rng.normal(size=2500))
    fit = ogive.fit(table[:12], se=False)
    fit.save(tmp_path, report=False)
    for method in ("eap", "wle"):
        scores = ogive.load(tmp_path).score(table, method)
        own, new = (np.polyfit(theta[s], scores["theta"][s], 1) for s in (slice(12), slice(12, 72)))
        np.testing.assert_allclose(new, own, atol=0.04)
    again = ogive.load(tmp_path).score(table)[:12]
    for name in ("theta", "theta_se"):
        np.testing.assert_allclose(again[name], fit.scores[name], atol=1e-4)


def test_a_stated_prior_wins_for_what_it_states():
    rng = np.random.default_rng(12)
    table = right(rng, rng.normal(size=30), 1.0, rng.normal(size=15))
    fit = ogive.fit(table, prior="a=2,0.01")
    np.testing.assert_allclose(fit.items["a"], 2, atol=0.01)
    assert fit.calibration.random_items
    assert ogive.fit(table, prior="a=2,1 b=0,2").calibration.random_items is None
    with pytest.raises(ogive.InputError, match="Keep one"):
        ogive.fit(table, prior="none a=1,1")


def test_compare_tests_only_the_populations_of_shrunk_fits():
    rng = np.random.default_rng(13)
    table = pl.DataFrame(right(rng, rng.normal(size=150), 1.3, rng.normal(size=15)))
    data, options = table.with_columns(x=rng.normal(size=150)), {"items": "column*"}
    fit = ogive.fit(data, **options)
    assert ogive.compare(fit, ogive.fit(data, regress="x", **options)).test.df == 1
    of_items = ogive.compare(ogive.fit(data, model="rasch", **options), fit)
    assert of_items.test is None
    assert "--prior none" in of_items.notes[0]
    plain = (ogive.fit(data, model=model, prior="none", **options) for model in ("rasch", "2pl"))
    assert ogive.compare(*plain).test.df == 14


def test_a_long_test_with_nothing_left_to_estimate_has_scores():
    rng = np.random.default_rng(14)
    b, theta = rng.normal(size=1600), rng.normal(size=8)
    bank = pl.DataFrame({"item": [f"item{n + 1}" for n in range(1600)], "a": 1.0, "b": b})
    fit = ogive.fit(right(rng, theta, 1, b), item_table=bank)
    np.testing.assert_allclose(fit.scores["theta"], theta, atol=0.25)
