"""`ogive.invariance`. R's values come from r_values.R."""

import json
from pathlib import Path

import generated
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import planted
from typer.testing import CliRunner

import ogive
from ogive.cli.main import app

R = json.loads(Path(__file__).with_name("r_values.json").read_text())
RATINGS = (-1.5, 0, 1.5)


def analysed(data, **options):
    return ogive.invariance(data, **{"items": "q*", "group": "arm", "threads": 1} | options)


@pytest.mark.parametrize("name", ["N_graded", "A_gpcm"])
def test_the_table_equals_mirts_by_gender(shared, name):
    scale, model = name.split("_")
    table = analysed(shared / "data/bfi.csv", items=f"{scale}?", model=model, group="gender").table
    assert table["model"].to_list() == ["configural", "metric", "scalar"]
    assert table["parameters"].to_list() == R[name]["parameters"]
    np.testing.assert_allclose(table["loglik"], R[name]["loglik"], rtol=0, atol=0.02)
    np.testing.assert_allclose(table["chi2"][1:], -2 * np.diff(R[name]["loglik"]), atol=0.04)
    np.testing.assert_array_equal(table["df"][1:], -np.diff(R[name]["parameters"]))


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from(["2pl", "graded", "rasch", "1pl"]), st.booleans())
def test_the_configural_model_is_a_fit_of_each_group_alone(seed, model, is_rated):
    data = planted(seed, 800, items=6, cuts=RATINGS if is_rated else (0,))
    table = analysed(data, model=model).table
    alone = [ogive.fit(own, items="q*", model=model, se=False) for own in data.partition_by("arm")]
    assert table["loglik"][0] == pytest.approx(sum(fit.loglik for fit in alone), abs=0.01)
    assert table["parameters"][0] == sum(fit.facts.free_parameters for fit in alone)
    assert (np.diff(table["loglik"]) <= 0).all()
    assert table["p"].count() == (2 if model in ("2pl", "graded") else 1)


@pytest.mark.parametrize("effect_sd", [0.0, 1.2])
def test_the_models_equal_those_with_one_item_as_the_link(effect_sd):
    data = planted(1, 500, waves=2, items=5, effect_sd=effect_sd)
    found = analysed(data, group=None)
    assert found.fit.facts.repeats.startswith("dependent" if effect_sd else "independent")
    others = ",".join(f"q{item}:wave:KINDS" for item in range(1, 5))
    options = {"repeats": "dependent" if effect_sd else "independent", "drift": "keep", "se": False}
    for row, kinds in enumerate(("a+b", "b")):
        fit = ogive.fit(data, items="q*", free=others.replace("KINDS", kinds), **options)
        assert found.table["loglik"][row] == pytest.approx(fit.loglik, abs=0.05)
        assert found.table["parameters"][row] == fit.facts.free_parameters


def test_the_planted_items_of_a_panel_are_found():
    shift = {(0, None, 2): 0.7, (1, 1, None): 0.7}
    data = planted(2, 2000, waves=3, shift=shift, stretch={(2, None, 2): 0.4})
    found = analysed(data)
    assert sorted(found.free) == ["q0:wave:b", "q1:group:b", "q2:wave:a+b"]
    assert sorted(found.released) == ["q0", "q1", "q2"]
    assert found.table["p"][1:].max() < 1e-6
    assert found.partial["p"][-1] > 0.05
    truth = (0.4 * np.arange(2)[:, None] + 0.3 * np.arange(3)).ravel()
    np.testing.assert_allclose(found.means["partial"], truth, atol=0.1)
    assert found.means["scalar"][-1] < found.means["partial"][-1] - 0.05
    again = ogive.fit(data, items="q*", group="arm", drift="keep", free=",".join(found.free))
    assert again.loglik == pytest.approx(found.partial["loglik"][-1], abs=0.01)


def test_a_difference_that_neither_waves_nor_groups_show_alone_is_found():
    shift = {(0, 0, 0): 0.7, (0, 1, 1): 0.7}
    assert analysed(planted(3, 2000, waves=2, shift=shift)).free == ("q0:wave+group:b",)


def test_across_keeps_the_other_kind_equal():
    data = planted(4, 1200, waves=2, items=6, shift={(0, None, 1): 0.8}, cuts=RATINGS)
    groups, waves = (analysed(data, across=own, model="graded") for own in ("groups", "waves"))
    assert (groups.released, waves.released) == ([], ["q0"])
    assert groups.table["df"][1:].to_list() == waves.table["df"][1:].to_list() == [5, 17]


def test_several_scales_each_lose_one_degree_of_freedom():
    loadings = generated.simple_structure(2, 6)
    one, table = generated.factors(5, loadings, persons=2400, correlation=0.5, cuts=RATINGS)
    arm, harder = pl.col("person") % 2, (pl.col("q7") - 1).clip(0)
    data = one.with_columns(
        arm=arm, q7=pl.when(pl.col("person") % 4 == 1).then(harder).otherwise("q7")
    )
    found = analysed(data, item_table=table, model="graded")
    assert found.table["df"][1:].to_list() == [10, 34]
    assert found.released == ["q7"]


