"""Drift that differs between a trial's arms, where they are a covariate and not the groups.

It would pass for a treatment effect. An item's copies cannot differ by a covariate, so such an
anchor is set aside, which for the effect is much the same as releasing it in every wave and arm.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from ogive.arrays import Floats
from ogive.compute.statistics import count_true
from ogive.compute.threads import Workers
from ogive.data.coding.release import known_values
from ogive.data.labels import split_option
from ogive.data.responses import Responses
from ogive.data.shards import distinct
from ogive.diagnostics.invariance import CLEAR, MOST_FORMS, Invariance
from ogive.diagnostics.refits import fit_again, form_test, refit
from ogive.diagnostics.remarks import NotApplicable
from ogive.errors import listing
from ogive.estimation.job import Job
from ogive.findings import Finding
from ogive.results.fitted_model import Analysis
from ogive.results.regression_tables import population_tables

MATTERS = 0.5  # standard errors of an effect
_MOST_ARMS = 6


class _Interaction(Invariance):
    """Tests each form, given a lasting difference between arms and any drift that they share."""

    def _compared(self, layers: list[int]) -> list[tuple[Floats, Floats]]:
        real = np.array(layers) >= 0
        arm, wave = np.divmod(layers, len(self._design.responses.waves))
        main = np.vstack([np.unique(own[real])[:, None] == own for own in (arm, wave)]) & real
        later = real & (arm > arm[real][0]) & (wave > wave[real].min())
        return [(np.eye(len(layers))[later, 1:], 1.0 * main[:, 1:] - main[:, :1])]


def arm_column(analysis: Analysis, workers: Workers) -> str | None:
    """The covariate most like a trial's arms, of those with a few values that are fixed for a
    person: one with equal baselines, or else in a term with what changes, or else the first."""
    if analysis.design.regressors is None:
        return None
    coding, responses = analysis.design.regressors.coding, analysis.design.responses
    named = {name.casefold() for name in split_option(analysis.options.equal_baselines)}
    terms = ({factor.column for factor in term.factors} for term in coding.terms)
    timed = {name for own in terms if own.difference(coding.fixed) for name in own}
    likely = sorted(coding.fixed, key=lambda n: (n.casefold() not in named, n not in timed))
    return next((n for n in likely if len(_values(responses, n, workers)) <= _MOST_ARMS), None)


def _values(responses: Responses, column: str, workers: Workers) -> pl.Series:
    """All of them if they could be arms, and otherwise too many."""
    own = responses.covariates[column].drop_nulls().unique().head(_MOST_ARMS + 1)
    return distinct(workers, own).sort()


def mend_arm_drift(job: Job, fitted: Analysis) -> tuple[Analysis, list[Finding]]:
    """The fit without any anchors whose drift in some arms moves the arms' coefficients."""
    column = arm_column(fitted, job.workers)
    if column is None or not (test := _test(job, fitted, column)):
        return fitted, []
    if not (drifting := test.flagged(CLEAR)):
        return fitted, []
    responses, options = fitted.design.responses, replace(job.options, se=True)
    items = [responses.items[at] for at in drifting]
    names = [item.name for item in items]
    cause = f"Drift in {listing(names)} differs by {column}, and can pass for an effect of it."
    if not test.leaves_majority(drifting) or any(known_values(i) or i.ties for i in items):
        text = (
            f"{cause} Too many drift to leave a clear majority, or some are fixed or tied, so they "
            f"are kept. Fit with --group {column} to see how far the effect depends on them."
        )
        return fitted, [Finding.serious("disputed_link", text, names)]
    job.progress("Refitting without the anchors that drift")
    mended = fit_again(_without(responses, drifting, job.workers), job.options, job.workers)
    kept = fitted if job.options.se else refit(fitted, options, job.workers)
    if not (mended and kept and len(mended.design.axis_group) == len(fitted.design.axis_group)):
        text = f"{cause} The fit without that failed. Fit with --group {column}, and compare."
        return fitted, [Finding.serious("drift", text, names)]
    effects = _coefficients(kept, column).with_columns(
        now=_coefficients(mended, column)["coefficient"]
    )
    move = ((pl.col("now") - pl.col("coefficient")) / pl.col("coefficient_se")).abs()
    if (moved := effects.filter(move >= MATTERS).sort(move)).is_empty():
        return fitted, []
    row = moved.row(-1, named=True)
    place = "".join(
        f" {words} {row[key]}"
        for key, words in (("dimension", "on"), ("group", "in group"), ("wave", "in wave"))
        if row[key] is not None
    )
    text = (
        f"Set aside, for clear drift that differs by {column}: {listing(names)}. Now the "
        f"coefficient of {row['term']}{place} is {row['now']:#.2g}, and "
        f"{row['coefficient']:#.2g} with every anchor kept. --drift keep gives that fit."
    )
    return mended, [Finding.warning("dropped_anchors", text, names)]


def _test(job: Job, fitted: Analysis, column: str) -> Invariance | None:
    """In a plain fit with the arms as its groups. None if there are too many forms."""
    responses = fitted.design.responses
    values, arms = responses.covariates[column], _values(responses, column, job.workers)
    if len(arms) > MOST_FORMS // len(responses.waves):
        return None
    codes = values.replace_strict(arms, range(len(arms)), default=0, return_dtype=pl.Int32)
    arm = np.zeros(len(responses.persons), np.int32)
    np.maximum.at(arm, responses.record_person, codes.to_numpy())  # some rows may be blank
    options = replace(
        job.options, group=column, regress=None, common=None, equal_baselines=None,
        reference_group=None, repeats="independent", se=False,
    )  # fmt: skip
    job.progress("Testing the anchors for drift in each arm")
    by_arm = fit_again(replace(responses, groups=arms, group=arm), options, job.workers)
    try:
        return form_test(by_arm, job.workers, _Interaction) if by_arm else None
    except NotApplicable:
        return None


def _without(responses: Responses, items: Collection[int], workers: Workers) -> Responses:
    """These items keep their places, with no answers."""
    kept, ratings = ~np.isin(responses.item, [*items]), responses.ratings
    before = np.r_[0, kept.cumsum()]
    return replace(
        responses,
        items=tuple(
            replace(item, note="set aside: it drifts in some arms") if at in items else item
            for at, item in enumerate(responses.items)
        ),
        start=before[responses.start],
        ratings=ratings and replace(ratings, start=before[ratings.start]),
        item=responses.item[kept],
        category=responses.category[kept],
        answer_count=count_true(workers, kept),
    )


def _coefficients(analysis: Analysis, column: str) -> pl.DataFrame:
    """The rows of regression.csv whose terms hold this column."""
    design = analysis.design
    assert design.regressors is not None
    terms = design.regressors.coding.terms
    own = [term.name for term in terms if any(f.column == column for f in term.factors)]
    table = population_tables(design, analysis.estimates, analysis.identification).regression()
    return table.filter(pl.col("term").is_in(own))
