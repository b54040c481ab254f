import numpy as np
import polars as pl
import pytest
from blanks import filled
from derivatives import at, check_gradient, maximum
from scipy.special import expit

import ogive
from ogive import InputError
from ogive.engine.planes import on_planes
from ogive.estimation.objective import Objective

RNG = np.random.default_rng(0)
A, B, C, U = RNG.uniform([1.5, -1.5, 0.1, 0.75], [2.5, 0.5, 0.25, 0.98], (15, 4)).T
NAMES = [f"q{item}" for item in range(15)]
CHANCES = C + (U - C) * expit(A * (RNG.normal(size=(8000, 1)) - B))
DATA = pl.DataFrame(1 * (RNG.random(CHANCES.shape) < CHANCES), NAMES)


@pytest.fixture(scope="module")
def fit():
    return ogive.fit(DATA, model="4pl")


def test_ceilings_are_recovered(fit):
    found, error = filled(fit.items["u"]), filled(fit.items["u_se"])
    assert np.abs((found - U) / error).max() < 3.5
    assert np.mean((found.to_numpy() - U) ** 2) < np.mean((expit(2.5) - U) ** 2) / 2  # the prior's


def test_errors_are_those_of_a_differenced_hessian():
    options = {"model": "4pl", "prior": "a=2,0.5"}  # so that no slope is all but undetermined
    position, items = maximum(DATA[:800], **options), ogive.fit(DATA[:800], **options).items
    check_gradient(position)
    above, below = (
        np.array([at(position, position.values + move).gradient for move in h * np.eye(60)])
        for h in (1e-3, -1e-3)
    )
    errors = np.sqrt(np.linalg.inv((below - above) / 2e-3).diagonal())
    np.testing.assert_allclose(items["a_se"], errors[::4], rtol=0.01)
    np.testing.assert_allclose(
        items["u_se"] / items["u"] / (1 - items["u"]), errors[3::4], rtol=0.01
    )


def with_specific_factors(ceiling):
    rng = np.random.default_rng(0)
    loadings = np.c_[np.full(15, 1.8), 1.2 * np.eye(3).repeat(5, axis=0)]
    knows = expit(rng.normal(size=(2000, 4)) @ loadings.T + rng.normal(0, 0.7, 15))
    return pl.DataFrame(1 * (rng.random(knows.shape) < 0.15 + (ceiling - 0.15) * knows), NAMES)


@pytest.mark.parametrize(("model", "ceiling"), [("3pl", 1.0), ("4pl", 0.93)])
def test_errors_of_a_bifactor_model_with_asymptotes_are_those_of_quadrature(model, ceiling):
    table = {"item": NAMES, "dimension": [f"g+s{at // 5}" for at in range(15)]}
    data, options = with_specific_factors(ceiling), {"item_table": table, "prior": "a=1.8,0.5"}
    fit, position = ogive.fit(data, model=model, **options), maximum(data, model=model, **options)
    point, size = position.expectation.point, len(position.values)
    planes = on_planes(position.expectation.tables.likelihood, point)

    def gradient(move):
        moved = planes.evaluate(point.model.at(point.values + move))
        return Objective(moved, position.prior).gradient

    information = np.array([gradient(-h) - gradient(h) for h in 1e-3 * np.eye(size)]) / 2e-3
    errors = np.sqrt(np.linalg.pinv(information, 1e-8).diagonal()[point.model.items.first])
    np.testing.assert_allclose(filled(fit.items["a_se"]), errors, rtol=0.05)


def test_exploratory_factors_with_guessing_have_errors_like_a_confirmatory_fit_s():
    rng = np.random.default_rng(0)
    knows = expit(rng.normal(size=(2000, 2)).repeat(8, axis=1)[:, :15] * 1.8 + B + 0.5)
    data = pl.DataFrame(1 * (rng.random(knows.shape) < 0.15 + 0.85 * knows), NAMES)
    table = {"item": NAMES, "dimension": [*"xxxxxxxxyyyyyyy"]}
    free, known = (
        filled(ogive.fit(data, model="3pl", **options).items["a_se"]).median()
        for options in ({"factors": 2}, {"item_table": table})
    )
    assert 0.8 < free / known < 1.5


def test_a_stated_prior_holds_the_ceilings():
    fit = ogive.fit(DATA[:800], model="4pl", prior="logit_u=2,0.001")
    np.testing.assert_allclose(fit.items["u"], expit(2), atol=1e-3)
    assert set(fit.parameters.filter(name="u")["prior"]) == {"logit normal(2, 0.001)"}
    assert "idle_option" in ogive.fit(DATA[:800], prior="logit_u=2,1").findings["kind"]


def test_ceilings_can_be_fixed_and_tied():
    def fitted(cells, model="4pl"):
        return ogive.fit(
            DATA[:1500], model=model, item_table=pl.DataFrame({"item": NAMES, "u": cells})
        )

    three = ogive.fit(DATA[:1500], model="3pl")
    assert fitted("1").loglik == pytest.approx(three.loglik, abs=0.01)
    tied = fitted(["0.9"] + ["tie:slip"] * 14)
    assert tied.items["u"][0] == pytest.approx(0.9)
    assert filled(tied.items["u"][1:]).std() < 1e-9
    assert tied.facts.free_parameters == three.facts.free_parameters + 1
    for cells, model, cause in (("1.2", "4pl", "impossible"), ("0.9", "3pl", "has only")):
        with pytest.raises(InputError, match=cause):
            fitted(cells, model)


def test_banks_and_mirt_carry_the_ceiling(fit):
    table = ogive.export_items(fit, "mirt")
    a, d, g, u = table["a1", "d", "g", "u"].to_numpy().T
    for source in (fit.items.drop("model"), ogive.import_items(table, "mirt")):
        found = ogive.load(source).probabilities([0.7]).filter(category="1")["probability"]
        np.testing.assert_allclose(found, g + (u - g) * expit(0.7 * a + d), atol=1e-10)
    with pytest.raises(InputError, match="4pl"):
        ogive.export_items(fit, "bilog")


def test_a_link_keeps_the_ceilings(fit):
    moved = fit.items.with_columns(a=pl.col("a") * 2, b=(pl.col("b") - 0.5) / 2)
    link = ogive.link([fit.items, moved])
    np.testing.assert_allclose(link.constants["slope", "intercept"].row(1), (2, 0.5), atol=1e-4)
    np.testing.assert_allclose(link.items["u"], fit.items["u"])
