"""fit.parameters, fit.covariance and fit.probabilities, when fresh and once saved."""

import itertools
import json
import pickle
from pathlib import Path

import generated
import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from two_tier import TwoTier

import ogive
from ogive.inference import standard_errors
from ogive.results import joint_covariance

RATINGS = (-1.0, 1.0)
CASES = {
    "groups": ({"cuts": RATINGS}, {"model": "graded", "group": "arm", "cluster": "school"}),
    "3pl": ({"waves": 1, "guessing": 0.2}, {"model": "3pl"}),
    "shape": ({"waves": 1, "explained": 1}, {"latent": "skew-normal", "regress": "z"}),
    "growth": ({"waves": 4, "explained": 1}, {"structure": "growth", "regress": "z"}),
    "repeats": ({"effect_sd": 1.0}, {"repeats": "dependent", "free": "q1"}),
    "exact": ({}, {"method": "exact"}),
    "pairwise": ({"waves": 3}, {"method": "pairwise"}),
    "average": ({"waves": 3}, {"method": "pairwise-average"}),
    "concurrent": ({}, {"method": "concurrent"}),
    "cadem": ({}, {"method": "cadem"}),
    "gibbs": ({}, {"method": "gibbs", "draws": 60, "warmup": 20, "chains": 2}),
}


def fitted(design=None, **options):
    data = generated.panel(1, **{"persons": 300, "items": 6, **(design or {})})
    return ogive.fit(data, items="q*", **options)


def reopened(fit, folder):
    fit.save(folder, report=False)
    return ogive.load(folder)


def rows(fit, *columns):
    return {label: rest for label, *rest in fit.parameters.select("parameter", *columns).rows()}


@pytest.mark.parametrize("case", CASES)
def test_after_every_method_and_after_loading(case, tmp_path):
    fit = fitted(CASES[case][0], **CASES[case][1])
    free, covariance = fit.parameters.filter("free"), fit.covariance.to_numpy()
    assert fit.covariance.columns == free["parameter"].to_list()
    assert free["value_se"].count() > 0.8 * len(free)
    np.testing.assert_allclose(covariance.diagonal() ** 0.5, free["value_se"], rtol=1e-9)
    assert np.array_equal(covariance, covariance.T, equal_nan=case == "cadem")
    assert fit.covariance_extent == ("blocks" if case == "cadem" else "whole")
    assert fit.facts.integration

    loaded = reopened(fit, tmp_path)
    assert loaded.parameters.equals(fit.parameters)
    assert loaded.covariance.equals(fit.covariance)
    curves = loaded.probabilities([-1, 0.5])
    assert curves.equals(fit.probabilities([-1, 0.5]))
    totals = curves.group_by("item", "theta").agg(pl.sum("probability"))["probability"]
    assert totals.to_list() == pytest.approx([1.0] * 2 * len(fit.items), abs=1e-6)


def hessian(function, steps):
    size, moves = len(steps), np.diag(steps)
    found = np.empty((size, size))
    for i, j in itertools.combinations_with_replacement(range(size), 2):
        corners = [s * t * function(s * moves[i] + t * moves[j]) for s in (1, -1) for t in (1, -1)]
        found[i, j] = found[j, i] = sum(corners) / (4 * steps[i] * steps[j])
    return found


@pytest.mark.parametrize("case", ["panel", "ratings", "cross-loading"])
def test_the_covariance_inverts_a_numerical_hessian(case):
    if case == "cross-loading":
        loadings = np.r_[generated.simple_structure(2, 3), [[0.8, 1.2]]]
        data, table = generated.factors(2, loadings, persons=3000, correlation=0.3)
        fit, outer = ogive.fit(data, item_table=table), ("f0", "f1")
    else:
        design = {"waves": 1, "cuts": RATINGS} if case == "ratings" else {}
        data, outer = generated.panel(2, persons=3000, items=4, **design), (None,)
        fit = ogive.fit(data, items="q*", model="graded", repeats="independent")
    twin = TwoTier(data, fit, outer, nodes=25)
    # The twin has each axis's mean and SD together, so its values find their rows.
    free = {name: pair for name, pair in twin.estimates.items() if pair[1]}
    values = fit.parameters.filter("free")["value"].to_list()
    order = [values.index(value) for value, _ in free.values()]
    centre, errors = np.array([*free.values()]).T
    assert sorted(order) == list(range(len(values)))

    def loglik(move):
        return twin.loglik(twin.values | dict(zip(free, centre + move, strict=True)))

    expected = np.linalg.inv(-hessian(loglik, 0.02 * errors))
    gap = fit.covariance.to_numpy()[np.ix_(order, order)] - expected
    assert np.abs(gap / np.outer(errors, errors)).max() < 0.03


