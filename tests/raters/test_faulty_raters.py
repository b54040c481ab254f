"""Judges who never vary or run backwards, and ratings that leave θ very narrow."""

import numpy as np
import polars as pl
import pytest
from rated_data import draw_ratings

import ogive

MARKS = pl.col(r"^c\d$")


def judged(seed, judges=3, persons=200, **design):
    everyone = np.tile(np.arange(judges), (persons, 1))
    return draw_ratings(seed, persons, judges, steps=4, who=lambda *_: everyone, **design)


def spoilt(data, marks):
    return data.with_columns(pl.when(pl.col("rater") != 1).then(MARKS).otherwise(marks))


def rated(data, **options):
    return ogive.fit(data, rater="rater", progress=False, **options)


@pytest.mark.parametrize(("criteria", "model"), [(3, "gpcm"), (8, "gpcm"), (8, "pcm")])
def test_a_judge_who_gives_only_the_top_mark_changes_no_score(criteria, model):
    data, _ = judged(1, criteria=criteria)
    fit, without = (
        rated(own, model=model) for own in (spoilt(data, 4), data.filter(pl.col("rater") != 1))
    )
    assert fit.converged
    assert fit.raters["flag"].to_list() == [None, "constant", None]
    assert "The ratings by 1 hardly vary" in " ".join(str(fit).split())
    for scores in (fit.scores, fit.score(spoilt(data, 4))):
        for column in ("theta", "theta_se"):
            assert scores[column].to_numpy() == pytest.approx(without.scores[column], abs=0.02)


def test_a_judge_who_gives_one_inner_mark_is_named():
    fit = rated(spoilt(judged(2, persons=300, criteria=3)[0], 3))
    assert fit.findings.filter(kind="constant_rater")["subject"].to_list() == ["1"]


@pytest.mark.parametrize("criteria", [1, 4])
def test_a_judge_who_runs_backwards_is_named(criteria):
    fit = rated(spoilt(judged(3, 4, criteria=criteria)[0], 4 - MARKS), model="pcm")
    assert fit.raters.filter(flag="reversed")["rater"].to_list() == [1]
    assert "Check whether 1 used the scale backwards" in " ".join(str(fit).split())


def test_agreement_is_the_correlation_with_the_others_mean():
    data, _ = judged(4, criteria=1)
    marks = data["c1"].to_numpy().reshape(-1, 3).T
    plain = [np.corrcoef(own, marks.sum(axis=0) - own)[0, 1] for own in marks]
    assert rated(data).raters["agreement"].to_numpy() == pytest.approx(plain)


def test_raters_who_met_nobody_have_no_agreement():
    raters = rated(draw_ratings(5, each=1)[0], model="pcm").raters
    assert raters["agreement"].is_null().all()
    assert not {"reversed", "constant"} & set(raters["flag"])


def test_a_covariate_that_leaves_little_of_theta():
    """With 99 ratings each, severities are drawn, but hardly: plain quadrature must agree."""
    data, truth = judged(6, persons=99, criteria=2)
    x = truth.theta[:, 0] + np.random.default_rng(0).normal(0, 0.3, 99)
    drawn, plain = (
        rated(data.with_columns(x=x[data["person"]]), model="pcm", regress="x", prior=prior)
        for prior in (None, "none")
    )
    assert drawn.converged
    assert drawn.scores["theta"].to_numpy() == pytest.approx(plain.scores["theta"], abs=0.1)
