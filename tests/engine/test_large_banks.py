"""The low-rank errors stand for the whole matrix only where they are as good."""

import numpy as np
import polars as pl
from scipy.special import expit

import ogive
from ogive.inference import low_rank_covariance, standard_errors


def bank(persons, items, each, chained=False):
    rng = np.random.default_rng(0)
    given = rng.random((persons, items)).argsort(axis=1)[:, :each]
    if chained:  # booklets that share half their items with the next
        given = rng.integers(2 * items // each - 1, size=(persons, 1)) * each // 2 + np.arange(each)
    slope, place = rng.uniform(0.8, 2, items), rng.normal(0, 0.7, items)
    group = np.arange(persons)[:, None] % 2
    chance = expit(slope[given] * (rng.normal(0.4 * group) - place[given]))
    columns = {"item": given, "response": 1 * (rng.random(given.shape) < chance), "group": group}
    columns["person"] = np.arange(persons)[:, None]
    return pl.DataFrame({k: np.broadcast_to(v, given.shape).ravel() for k, v in columns.items()})


def test_a_sparse_bank_keeps_its_whole_covariance(monkeypatch):
    data = bank(8000, 200, 22)
    full = ogive.fit(data, group="group")
    monkeypatch.setattr(standard_errors, "_MANY_PARAMETERS", 0)
    low = ogive.fit(data, group="group")
    assert "low rank" in low.facts.standard_errors
    found, expected = (fit.covariance.to_numpy() for fit in (low, full))
    errors = np.sqrt(expected.diagonal())
    np.testing.assert_allclose(np.sqrt(found.diagonal()), errors, rtol=0.005, equal_nan=False)
    assert np.abs((found - expected) / np.outer(errors, errors)).max() < 0.03


def test_factors_that_are_not_kept_are_worked_out_again(monkeypatch):
    monkeypatch.setattr(standard_errors, "MOST_FOR_FULL_MATRIX", 0)
    data = bank(500, 30, 15)
    kept = ogive.fit(data, group="group").items["a_se"]
    monkeypatch.setattr(low_rank_covariance, "_MOST_KEPT", 0)
    again = ogive.fit(data, group="group").items["a_se"]
    np.testing.assert_allclose(again, kept, rtol=1e-9, equal_nan=False)


def test_a_chain_of_booklets_gets_the_full_matrix(monkeypatch):
    monkeypatch.setattr(standard_errors, "_MANY_PARAMETERS", 0)
    fit = ogive.fit(bank(4000, 240, 8, chained=True).drop("group"))
    assert "full matrix" in fit.facts.standard_errors