def test_under_a_regression_it_sums_the_persons_influences():
    """The covariate explains much of θ, so its own sampling moves the scale and every item.

    Each pattern is as frequent as the model expects, and its influence is found by refitting.
    """
    patterns = np.array([*itertools.product((0, 1), repeat=5)])
    z, right = patterns[:, :1], patterns[:, None, 1:]
    nodes, mass = np.polynomial.hermite_e.hermegauss(41)
    chance = expit(
        np.array([1, 1.5, 2, 1.2]) * (2 * z + 0.6 * nodes - 1)[..., None] + [1, 0, -1, 0]
    )
    share = np.where(right, chance, 1 - chance).prod(axis=2) @ mass * (0.7 - 0.4 * z[:, 0])
    count = (20_000 * share / share.sum()).round().astype(int)
    table = pl.DataFrame(patterns, ["z", "q0", "q1", "q2", "q3"])
    fit = ogive.fit(table[np.arange(32).repeat(count)], regress="z")

    def estimates(weight):
        data = pl.concat([table.with_columns(w=weight)] * 4)
        refit = ogive.fit(data, regress="z", weight="w", se=False, prior="none")
        return refit.parameters.filter("free")["value"].to_numpy()

    steps = np.diag(0.1 * count)
    influences = [(estimates(count + s) - estimates(count - s)) / (2 * s.sum()) for s in steps]
    expected = (np.transpose(influences) * count) @ influences
    sd = expected.diagonal() ** 0.5
    assert np.abs((fit.covariance.to_numpy() - expected) / np.outer(sd, sd)).max() < 0.03


def test_it_gives_the_error_of_a_contrast():
    fit = fitted(group="arm")
    change = fit.covariance_of(["mean[group=1, wave=1]", "mean[group=1, wave=2]"]).to_numpy()
    assert (change * [[1, -1], [-1, 1]]).sum() ** 0.5 == pytest.approx(fit.growth["change_se"][1])
    assert fit.covariance_of("q2").columns == ["a[q2]", "b[q2]"]
    with pytest.raises(ogive.InputError, match="q99"):
        fit.covariance_of("q99")


def test_what_is_fixed_tied_or_under_a_prior_says_so():
    table = pl.DataFrame({"item": ["q0", "q1"], "b": [0.2, None], "model": [None, "3pl"]})
    fit = fitted(item_table=table, model="1pl", prior="b=0,2", structure="compound", se=False)
    found = rows(fit, "free", "tie", "prior")
    assert found["b[q0]"] == [False, None, None]
    assert found["b[q2]"] == [True, None, "normal(0, 2)"]
    assert found["c[q1]"] == [True, None, "logit normal(-1.4, 1)"]
    assert found["a[q2]"] == found["a[q3]"] == [True, "(the scale's slope)", None]
    assert found["correlation[wave=1 with wave=2]"] == [True, "(structure)", None]
    assert fit.covariance_extent is None
    with pytest.raises(ogive.InputError, match="--no-se"):
        fit.covariance_of(None)


@pytest.mark.parametrize("model", ["rasch", "2pl"])
def test_the_free_rows_are_the_free_parameters(model):
    fit = fitted(model=model, group="arm", latent="t:5")
    assert fit.parameters["free"].sum() == fit.facts.free_parameters


def test_a_banks_slope_follows_its_repeat_effect():
    bank = pl.DataFrame({"item": ["q0", "q1"], "a": 1.2, "b": [-0.5, 0.5]})
    found = rows(fitted({"effect_sd": 1.5}, item_table=bank, repeats="dependent"), "free", "tie")
    assert [found["a[q0]"], found["b[q0]"]] == [[True, "(repeat_sd)"], [False, None]]


def test_tied_parameters_move_as_one():
    fit = fitted(free="q1:wave:b")
    tied = fit.parameters.drop_nulls("tie")
    assert tied["name"].to_list() == ["a", "a"]
    covariance = fit.covariance_of(tied["parameter"]).to_numpy()
    assert covariance.ravel() == pytest.approx([tied["value_se"][0] ** 2] * 4)


def assert_blocks(fit, whole):
    """Known within items and among the populations, and empty between them."""
    owner = fit.parameters.filter("free").select(
        pl.when(kind="item").then("owner").otherwise("kind")
    )
    known, found = owner.to_numpy() == owner.to_numpy().T, fit.covariance.to_numpy()
    assert fit.covariance_extent == "blocks"
    assert (np.isnan(found) == ~known).all()
    assert found[known] == pytest.approx(whole.covariance.to_numpy()[known], rel=0.01, abs=1e-5)


def test_of_low_rank_errors_only_blocks_are_known(monkeypatch):
    whole = fitted(group="arm")
    monkeypatch.setattr(standard_errors, "MOST_FOR_FULL_MATRIX", 0)
    assert_blocks(fitted(group="arm"), whole)


