"""What sets the scale, what is refused, and items with no finite estimate."""

import numpy as np
import polars as pl
import pytest
from blanks import filled
from panels import item_columns, mixed_panel, simulated

import ogive


def assert_near_truth(fit, truth, column="mean"):
    """One value on each scale sets its origin or unit, and so has no error."""
    found, scales = fit.population, len(fit.calibration.dimensions)
    gaps = (found[column] - truth[column]).abs() / found[f"{column}_se"]
    assert filled(gaps, blank=scales).max() < 3.5


def test_waves_scales_and_groups_together_recover_the_truth():
    truth = ogive.simulate(
        persons=3000, waves=3, scales=2, groups=2, items=10, dropout=0.15, seed=1
    )
    fit = ogive.fit(truth.data, group="group", item_table=truth.items["item", "dimension"])
    population = truth.population.sort("group", "dimension", "wave")
    assert fit.converged
    assert_near_truth(fit, population)
    assert_near_truth(fit, population, column="sd")
    assert fit.population["mean_se"].null_count() == fit.population["sd_se"].null_count() == 2
    assert fit.growth["from_wave", "to_wave"].rows() == [(1, 2), (2, 3), (1, 3)] * 4
    assert len(fit.correlations) == 2 * 15


def test_steep_growth_along_a_chain_needs_few_iterations():
    truth = ogive.simulate(persons=600, waves=8, items=12, growth=1.5, seed=2)
    fit = ogive.fit(truth.data)
    assert fit.converged
    assert fit.convergence.iterations <= 25
    assert_near_truth(fit, truth.population)


def test_dropout_that_depends_on_earlier_answers_leaves_growth_unbiased():
    truth = ogive.simulate(persons=4000, waves=3, items=12, seed=3)
    first = truth.data.filter(pl.col("wave") == 1)
    stays = first.filter(pl.sum_horizontal(item_columns(first)) > 5)["person"]
    fit = ogive.fit(
        truth.data.filter((pl.col("wave") == 1) | pl.col("person").is_in(stays.implode()))
    )
    assert_near_truth(fit, truth.population)


def test_fixed_slopes_free_the_sd_unless_unit_variance():
    data = simulated(persons=500, waves=2, model="probit", seed=4)
    free, unit = ogive.fit(data, model="rasch"), ogive.fit(data, model="rasch", unit_variance=True)
    assert free.population["sd"][0] > 1.4
    assert unit.population["sd"][0] == pytest.approx(1)
    assert unit.loglik < free.loglik
    assert free.growth["effect_size"][0] == pytest.approx(
        free.growth["change"][0] / free.population["sd"][0]
    )


def test_the_reference_group_only_rescales():
    data = simulated(persons=900, waves=2, groups=3, seed=5)
    first, last = (ogive.fit(data, group="group", reference_group=label) for label in (1, 3))
    origin, unit = first.population.filter(group=3, wave=1)["mean", "sd"].row(0)
    assert last.loglik == pytest.approx(first.loglik, abs=1e-3)
    np.testing.assert_allclose(
        last.population["mean"], (first.population["mean"] - origin) / unit, atol=1e-3
    )
    np.testing.assert_allclose(
        last.correlations["correlation_se"], first.correlations["correlation_se"], rtol=0.01
    )


@pytest.mark.parametrize(
    ("values", "mean_is_free", "sd_is_free"),
    [({"b": 3.0}, True, False), ({"a": 0.4}, False, True), ({"a": 0.02, "b": 500.0}, True, True)],
)
def test_a_fixed_b_sets_the_origin_and_a_fixed_a_the_unit(values, mean_is_free, sd_is_free):
    data = simulated(persons=500, items=9, seed=6)
    free, fit = (
        ogive.fit(data),
        ogive.fit(data, item_table=pl.DataFrame({"item": ["item2"], **values})),
    )
    assert fit.converged
    assert fit.loglik == pytest.approx(free.loglik, abs=1e-3)
    for name, value in values.items():
        assert fit.items[name, f"{name}_se"].row(1) == (pytest.approx(value), None)
    errors = fit.population["mean_se", "sd_se"].row(0)
    assert [error is not None for error in errors] == [mean_is_free, sd_is_free]


def test_weak_priors_do_not_shrink_growth():
    data = simulated(persons=600, waves=5, items=12, growth=1.5, seed=7)
    plain, weak = (
        ogive.fit(data, prior=prior).growth.row(-1, named=True) for prior in (None, "weak")
    )
    assert abs(weak["change"] - plain["change"]) < 0.25 * plain["change_se"]


@pytest.mark.parametrize("prior", [None, "b=0,3 a=1,2"])
def test_a_wrongly_keyed_item_gets_a_negative_slope(prior):
    data = simulated(persons=800, items=9, seed=8)
    right, wrong = (
        ogive.fit(d, prior=prior) for d in (data, data.with_columns(item3=1 - pl.col("item3")))
    )
    assert wrong.items["a"][2] == pytest.approx(-right.items["a"][2], rel=0.02)
    assert any("Negative slopes" in note and "item3" in note for note in wrong.notes)


def test_items_without_variation_are_set_aside_and_change_nothing():
    data = simulated(persons=300, waves=2, items=8, seed=9)
    plain = ogive.fit(data)
    fit = ogive.fit(data.with_columns(easy=pl.lit(1), unasked=pl.lit(None, pl.Int64)))
    notes = dict(fit.items["item", "note"].rows())
    assert "everyone gave the same answer" in notes["easy"]
    assert "nobody answered" in notes["unasked"]
    assert fit.loglik == pytest.approx(plain.loglik)
    np.testing.assert_allclose(fit.scores["theta"], plain.scores["theta"])


