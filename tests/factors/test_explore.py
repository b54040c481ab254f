import polars as pl
import pytest
from blanks import filled
from factor_data import QUIET, factor_answers
from typer.testing import CliRunner

import ogive
from ogive.cli.main import app

DATA = factor_answers(3, persons=600, factors=3)[0].with_columns(q1=2 - pl.col("q1"), q12=1)


def scales(table):
    return {frozenset(rows["item"]) for rows in table.partition_by("dimension")}


@pytest.mark.parametrize("reverse", [None, "q1,q2"])
def test_it_finds_the_scales_and_its_item_table_fits_as_it_stands(reverse):
    found = ogive.explore(DATA, "2-4", reverse=reverse, **QUIET)
    assert (found.suggested, found.parallel) == (3, 3)
    assert (filled(found.table["loglik"]).diff()[1:] > 0).all()
    assert filled(found.table["rmsea"])[0] > 0.05 > found.table["rmsea"][1]
    table = found.item_table
    assert scales(table[:12]) == {frozenset(f"q{at + n}" for n in range(4)) for at in (0, 4, 8)}
    assert table.drop_nulls("reverse")["item"].to_list() == ["q1"]
    fit = ogive.fit(DATA, items="q*", item_table=table, se=False, threads=1)
    assert filled(fit.items["a"], blank=1).min() > 1
    assert set(fit.items["model"][:12]) == {"graded"}


def test_one_trait_in_few_items_and_in_pandas():
    found = ogive.explore(factor_answers(0, factors=1, each=5)[0].to_pandas(), **QUIET)
    assert found.suggested == 1
    assert list(found.table.factors) == [1, 2]
    assert "5 items can show 2 factors at most." in found.notes
    assert set(found.item_table.dimension) == {"F1"}
    assert found.figure().axes


def test_booklets_get_no_parallel_analysis():
    half = pl.col("x") == 0
    data = DATA.with_columns(q0=pl.when(half).then("q0"), q4=pl.when(~half).then("q4"))
    found = ogive.explore(data, [2, 3], **QUIET)
    assert (found.suggested, found.parallel) == (3, None)


def test_the_command_replaces_only_its_own_files(tmp_path):
    DATA.write_csv(file := tmp_path / "answers.csv")
    words = ["explore", str(file), "--items", "q*", "--factors", "3", "--out", str(tmp_path)]
    for _ in range(2):
        assert "Suggested: 3 factors" in CliRunner().invoke(app, words).output
    assert "q11" in (tmp_path / "loadings.svg").read_text("utf-8")
    (table := tmp_path / "item_table.csv").write_text("item,dimension\nq*,mine\n")
    result = CliRunner().invoke(app, words)
    assert (result.exit_code, "mine" in table.read_text()) == (2, True)


@pytest.mark.parametrize("factors", ["0-3", "4-2", "1-16", "many", "", 2.5, []])
def test_a_range_that_cannot_be_read_is_refused(factors):
    with pytest.raises(ogive.InputError, match="--factors cannot use"):
        ogive.explore(DATA, factors)


def test_five_traits_of_personality(shared):
    found = ogive.explore(shared / "data" / "bfi.csv", "5-6", **QUIET | {"items": "[ACENO][1-5]"})
    assert found.suggested == 5
    assert scales(found.item_table) == {frozenset(f"{t}{n}" for n in "12345") for t in "ACENO"}
