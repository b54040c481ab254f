"""Tell items that a person skipped, which score as wrong, from those not reached or not given."""

from operator import or_

import numpy as np

from ogive.arrays import Flags
from ogive.data.cells import Cells
from ogive.data.labels import split_labels
from ogive.data.options import ReadOptions
from ogive.data.records import Records
from ogive.data.table import Table
from ogive.errors import InputError

_MOST_BLANK = 0.4  # of the cells; beyond it, blanks are a design and not omissions


def omission_codes(options: ReadOptions) -> tuple[str, ...]:
    """Return the labels of --omitted, in which the word blank stands for the empty label."""
    codes = tuple(
        "" if code.casefold() == "blank" else code for code in split_labels(options.omitted)
    )
    if options.not_reached and not codes:
        raise InputError("--not-reached needs --omitted, to say what a skipped item looks like.")
    if both := set(codes) & set(split_labels(options.missing)):
        raise InputError(f"{both.pop()} is in both --missing and --omitted. List it in one.")
    return codes


def _has_label(cells: Cells, labels: set[str]) -> Flags:
    """Mark the cells whose label is among these."""
    marked = np.zeros((len(cells.names), cells.width), bool)
    for row, alphabet in zip(marked, cells.alphabets, strict=True):
        shown = alphabet[: cells.width]
        row[: len(shown)] = [label.casefold() in labels for label in shown]
    return marked[cells.item, cells.symbol]


def drop_unseen(
    table: Table, cells: Cells, records: Records, options: ReadOptions, all_given: bool
) -> tuple[Cells, list[str]]:
    """Remove the omissions that stay missing, and report how many are left to score as wrong.

    `all_given` is for scoring a few persons, whose answers cannot show which items were given.
    """
    assert cells.start is not None
    record_wave = records.wave
    codes = {code.casefold() for code in omission_codes(options)}
    omitted = _has_label(cells, codes)
    no_answer = codes | {"", *(code.casefold() for code in split_labels(options.missing))}
    answer = np.flatnonzero(~_has_label(cells, no_answer))
    record = np.repeat(np.arange(len(record_wave)), np.diff(cells.start))
    last_answer = np.full(len(record_wave), -1)
    np.maximum.at(last_answer, record[answer], answer)

    # A blank is no omission if the person was absent, or if nobody in the wave had the item.
    given = np.full((len(records.waves), len(cells.names)), all_given)
    given[record_wave[record[answer]], cells.item[answer]] = True
    given = table.workers.pooled(given, or_)
    blank = cells.symbol == 0
    not_given = blank & (~given[record_wave[record], cells.item] | (last_answer[record] < 0))
    not_reached = omitted & ~not_given & (np.arange(len(record)) > last_answer[record])
    not_reached &= options.not_reached
    dropped = not_given | not_reached
    wrong = omitted & ~dropped
    tallies = [np.count_nonzero(marks) for marks in (wrong, wrong & blank, ~dropped, not_reached)]
    wrongs, blanks, kept, unreached = table.workers.pooled(np.array(tallies))
    if not all_given and blanks > _MOST_BLANK * kept:
        raise table.error(
            f"--omitted blank would score {blanks / kept:.0%} of the cells as wrong, which "
            "suggests that persons were given different items. "
            "Give skipped items a code of their own, and name that in --omitted."
        )
    finding = f"{wrongs:,} omitted answers score in the lowest category"
    if options.not_reached:
        finding += f"; {unreached:,} after a person's last answer stay missing"
    return cells.without(dropped), [f"{finding}."]
