"""Real time against a plain likelihood, differences, the truth and the dense integrator."""

import numpy as np
import polars as pl
import pytest
from derivatives import check_covariance, check_gradient, check_person_scores, maximum
from polars.testing import assert_frame_equal
from shards import on_shards
from visit_panels import plain_posterior, visits

import ogive
from ogive.compute.threads import ALONE
from ogive.engine.likelihood import whole_groups
from ogive.engine.visit_part import VisitPropagation
from ogive.options import Options
from ogive.pipeline import fit_data

OPTIONS = {"time": "months", "regress": "arm * months + age", "items": "q*", "threads": 1}
DATA = visits(300, 8)[0]
VISIT = pl.int_range(pl.len()).over("person")


def scales(*names):
    return pl.DataFrame({"item": [f"q{at}" for at in range(len(names))], "dimension": names})


def stated(fit):
    return dict(fit.table("structure")["parameter", "estimate"].rows())


def mean_at(fit, rows):
    own = dict(fit.regression["term", "coefficient"].rows())
    arm, age, months = rows["arm", "age", "months"].to_numpy().T
    slope = own["months"] + own["arm:months"] * arm
    return own["Intercept"] + own["arm"] * arm + own["age"] * age + slope * months


@pytest.fixture(scope="module")
def fit():
    return ogive.fit(DATA, **OPTIONS)


@pytest.mark.parametrize("most", [3, 6])  # the dense integrator, and the one by visit
def test_it_equals_a_plain_likelihood(most):
    data = visits(80, most, seed=1)[0]
    fit = ogive.fit(data, **OPTIONS, repeats="independent", se=False, prior="none")
    (a, b), values, loglik = fit.items["a", "b"].to_numpy().T, stated(fit), 0.0
    start = values["intercept_time"]
    for rows, own in zip(
        data.partition_by("person"), fit.scores.partition_by("person"), strict=True
    ):
        answers, since = rows.select("^q.*$").to_numpy(), rows["months"].to_numpy() - start
        value, mean, sd = plain_posterior(answers, a, b, mean_at(fit, rows), since, values)
        level, later = (mean_at(fit, rows.with_columns(months=start + k))[0] for k in (0, 1))
        mean[-2:] += level, later - level
        np.testing.assert_allclose(
            np.r_[own["theta"], own["level", "slope"].row(0)], mean, atol=5e-3
        )
        errors = np.r_[own["theta_se"], own["level_se", "slope_se"].row(0)]
        np.testing.assert_allclose(errors, sd, rtol=0.02)
        loglik += value
    assert fit.loglik == pytest.approx(loglik, abs=0.05)


@pytest.mark.parametrize(
    ("drawn", "options"),
    [
        ({}, {"model": "3pl"}),
        ({"items": 4, "scales": 2}, {"item_table": scales(*"xxx", "x+y", *"yyyy")}),
        ({"items": 4, "scales": 2}, {"item_table": scales(*"gggg", *["g+p"] * 4)}),
        ({"items": 4, "most": 10, "repeat": 1.2}, {"repeats": "dependent"}),
    ],
)
def test_eliminating_visits_changes_nothing(drawn, options):
    own = {name: OPTIONS[name] for name in ("time", "regress", "items")}
    position = maximum(visits(200, **drawn)[0], **own, **options)
    check_gradient(position)
    check_person_scores(position)
    model = position.expectation.point.model
    both = [whole_groups(model, ALONE, even_nodes=dense) for dense in (False, True)]
    assert [isinstance(k.parts[0].integrator, VisitPropagation) for k in both] == [True, False]
    point = model.at(position.values + 0.02)
    by_visit, dense = ([k.evaluate(point, precise=True) for _ in range(2)][1] for k in both)
    assert by_visit.loglik == pytest.approx(dense.loglik, abs=1e-5)
    np.testing.assert_allclose(by_visit.gradient, dense.gradient, atol=1e-4)
    np.testing.assert_allclose(by_visit.posteriors.scores[0], dense.posteriors.scores[0], atol=1e-6)


def test_the_covariance_is_the_inverse_of_the_information():
    check_covariance(maximum(DATA, time="months", regress="arm * months", items="q*"))


def test_the_scale_is_set_at_the_mean_time_of_first_visits(fit):
    first, values = DATA.unique("person", keep="first"), stated(fit)
    assert values["intercept_time"] == pytest.approx(first["months"].mean())
    means = mean_at(fit, first.with_columns(months=values["intercept_time"]))
    total = means.var() + values["intercept_sd"] ** 2 + values["residual_sd"] ** 2
    np.testing.assert_allclose([means.mean(), total], [0, 1], atol=1e-9)
    assert fit.population["mean", "sd"].row(0) == pytest.approx((0, 1))
    assert fit.regression["wave"].is_null().all()


def test_paths_average_over_the_other_covariates(fit):
    first = DATA.unique("person", keep="first")
    assert fit.paths["subgroup"].unique(maintain_order=True).to_list() == [
        None,
        "arm = 0",
        "arm = 1",
    ]
    for subgroup, time, mean in fit.paths["subgroup", "time", "mean"].rows()[::7]:
        arm = pl.col("arm") if subgroup is None else int(subgroup[-1])
        assert mean == pytest.approx(mean_at(fit, first.with_columns(months=time, arm=arm)).mean())


def test_a_plain_path_has_the_slopes_error():
    fit = ogive.fit(DATA, time="months", items="q*")
    start, slope = stated(fit)["intercept_time"], fit.regression.row(1, named=True)
    assert stated(fit)["mean_slope"] == pytest.approx(slope["coefficient"])
    expected = (fit.paths["time"] - start).abs() * slope["coefficient_se"]
    np.testing.assert_allclose(fit.paths["mean_se"], expected, rtol=1e-6)


