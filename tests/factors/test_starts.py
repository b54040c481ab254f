import numpy as np
import polars as pl
import pytest
from blanks import filled
from factor_data import QUIET, factor_answers

import ogive
from ogive.model.rotation import ROTATIONS


def booklets(shared):
    """Half of the persons get the odd items and half the even ones, and all get the `shared`."""
    data = factor_answers(0, persons=600, each=6)[0]
    own = (at for at in range(12) if at not in shared)
    return data.with_columns(pl.when(pl.col("w") % 2 == at % 2).then(f"q{at}") for at in own)


def test_booklets_must_share_as_many_items_as_there_are_factors():
    with pytest.raises(ogive.InputError, match="share at least 2 items"):
        ogive.fit(booklets([0]), factors=2, **QUIET)
    named = ogive.fit(booklets([0, 7]), factors=2, se=False, **QUIET).items["dimension"].to_list()
    assert named == [named[0]] * 6 + [named[6]] * 6 != [named[0]] * 12


def test_too_few_factors_do_not_stop_at_a_local_maximum():
    data = factor_answers(0, persons=300, factors=4, each=4, categories=4)[0]
    fit = ogive.fit(data, factors=2, se=False, **QUIET)
    # Two marker items give the same model, which each pair reaches from another start.
    scales = {"item": [f"q{at}" for at in range(16)], "dimension": ["x+y"] * 16}
    best = []
    for first, second in ((0, 4), (4, 8), (8, 12), (0, 12)):
        table = pl.DataFrame(scales)
        table[first, "dimension"], table[second, "dimension"] = "x", "y"
        best.append(ogive.fit(data, item_table=table, se=False, prior="none", **QUIET).loglik)
    assert fit.loglik == pytest.approx(max(best), abs=0.3)


def test_a_rotation_with_a_near_tie_is_told_from_one_without():
    sets = np.eye(3).repeat(4, axis=0)
    general = np.tile([0.5, 0.6, 0.7, 0.8], 3)
    # Three sets of items and two group factors: any set can be the one that has none.
    tied = 0.7 * sets @ np.linalg.cholesky(0.5 + 0.5 * np.eye(3)) * general[:, None]
    assert ROTATIONS["bifactor"].rival(tied, 0 * tied, 0, 0.03) > 0.15
    assert ROTATIONS["oblimin"].rival(tied, 0 * tied, 0, 0.03) < 0.01


@pytest.mark.parametrize(("rotation", "warned"), [("bifactor", True), ("oblimin", False)])
def test_a_near_tie_is_a_finding(rotation, warned):
    data = factor_answers(0, factors=3)[0]
    fit = ogive.fit(data, factors=3, rotation=rotation, se=False, **QUIET)
    assert ("rival_rotation" in fit.findings["kind"]) == warned


def test_a_slow_climb_does_not_cost_an_exploratory_model_its_repeat_effects(monkeypatch):
    monkeypatch.setattr("ogive.estimation.marginal._PATIENCE", 2)
    data = factor_answers(0, persons=300, waves=2, habit=1.5)[0]
    fit = ogive.fit(data, factors=2, se=False, **QUIET)
    assert filled(fit.items["repeat_sd"]).mean() == pytest.approx(1.5, abs=0.3)
