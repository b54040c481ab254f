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
    guessing = np.array([0.4, -0.2, 0.1]) * (name == "3pl")
    errors = ItemUncertainty(np.tile(np.r_[0.3, 0.15, 0.02, guessing][:, None], 7), predictive)
    log, derivatives = averaged_curves(family, steps, predictors, errors)

    nodes, weights = np.polynomial.hermite_e.hermegauss(21)
    sd = np.sqrt(0.15 + 0.02 * (predictors[:steps].mean(axis=0) - 0.3) ** 2)
    moves = (np.arange(len(predictors)) < steps)[:, None] * sd
    with_guessing = np.full(predictors.shape, guessing[0])
    with_guessing[:steps] = guessing[1] + guessing[2] * (level - 0.3)
    each = [
        [family.curves(predictors + x * moves + y * with_guessing)[0] for x in nodes] for y in nodes
    ]
    fine = np.einsum("x,y,xykp->kp", weights, weights, np.exp(each) if predictive else each) / (
        2 * np.pi
    )
    np.testing.assert_allclose(np.exp(log) if predictive else log, fine, atol=0.01)
    for found, move in zip(derivatives, 1e-6 * np.eye(len(predictors))[:, :, None], strict=True):
        low, high = (
            averaged_curves(family, steps, predictors + s * move, errors)[0] for s in (-1, 1)
        )
        np.testing.assert_allclose(found, (high - low) / 2e-6, atol=1e-6)


def test_a_class_that_splits_cleanly_has_finite_slopes():
    answers = 1 * (np.arange(12)[:, None] > 4 + np.arange(10) % 3)
    fit = ogive.fit(answers, se=False)
    assert fit.converged and 4 < fit.items["a"].mean() < 40


def test_guessing_does_not_bend_the_scale_of_a_very_long_test():
    """Although each item has enough answers to stand alone on a short one."""
    rng = np.random.default_rng(5)
    theta, a, b = rng.normal(size=360), rng.lognormal(0.3, 0.3, 1500), rng.normal(0, 0.8, 1500)
    answers = right(rng, theta, a, b, rng.uniform(0.1, 0.3, 1500))
    drawn, plain = (
        np.abs(standard_errors_off(ogive.fit(answers, model="3pl", se=False, prior=prior), theta))
        for prior in (None, "none")
    )
    assert np.mean(drawn < 1.96) > 0.9 > 0.8 > np.mean(plain < 1.96)
    short = [ogive.fit(answers[:, :100], model="3pl", se=False, prior=p) for p in (None, "none")]
    assert short[0].loglik == short[1].loglik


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


@pytest.mark.parametrize("persons", [60, 200])
def test_a_short_balanced_scale_finds_its_two_sides(persons):
    rng = np.random.default_rng(persons)
    theta = rng.normal(size=persons)
    fit = ogive.fit(ratings(rng, theta, np.array([1.7, -1.7, -1.7, 1.7])), model="graded", se=False)
    assert abs(np.corrcoef(fit.scores["theta"], theta)[0, 1]) > 0.75


@pytest.mark.parametrize("model", ["rasch", "2pl"])
def test_a_harder_task_does_not_pull_down_those_who_ran_it(model):
    rng = np.random.default_rng(15)
    theta, b = (
        np.linspace(-2, 2, 20),
        rng.normal(size=460) + np.repeat([-1.5, 0, 2], [200, 60, 200]),
    )
    table = right(rng, theta, 1.0, b).astype(float)
    table[10:, :200] = table[:10, 260:] = np.nan
    assert np.corrcoef(ogive.fit(table, model=model).scores["theta"], theta)[0, 1] > 0.97


def test_an_adaptive_test_keeps_its_persons_apart():
    rng = np.random.default_rng(16)
    theta, b = rng.normal(size=200), rng.uniform(-3, 3, 300)
    table, aim, persons = np.full((200, 300), np.nan), np.zeros(200), np.arange(200)
    for step in range(20):
        gaps = np.abs(b - (aim + rng.normal(0, 0.3, 200))[:, None]) + 9 * ~np.isnan(table)
        item = gaps.argmin(axis=1)
        table[persons, item] = rng.random(200) < expit(1.3 * (theta - b[item]))
        aim += (table[persons, item] - 0.5) * 4 / (step + 2.5)
    fit = ogive.fit(table, model="rasch", se=False)
    assert np.corrcoef(fit.scores["theta"], theta)[0, 1] > 0.88
    assert fit.population["sd"][0] == pytest.approx(1.3, abs=0.35)


