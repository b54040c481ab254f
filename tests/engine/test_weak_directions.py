"""Errors at quadrature's maximum, where expectation propagation's information can be far out."""

import numpy as np
import polars as pl
import pytest
from loaded_data import bifactor, repeated_panel
from two_tier import TwoTier

import ogive
from ogive.inference import weak_directions


def test_the_weakest_slope_has_the_error_of_a_plain_likelihood():
    data, table = bifactor(np.random.default_rng(7), 500, 3, 4)
    fit = ogive.fit(data, item_table=table, prior="none")
    twin, free = TwoTier(data, fit, ["general"], 21, 21), fit.parameters.filter("free")
    weakest = int((free["value_se"] * (free["name"] == "a2")).arg_max())
    # Along its column of the covariance, the log-likelihood falls by half the squared distance.
    step = 0.01 * fit.covariance.to_numpy()[weakest] / free["value_se"][weakest]
    moves = dict(zip(free.select("owner", "name").rows(), step, strict=True))
    low, peak, high = (
        twin.loglik({key: value + far * moves.get(key, 0) for key, value in twin.values.items()})
        for far in (-1, 0, 1)
    )
    assert (2 * peak - low - high) / 0.01**2 == pytest.approx(1, abs=0.05)


def guessed(data, rng):
    lucky = (pl.Series(rng.random(len(data)) < 0.2) for _ in data.columns)
    items = [name for name in data.columns if name[0] == "q"]
    return data.with_columns(pl.max_horizontal(name, next(lucky)).alias(name) for name in items)


@pytest.mark.parametrize("design", ["testlets", "repeats"])
def test_errors_with_guessing_match_differences_along_every_direction(design, monkeypatch):
    rng = np.random.default_rng(0)
    if design == "testlets":
        data, table = bifactor(rng, 1000, 3, 4)
        options = {"item_table": table}
    else:
        data, options = repeated_panel(rng, 200, 2, 4)[0], {"repeats": "dependent"}
    data, options = guessed(data, rng), options | {"model": "3pl", "drift": "keep"}
    found = ogive.fit(data, **options).items["a_se", "b_se", "c_se"].to_numpy()
    monkeypatch.setattr(weak_directions, "_TOLERATED", 0.0)
    expected = ogive.fit(data, **options).items["a_se", "b_se", "c_se"].to_numpy()
    assert np.median(found) < 0.6
    np.testing.assert_allclose(found, expected, rtol=0.04, equal_nan=False)
