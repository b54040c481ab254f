"""Ties, banks, released items and structures, taken together."""

import generated
import numpy as np
import polars as pl
import pytest

import ogive

GROUPS = generated.panel(3, 800, 1, 8)
FORMS = GROUPS.with_columns(
    pl.when(pl.col("arm") == item % 2).then(pl.col(f"q{item}")) for item in range(8)
)
TWO_SCALES = {f"q{item}": {"dimension": "ab"[item // 4]} for item in range(8)}
SECOND = [f"q{item}" for item in range(4, 8)]


def fit(data, cells=None, **options):
    rows = [{"item": item} | own for item, own in (cells or {}).items()]
    table = pl.DataFrame(rows) if rows else None
    return ogive.fit(data, items="q*", item_table=table, se=False, **options)


def two_scales(waves, effect_sd=0.0):
    rng = np.random.default_rng(5)
    theta = generated.normal(rng, 500, 2 * waves, 0.5).reshape(500, waves, 2)
    eta = 1.4 * theta.repeat(4, axis=2) + effect_sd * rng.normal(size=(500, 1, 8))
    eta[..., :2] += 0.7 * theta[..., 1:]
    return generated.answers(rng, eta + np.linspace(-1, 1, 8))


def test_one_shared_threshold_sets_no_unit():
    with pytest.raises(ogive.InputError, match="no common unit"):
        fit(FORMS, {"q0": {"b": "tie:b"}, "q1": {"b": "tie:b"}}, group="arm")
    with pytest.raises(ogive.InputError, match="no common unit"):
        fit(GROUPS, group="arm", free=[*(f"q{item}" for item in range(7)), "q7:group:a"])


def test_every_sufficient_link_between_forms_gives_their_own_likelihood():
    apart = sum(
        fit(own.drop(f"q{item}" for item in range(1 - arm, 8, 2))).loglik
        for arm in (0, 1)
        for own in [FORMS.filter(pl.col("arm") == arm)]
    )
    for cells in (
        {"q0": {"a": "tie:a", "b": "tie:b"}, "q1": {"a": "tie:a", "b": "tie:b"}},
        {"q0": {"a": "tie:a", "b": "0"}, "q1": {"a": "tie:a", "b": "0.5"}},
    ):
        assert fit(FORMS, cells, group="arm").loglik == pytest.approx(apart, abs=0.01)


def test_two_shared_thresholds_set_the_unit():
    free = [*(f"q{item}" for item in range(6)), "q6:group:a", "q7:group:a"]
    assert len(fit(GROUPS, group="arm", free=free).population) == 2


@pytest.mark.parametrize(
    ("data", "cells", "options"),
    [
        (FORMS, {"q0": {"b": 0.0}, "q1": {"b": 0.5}}, {"group": "arm"}),
        (GROUPS.select("q0", "q1"), None, {}),
    ],
)
def test_1pl_fits_what_rasch_fits(data, cells, options):
    one, other = (fit(data, cells, model=model, **options) for model in ("1pl", "rasch"))
    assert one.loglik == pytest.approx(other.loglik, abs=0.01)


def test_tied_loadings_that_only_their_sum_of_squares_settles_are_refused():
    with pytest.raises(ogive.InputError, match="do not identify"):
        fit(GROUPS, {"q*": {"dimension": "a+b"}}, model="1pl")


@pytest.mark.parametrize(("dimension", "name"), [("a+b", "a2"), ("b+a", "a")])
def test_a_bank_lends_its_slope_to_a_cross_loading(dimension, name):
    cells = TWO_SCALES | {"q0": {"dimension": dimension}, "q5": {"dimension": "b", "a": 1.4}}
    assert fit(two_scales(1), cells, model="1pl").items[name][0] == pytest.approx(1.4)


def test_tied_cross_loadings_are_equal_under_dependent_repeats():
    crossed = {"dimension": "a+b", "a2": "tie:x"}
    cells = TWO_SCALES | {"q0": crossed, "q1": crossed}
    loadings = fit(two_scales(2, 1.2), cells, repeats="dependent").items["a2"]
    assert loadings[0] == pytest.approx(loadings[1], rel=1e-9)
    assert loadings[0] == pytest.approx(0.7, abs=0.4)


def test_releasing_a_bank_items_thresholds_leaves_it_one_slope_under_dependent_repeats():
    data = generated.panel(3, 400, 2, 5, effect_sd=1.2, cuts=(-1, 0, 1))
    bank = {f"q{item}": {"a": 0.6, "b1": -0.5, "b2": 0.0, "b3": 0.5} for item in range(3)}
    slopes = fit(data, bank, repeats="dependent", free="q0:wave=2:b").items["a"]
    assert slopes[0] > 0.6
    assert slopes[1] == pytest.approx(slopes[0], rel=1e-9)


@pytest.mark.parametrize("structure", ["ar1", "compound"])
def test_a_structure_takes_a_scale_that_only_one_wave_has(structure):
    data = two_scales(3).with_columns(pl.when(pl.col("wave") == 1).then(pl.col(SECOND)))
    found = fit(data, TWO_SCALES, structure=structure)
    r = {row[1:5]: row[5] for row in found.correlations.iter_rows()}
    assert r["a", 2, "b", 1] == pytest.approx(r["a", 1, "b", 1] * r["a", 1, "a", 2])
    assert ogive.compare(found, fit(data, TWO_SCALES)).test.df == 4


def test_a_structure_invents_no_correlation_between_scales_that_nobody_took_together():
    odd = pl.col("person") % 2 == 1
    data = two_scales(2).with_columns(
        pl.when(odd).then(pl.col(SECOND)), pl.when(~odd).then(pl.col("q0", "q1", "q2", "q3"))
    )
    with pytest.raises(ogive.InputError, match="answered both"):
        fit(data, TWO_SCALES, structure="ar1")
    assert fit(data, TWO_SCALES).correlations["correlation"].null_count() == 4


def test_shapes_on_different_scales_are_not_nested():
    data, options = two_scales(1), {"latent": "t:5"}
    small = fit(data, TWO_SCALES, model="1pl", **options)
    assert ogive.compare(small, fit(data, TWO_SCALES, **options)).test.df == 6
    other = fit(data, dict(reversed(TWO_SCALES.items())), **options)
    assert ogive.compare(small, other).test is None


def test_no_ratio_test_ignores_or_mixes_sampling_designs():
    data = GROUPS.with_columns(half=pl.col("person") // 2 % 2)

    def ratio_test(small, large):
        return ogive.compare(
            ogive.fit(data, items="q*", **small), ogive.fit(data, items="q*", regress="x", **large)
        ).test

    zones = {"jackknife_zone": "school", "jackknife_half": "half"}
    assert ratio_test(zones, zones).adjustment == "mean"
    assert ratio_test(zones | {"se": False}, zones | {"se": False}) is None
    assert ratio_test({"weight": "w"}, {"weight": "w", "cluster": "school"}) is None


def test_a_copy_whose_answers_agree_stays_in_while_its_threshold_is_shared():
    data = generated.panel(3, 400, 2, 6)
    data = data.with_columns(q0=pl.when(pl.col("wave") == 2).then(0).otherwise("q0"))
    whole, slope, both = (
        fit(data, free=free, repeats="independent", drift="keep")
        for free in (None, "q0:wave:a", "q0:wave")
    )
    assert slope.items["b"][0] == pytest.approx(slope.items["b"][1])
    assert whole.loglik < slope.loglik < both.loglik - 10


def test_an_item_whose_answers_agree_counts_as_if_its_tied_threshold_were_fixed():
    data = GROUPS.with_columns(q0=pl.when(pl.col("person") < 20).then(1))
    tied = fit(data, {"q0": {"b": "tie:b"}, "q1": {"b": "tie:b"}}, model="rasch")
    fixed = fit(data, {"q0": {"b": "0"}, "q1": {"b": "0"}}, model="rasch")
    assert tied.loglik == pytest.approx(fixed.loglik, abs=0.01)


@pytest.mark.parametrize(
    ("model", "cuts"), [("2pl", (-1.5,)), ("2pl", (-2, 0, 1)), ("graded", (-2, 0, 1))]
)
@pytest.mark.parametrize("free", ["q0:group:a", "q*:group:a"])
def test_an_item_that_runs_backward_can_share_its_thresholds(model, cuts, free):
    data = generated.panel(3, 1500, 1, 8, cuts=cuts)
    forward, backward = (
        fit(data, model=model, group="arm", free=free, reverse=reverse) for reverse in (None, "q0")
    )
    assert backward.converged
    assert backward.loglik == pytest.approx(forward.loglik, abs=0.01)
    assert backward.items["a"][:2].to_numpy() == pytest.approx(
        -forward.items["a"][:2].to_numpy(), abs=0.01
    )


def test_a_banks_graded_item_that_runs_backward_can_have_its_slope_released():
    data, logliks = generated.panel(3, 800, 1, 8, cuts=(-2, 0, 1)), []
    for reverse in (None, "q0"):
        bank = fit(data, model="graded", reverse=reverse).items
        released = ogive.fit(data, items="q*", item_table=bank, group="arm", free="q0:group:a")
        assert released.items["a"][:2].to_numpy() == pytest.approx(bank["a"][0], abs=0.3)
        logliks.append(released.loglik)
    assert logliks[0] == pytest.approx(logliks[1], abs=0.02)


def test_anchors_that_everybody_passes_set_no_origin():
    data = GROUPS.with_columns(q0=1)
    with pytest.raises(ogive.InputError, match="Every answer to q0 is the highest"):
        fit(data, {"q0": {"b": "0"}}, model="rasch")
    assert fit(data, {"q0": {"b": "-6"}, "q1": {"b": "0"}}, model="rasch").converged