def test_the_covariates_sampling_error_matches_that_of_fixed_waves():
    """At common times and with one coefficient, the two describe nearly the same model."""
    data = (
        visits(500, 4)[0].with_columns(wave=VISIT, months=VISIT).filter(pl.len().over("person") > 1)
    )
    real = ogive.fit(data, time="months", regress="age", items="q*")
    waves = ogive.fit(data, regress="age", common="age", structure="growth", items="q*")
    errors = [each.regression.filter(term="age")["coefficient_se"][0] for each in (real, waves)]
    assert errors[0] == pytest.approx(errors[1], rel=0.02)
    assert real.population["r_squared_se"][0] == pytest.approx(
        waves.population["r_squared_se"][0], rel=0.03
    )


def test_order_of_rows_long_form_and_units_of_time_do_not_matter(fit):
    keys = ["person", "months", "arm", "age"]
    long = DATA.unpivot(index=keys, variable_name="item", value_name="response")
    other = long.sample(fraction=1, shuffle=True, seed=0).with_columns(
        months=9e4 + 3e3 * pl.col("months")
    )
    again = ogive.fit(other, **OPTIONS)
    assert again.loglik == pytest.approx(fit.loglik, abs=0.01)
    own, theirs = (
        each.table("structure").filter(parameter="slope_sd").row(0)[2:] for each in (fit, again)
    )
    np.testing.assert_allclose(np.multiply(theirs, 3e3), own, rtol=0.01)


def test_a_last_visit_at_the_floor_is_not_refused():
    last = DATA.filter(VISIT == 7)[:1].with_columns(pl.col("^q.*$") * 0, months=4.1)
    assert ogive.fit(pl.concat([DATA, last]), **OPTIONS).converged


def test_a_saved_fit_scores_more_visits_than_it_had(fit, tmp_path):
    fit.save(tmp_path / "fit")
    assert "intervals at each time" in (tmp_path / "fit" / "report.html").read_text(
        encoding="utf-8"
    )
    loaded = ogive.load(tmp_path / "fit")
    for some in (pl.col("person") == 3, pl.col("person") < 40):
        assert_frame_equal(loaded.score(DATA.filter(some)), fit.scores.filter(some), abs_tol=2e-3)
    longer = visits(5, 30, seed=2)[0]
    assert longer["person"].value_counts()["count"].max() > 8
    np.testing.assert_allclose(loaded.score(longer, plausible=2)["time"], longer["months"])
    assert len(loaded.score(longer, method="wle")) == len(longer)
    assert len(loaded.plausible_values(2, longer).table) == len(longer)
    assert_frame_equal(loaded.test("arm:months"), fit.test("arm:months"))


@pytest.mark.parametrize("arms", [{"regress": "arm * months"}, {"group": "arm"}])
def test_arms_with_equal_baselines_start_together(arms):
    fit = ogive.fit(DATA, time="months", items="q*", equal_baselines="arm", **arms)
    paths = fit.paths.drop_nulls("subgroup" if "regress" in arms else "group")
    lines = [np.polyfit(p["time"], p["mean"], 1) for p in paths.partition_by("group", "subgroup")]
    at_start = [np.polyval(line, stated(fit)["intercept_time"]) for line in lines]
    np.testing.assert_allclose(at_start, [0, 0], atol=1e-9)
    assert lines[1][0] - lines[0][0] == pytest.approx(0.2, abs=0.13)


@pytest.mark.parametrize(
    "options",
    [
        {
            "time": "months",
            "group": "arm",
            "regress": "bs(age, 4) + half * months",
            "cluster": "site",
        },
        {"regress": "arm + age", "common": "age", "equal_baselines": "arm", "wave": "visit"},
    ],
)
def test_shards_reach_the_fit_of_one_machine(options):
    """The first shard has one arm, and the last one person."""
    person = pl.col("person")
    data = visits(150, 5)[0].with_columns(visit=VISIT, site=person % 40, half=person // 2 % 2)
    data = data.with_columns(person=person + 1000 * pl.col("arm")).sort("person", "months")
    options = {"items": "q*", "threads": 1, "repeats": "independent", **options}
    parts = data.with_columns(shard=(person > 60) + (person == 1149))
    fits = on_shards(
        lambda part, workers: fit_data(part, Options(**options), workers, lambda status: None),
        parts.partition_by("shard", include_key=False),
    )
    expected = ogive.fit(data, **options)
    for name in {"regression", "paths", "term_tests", "population"} & set(expected.tables):
        assert_frame_equal(fits[-1].tables[name], expected.tables[name], rel_tol=0.01, abs_tol=2e-3)
    scores = pl.concat(each.tables["scores"] for each in fits)
    assert_frame_equal(scores, expected.scores, abs_tol=2e-3)


def test_a_curved_path_is_noticed(fit):
    curved = DATA.with_columns(months=(2 * pl.col("months")).exp() / 300)
    assert "curved_path" not in fit.findings["kind"]
    assert (
        "curved_path" in ogive.fit(curved, time="months", items="q*", report=False).findings["kind"]
    )


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA.filter(VISIT < 2), {}, "persons with 3 visits"),
        (DATA.with_columns(person=0), {}, "limit is 100"),
        (DATA.with_columns(pl.when(VISIT != 1).then("months")), {}, "months is blank"),
        (DATA.with_columns(pl.col("months").round()), {"regress": "C(months)"}, "categories"),
        (DATA, {"regress": "arm", "equal_baselines": "arm"}, r"arm \* months"),
        (DATA, {"regress": "bs(age, 2)"}, "from 3"),
        (DATA, {"regress": "bs(arm, 3)"}, "too few different values"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.fit(data, **OPTIONS | options)
