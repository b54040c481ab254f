"""options.csv and option_curves.csv: who chose each option of a keyed or nominal item.

The θ beside an answer is the person's score without that answer. With it, those who chose the keyed
option would stand higher for that very reason, which hides a wrong key.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import ndtr, stdtr

from ogive.arrays import Flags, Floats, Ints
from ogive.data.coding.schemes import OMITTED, RIGHT_OR_WRONG
from ogive.data.tallies import scale_members
from ogive.diagnostics.discoveries import q_values
from ogive.diagnostics.remarks import NotApplicable
from ogive.engine.person_scores import ScoreEntries
from ogive.errors import listing
from ogive.findings import Finding
from ogive.inference.unit_scores import UnitScores
from ogive.results.columns import numbers, with_error
from ogive.results.fitted_model import FittedModel
from ogive.results.wording import table_of
from ogive.scoring.answers import Answers, map_answers
from ogive.scoring.posteriors import Sample

RIVAL = "like the key"
_LEVEL = 0.01
_FEWEST_CHOOSERS = 10
_MOST_SHARE = 0.8  # of a score's precision that one answer is taken to give
_PERSONS_PER_BAND, _BANDS = 100, (3, 10)
_MOST_NAMED = 5
_MANY = 1 / 3  # of the keys: more wrong ones can turn θ round


def scores_without_own_answer(sample: Sample) -> Floats:
    """(answers,) about, by one Newton step from the EAP. NaN for items that were set aside."""
    found, expected = np.full(len(sample.design.responses.item), np.nan), sample.expected

    def fill(answers: Answers) -> None:
        theta, error = expected[answers.group][:2, answers.rows]
        for run in answers.runs:
            variance, (log, slope) = error.ravel()[run.cell] ** 2, run.curves(theta)
            share = (variance * (np.exp(log) * slope**2).sum(axis=0)).clip(max=_MOST_SHARE)
            # Over the posterior an answer pulls as it does about one SD to either side.
            at, sd = run.combined(theta), np.sqrt(variance)
            pull = sum(run.given(run.block.curves(run.rank, at + s * sd)[1]) for s in (-1, 1)) / 2
            found[run.position] = theta.ravel()[run.cell] - variance * pull / (1 - share)

    list(map_answers(fill, sample.design, sample.bank, sample.workers))
    return found


class AnswerOptions:
    """A row is one option of one item. The arrays of answers cover those items alone."""

    def __init__(self, sample: Sample) -> None:
        self._responses = responses = sample.design.responses
        if (choices := responses.choices) is None:
            raise NotApplicable("No item has a key or is nominal. Give raw options a --key.")
        rows = [
            (at, item.name, option, item.is_right([option])[0] if item.key else None)
            for at, item in enumerate(responses.items)
            for option in choices.options.get(item.source, ())
        ]
        schema = {"at": pl.Int64, "item": pl.String, "option": pl.String, "key": pl.Boolean}
        self._rows = pl.DataFrame(rows, schema, orient="row")
        self._owner = self._rows["at"].to_numpy()
        self._first = np.searchsorted(self._owner, np.arange(len(responses.items) + 1))
        # Under --reverse, the keyed option is meant to be the low one.
        forward = [i.is_nominal or i.categories != RIGHT_OR_WRONG[::-1] for i in responses.items]
        self._is_forward = np.array(forward)[self._owner]
        kept = (np.diff(self._first) > 0)[responses.item]
        record = np.arange(len(responses.start) - 1).repeat(np.diff(responses.start))[kept]
        self._item, self._person = responses.item[kept], responses.record_person[record]
        self._row = self._first[self._item] + choices.chosen[kept]
        self._weight = responses.weight_or_ones[self._person]
        if responses.wave_factor is not None:
            self._weight = self._weight * responses.wave_factor[record]
        self._theta = _scores(sample, kept, record)

    def _by_row(self, values: Floats | float) -> Floats:
        return np.asarray(np.bincount(self._row, self._weight * values, len(self._owner)), float)

    def _by_item(self, by_row: Floats) -> Floats:
        """The total over each row's item."""
        return np.asarray(np.bincount(self._owner, by_row)[self._owner])

    @cached_property
    def _units(self) -> UnitScores:
        """Each sampling unit's weight in each row, and its weighted θ, in adjacent columns."""
        units = UnitScores(self._responses, 2 * len(self._owner))
        terms = self._weight, self._weight * self._theta
        units.add([ScoreEntries(self._person, 2 * self._row + k, v) for k, v in enumerate(terms)])
        return units

    def _variances(self, weight: Floats, mean: Floats) -> Floats:
        """(3, rows) of each share, each mean, and its gap to the mean of the item's other options.

        Each estimate is a ratio of totals, which is linearised.
        """
        matrix, found = self._units.matrix(), np.zeros((3, len(weight)))
        for first, end in zip(self._first[:-1], self._first[1:], strict=True):
            own, columns = slice(first, end), matrix[:, 2 * first : 2 * end]
            products = columns.T @ columns
            products = products if isinstance(products, np.ndarray) else products.toarray()
            mass, centre, alone = (
                weight[own, None],
                np.nan_to_num(mean[own, None]),
                np.eye(end - first),
            )
            others = mass.sum() - mass
            rest = ((mass * centre).sum() - mass * centre) / others
            shares = np.dstack([alone - mass / mass.sum(), 0 * alone]) / mass.sum()
            means = np.dstack([-centre * alone, alone]) / mass[..., None]
            rests = np.dstack([-rest * (1 - alone), 1 - alone]) / others[..., None]
            moves = np.reshape([shares, means, means - rests], (3, end - first, len(products)))
            found[:, own] = (moves @ products * moves).sum(axis=2)
        return found

    def table(self) -> pl.DataFrame:
        count = np.bincount(self._row, minlength=len(self._owner))
        weight, total = self._by_row(1.0), self._by_row(self._theta)
        key = self._rows["key"].fill_null(False).to_numpy()
        with np.errstate(divide="ignore", invalid="ignore"):
            share, mean = weight / self._by_item(weight), total / weight
            share_se, mean_se, lead_se = np.sqrt(self._variances(weight, mean).clip(0))
            lead = mean - (self._by_item(total) - total) / (self._by_item(weight) - weight)
            of_key = self._by_item(total * key) / self._by_item(weight * key)
            # The spread among a few choosers is itself in doubt.
            freedom = np.minimum(self._units.degrees_of_freedom, count - 1)
            p = stdtr(freedom, -lead / lead_se)
            mean_se *= np.sqrt(count / (count - 1))
        is_wrong = (self._rows["key"].not_() & (self._rows["option"] != OMITTED)).fill_null(False)
        p = np.where(
            is_wrong.to_numpy() & self._is_forward & (count >= _FEWEST_CHOOSERS), p, np.nan
        )
        q = q_values(p)
        is_rival = (q < _LEVEL) & ~(mean < of_key)
        columns = [
            pl.Series("n", count),
            *with_error("share", share, share_se),
            *with_error("theta_mean", mean, np.where(count > 1, mean_se, np.nan)),
            numbers("p", p),
            numbers("q", q),
            pl.Series("flag", [RIVAL if own else None for own in is_rival], pl.String),
        ]
        return self._rows.drop("at").hstack(columns).filter(self._by_item(weight) > 0)

    def curves(self) -> pl.DataFrame:
        """Each option's share in bands of θ, which hold about equally many of an item's answers."""
        size, most = len(self._first) - 1, _BANDS[1]
        answers, total, squares = (
            np.bincount(self._item, self._theta**power, size) for power in range(3)
        )
        centre = total / answers.clip(1)
        sd = np.sqrt((squares / answers.clip(1) - centre**2).clip(1e-12))
        bands = (answers // _PERSONS_PER_BAND).clip(*_BANDS)
        below = ndtr((self._theta - centre[self._item]) / sd[self._item]).clip(max=1 - 1e-9)
        band = (np.nan_to_num(below) * bands[self._item]).astype(int)

        def by_band(owner: Ints, owners: int, values: Floats | None) -> Floats:
            sums = np.bincount(owner * most + band, values, owners * most)
            return np.asarray(sums, float).reshape(-1, most)

        count, weight, total = (
            by_band(self._item, size, values)[self._owner]
            for values in (None, self._weight, self._weight * self._theta)
        )
        row, _ = at = np.nonzero(count)
        chose = by_band(self._row, len(self._owner), self._weight)[at]
        return self._rows.drop("at")[row].with_columns(
            numbers("theta", (total[at] / weight[at]).round(4)),
            pl.Series("n", count[at].astype(int)),
            numbers("share", (chose / weight[at]).round(4)),
        )


def _scores(sample: Sample, kept: Flags, record: Ints) -> Floats:
    """An item that was set aside, as when nobody chose its key, is in no score already."""
    design, theta = sample.design, scores_without_own_answer(sample)[kept]
    responses, aside = design.responses, np.flatnonzero(np.isnan(theta))
    person, wave = responses.record_person[record[aside]], responses.record_wave[record[aside]]
    scale = scale_members(responses).argmax(axis=0)[responses.item[kept][aside]]
    for axis, group in enumerate(design.axis_group.tolist() if len(aside) else ()):
        own = responses.group[person] == group
        own &= (wave == design.axis_wave[axis]) & (scale == design.axis_dimension[axis])
        place = design.row_in_group[person[own]], axis - design.group_axes[group].start
        theta[aside[own]] = sample.expected[group][0][place]
    return theta


def rival_options(fit: FittedModel) -> pl.DataFrame | None:
    """Each item's flagged option with the highest θ, and its key's, the clearest first."""
    if (table := table_of(fit, "options")) is None:
        return None
    rivals = table.drop_nulls("flag").sort("theta_mean").unique("item", keep="last")
    keys = (
        table.filter("key")
        .group_by("item")
        .agg(
            keyed=pl.col("option").str.join(" or "),
            of_key=(pl.col("theta_mean") * pl.col("share")).sum() / pl.col("share").sum(),
        )
    )
    return rivals.join(keys, "item").sort("p", "item")


def key_findings(fit: FittedModel) -> Iterator[Finding]:
    if (rivals := rival_options(fit)) is None or rivals.is_empty():
        return
    cases = (
        f"{row['item']}, where option {row['option']} behaves like the right one (its choosers' "
        f"mean θ is {row['theta_mean']:z.2f}, and "
        + (
            f"that of the key, {row['keyed']}, is {row['of_key']:z.2f})"
            if np.isfinite(row["of_key"])
            else f"nobody chose the key, {row['keyed']})"
        )
        for row in rivals.rows(named=True)
    )
    text = (
        f"Check the key of {listing(cases, _MOST_NAMED)}. Correct --key if that option is right, "
        "or give both if both are. See options.csv."
    )
    keyed = [item for item in fit.calibration.items if item.key]
    if len(rivals) > max(2, _MANY * len(keyed)):
        text = (
            f"{len(rivals):,} of the {len(keyed):,} keys are in doubt, so θ is too, and with it "
            "the flags in options.csv. Check that --key is that of this form, and in its order. "
            "To find the keys from the answers, use --model nominal without --key."
        )
    yield Finding.warning("doubtful_key", text, rivals["item"])
