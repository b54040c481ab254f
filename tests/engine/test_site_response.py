"""The information on many sites and under real time, against the differenced gradient."""

import numpy as np
import polars as pl
import pytest
from derivatives import maximum
from loaded_data import bifactor, repeated_panel
from panels import mixed_panel

from ogive.inference import full_covariance


def case(name):
    rng = np.random.default_rng(0)
    if name == "every family":
        data, table = mixed_panel(200, 3, each=1, groups=2)
        table = table.with_columns(pl.col("model").replace({"gpcm": "nominal", "probit": "4pl"}))
        options = {"item_table": table, "group": "group", "weight": "weight"}
        return data.with_columns(weight=1.0 + pl.col("person") % 3), options | REPEATS
    if name in LOADED:
        data, table = bifactor(rng, 400, 3, 4, unit=name == "testlets")
        return data, LOADED[name] | ({} if name == "factors" else {"item_table": table})
    waves = 5 if name in VISITS else 3
    data = repeated_panel(rng, 300, waves, 6)[0].filter(rng.random(300 * waves) > 0.15)
    items = data.columns[2:]
    data = data.with_columns(x=pl.col("person") % 7, school=pl.col("person") // 10)
    if name in VISITS:
        data = data.with_columns(t=pl.col("wave") + rng.uniform(0, 0.9, len(data))).drop("wave")
        return data, VISITS[name] | {"items": items, "time": "t"}
    return data, PANELS[name] | REPEATS | {"items": items}


REPEATS = {"repeats": "dependent"}
LOADED = {"bifactor": {}, "testlets": {"model": "rasch"}, "factors": {"factors": 2}}
PANELS = {
    "regression": {"regress": "x"},
    "pattern": {"structure": "ar1", "model": "rasch"},
    "shape": {"latent": "skew-normal"},
    "floor": {"latent": "floor"},
    "schools": {"nested": "school"},
}
SCALES = pl.DataFrame({"item": ["*[024]", "*[1356]"], "dimension": ["one", "other"]})
VISITS = {
    "visits": {"regress": "x * t"},
    "visits on two scales": {"item_table": SCALES},
    "visits with repeats": REPEATS,
    "visits with a shape": {"latent": "t:6"},
}


@pytest.mark.parametrize("name", ["every family", *LOADED, *PANELS, *VISITS])
def test_derived_covariance_matches_the_differenced(name, monkeypatch):
    data, options = case(name)
    position = maximum(data, **options)
    model = position.expectation.point.model
    assert model.sites.are_many
    assert not full_covariance.beyond_louis(position)[: model.items.size].any()
    derived = full_covariance.inverse_information(position, None, len)
    monkeypatch.setattr(full_covariance, "beyond_louis", lambda _: np.ones(model.size, bool))
    differenced = full_covariance.inverse_information(position, None, len)
    errors = np.sqrt(differenced.diagonal().clip(1e-12))
    units = np.outer(errors, errors)
    np.testing.assert_allclose(derived / units, differenced / units, atol=0.003, equal_nan=False)
