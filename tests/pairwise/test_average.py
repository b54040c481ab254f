"""The two-step estimator, against pairs fitted and linked by hand."""

import numpy as np
import polars as pl
import pytest
from blanks import assert_close
from hypothesis import given, settings
from hypothesis import strategies as st

import ogive
from ogive.model.population.repair import valid_correlation


def test_pairs_are_linked_and_averaged():
    data = ogive.simulate(persons=800, waves=3, items=10, dropout=0.1).data
    fit = ogive.fit(data, method="pairwise-average")

    def alone(*waves):
        rows = data.filter(pl.col("wave").is_in(waves))
        return ogive.fit(rows.select(c for c in rows if c.null_count() < len(c)), se=False)

    early, late = alone(1, 2), alone(2, 3)
    (mean, sd), (step, ratio) = (f.population.select("mean", "sd").row(1) for f in (early, late))
    assert fit.population["mean"].to_list() == pytest.approx([0, mean, mean + sd * step], abs=1e-3)
    assert fit.population["sd"].to_list() == pytest.approx([1, sd, sd * ratio], abs=1e-3)
    assert fit.correlations["correlation"][2] == pytest.approx(
        late.correlations["correlation"][0], abs=1e-3
    )

    adjacent = ogive.fit(data, method="pairwise-average", pairs="adjacent")
    (a1, b1), (a2, b2), (a, b) = (
        f.items.filter(item="item08").select("a", "b").row(0) for f in (early, late, adjacent)
    )
    assert a == pytest.approx((a1 + a2 / sd) / 2, abs=1e-3)
    assert a * b == pytest.approx((a1 * b1 + a2 / sd * (mean + sd * b2)) / 2, abs=1e-3)
    assert adjacent.loglik == pytest.approx(early.loglik + late.loglik, abs=1e-2)
    assert adjacent.correlations["correlation"][1] is None


@pytest.mark.parametrize(
    "options", [{"model": "3pl"}, {"model": "rasch"}, {"model": "rasch", "unit_variance": True}]
)
def test_two_waves_equal_pairwise_on_any_groups_scale(options):
    data = ogive.simulate(persons=800, waves=2, items=10, groups=2, model=options["model"]).data
    one, other = (
        ogive.fit(data, method=method, group="group", reference_group=2, **options)
        for method in ("pairwise-average", "pairwise")
    )
    guessing, free_sd = options["model"] == "3pl", options == {"model": "rasch"}
    for name, columns, blank in (
        ("items", "a b b_se" + " c_se" * guessing, 0),
        ("population", "mean mean_se sd sd_se", 2 - free_sd),
    ):
        found, expected = (
            fit.tables[name].select(columns.split()).to_numpy() for fit in (one, other)
        )
        assert_close(found, expected, blank, atol=2e-3, rtol=0.01)
    assert one.aic == pytest.approx(other.aic, abs=0.2)


def test_fixed_items_set_the_scale_of_every_pair():
    panel = ogive.simulate(persons=1500, waves=4, items=8, seed=4)
    known = panel.items.head(4).with_columns(pl.col("a") / 2, pl.col("b") * 2 + 1)
    fit = ogive.fit(panel.data, method="pairwise-average", item_table=known)
    gaps = (fit.population["mean"] - (2 * panel.population["mean"] + 1)) / fit.population["mean_se"]
    assert gaps.abs().max() < 3
    assert fit.items["b"].head(4).to_list() == pytest.approx(known["b"].to_list())
    assert fit.items["b_se"].null_count() == 4


def test_correlations_that_form_no_matrix_are_repaired_and_reported():
    """Three sets of persons each sit two waves, and the third set's order is reversed."""
    sets = []
    for number, waves in enumerate([(1, 2), (2, 3), (1, 3)]):
        rows = ogive.simulate(
            persons=400, waves=2, items=12, anchors=1, growth=0, correlation=0.9
        ).data
        sets.append(
            rows.with_columns(
                pl.col("person") + 400 * number, pl.col("wave").replace([1, 2], waves)
            )
        )
    sets[2] = sets[2].with_columns((pl.col("person") - (pl.col("wave") == 3) * 7) % 400 + 801)
    fit = ogive.fit(pl.concat(sets), method="pairwise-average", se=False)
    assert any("did not form a valid matrix" in note for note in fit.notes)
    assert np.linalg.eigvalsh(fit.calibration.groups[0].covariance)[0] >= 0


def test_the_nearest_matrix_is_highams():
    """The example of Higham (2002), Computing the nearest correlation matrix."""
    given = np.array([[1.0, 1, 0], [1, 1, 1], [0, 1, 1]])
    nearest, repaired = valid_correlation(given, np.ones((3, 3), bool))
    assert repaired
    assert nearest[0] == pytest.approx([1, 0.7607, 0.1573], abs=1e-4)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(3, 7), st.booleans())
def test_repair_gives_a_valid_matrix_and_leaves_a_chain_alone(seed, size, chain):
    upper = np.triu(np.random.default_rng(seed).uniform(-0.95, 0.95, (size, size)), 1)
    stated = upper + upper.T + np.eye(size)
    known = np.abs(np.subtract.outer(range(size), range(size))) <= (1 if chain else size)
    valid, repaired = valid_correlation(stated, known)
    assert np.linalg.eigvalsh(valid)[0] > -1e-9
    assert valid.diagonal() == pytest.approx(1)
    assert repaired == (not chain and np.linalg.eigvalsh(stated)[0] < 0)
    assert repaired or (valid[known] == stated[known]).all()


def test_a_few_stray_answers_do_not_link_distant_waves():
    """Five persons meet an item of wave 1 again in wave 3, and four of them fail it."""
    data = ogive.simulate(persons=600, waves=3, items=10).data
    again = (pl.col("wave") == 3) & (pl.col("person") <= 5)
    stray = data.with_columns(
        item01=pl.when(again).then((pl.col("person") == 1) * 1).otherwise("item01")
    )
    clean, fit = (ogive.fit(own, method="pairwise-average", se=False) for own in (data, stray))
    assert fit.converged
    assert fit.population["mean"].to_list() == pytest.approx(
        clean.population["mean"].to_list(), abs=0.02
    )


def test_a_long_chain_of_real_milestones(shared):
    options = {"items": "ddi*", "model": "rasch", "se": False, "repeats": "independent"}
    average, ml = (
        ogive.fit(shared / "data" / "long_smocc.csv", method=method, drift="keep", **options)
        for method in ("pairwise-average", "ml")
    )
    assert average.converged
    assert average.population["mean"].to_list() == pytest.approx(
        ml.population["mean"].to_list(), rel=0.05
    )


def test_slopes_that_the_pairs_shrank_are_noted():
    data = ogive.simulate(persons=12, items=700, waves=2, anchors=1.0).data
    notes = ogive.fit(data, method="pairwise-average", se=False).notes
    assert any("drawn towards the items' average" in note for note in notes)