def test_a_large_covariance_is_saved_in_blocks(monkeypatch, tmp_path):
    whole = fitted(group="arm")
    monkeypatch.setattr(joint_covariance, "MOST_SAVED", 8)
    assert_blocks(reopened(whole, tmp_path / "blocks"), whole)
    monkeypatch.setattr(joint_covariance, "MOST_SAVED", 4)  # the second group has five
    fit = reopened(fitted(group="arm"), tmp_path / "groups")
    blocks = json.loads((tmp_path / "groups" / "fit.json").read_bytes())["covariance"]["blocks"]
    assert sorted(np.bincount(blocks)) == [1] * 5 + [2] * 6 + [3]
    pair = ["mean[group=0, wave=2]", "sd[group=0, wave=2]"]
    np.testing.assert_allclose(fit.covariance_of(pair), whole.covariance_of(pair))


def test_format_1_has_the_variances_alone():
    fit = ogive.load(Path(__file__).with_name("format_1"))
    covariance, errors = fit.covariance.to_numpy(), fit.parameters["value_se"].drop_nulls()
    assert fit.covariance_extent == "variances"
    assert covariance[np.isfinite(covariance)] ** 0.5 == pytest.approx(errors.to_list())
    assert rows(fit, "value")[f"a[{fit.items['item'][0]}]"] == [fit.items["a"][0]]


def test_pandas_labels_the_rows_and_a_fit_can_be_pickled():
    fit = ogive.fit(generated.panel(1, persons=200, items=5).to_pandas(), items="q*")
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.covariance.loc["a[q1]", "a[q1]"] == pytest.approx(fit.items["a_se"][1] ** 2)


def test_probabilities_are_the_curves_under_the_users_labels():
    data = generated.panel(1, waves=1, items=4, cuts=RATINGS).select("^q.*$") + 1
    fit = ogive.fit(data, model="graded")
    item, theta = fit.items.row(2, named=True), np.array([-1.0, 0.5])
    above = expit(item["a"] * (theta - np.array([[item["b1"]], [item["b2"]]])))
    found = fit.probabilities(theta, items="q2")
    assert found.columns == ["item", "category", "theta", "probability"]
    assert found["category"].to_list() == list("112233")
    expected = -np.diff(above, axis=0, prepend=1, append=0)
    assert found["probability"].to_list() == pytest.approx(expected.ravel())
    for bad in ([], [np.nan], "high"):
        with pytest.raises(ogive.InputError, match="finite values of theta"):
            fit.probabilities(bad)


def test_probabilities_average_over_a_repeat_effect():
    fit = fitted({"effect_sd": 1.5}, repeats="dependent")
    item, (effect, mass) = fit.items.row(0, named=True), np.polynomial.hermite_e.hermegauss(60)
    right = expit(item["a"] * (1.5 - item["b"]) + item["repeat_sd"] * effect) @ mass / mass.sum()
    assert item["repeat_sd"] > 0.5
    assert fit.probabilities(1.5, "q0")["probability"][1] == pytest.approx(right, abs=1e-4)


def test_probabilities_average_over_a_specific_factor():
    data, table = generated.factors(3, generated.bifactor(3, 4), persons=400)
    fit = ogive.fit(data, item_table=table, se=False)
    item, (factor, mass) = fit.items.row(0, named=True), np.polynomial.hermite_e.hermegauss(60)
    right = expit(item["a"] * (1.5 - item["b"]) + item["a2"] * factor) @ mass / mass.sum()
    assert fit.probabilities(1.5, "q0")["probability"][1] == pytest.approx(right, abs=1e-4)
    assert fit.parameters["free"].sum() == fit.facts.free_parameters


@pytest.mark.parametrize(
    ("design", "options", "expected"),
    [
        ({}, {}, "quadrature"),
        ({"waves": 1}, {"regress": "z"}, "quadrature"),
        ({"waves": 3}, {}, "expectation propagation with its second-order term"),
        (
            {"effect_sd": 1.5, "persons": 600},
            {"repeats": "dependent"},
            "expectation propagation refined by quadrature",
        ),
    ],
)
def test_a_fit_says_how_it_was_integrated(design, options, expected):
    assert fitted(design, se=False, **options).facts.integration == expected


def test_a_specific_factors_intercept_is_not_free():
    data, table = generated.factors(1, generated.bifactor(3, 4), persons=400)
    fit = ogive.fit(data.with_columns(z=pl.col("person") % 3), item_table=table, regress="z")
    intercepts = fit.parameters.filter(name="coefficient Intercept")
    assert intercepts["free"].to_list() == [True, False, False, False]
    assert fit.population["r_squared_se"].is_null().to_list() == [False, True, True, True]