def test_a_sampling_design_scales_the_tests_as_compare_does():
    data = planted(6, 1500, items=6, schools=60, weights=True)
    design = {"weight": "w", "cluster": "school"}
    table = analysed(data, se=False, **design).table
    free = (None, ",".join(f"q{item}:group:b" for item in range(1, 6)))
    fits = [ogive.fit(data, items="q*", group="arm", free=own, **design) for own in free]
    assert table["adjustment"][1:].to_list() == ["mean", "mean"]
    test = ogive.compare(*fits).test
    assert table["chi2"][2] == pytest.approx(test.statistic, rel=0.03)
    seen = 2 * (29 / 30) / (59 / 60) - 1  # of the design effect, with 30 of 60 schools in a group
    gain = fits[1].facts.effective_parameters - fits[0].facts.effective_parameters
    assert test.scale == pytest.approx(gain / 5 / seen, rel=0.005)
    assert table["chi2"][2] < 0.7 * 2 * (table["loglik"][1] - table["loglik"][2])


def test_few_answers_are_not_shrunk_so_the_tests_stand():
    data = planted(7, 160, items=8)
    assert ogive.fit(data, items="q*", group="arm", se=False).calibration.random_items
    found = analysed(data)
    assert found.fit.calibration.random_items is None
    assert found.table["df"][1:].to_list() == [7, 7]


def test_an_item_that_a_whole_group_fails_is_tested():
    data = planted(8, 800, items=8).with_columns(q0=pl.col("q0") * (1 - pl.col("arm")))
    table = analysed(data).table
    assert table["df"][2] == 7
    assert table["p"][2] < 1e-10


def test_the_search_leaves_a_majority():
    shift = {(item, 1, None): (-1) ** item * (1 + item / 4) for item in range(4)}
    found = analysed(planted(9, 3000, items=5, shift=shift))
    assert len(found.released) == 2
    assert any("no clear majority" in note for note in found.notes)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"group": None}, "nothing to compare"),
        ({"across": "waves"}, "--across waves needs several waves"),
        ({"across": "arms"}, "Use groups, waves or both"),
        ({"method": "cadem"}, "use --method ml"),
        ({"scheduler": "a cluster"}, "cannot use --scheduler"),
        ({"group": "school"}, "has 20 answers in group 0"),
        ({"item_table": pl.DataFrame({"item": ["q0"], "a": [1.0]})}, "thresholds of q0"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ogive.InputError, match=words):
        analysed(planted(0, 200, items=5, schools=10), **options)


def test_the_command_writes_its_tables_and_replaces_none(tmp_path):
    planted(10, shift={(3, 1, None): 1.0}).rename({"q3": "=q3"}).write_csv(tmp_path / "in.csv")
    line = [
        "invariance",
        str(tmp_path / "in.csv"),
        "--group",
        "arm",
        "--out",
        str(tmp_path / "out"),
    ]
    result = CliRunner().invoke(app, line, catch_exceptions=False)
    assert result.exit_code == 0
    assert "--free =q3:group:b" in result.output
    assert pl.read_csv(tmp_path / "out/invariance.csv")["p"][2] < 0.001
    assert pl.read_csv(tmp_path / "out/released.csv")["item"].to_list() == ["'=q3"]
    assert "already exist" in CliRunner().invoke(app, line).output


def test_the_indices_equal_mirts_with_steigers_correction(shared):
    """R mirt 1.46.1: M2(multipleGroup(...), type = "C2")."""
    data = pl.read_csv(shared / "data/bfi.csv").select("^N.$", "gender").drop_nulls()
    table = analysed(data, items="N?", model="graded", group="gender").table
    np.testing.assert_allclose(table["rmsea"] / 2**0.5, [0.131, 0.110, 0.076], atol=0.001)
    np.testing.assert_allclose(table["cfi"], [0.925, 0.926, 0.904], atol=0.001)


def test_a_testlet_has_its_own_sd_in_each_group(shared):
    data, options = pl.read_csv(shared / "data/bfi.csv"), {"items": "N?", "testlet": "N1+N2"}
    found = analysed(data, model="graded", group="gender", **options)
    alone = [ogive.fit(own, model="graded", **options) for own in data.partition_by("gender")]
    assert found.table["loglik"][0] == pytest.approx(sum(fit.loglik for fit in alone), abs=0.02)
    assert found.table["parameters"].to_list() == [62, 58, 34]
    assert not any("The link" in note for note in found.notes)


def test_a_rejection_in_the_table_starts_the_search(shared):
    file = shared / "data/promis_anxiety.csv"
    found = analysed(file, items="R*", model="graded", group="gender")
    assert found.table["p"][2] < 0.05
    assert found.released == ["R6"]


def test_pandas_in_gives_pandas_out():
    pandas = pytest.importorskip("pandas")
    found = analysed(pandas.DataFrame(planted(11, 600, items=5).to_dict(as_series=False)))
    tables = found.table, found.partial, found.items, found.means
    assert all(isinstance(table, pandas.DataFrame) for table in tables)
    assert found.released == []
