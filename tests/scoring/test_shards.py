"""Shards that each score their own persons get what one machine gets."""

import numpy as np
import polars as pl
import pytest
from panels import simulated
from polars.testing import assert_frame_equal
from shards import on_shards

import ogive
from ogive.scoring.options import ScoreOptions
from ogive.scoring.score import score

PERSON = pl.col("person")


def scored_apart(fit, frames, **options):
    settings = ScoreOptions(threads=1, **options)
    return on_shards(lambda data, workers: score(fit, data, settings, workers.shard)[:2], frames)


@pytest.fixture(
    scope="module",
    params=[{"waves": 2}, {"waves": 3}, {"waves": 2, "repeat_sd": 1.5}, {"regress": "x"}],
    ids=str,
)
def panel(request):
    design = {"waves": 2} | request.param
    regress = design.pop("regress", None)
    data = simulated(persons=400, items=6, groups=2, anchors=1.0, **design)
    data = data.with_columns(x=PERSON % 3).filter((PERSON > 20) | (pl.col("wave") == 1))
    ignore = None if regress else "x"
    return data, ogive.fit(data, group="group", regress=regress, ignore=ignore, se=False)


@pytest.mark.parametrize("method", ["eap", "map", "ml", "wle"])
def test_uneven_shards_equal_one_machine(panel, method):
    data, fit = panel
    late, first = data.filter(PERSON > 20), data.filter(PERSON <= 20)  # these have one wave
    frames = [first, data.clear(), late.filter(group=2), late.filter(group=1)]
    table, notes, _ = score(fit, pl.concat(frames), ScoreOptions(method=method, threads=1))
    results = scored_apart(fit, frames, method=method, plausible=1)
    assert_frame_equal(
        pl.concat(own for own, _ in results)[table.columns], table, abs_tol=1e-8, rel_tol=0
    )
    assert all(own == notes for _, own in results)


def test_shards_draw_independently(panel):
    data, fit = panel
    twins = [data, data.with_columns(PERSON + 1000)]
    one, other = (own["pv1"] - own["theta"] for own, _ in scored_apart(fit, twins, plausible=1))
    assert abs(np.corrcoef(one, other)[0, 1]) < 0.15
