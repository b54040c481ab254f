"""Under ml, every two features work together, and so does everything that follows a fit."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from features import FEATURES, example, go_together
from numpy.testing import assert_allclose

import ogive
from ogive.results.diagnostic_names import DIAGNOSTICS

PAIRS = {pair for pair in combinations(FEATURES, 2) if go_together(pair)}


def covering_sets(most=4):
    """Few sets of features that hold every pair between them."""
    left, sets = set(PAIRS), []
    candidates = [each for each in combinations(FEATURES, most) if go_together(each)]
    while left:
        sets.append(max(candidates, key=lambda each: len(left & {*combinations(each, 2)})))
        left -= {*combinations(sets[-1], 2)}
    return sets


def finite(table, *columns):
    return len(table) > 0 and bool(np.isfinite(table.select(columns).to_numpy()).all())


@pytest.mark.parametrize("features", covering_sets(), ids="+".join)
def test_everything_follows_a_fit(features, tmp_path):
    data, options = example(features)
    fit = ogive.fit(data, **options)
    assert fit.converged
    assert finite(fit.scores, "theta", "theta_se")
    free = fit.items.filter(~pl.col("item").is_in(["q0", "q6"]))
    assert finite(free.with_columns(error=pl.coalesce("^b1?_se$")), "a", "error")

    fit.save(tmp_path / "fit", report=False)
    saved, eap = ogive.load(tmp_path / "fit"), fit.scores["theta"].to_numpy()
    assert_allclose(saved.score(data)["theta"].to_numpy(), eap, atol=0.02)
    for method in ("map", "wle"):
        own = fit.score(method=method)
        assert finite(own, "theta", "theta_se")
        assert_allclose(
            saved.score(data, method)["theta"].to_numpy(), own["theta"].to_numpy(), atol=2e-3
        )
        main = (own["dimension"] == "f0").to_numpy()
        assert np.corrcoef(own["theta"].to_numpy()[main], eap[main])[0, 1] > 0.7
    assert finite(fit.score(method="ml").filter(pl.col("theta").is_finite()), "theta_se")
    draws = fit.score(plausible=4).select("^pv.*$").to_numpy()
    standard = (draws - eap[:, None]) / fit.scores["theta_se"].to_numpy()[:, None]
    assert abs(standard.mean()) < 0.1
    assert 0.9 < standard.std() < 1.1

    waves, groups = "wave" in data.columns, "group" in options
    applies = {
        "item_fit_by_form": waves or groups or {"cross-loading", "specific"} & {*features},
        "repeat_correlations": waves,
        "anchor_sensitivity": waves,
        "robustness": waves,
        "attrition": False,
        "options": False,
        "option_curves": False,
        "population_shape": "shape" not in features,
        "drift": waves or "fixed" in features,
        "dif": groups,
    }
    applies |= {"test_drift": applies["drift"], "test_dif": groups}
    for name in (name for name in DIAGNOSTICS if applies.get(name, True)):
        assert len(fit.table(name))
    assert finite(fit.item_fit, "infit", "rmsd", "s_x2")
    assert fit.item_fit["rmsd"].max() < 0.1
    assert finite(fit.test_information, "information")
    assert finite(saved.information(), "information")
    shares = saved.sum_scores().group_by("group", "dimension", "wave").agg(pl.col("share").sum())
    assert_allclose(shares["share"].to_numpy(), 1.0, atol=1e-3)

    drawn = ogive.simulate(saved, persons=4000).data
    means = [each.select(f"q{at}" for at in range(12)).mean().row(0) for each in (drawn, data)]
    assert_allclose(*np.array(means), atol=0.1)
    exported = ogive.export_items(fit, "mirt")
    assert len(exported) == len(fit.items)
    assert finite(exported, "a1")
    constants = ogive.link([fit, saved]).constants
    assert_allclose(constants["slope"].to_numpy(), 1.0, atol=1e-6)
