"""The pairwise objective and its ascent, against plain formulas."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
import twin
from blanks import assert_close, filled
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import FAMILIES, mixed_panel

import ogive
from ogive.estimation.pairwise import ascent, likelihood

FREE_SLOPES = [("3pl", 2), ("gpcm", 4), ("graded", 3)]


def plain_pairwise(data, fit, pairs):
    total = 0.0
    for group in fit.population["group"].unique():
        own = data if group is None else data.filter(group=group)
        axes, mean, covariance = twin.moments(fit, group)
        for pair in map(list, pairs):
            moments = [axes[at] for at in pair], mean[pair], covariance[np.ix_(pair, pair)]
            total += twin.posteriors(own, fit.items, *moments, nodes=61)[0].sum()
    return total


@pytest.mark.parametrize(
    ("stated", "pairs"),
    [
        ("all", list(combinations(range(4), 2))),
        ("adjacent", [(0, 1), (1, 2), (2, 3)]),
        ("lag:2", [(0, 1), (1, 2), (2, 3), (0, 2), (1, 3)]),
        ("1:2,4:1", [(0, 1), (0, 3), (2,)]),
        ([(1, 2), (3, 4)], [(0, 1), (2, 3)]),
    ],
)
def test_the_objective_is_the_sum_over_the_chosen_pairs(stated, pairs):
    data, models = mixed_panel(160, 4, each=1, groups=2)
    fit = ogive.fit(data, item_table=models, group="group", method="pairwise", pairs=stated)
    assert fit.converged
    assert fit.loglik == pytest.approx(plain_pairwise(data, fit, pairs), abs=2e-3)
    reached = fit.correlations.filter(group=0).drop_nulls("correlation")
    assert {(r - 1, s - 1) for r, s in reached.select("wave", "other_wave").rows()} == {
        pair for pair in pairs if len(pair) == 2
    }


@settings(max_examples=16, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    waves=st.integers(2, 4),
    families=st.lists(st.sampled_from(FAMILIES), min_size=2, max_size=3, unique=True),
    correlation=st.sampled_from([0.0, 0.6, 0.98]),
    pairs=st.sampled_from(["all", "adjacent"]),
    groups=st.integers(1, 2),
    accelerate=st.booleans(),
)
def test_the_objective_never_falls(seed, waves, families, correlation, pairs, groups, accelerate):
    data, models = mixed_panel(150, waves, families, 3, groups, correlation, seed)
    data = data.with_columns(weight=1 + pl.col("person") % 3)
    record = ogive.fit(
        data, item_table=models, method="pairwise", pairs=pairs, accelerate=accelerate, se=False,
        weight="weight", group="group" if groups > 1 else None,
        max_iterations=1000 if accelerate else 8,
    ).convergence  # fmt: skip
    assert len(record.objective) == record.iterations + 1 > 3
    assert np.diff(record.objective).min() >= 0
    assert record.converged or not accelerate


@pytest.mark.parametrize("accelerate", [True, False])
def test_the_record_holds_the_objective_of_each_iteration(accelerate):
    data, models = mixed_panel(150, 3, [("2pl", 2), ("gpcm", 3)], each=3)
    options = {"item_table": models, "method": "pairwise", "accelerate": accelerate, "se": False}
    options["prior"] = "none"
    fits = [ogive.fit(data, max_iterations=steps, **options) for steps in (1, 2, 3)]
    plain = [plain_pairwise(data, fit, combinations(range(3), 2)) for fit in fits]
    assert fits[-1].convergence.objective[1:] == pytest.approx(plain, abs=2e-3)


def test_plain_em_reaches_the_same_maximum_without_help(monkeypatch):
    data = ogive.simulate(
        persons=200, waves=3, items=10, model="rasch", anchors=1, correlation=0.4
    ).data
    fast = ogive.fit(data, model="rasch", method="pairwise", se=False)
    monkeypatch.delattr(ascent, "quasi_newton")
    plain = ogive.fit(data, model="rasch", method="pairwise", se=False, accelerate=False)
    assert plain.converged
    assert plain.convergence.iterations > 2 * fast.convergence.iterations
    assert plain.loglik == pytest.approx(fast.loglik, abs=1e-3)


def test_two_waves_equal_exact():
    data, models = mixed_panel(600, 2, FREE_SLOPES, each=3, groups=2)
    pairwise, exact = (
        ogive.fit(data, item_table=models, group="group", method=method)
        for method in ("pairwise", "exact")
    )
    assert pairwise.loglik == pytest.approx(exact.loglik, abs=1e-4)
    columns = {"items": "a b c b1 b2", "population": "mean sd", "correlations": "correlation"}
    names = set(columns["items"].split())
    absent = sum(len(names - item.fixed.keys()) for item in exact.calibration.items)
    for name, own in columns.items():
        one, other = (fit.tables[name].select(own.split()).to_numpy() for fit in (pairwise, exact))
        assert_close(one, other, absent * (name == "items"), atol=1e-4, rtol=0)


def test_shared_nodes_equal_a_grid_for_each_pair(monkeypatch):
    data, models = mixed_panel(400, 3, FREE_SLOPES, each=3)
    shared = ogive.fit(data, item_table=models, method="pairwise")
    monkeypatch.setattr(likelihood, "_HIGHEST_CORRELATION", 0.0)
    separate = ogive.fit(data, item_table=models, method="pairwise")
    assert shared.loglik == pytest.approx(separate.loglik, abs=1e-3)
    for name, column in (("items", "a_se"), ("population", "sd_se"), ("growth", "change_se"),
                         ("correlations", "correlation_se")):  # fmt: skip
        assert_close(
            shared.tables[name][column],
            separate.tables[name][column],
            int(name == "population"),
            rtol=5e-3,
        )


def test_a_correlation_may_reach_one():
    data = ogive.simulate(persons=300, waves=2, items=8, anchors=1).data
    data = pl.concat([data, data.filter(wave=2).with_columns(pl.col("wave") + 1)])
    fit = ogive.fit(data, method="pairwise", pairs="adjacent")
    assert fit.converged
    assert fit.correlations["correlation"][2] == 1
    assert np.diff(fit.convergence.objective).min() >= 0


def test_a_prior_weighs_the_same_however_many_pairs_count_an_item():
    """With uncorrelated waves the pairwise likelihood is a multiple of the full one."""
    data = ogive.simulate(persons=300, waves=4, items=10, model="3pl", correlation=0).data
    pairwise, ml = (
        ogive.fit(data, model="3pl", prior="a=1,0.2 b=0,1", method=m) for m in ("pairwise", "ml")
    )
    for column in ("a", "b", "c"):
        gaps = (pairwise.items[column] - ml.items[column]).abs() / ml.items[f"{column}_se"]
        assert gaps.max() < 0.15
        assert (pairwise.items[f"{column}_se"] / ml.items[f"{column}_se"]).mean() == pytest.approx(
            1, abs=0.05
        )


@pytest.mark.parametrize("method", ["pairwise", "pairwise-average", "concurrent"])
def test_several_scales_agree_with_ml(method):
    panel = ogive.simulate(persons=500, waves=3, scales=2, items=8, seed=1)
    scales = panel.items.select("item", "dimension")
    fit, ml = (ogive.fit(panel.data, item_table=scales, method=m) for m in (method, "ml"))
    assert fit.converged
    for name, column in (("population", "mean"), ("correlations", "correlation")):
        gaps = (fit.tables[name][column] - ml.tables[name][column]) / fit.tables[name][
            f"{column}_se"
        ]
        # Each scale's first mean is fixed, and concurrent calibration relates no two waves.
        blank = 2 if name == "population" else 12 * (method == "concurrent")
        assert filled(gaps, blank).abs().max() < 1


@pytest.mark.parametrize("method", ["pairwise", "pairwise-average"])
def test_results_do_not_depend_on_the_threads(method):
    data = ogive.simulate(persons=1200, waves=3, items=12, dropout=0.1).data
    one, three = (ogive.fit(data, method=method, threads=threads) for threads in (1, 3))
    assert one.loglik == three.loglik
    assert one.population["mean"].equals(three.population["mean"])
    np.testing.assert_allclose(one.growth["change_se"], three.growth["change_se"], rtol=1e-10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pairs": "adjacent"}, "use --method pairwise"),
        ({"accelerate": False}, "use --method pairwise"),
        ({"method": "pairwise", "pairs": "1:9"}, "The waves are 1, 2, 3"),
        ({"method": "pairwise", "pairs": "lag:0"}, "--pairs cannot"),
        ({"method": "pairwise", "pairs": "2:2"}, "different waves"),
        ({"method": "pairwise", "latent": "t"}, "--method ml"),
        ({"method": "pairwise-average", "structure": "ar1"}, "use --method ml"),
        ({"method": "pairwise-average", "waves": "1"}, "use --method ml"),
        ({"method": "pairwise-average", "pairs": "1:2,1:3"}, "use --method pairwise"),
        ({"method": "pairwise-average", "pairs": "1:2"}, "use --method pairwise"),
        (
            {"method": "pairwise-average", "item_table": pl.DataFrame({"item": "item01", "b": 0})},
            "use --method pairwise",
        ),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.fit(ogive.simulate(persons=200, waves=3, items=6).data, **options)


@pytest.mark.parametrize("method", ["pairwise", "pairwise-average", "concurrent"])
def test_an_item_on_two_scales_is_refused(method):
    panel = ogive.simulate(persons=100, waves=2, scales=2, items=6)
    scales = panel.items.select("item", "dimension")
    scales[0, "dimension"] = "scale1+scale2"
    with pytest.raises(ogive.InputError, match="scale1_1: use --method ml"):
        ogive.fit(panel.data, item_table=scales, method=method)
