"""What keeps the cost linear in the groups, against the plain way of doing the same."""

import numpy as np
import polars as pl
import pytest

import ogive
from ogive.estimation import group_steps
from ogive.inference import full_covariance
from ogive.inference.group_covariance import BlocksPlusLowRank
from ogive.results import joint_covariance

DESIGNS = {
    "three waves": ({"waves": 3}, {}),
    "a pattern": ({"waves": 3}, {"structure": "ar1", "model": "1pl"}),
    "tied thresholds": (
        {"categories": 3, "model": "graded"},
        {"item_table": pl.DataFrame({"item": ["*1", "*2"], "b1": "tie:same"}), "model": "graded"},
    ),
    "steep items": ({"waves": 2}, {}),
    "a regression": ({}, {"regress": "x"}),
}


def numbers(table):
    return table.select(pl.selectors.float()).fill_null(-9.0).to_numpy()


@pytest.mark.parametrize("name", DESIGNS)
def test_eliminating_the_groups_gives_the_whole_inverse(name, monkeypatch):
    design, options = DESIGNS[name]
    data = ogive.simulate(persons=450, items=8, groups=3, seed=1, **design).data
    data = data.with_columns(x=pl.col("person") % 5) if "regress" in options else data
    if name == "steep items":
        monkeypatch.setattr(full_covariance, "_TOLERATED", 0.0)
    whole = ogive.fit(data, group="group", drift="keep", **options)
    monkeypatch.setattr(full_covariance, "_MANY_IN_GROUPS", 0)
    apart = ogive.fit(data, group="group", drift="keep", **options)
    is_apart = isinstance(apart.analysis.estimates.covariance.groups, BlocksPlusLowRank)
    assert is_apart != ("regress" in options)  # the covariates' sampling error ties the groups
    for table in (lambda fit: fit.parameters, lambda fit: fit.covariance_of(None)):
        np.testing.assert_allclose(numbers(table(apart)), numbers(table(whole)), 1e-6, 1e-9)


def test_a_large_fit_saves_the_covariance_within_each_group(monkeypatch, tmp_path):
    monkeypatch.setattr(full_covariance, "_MANY_IN_GROUPS", 0)
    monkeypatch.setattr(joint_covariance, "MOST_SAVED", 12)
    data = ogive.simulate(persons=400, items=8, groups=4, waves=2, seed=1).data
    fit = ogive.fit(data, group="group", report=False)
    fit.save(tmp_path / "fit")
    saved, whole = (
        own.covariance_of(None).to_numpy() for own in (ogive.load(tmp_path / "fit"), fit)
    )
    free = fit.parameters.filter("free")
    owner = free["group"].cast(pl.String).fill_null(free["owner"]).to_numpy()
    known = owner[:, None] == owner
    assert (np.isfinite(saved) == known).all()
    np.testing.assert_allclose(saved[known], whole[known], 1e-8, 1e-12)


def test_steps_by_group_reach_the_same_maximum_sooner(monkeypatch):
    data = ogive.simulate(persons=1000, items=12, groups=50, waves=3, seed=1).data
    options = {"group": "group", "se": False, "drift": "keep", "repeats": "independent"}
    quick = ogive.fit(data, **options)
    monkeypatch.setattr(group_steps, "MANY_GROUPS", np.inf)
    plain = ogive.fit(data, **options)
    assert quick.converged
    assert quick.loglik == pytest.approx(plain.loglik, abs=0.01)
    np.testing.assert_allclose(quick.population["mean"], plain.population["mean"], atol=0.003)
    steps = [own.analysis.estimates.convergence.iterations for own in (quick, plain)]
    assert steps[0] < steps[1]
