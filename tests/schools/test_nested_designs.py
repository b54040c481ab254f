"""--nested together with sampling designs, a scale of all groups, and pooling."""

import polars as pl
import pytest
from nested_twin import pupils
from numpy.testing import assert_allclose

import ogive


def fit(data, **options):
    defaults = {"items": "q*", "nested": "school", "threads": 1, "repeats": "independent"}
    return ogive.fit(data, **defaults | options)


def test_the_scale_of_all_groups_does_not_depend_on_the_first():
    data = pupils(0, 40, 10, waves=2, growth_sd=0.6)
    one, other = (
        fit(own, group="arm", reference_group="all")
        for own in (data, data.with_columns(arm=1 - pl.col("arm")))
    )
    columns = "sd", "sd_se", "share_se"
    assert_allclose(
        one.variance.filter(group=0)[columns], other.variance.filter(group=1)[columns], atol=2e-3
    )
    assert_allclose(one.unit_scores["effect"], other.unit_scores["effect"], atol=2e-3)
    assert_allclose(one.score(data)["theta"], one.scores["theta"], atol=1e-4)
    listed = one.parameters.filter(pl.col("name").str.ends_with("school_sd"))
    assert_allclose(
        listed["value", "value_se"], one.variance.filter(source="school")["sd", "sd_se"]
    )


def test_strata_hold_whole_schools():
    data = pupils(1).with_columns(region=pl.col("school") % 3)
    found, stated = fit(data, strata="region"), fit(data, strata="region", cluster="school")
    assert "30 clusters in 3 strata" in found.facts.standard_errors
    assert_allclose(found.variance["sd_se"], stated.variance["sd_se"])
    with pytest.raises(ogive.InputError, match="school 0 lies in several strata"):
        fit(data, strata="sex")


def test_weights_that_change_by_wave_are_refused():
    data = pupils(2, waves=2).with_columns(w=pl.col("w") + pl.col("wave") * pl.col("sex"))
    with pytest.raises(ogive.InputError, match="cannot be used with weights that change by wave"):
        fit(data, weight="w")


def test_draws_may_be_pooled_by_school():
    data = pupils(3)
    found = fit(data)
    own, new = (found.plausible_values(5, each).means() for each in (None, data))
    assert_allclose(new["estimate_se"], own["estimate_se"], rtol=1e-3)
    assert found.plausible_values(5).means(by="school")["school"].n_unique() == 30
