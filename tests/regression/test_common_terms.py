"""Common coefficients, equal baselines, tests of terms, splines and short scales."""

import numpy as np
import polars as pl
import pytest
from derivatives import check_covariance, check_gradient, maximum
from formulaic import model_matrix
from scipy.special import expit
from scipy.stats import chi2, f

import ogive
from ogive.compute.threads import ALONE
from ogive.data.covariates.splines import knots_for, spline_column

OPTIONS = {"items": "q*", "repeats": "independent", "threads": 1}
BY_TIME = {"regress": "arm * months + age", "common": "arm * months + age"}


def trial(persons=400, seed=1):
    """θ is 0.3 × age + (0.1 + 0.1 × arm) × months + growth terms, and some miss the last wave."""
    rng = np.random.default_rng(seed)
    person, months = np.arange(persons).repeat(3), np.tile([0, 2, 6], persons)
    arm, (age, level, slope) = person % 2, rng.normal(size=(3, persons))[:, person]
    theta = 0.3 * age + (0.1 + 0.1 * arm + 0.08 * slope) * months + 0.8 * level
    theta += 0.5 * rng.normal(size=len(theta))
    right = rng.random((len(theta), 10)) < expit(1.5 * (theta[:, None] - np.linspace(-1, 2, 10)))
    data = pl.DataFrame(1 * right, [f"q{at}" for at in range(10)])
    data = data.with_columns(person=person, wave=months, months=months, arm=arm, age=age)
    return data.filter((months < 6) | (person % 5 > 0)).with_columns(site=pl.col("person") % 15)


DATA = trial()


def coefficient(fit, term):
    return fit.regression.filter(term=term)["coefficient", "coefficient_se"].row(-1)


def test_one_arm_by_time_effect_serves_all_waves():
    fit = ogive.fit(DATA, **BY_TIME, **OPTIONS)
    assert fit.regression.filter(pl.col("wave").is_null())["term"].to_list() == [
        "arm", "months", "age", "arm:months",
    ]  # fmt: skip
    for term, truth in {"arm": 0, "age": 0.3, "arm:months": 0.1}.items():
        value, error = coefficient(fit, term)
        assert value == pytest.approx(truth, abs=3 * error)
    intercepts = fit.regression.filter(term="Intercept")["coefficient"].to_numpy()
    arm, age = DATA.unique("person")["arm", "age"].mean().row(0)
    shared = coefficient(fit, "arm")[0] * arm + coefficient(fit, "age")[0] * age
    means = intercepts + shared + coefficient(fit, "arm:months")[0] * arm * np.array([0, 2, 6])
    np.testing.assert_allclose(fit.population["mean"], means, atol=1e-5)
    np.testing.assert_allclose(fit.score(DATA)["theta"], fit.scores["theta"], atol=2e-3)


def test_derivatives_under_common_terms():
    position = maximum(DATA, items="q*", regress="arm * months + age", common="arm * months")
    check_gradient(position)
    check_covariance(position)


def test_the_ratio_test_of_a_common_term_agrees_with_walds():
    free, tied = (ogive.fit(DATA, regress="arm", common=own, **OPTIONS) for own in (None, "arm"))
    test = ogive.compare(tied, free).test
    names = [f"coefficient arm[wave={wave}]" for wave in (0, 2, 6)]
    steps, covariance = np.diff(np.eye(3), axis=0), free.covariance_of(names).to_numpy()
    gaps = steps @ free.regression.filter(term="arm")["coefficient"].to_numpy()
    assert test.df == 2
    wald = gaps @ np.linalg.solve(steps @ covariance @ steps.T, gaps)
    assert test.statistic == pytest.approx(wald, rel=0.15)