def test_the_derivatives_hold_with_trends_and_outliers():
    rng = np.random.default_rng(17)
    table = right(rng, rng.normal(size=120), np.r_[0, np.full(23, 1.8)], rng.normal(size=24)) * 1.0
    table[:60, 4:12] = table[60:, 12:20] = np.nan
    position = maximum(table)
    assert position.prior.distribution.is_outlier[0]
    assert position.prior.distribution.basis.shape[1] == 3
    check_gradient(position)
    check_information(position)


def test_an_item_that_measures_nothing_is_not_drawn_to_the_rest():
    rng, slopes = np.random.default_rng(18), []
    for _ in range(6):
        table = right(rng, rng.normal(size=120), np.r_[0, np.full(19, 1.4)], rng.normal(size=20))
        slopes.append(ogive.fit(table, se=False).items["a"][0])
    assert np.median(np.abs(slopes)) < 0.25


def test_a_cross_loading_may_be_negative_whichever_scale_is_named_first():
    rng = np.random.default_rng(19)
    x, y = rng.normal(size=(2, 200))
    both = ratings(rng, 1.5 * y - x, np.ones(1))
    table = np.c_[ratings(rng, x, np.full(5, 1.6)), ratings(rng, y, np.full(5, 1.6)), both]
    scales = {"item": [f"item{n + 1}" for n in range(11)], "dimension": [*"xxxxxyyyyy", "x+y"]}
    crossed = ogive.fit(table, model="graded", item_table=scales, se=False).items.row(
        10, named=True
    )
    assert (crossed["a"], crossed["a2"]) == pytest.approx((-1, 1.5), abs=0.5)


def test_new_items_keep_their_own_slope_beside_steeper_anchors():
    rng = np.random.default_rng(20)
    a, b = np.repeat([2.0, 0.8], 20), rng.normal(size=40)
    bank = {"item": [f"item{n + 1}" for n in range(20)], "a": a[:20].tolist(), "b": b[:20].tolist()}
    fit = ogive.fit(right(rng, rng.normal(size=40), a, b), item_table=bank, se=False)
    assert fit.items["a"][20:].mean() == pytest.approx(0.8, abs=0.25)


def test_a_strong_leaning_does_not_take_over_the_scale():
    rng = np.random.default_rng(21)
    lean = np.outer(rng.normal(0, 2, 90), np.where(rng.random(400) < 0.6, 1, -1))
    table = 1 * (rng.random(lean.shape) < expit(rng.normal(0.5, 0.5, (90, 1)) + lean))
    fit = ogive.fit(table, se=False, report=False)
    assert spearmanr(fit.scores["theta"], table.mean(axis=1))[0] > 0.9
    assert any("leaning" in note for note in fit.notes)


def test_anchors_whose_answers_all_agree_are_no_link():
    rng = np.random.default_rng(22)
    table = np.c_[right(rng, rng.normal(size=40), 1.3, rng.normal(size=40)), np.ones((40, 6))]
    table[:20, :20] = table[20:, 20:40] = np.nan
    data = pl.DataFrame(table, nan_to_null=True).with_columns(
        person=np.tile(np.arange(20), 2), wave=np.repeat([1, 2], 20)
    )
    with pytest.raises(ogive.InputError, match="No chain of shared items"):
        ogive.fit(data)


def test_points_are_not_taken_for_ratings_and_symptoms_get_their_whole_scale():
    rng = np.random.default_rng(23)
    theta = rng.normal(size=14)
    points = right(rng, theta, 1.3, rng.normal(0, 2, 60)) * np.repeat([1, 2, 5], [40, 10, 10])
    assert ogive.fit(points, se=False).items["model"].unique().to_list() == ["2pl"]
    symptoms = ratings(rng, theta - 1.2, np.full(30, 1.5), (-1, 0.3, 1.5, 2.5))
    fit = ogive.fit(symptoms, model="graded", se=False)
    assert np.mean([len(item.categories) == 5 for item in fit.calibration.items]) > 0.9
    assert not any("so the categories are" in note for note in fit.notes)
