"""The efficient scores for drift, against weighted least squares with every matrix written out."""

import numpy as np
import polars as pl
import pytest
from scipy.sparse import issparse

import ogive
from ogive.compute.threads import ALONE
from ogive.diagnostics import slot_scores
from ogive.diagnostics.efficient_scores import efficient_scores
from ogive.diagnostics.link import _matrix
from ogive.diagnostics.refits import form_test

DESIGNS = {
    "one group": ({}, {}),
    "more ranks than items": ({"groups": 12}, {"group": "group"}),
    "ties": (
        {"groups": 2, "clusters": 20},
        {"group": "group", "cluster": "cluster", "model": "1pl"},
    ),
    "repeats": ({"groups": 2, "repeat_sd": 1}, {"group": "group", "repeats": "dependent"}),
}


class Twin:
    def __init__(self, test):
        self.link, self.scores = test._link, test._link.scores
        size, items = len(self.scores.total), self.link.items.values()
        self.weighting = _matrix([own.weighting for own in items], (size, size)).toarray()
        shape = size, self.link.to_ranks.shape[0]
        self.ranks = _matrix([part for own in items for part in own.link], shape).toarray()
        self.units = (
            self.scores.units.toarray() if issparse(self.scores.units) else self.scores.units
        )

    def contrasts(self, item):
        own = self.link.items[item]
        whole = np.zeros((len(self.weighting), len(own.own)))
        whole[own.columns] = own.contrasts
        return whole

    def fitted(self, released):
        """The nuisance directions, of which the ranks come first, and the map to their values."""
        nuisance = np.hstack(
            [self.ranks, self.link.common.toarray(), *map(self.contrasts, released)]
        )
        information = nuisance.T @ self.weighting @ nuisance
        return nuisance, np.linalg.pinv(information, 1e-12, hermitian=True) @ nuisance.T


@pytest.mark.parametrize("name", DESIGNS)
def test_efficient_scores_and_moves_match_least_squares(name):
    design, options = DESIGNS[name]
    data = ogive.simulate(persons=600, items=6, waves=2, anchors=1, seed=1, **design).data
    test = form_test(ogive.fit(data, se=False, drift="keep", **options).analysis, ALONE)
    twin, released, ranks = Twin(test), frozenset({1, 4}), test._link.to_ranks.shape[0]
    found = efficient_scores(twin.link, released, test._tested, test._products)
    assert len(found) == 6
    for item, own in zip(test._tested, found, strict=True):
        nuisance, solver = twin.fitted(released - {item.item})
        pull = solver @ twin.weighting @ twin.contrasts(item.item)
        direction = twin.contrasts(item.item) - nuisance @ pull
        score, units = twin.scores.total @ direction, twin.units @ direction
        variance = units.T @ units - np.outer(score, score) / twin.scores.degrees_of_freedom
        expected = score, direction.T @ twin.weighting @ direction, variance, -pull[:ranks]
        for one, other in zip(vars(own).values(), expected, strict=True):
            np.testing.assert_allclose(one, other, atol=1e-6, equal_nan=False)

    moves = test.moves(released)
    means = slice(0, 2 * len(moves.factor), 2)
    step = twin.fitted(released)[1][means] - twin.fitted(())[1][means]
    units = twin.units @ step.T
    np.testing.assert_allclose(moves.factor @ moves.sums, step @ twin.scores.total, atol=1e-8)
    covariance = moves.factor @ moves.covariance @ moves.factor.T
    np.testing.assert_allclose(covariance, units.T @ units, atol=1e-8)


def test_drift_is_mended_with_more_groups_than_dif_can_take(monkeypatch):
    monkeypatch.setattr(slot_scores, "_MOST_VALUES", 100_000)
    data = ogive.simulate(persons=1500, items=8, waves=2, anchors=1, groups=10, seed=1).data
    item = data.columns[-1]
    is_leaked = (pl.col("wave") == 2) & (pl.col("person") % 4 > 0)
    fit = ogive.fit(data.with_columns(pl.col(item) | is_leaked.cast(pl.Int8)), group="group")
    assert fit.analysis.estimates.with_all_anchors
    assert any(item in note for note in fit.notes)
    with pytest.raises(ogive.InputError, match="too much memory"):
        fit.dif  # noqa: B018
