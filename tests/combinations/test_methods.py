"""Each method does what the table of support says, and so does the manual's matrix."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from generated import panel

import ogive
from ogive.estimation.registry import METHODS
from ogive.estimation.support import FEATURES

ITEMS = [f"q{item}" for item in range(6)]


def table(**columns):
    return {"item_table": pl.DataFrame({"item": ITEMS, **columns})}


def first(value):
    return [value, *[None] * 5]


# For each feature, the keywords of `panel` and of the fit. A cluster has tests of its own.
USES = {
    "one wave": ({"waves": 1}, {}),
    "more than 3 waves × scales": ({"waves": 4}, {}),
    "exploratory factors": ({}, {"factors": 2, "model": "2pl", "prior": "weak"}),
    "covariates": ({}, {"regress": "z"}),
    "features of items": ({}, {"item_regress": "x", "se": True, **table(x=[1, 4, 2, 5, 3, 6])}),
    "equal baselines": ({}, {"group": "arm", "equal_baselines": "arm"}),
    "random effects of schools": ({}, {"nested": "school"}),
    "raters": ({}, {"rater": "school", "model": "rasch", "repeats": "independent"}),
    "covariance structures": ({}, {"structure": "ar1"}),
    "non-normal populations": ({"waves": 1}, {"latent": "t:8"}),
    "a non-normal population beyond one scale in one wave": ({}, {"latent": "t:8"}),
    "a floor or ceiling class": ({"waves": 1}, {"latent": "floor"}),
    "probabilities of change": ({}, {"meaningful": 0.5}),
    "sampling designs": ({}, {"weight": "w", "cluster": "school"}),
    "weights that change by wave": ({}, {"weight": "wave", "wave": "wave"}),
    "strata without clusters": ({}, {"strata": "arm"}),
    "--reference-group all": ({}, {"group": "arm", "reference_group": "all"}),
    "clusters of items": ({}, table(cluster=[*"xxyyzz"])),
    "chosen pairs": ({"waves": 3}, {"pairs": "adjacent"}),
    "plain EM steps": ({}, {"accelerate": False}),
    "a limit on iterations": ({}, {"max_iterations": 900}),
    "chains and draws": ({}, {"chains": 2}),
    "guessing": ({}, table(model=first("3pl"), c=first(0.1))),
    "nominal items": ({"cuts": (-0.7, 0.7)}, {"model": "nominal"}),
    "several categories": ({"cuts": (-0.7, 0.7)}, {"model": "pcm"}),
    "slopes other than 1": ({}, {"model": "2pl"}),
    "the logit link": ({}, {"model": "rasch"}),
    "probit items beside logistic ones": ({}, table(model=first("rasch"))),
    "loadings on several scales": ({"waves": 1}, table(dimension=[*"xxxyy", "x+y"])),
    "ties": ({}, {"model": "1pl"}),
    "dependent repeats": ({"effect_sd": 1.0}, {"repeats": "dependent"}),
}


def test_every_feature_is_tried():
    assert [*USES] == [each.name for each in FEATURES if each.name != "a Dask cluster"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("feature", [f for f in FEATURES if f.name in USES], ids=lambda f: f.name)
def test_a_feature_works_or_is_refused(feature, method):
    design, options = USES[feature.name]
    data = panel(3, persons=200, items=6, **design)
    options = {"items": "q*", "model": "probit", "method": method, "se": False} | options
    if method == "gibbs":
        options |= {"draws": 100, "warmup": 50}
    if method not in feature.methods:
        with pytest.raises(ogive.InputError, match=f"--method {method} cannot use .*use --method"):
            ogive.fit(data, **options)
        return
    fit = ogive.fit(data, **options)
    scores = fit.scores.filter(pl.col("dimension").eq_missing(pl.first("dimension")))
    total = data.select(pl.sum_horizontal(ITEMS)).to_series()
    assert np.corrcoef(scores["theta"], total)[0, 1] > 0.7
    assert fit.converged or method == "gibbs"


def test_the_manual_shows_the_table():
    page = (Path(__file__).parents[2] / "docs" / "choosing.md").read_text(encoding="utf-8")
    section = page.split("## What each method supports")[1].split("\n## ")[0]
    head, _, *rows = (re.findall(r"([^|]*)\|", row) for row in re.findall(r"(?m)^\|(.*)", section))
    methods = [cell.strip(" `") for cell in head[1:]]
    assert sorted(methods) == sorted(METHODS)
    shown = {
        name.strip(): {m for m, cell in zip(methods, cells, strict=True) if cell.strip() == "yes"}
        for names, *cells in rows
        for name in names.replace("`", "").split(";")
    }
    assert shown == {feature.name: set(feature.methods) for feature in FEATURES}
