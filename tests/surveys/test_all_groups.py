"""--reference-group all"""

import numpy as np
import polars as pl
import pytest
from blanks import filled
from generated import bifactor, factors, panel
from polars.testing import assert_frame_equal

import ogive


def fit(data, **options):
    options = {"reference_group": "all", "repeats": "independent", "group": "land"} | options
    return ogive.fit(data, items="q*", threads=1, **options)


def lands(seed, **options):
    data = panel(seed, 600, explained=1.0, **options)
    return data.with_columns(land=1 * (pl.col("z") > 0.8) + pl.col("arm"))


@pytest.fixture(scope="module")
def fitted():
    return fit(lands(1))


def test_all_groups_together_are_standard(fitted):
    first = fitted.population.filter(wave=1)
    assert first["mean"].mean() == pytest.approx(0, abs=1e-12)
    assert (first["mean"] ** 2 + first["sd"] ** 2).mean() == pytest.approx(1)
    assert filled(first["mean_se"]).min() > 0.02
    for name in ("", "_se"):
        growth = fitted.growth
        np.testing.assert_allclose(growth[f"effect_size{name}"], growth[f"change{name}"])


def test_the_model_is_unchanged(fitted, tmp_path):
    assert fitted.loglik == fit(lands(1), reference_group=None).loglik
    fitted.save(tmp_path, report=False)
    assert_frame_equal(ogive.load(tmp_path).score(lands(1)), fitted.scores, abs_tol=2e-3)


def crossed():
    data, table = factors(2, bifactor(3, 4), 900, cuts=(-1, 0, 1))
    land = 1 * (pl.col("q0") + pl.col("person") % 5 > 3)
    return data.with_columns(land=land), {"item_table": table, "model": "graded"}


CASES = {
    "2pl": lambda: (lands(3, cuts=(-0.5, 0.5)), {}),
    "rasch": lambda: (lands(3), {"model": "rasch"}),
    "regression": lambda: (lands(4, waves=3), {"regress": "x", "structure": "growth"}),
    "clusters": lambda: (lands(5), {"cluster": "school", "method": "pairwise"}),
    "bifactor": crossed,
}


@pytest.mark.parametrize("case", CASES)
def test_it_does_not_matter_which_group_comes_first(case):
    """The fit is made on the first group's scale, so any row that is moved wrongly would differ."""
    data, options = CASES[case]()
    one, other = fit(data, **options), fit(data.with_columns(-pl.col("land")), **options)
    for name in {"items", "population", "growth", "regression", "structure"} & {*one.tables}:
        found, expected = other.tables[name], one.tables[name]
        if "group" in found:
            found = found.with_columns(-pl.col("group")).sort("group", maintain_order=True)
        if name == "structure":  # one of its correlations is at the boundary
            found, expected = (
                t.filter(~t["parameter"].str.contains("corr")) for t in (found, expected)
            )
        if len(found):
            # The bifactor's errors are EP's, taken at the maximum under quadrature.
            close = 0.04 if case == "bifactor" else 0.01
            assert_frame_equal(found, expected, rel_tol=close, abs_tol=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "cadem"},
        {"model": "rasch", "unit_variance": True},
        {"prior": "b=0,2"},
        {"item_table": pl.DataFrame({"item": ["q0"], "b": [0.0]})},
    ],
    ids=lambda options: list(options)[-1],
)
def test_refusals(options):
    with pytest.raises(ogive.InputError, match="--reference-group all"):
        fit(lands(1), **options)


def test_a_group_may_be_called_all():
    data = lands(1).with_columns(land=pl.col("arm").replace_strict({0: "a", 1: "all"}))
    assert fit(data).population.filter(group="all", wave=1)["mean"].item() == 0
