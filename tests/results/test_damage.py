"""A damaged fit is refused or opens as it was, and empty cells never stop a report."""

import json
import shutil
from functools import reduce
from operator import getitem

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import simulated

import ogive

DROP = object()


@pytest.fixture(scope="module")
def data():
    data = simulated(persons=200, waves=2, groups=2, items=5, categories=3)
    return data.with_columns(age=pl.col("person") % 7)


@pytest.fixture(scope="module")
def saved(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    ogive.fit(data, group="group", regress="age").save(folder)
    return folder


def places(node, path=()):
    inner = node.items() if isinstance(node, dict) else enumerate(node[:1] * isinstance(node, list))
    for key, each in inner:
        yield (*path, key)
        if isinstance(each, dict | list):
            yield from places(each, (*path, key))


def damaged(saved, path, value, digest=None):
    index = json.loads((saved / "fit.json").read_bytes())
    if digest is not None:
        index["files"]["fit.json"] = digest
    owner = reduce(getitem, path[:-1], index)
    if value is DROP:
        del owner[path[-1]]
    else:
        owner[path[-1]] = value
    (file := saved / "damaged.json").write_text(json.dumps(index))
    return file


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data(), st.sampled_from([DROP, None, "text", -7, [], {}]))
def test_any_change_to_fit_json_is_refused(saved, draws, value):
    index = json.loads((saved / "fit.json").read_bytes())
    path = draws.draw(st.sampled_from([p for p in places(index) if p != ("files", "fit.json")]))
    if reduce(getitem, path, index) != value and path != ("files",):
        with pytest.raises(ogive.InputError, match=r"damaged\.json (changed|is damaged)"):
            ogive.load(damaged(saved, path, value))


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["bic"], DROP),
        (["composite"], "pairs"),
        (["persons"], [3]),
        (["covariance", "blocks"], [0]),
        (["covariance", "lower"], "AAAAAAAAAAA="),
        (["covariance", "lower"], "not Base64"),
        (["tables", "parameters"], DROP),
        (["calibration", "items", 0, "categories"], []),
        (["calibration", "items", 0, "dimensions"], []),
        (["calibration", "items", 0, "model"], "other"),
        (["calibration", "items", 0, "fixed", "b2"], DROP),
        (["calibration", "groups", 0, "axes", 0, "items"], []),
        (["calibration", "groups", 0, "shape"], {"df": 4}),
    ],
)
def test_without_its_own_digest_the_parts_must_still_agree(saved, path, value):
    with pytest.raises(ogive.InputError, match="is damaged"):
        ogive.load(damaged(saved, path, value, digest=""))


def test_a_change_that_is_meant_opens_once_the_digest_is_blank(saved):
    assert ogive.load(damaged(saved, ["persons"], 7, digest="")).facts.persons == 7


@pytest.mark.parametrize("gone", ["*.csv", "scores.csv", "item_fit.csv", "item_curves.csv"])
def test_a_fit_without_some_tables_scores_and_is_saved_again(saved, data, tmp_path, gone):
    shutil.copytree(saved, tmp_path / "copy")
    for file in (tmp_path / "copy").glob(gone):
        file.unlink()
    fit, whole = ogive.load(tmp_path / "copy"), ogive.load(saved)
    assert fit.score(data).equals(whole.score(data))
    fit.save(tmp_path / "copy")
    assert ogive.load(tmp_path / "copy").items.equals(whole.items)


@pytest.mark.parametrize("formula", ["treated", "treated + age + older"])
def test_a_term_that_does_not_vary_in_one_wave(data, tmp_path, formula):
    data = data.with_columns(
        treated=(pl.col("wave") - 1) * (pl.col("person") % 2), older=pl.col("person") % 3
    )
    unused = [name for name in ("age", "older") if name not in formula]
    fit = ogive.fit(data.drop(unused), group="group", regress=formula)
    fit.save(tmp_path)
    assert fit.regression.filter(term="treated")["coefficient"].null_count() == 2
    estimated = fit.regression.filter(pl.col("term") != "Intercept")["coefficient"].count()
    page = (tmp_path / "report.html").read_text("utf-8")
    assert f"Of the {estimated} regression coefficients" in page
