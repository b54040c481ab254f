import numpy as np
import polars as pl
import pytest

import ogive


def test_clusters_lie_within_groups_and_hold_their_share_of_an_unchanged_variance():
    size = 10
    drawn = ogive.simulate(
        persons=4000 * size, items=1, waves=2, groups=2, clusters=2000, intraclass=0.3
    )
    theta = drawn.theta.join(drawn.data, ["person", "group", "wave"])
    assert theta.select("cluster", "group").n_unique() == theta["cluster"].n_unique() == 4000
    for group, wave, _, mean, sd in drawn.population.rows():
        own = theta.filter(group=group, wave=wave)
        means = own.group_by("cluster").agg(pl.col("theta").mean())["theta"]
        assert (own["theta"].mean(), own["theta"].std()) == pytest.approx((mean, sd), abs=0.05)
        assert means.var() == pytest.approx(0.3 + 0.7 / size, rel=0.1)


def test_an_intraclass_share_needs_clusters():
    with pytest.raises(ogive.InputError, match="Add --clusters"):
        ogive.simulate(intraclass=0.3)


@pytest.mark.parametrize(("model", "shared"), [("rsm", True), ("rasch", False)])
def test_only_rating_scale_items_share_their_steps(model, shared):
    thresholds = ogive.simulate(persons=5, model=model, categories=4).items["b1", "b2", "b3"]
    gaps = np.diff(thresholds.to_numpy())
    assert np.allclose(gaps, gaps[0]) == shared