def test_an_item_that_separates_persons_perfectly_is_held():
    data = simulated(persons=400, items=12, seed=10)
    sharp = (pl.sum_horizontal(item_columns(data)) > 6).cast(pl.Int64)
    fit = ogive.fit(data.with_columns(sharp=sharp))
    assert fit.converged
    assert fit.items.filter(pl.col("note").str.contains("held"))["item"].to_list() == ["sharp"]
    assert fit.items["a_se"].is_finite().all()


@pytest.mark.parametrize("model", ["2pl", "graded"])
@pytest.mark.parametrize("declared", ["0 1 2 3 4", "-1 0 1 3 4", "0 1 3 4 5"])
def test_a_declared_category_that_nobody_chose_keeps_its_place(model, declared):
    data = simulated(persons=400, items=5, categories=4, model=model, seed=11)
    data = data.with_columns(pl.col("item1").replace({2: 3, 3: 4}))
    fit = ogive.fit(
        data, model=model, item_table=pl.DataFrame({"item": ["item1"], "categories": [declared]})
    )
    assert fit.converged
    assert fit.items["categories"][0] == declared
    assert fit.items["b4"].is_not_null().to_list() == [True, False, False, False, False]


def test_waves_with_no_person_in_common_have_no_correlation():
    truth = ogive.simulate(persons=1500, waves=3, items=12, seed=12)
    cohorts = truth.data.filter(pl.col("wave") != 1 + 2 * (pl.col("person") % 2))
    fit = ogive.fit(cohorts)
    assert fit.converged
    assert fit.correlations["correlation"].is_null().to_list() == [False, True, False]
    assert_near_truth(fit, truth.population)
    covariance = np.array(fit.calibration.groups[0].covariance)
    assert np.linalg.inv(covariance)[0, 2] == pytest.approx(0, abs=1e-4)


def test_a_group_may_miss_a_wave_or_have_one_person_or_no_answers():
    data = simulated(persons=600, waves=3, groups=2, items=10, seed=13).filter(
        (pl.col("group") == 1) | (pl.col("wave") > 1)
    )
    group = pl.when(pl.col("person").is_in([2, 3])).then(pl.col("person") + 8).otherwise("group")
    blank = [pl.when(pl.col("person") != 2).then(name).alias(name) for name in item_columns(data)]
    fit = ogive.fit(data.with_columns(*blank, group=group), group="group")
    assert fit.converged
    assert fit.population.group_by("group").len().sort("group").rows() == [(1, 3), (2, 2), (11, 3)]
    assert fit.population.filter(group=11)["sd"].to_list() == [0, 0, 0]


def test_results_do_not_depend_on_the_number_of_threads():
    data = simulated(persons=1500, waves=3, items=20, seed=14)
    one, three = (ogive.fit(data, threads=threads) for threads in (1, 3))
    assert one.loglik == three.loglik
    assert one.scores.equals(three.scores)
    np.testing.assert_allclose(one.items["a_se"], three.items["a_se"], rtol=1e-9)


def test_running_out_of_iterations_is_not_convergence():
    fit = ogive.fit(simulated(waves=2), max_iterations=1)
    assert not fit.converged
    assert "DID NOT CONVERGE" in repr(fit)


@pytest.mark.parametrize(
    ("design", "options", "message"),
    [
        ({"waves": 3, "anchors": 0, "items": 4}, {}, "links wave 2, wave 3 to wave 1.*item05"),
        ({"items": 2}, {}, r"too few usable items \(item1, item2\)"),
        ({"categories": 3}, {"model": "probit"}, "item01 has 3 categories"),
        ({"waves": 4}, {"method": "exact"}, "more than 3 waves.*use --method ml"),
        ({}, {"model": "5pl"}, "No model is called"),
        ({}, {"method": "guess"}, "No method is called"),
        ({}, {"prior": "b=0"}, "--prior cannot use"),
        ({}, {"threads": 0}, "--threads"),
        ({"groups": 2}, {"group": "group", "reference_group": 7}, "not among the groups: 1, 2"),
    ],
)
def test_refusals_name_the_cause(design, options, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.fit(simulated(persons=200, **design), **options)


def test_a_group_that_shares_no_item_is_named():
    data = simulated(persons=200, groups=2, items=8)
    own = [
        pl.when(pl.col("group") == 1 + at // 4).then(name).alias(name)
        for at, name in enumerate(item_columns(data))
    ]
    with pytest.raises(ogive.InputError, match=r"links group 2 to group 1.*item5, item6"):
        ogive.fit(data.with_columns(own), group="group")


def test_a_wave_where_every_answer_is_right_is_named():
    data = simulated(persons=200, waves=2, items=6, anchors=1)
    perfect = [pl.when(wave=2).then(1).otherwise(name).alias(name) for name in item_columns(data)]
    with pytest.raises(ogive.InputError, match="wave 2 is the highest"):
        ogive.fit(data.with_columns(perfect))


def test_unknown_pairs_are_filled_in_at_a_boundary():
    data, table = mixed_panel(150, 3, [("2pl", 2), ("3pl", 2)], 3, 2, 0.98)
    options = {"method": "pairwise", "pairs": "adjacent", "weight": "w", "group": "group"}
    fit = ogive.fit(data.with_columns(w=1 + pl.col("person") % 3), item_table=table, **options)
    assert filled(fit.correlations["correlation"], blank=2).max() == pytest.approx(1)
    assert fit.scores["theta"].is_finite().all()
