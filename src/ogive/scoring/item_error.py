"""Scores under items that were integrated out, and so are known only roughly."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.statistics import count_true
from ogive.data.responses import Responses
from ogive.model.item_uncertainty import RandomItems, predictor_variance
from ogive.results.score_table import cell_persons, in_score_order
from ogive.scoring.answers import Answers, Run, map_answers
from ogive.scoring.posteriors import Sample

# Below this many answers to uncertain items, it hardly matters whether they were among the fit's,
# and a digest would give them away.
_LONG_RECORD = 64


def as_fitted(sample: Sample) -> Sample:
    """With the items' curves averaged as they were in the fit."""
    random = sample.calibration.random_items
    return replace(sample, uncertainty=random.uncertainty()) if random else sample


def by_familiarity(sample: Sample, tabulate: Callable[[Sample], pl.DataFrame]) -> pl.DataFrame:
    """A table with the rows of the scores, in which new persons have the predictive curves.

    The items were fitted to the others' answers, and so suit those better than anybody new's.
    """
    design, random = sample.design, sample.calibration.random_items
    if not random:
        return tabulate(sample)
    records, digests = record_digests(design.responses, random)
    is_new: Flags = np.zeros(len(design.responses.persons), bool)
    is_new[design.responses.record_person[records[~np.isin(digests, random.records)]]] = True
    if not count_true(sample.workers, is_new):
        return tabulate(as_fitted(sample))
    new = tabulate(replace(sample, uncertainty=random.uncertainty(predictive=True)))
    if not count_true(sample.workers, ~is_new):
        return new
    rows = is_new[in_score_order(design, cell_persons(design))]
    both = pl.concat([tabulate(as_fitted(sample)), new])
    return both.select(pl.all().gather(np.arange(len(new)) + len(new) * rows))


def record_digests(responses: Responses, random: RandomItems) -> tuple[Ints, Ints]:
    """The records with many answers to uncertain items, and a digest of each one's."""
    uncertain = random.drawn
    if uncertain.sum() < _LONG_RECORD:
        return np.zeros(0, int), np.zeros(0, int)
    at = np.flatnonzero(uncertain[responses.item])
    record = np.searchsorted(responses.start, at, side="right") - 1
    # Saved fits hold these, so they use a generator whose stream NumPy promises to keep.
    most = int(responses.category.max(initial=0)) + 1
    codes = np.random.PCG64(0).random_raw((most, len(uncertain)))
    sums = np.zeros(len(responses.record_person), np.uint64)
    np.add.at(sums, record, codes[responses.category[at], responses.item[at]])
    records = np.flatnonzero(np.bincount(record) >= _LONG_RECORD)
    return records, (sums[records] >> np.uint64(12)).astype(np.int64)


def with_item_error(sample: Sample, scores: list[Floats]) -> list[Floats]:
    """Each group's θ, its SE and the SE of its change, with the items' error added to the last two.

    An error in a slope misweighs each person's answer in its own way. One in a location moves all
    who answered alike, and so is left out as far as that is everybody. Predictive curves have both.
    A nominal item's inner options have slopes of their own, of which those curves cover the first.
    """
    random, errors = sample.calibration.random_items, sample.uncertainty
    if not (random and errors):
        return scores
    is_nominal = np.array([item.is_nominal for item in sample.calibration.items])
    if not (uncertain := random.drawn & (is_nominal | (not errors.predictive))).any():
        return scores
    scores = [own.copy() for own in scores]

    def widen(answers: Answers) -> None:
        theta, error, change_error = scores[answers.group][:, answers.rows]
        finite = np.where(np.isfinite(theta), theta, 0.0)

        def terms(run: Run) -> list[Floats]:
            (log, slope), values = run.curves(finite), run.block.values[:, run.rank]
            level = values[0] * run.combined(finite) + values[1 : 1 + run.block.steps].mean(axis=0)
            own = random.table[:, run.item]
            shift = predictor_variance(level, own) / values[0] ** 2
            information = (np.exp(log) * slope**2).sum(axis=0)
            variance = run.given(slope) ** 2 * own[2] + own[-1] * information**2 * shift
            variance *= not errors.predictive
            if not run.block.family.ordered:
                inner = np.arange(1 + errors.predictive, run.block.steps)
                surprise = (run.category == inner[:, None]) - np.exp(log[inner])
                variance += (surprise**2).sum(axis=0) * (values[0] * own[3]) ** 2
            return [variance]

        runs = [run.where(uncertain[run.item]) for run in answers.runs]
        answers = replace(answers, runs=[run for run in runs if len(run.item)])
        factor = np.sqrt(1 + np.nan_to_num(error) ** 2 * answers.total(terms, 1)[0])
        error *= factor
        change_error *= factor

    list(map_answers(widen, sample.design, sample.bank, sample.workers))
    return scores
