"""Who rated what. A rating is one rater's answers on one record."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive.arrays import Ints
from ogive.data.coding.missing_codes import MissingCodes
from ogive.data.tables.factorise import Factor, number_pairs
from ogive.data.tables.label_columns import check_spelling, read_labels
from ogive.data.tables.records import Records
from ogive.data.tables.table import Table


@dataclass(frozen=True, eq=False)
class Ratings:
    """In the order of their records. Rating j has the answers start[j]:start[j + 1]."""

    labels: pl.Series  # (raters,)
    rater: Ints  # (ratings,)
    record: Ints  # (ratings,)
    start: NDArray[np.int64]  # (ratings + 1,)

    @property
    def counts(self) -> Ints:
        """(raters,) how many ratings each gave."""
        return np.bincount(self.rater, minlength=len(self.labels))

    @property
    def of_answer(self) -> Ints:
        return np.arange(len(self.rater)).repeat(np.diff(self.start))


def by_rating(
    table: Table, column: str, records: Records, missing: MissingCodes
) -> tuple[Records, Factor]:
    """Records of one rating each, and the rater of each row."""
    raters = read_labels(table, column, "rater", missing).in_natural_order()
    check_spelling(table, raters, "rater")
    of_row, first_row = number_pairs(records.of_row, raters.codes)
    record = records.of_row[first_row]
    person, wave = records.person[record], records.wave[record]
    apart = replace(records, person=person, wave=wave, first_row=first_row, of_row=of_row)
    return replace(apart, are_ratings=True), raters


def in_records(
    records: Records, apart: Records, raters: Factor, start: Ints
) -> tuple[Ratings, Ints]:
    """The ratings that hold answers, and the new order of those answers.

    `apart` and `raters` come from `by_rating`, and `start` places the answers of `apart`.
    """
    record, sizes = records.of_row[apart.first_row], np.diff(start)
    kept = np.flatnonzero(sizes)
    kept = kept[np.argsort(record[kept], kind="stable")]
    present, rater = np.unique(raters.codes[apart.first_row[kept]], return_inverse=True)
    labels, edges = raters.labels.gather(present).alias("rater"), np.r_[0, sizes[kept].cumsum()]
    return Ratings(labels, rater, record[kept].astype(np.int64), edges), answers_of(start, kept)


def answers_of(start: Ints, ratings: Ints) -> Ints:
    """The positions of these ratings' answers, in turn."""
    sizes = start[ratings + 1] - start[ratings]
    return np.asarray(
        np.arange(sizes.sum()) + (start[ratings] - sizes.cumsum() + sizes).repeat(sizes)
    )
