"""Each method on threads that stand in for machines, with shards that lack groups and waves."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from panels import simulated
from same_fit import assert_same_fit
from shards import on_shards

import ogive
from ogive.options import Options
from ogive.pipeline import fit_data
from ogive.results.ranks import with_ranks

PERSONS = 400


def panel(waves=3, **design):
    """Sorted by group. The last persons, and many low scorers, have only the first wave."""
    data = simulated(persons=PERSONS, waves=waves, groups=2, items=10, **design)
    rng, person = np.random.default_rng(1), pl.col("person")
    data = data.sort("group", "person").with_columns(person=person.rle_id())
    if waves > 1:
        low = pl.mean_horizontal(pl.col("^item.*$")).first().over(person) < 0.25
        data = data.filter((pl.col("wave") == 1) | ~((person >= PERSONS - 3) | low))
    zone = person % 20
    return data.with_columns(
        weight=pl.lit(pl.Series(rng.uniform(0.5, 2, PERSONS))).gather(person),
        cluster=zone,
        half=person // 20 % 2,
    )


JACKKNIFE = {"weight": "weight", "jackknife_zone": "cluster", "jackknife_half": "half"}
CLUSTERED = {"weight": "weight", "cluster": "cluster"}
CASES = {
    "cadem": ({"model": "probit"}, {"method": "cadem"}),
    "cadem, clusters": ({"model": "probit"}, {"method": "cadem", "scores": "eap", **CLUSTERED}),
    "cadem, jackknife": ({"waves": 1}, {"method": "cadem", "model": "rasch", **JACKKNIFE}),
    "cadem, t": ({"waves": 1, "model": "probit"}, {"method": "cadem", "latent": "t:5"}),
    "pairwise": ({}, {"method": "pairwise", "scores": "map"}),
    "pairwise, clusters": ({}, {"method": "pairwise", "pairs": "adjacent", **CLUSTERED}),
    "plain EM": ({"waves": 2, "model": "rasch"},
                 {"method": "pairwise", "accelerate": False, "max_iterations": 5}),
    "concurrent": ({}, {"method": "concurrent"}),
    "regression": ({"waves": 2}, {"regress": "half", "repeats": "independent"}),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_shards_reach_the_fit_of_one_machine(case):
    design, stated = CASES[case]
    data = panel(**design)
    if "half" not in stated.values():
        data = data.drop("half")
    options = {"group": "group", "threads": 1, **stated}
    expected = ogive.fit(data, **options)
    parts = data.with_columns(shard=(pl.col("person") > 90) + (pl.col("person") >= PERSONS - 3))
    fits = on_shards(
        lambda part, workers: fit_data(part, Options(**options), workers, lambda status: None),
        parts.partition_by("shard", include_key=False),
    )
    scores = pl.concat(fit.tables["scores"] for fit in fits)
    assert len(fits) == 3
    for fit in fits:
        assert_same_fit(with_ranks(replace(fit, tables={**fit.tables, "scores": scores})), expected)
    if case in ("pairwise", "concurrent"):
        assert any(note.startswith("Leaving depends") for note in expected.notes)