def test_equal_baselines_sharpen_the_effect():
    free, equal = (
        ogive.fit(DATA, group="arm", equal_baselines=own, **OPTIONS) for own in (None, "arm")
    )
    regressed = ogive.fit(DATA, regress="arm", equal_baselines="arm", **OPTIONS)
    last = {"contrast": "change", "from_wave": 0, "to_wave": 6}
    effects = [
        k.contrasts.filter(**last)["difference", "difference_se"].row(0) for k in (free, equal)
    ]
    assert equal.population.filter(wave=0)["mean"].to_list() == [0, 0]
    assert effects[1][1] < 0.97 * effects[0][1]
    for value, error in (effects[1], coefficient(regressed, "arm")):
        assert value == pytest.approx(0.6, abs=3 * error)
        assert error < effects[0][1]
    assert regressed.regression.filter(term="arm", wave=0)["coefficient"].is_null().all()
    assert ogive.compare(equal, free).test.df == 1


@pytest.mark.parametrize("cluster", [None, "site"])
def test_a_joint_test_is_the_quadratic_form_of_its_coefficients(cluster):
    fit = ogive.fit(DATA, regress="arm + bs(age, 3)", common="age", cluster=cluster, **OPTIONS)
    rows = fit.parameters.filter(pl.col("name").str.contains("bs(", literal=True))
    values, covariance = rows["value"].to_numpy(), fit.covariance_of(rows["parameter"]).to_numpy()
    wald = values @ np.linalg.solve(covariance, values)
    p = chi2.sf(wald, 3)
    if cluster:  # few clusters inform a spline's ends, so it has far fewer than the design's 12
        left = fit.regression.filter(pl.col("wave").is_null())["df"].mean()
        assert 3 < left < 8
        p = f.sf(wald * left / ((left + 2) * 3), 3, left)
    for name in ("age", "bs(age,3)"):
        assert fit.test(name)["chi2", "df", "p"].row(0) == pytest.approx((wald, 3, p))
    assert fit.table("term_tests")["chi2"][1] == pytest.approx(wald)
    assert fit.test("arm + age")["df"].to_list() == [6]
    with pytest.raises(ogive.InputError, match="no term of the regression"):
        fit.test("arm:age")


@pytest.mark.parametrize("columns", [3, 4, 7])
def test_splines_equal_formulaics(columns):
    values = np.random.default_rng(columns).gamma(2, size=200).round(1)
    knots = knots_for("x", values, columns, ALONE)
    own = np.array([spline_column(knots, at + 1, values) for at in range(columns)]).T
    theirs = model_matrix(f"0 + bs(x, df={columns})", pl.DataFrame({"x": values}).to_pandas())
    np.testing.assert_allclose(own, np.asarray(theirs), atol=1e-12)


@pytest.mark.parametrize("waves", [1, 2])
def test_a_short_scale_leaves_the_others_their_growth(waves):
    table = pl.DataFrame({"item": [f"q{at}" for at in range(10)], "dimension": list("xy") * 5})
    asked = (pl.col("arm") == 0) | (pl.col("wave") <= 2 * (waves - 1))
    data = DATA.with_columns(pl.when(asked).then(f"q{at}") for at in range(1, 10, 2))
    fit = ogive.fit(
        data, item_table=table, group="arm", structure="growth", report=False, **OPTIONS
    )
    whole, short = (set(fit.table("structure").filter(group=arm)["parameter"]) for arm in (0, 1))
    lost = {"y: slope_sd", "y: intercept_slope_correlation", "x, y: slope_correlation"}
    assert fit.converged
    assert whole - short == lost | ({"y: residual_sd"} if waves == 1 else set())
    assert any("scale y of group 1 has no random slope" in note for note in fit.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"common": "age"}, "--regress too"),
        ({"regress": "arm", "common": "age"}, "no term of the regression"),
        ({"regress": "age + I(age * 2)", "common": "age"}, "collinear"),
        ({"equal_baselines": "arm"}, "neither the column of --group"),
        ({"group": "arm", "regress": "age", "equal_baselines": "arm"}, "in --regress instead"),
        ({"group": "arm", "equal_baselines": "arm", "method": "pairwise"}, "use --method ml"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.fit(DATA, **OPTIONS, **options)
