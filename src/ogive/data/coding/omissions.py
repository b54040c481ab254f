"""Tell items that a person skipped, which score as wrong, from those not reached or not given."""

from collections.abc import Sequence

import numpy as np

from ogive.arrays import Flags
from ogive.compute.jit import kernel
from ogive.compute.statistics import count_true
from ogive.data.coding.cells import Bytes, Cells, Starts, count_symbols
from ogive.data.coding.missing_codes import MissingCodes
from ogive.data.coding.schemes import OMITTED, Coding
from ogive.data.labels import split_labels
from ogive.data.options import ReadOptions
from ogive.data.shards import marked_anywhere
from ogive.data.tables.factorise import Codes
from ogive.data.tables.records import Records
from ogive.data.tables.table import Table
from ogive.errors import InputError
from ogive.findings import Finding

_ANSWER, _OMITTED, _MISSING = range(3)
_NOT_GIVEN, _NOT_REACHED = 1, 2
_MOST_BLANK = 0.4  # of the cells; beyond it, blanks are a design and not omissions


def omission_codes(options: ReadOptions) -> tuple[str, ...]:
    """Return the labels of --omitted, in which the word blank stands for the empty label."""
    codes = tuple(
        "" if code.casefold() == "blank" else code for code in split_labels(options.omitted)
    )
    if options.not_reached and not codes:
        raise InputError("--not-reached needs --omitted, to say what a skipped item looks like.")
    if both := set(codes) & set(MissingCodes.parse(options.missing).bare):
        raise InputError(f"{both.pop()} is in both --missing and --omitted. List it in one.")
    return codes


def _kinds(cells: Cells, codings: Sequence[Coding], options: ReadOptions) -> Bytes:
    """Say what each symbol of each item is: (items, symbols)."""
    omitted = {"": _MISSING} | {code.casefold(): _OMITTED for code in omission_codes(options)}
    keys = [(id(a), coding.missing) for a, coding in zip(cells.alphabets, codings, strict=True)]
    rows = {}
    for key, alphabet in dict(zip(keys, cells.alphabets, strict=True)).items():
        kind = omitted | {code.casefold(): _MISSING for code in key[1]}
        padded = (*alphabet, *[""] * cells.width)[: cells.width]
        rows[key] = [kind.get(label.casefold(), _ANSWER) for label in padded]
    return np.array([rows[key] for key in keys], np.uint8)


@kernel
def _find_answers(
    start: Starts, item: Codes, symbol: Bytes, wave: Codes, kind: Bytes, given: Flags, last: Starts
) -> None:
    """Mark the items that each wave answered, and find each record's last answer."""
    for record in range(len(wave)):
        for at in range(start[record], start[record + 1]):
            if kind[item[at], symbol[at]] == _ANSWER:
                given[wave[record], item[at]], last[record] = True, at


@kernel
def _mark_unseen(
    start: Starts,
    item: Codes,
    symbol: Bytes,
    wave: Codes,
    kind: Bytes,
    given: Flags,
    last: Starts,
    not_reached: bool,
    unseen: Bytes,
) -> None:
    """Write why a cell stays missing, where it does."""
    for record in range(len(wave)):
        for at in range(start[record], start[record + 1]):
            # A blank is no omission if the person was absent, or nobody in the wave had the item.
            if symbol[at] == 0 and (last[record] < 0 or not given[wave[record], item[at]]):
                unseen[at] = _NOT_GIVEN
            elif not_reached and at > last[record] and kind[item[at], symbol[at]] == _OMITTED:
                unseen[at] = _NOT_REACHED


def drop_unseen(
    table: Table,
    cells: Cells,
    codings: Sequence[Coding],
    records: Records,
    options: ReadOptions,
    all_given: bool,
) -> tuple[Cells, list[Finding]]:
    """Remove the omissions that stay missing, and report how many are left to score as wrong.

    `all_given` is for scoring a few persons, whose answers cannot show which items were given.
    """
    assert cells.start is not None
    kind, workers = _kinds(cells, codings, options), table.workers
    arrays = cells.start, cells.item, cells.symbol, records.wave, kind
    given = np.full((len(records.waves), len(cells.names)), all_given)
    last, unseen = np.full(len(records.wave), -1), np.zeros(len(cells.item), np.uint8)
    _find_answers(*arrays, given, last)
    _mark_unseen(*arrays, marked_anywhere(workers, given), last, bool(options.not_reached), unseen)
    cells = cells.without(unseen > 0)
    counts = count_symbols(cells.item, cells.symbol, (len(codings), cells.width), workers)
    wrongs = counts * (kind == _OMITTED)
    blanks, kept = wrongs[:, 0].sum(), counts.sum()
    if not all_given and blanks > _MOST_BLANK * kept:
        raise table.error(
            f"--omitted blank would score {blanks / kept:.0%} of the cells as wrong, which "
            "suggests that persons were given different items. "
            "Give skipped items a code of their own, and name that in --omitted."
        )
    finding = f"{wrongs.sum():,} omitted answers score in the lowest category"
    if any(coding.nominal for coding in codings):
        finding += f", or as the option '{OMITTED}' of a nominal item"
    if options.not_reached:
        unreached = count_true(workers, unseen == _NOT_REACHED)
        finding += f"; {unreached:,} after a person's last answer stay missing"
    return cells, [Finding.note("omissions", f"{finding}.")]
