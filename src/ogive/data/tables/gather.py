"""Bring each record's cells together, with each item at most once."""

from dataclasses import replace

import numpy as np
import polars as pl

from ogive.arrays import Flags
from ogive.compute.jit import kernel
from ogive.data.coding.cells import Bytes, Cells, Starts, spans
from ogive.data.shards import occurrences
from ogive.data.tables.factorise import Codes
from ogive.data.tables.records import Records
from ogive.data.tables.table import Table
from ogive.findings import Finding

_NO_CONFLICT = -1


@kernel
def _sort_by_record(
    record: Codes, item: Codes, symbol: Bytes, start: Starts, new_item: Codes, new_symbol: Bytes
) -> None:
    """A counting sort. `start` comes as zeros, with one to spare at its end."""
    for at in range(len(record)):
        start[record[at] + 2] += 1
    for at in range(2, len(start)):
        start[at] += start[at - 1]
    for at in range(len(record)):
        place = start[record[at] + 1]
        new_item[place], new_symbol[place] = item[at], symbol[at]
        start[record[at] + 1] = place + 1


@kernel
def _mark_repeats(
    start: Starts, item: Codes, symbol: Bytes, latest: Starts, repeat: Flags
) -> tuple[int, int]:
    """Mark the cells that add nothing; stop at two different answers and return their places."""
    for record in range(len(start) - 1):
        first = start[record]
        for at in range(np.uint64(first), np.uint64(start[record + 1])):
            which = np.uint32(item[at])
            earlier = latest[which]
            if earlier < first:
                latest[which] = at
            elif symbol[earlier] == 0:
                repeat[earlier] = True
                latest[which] = at
            elif symbol[at] == 0 or symbol[at] == symbol[earlier]:
                repeat[at] = True
            else:
                return int(earlier), int(np.int64(at))
    return _NO_CONFLICT, _NO_CONFLICT


def gather_records(table: Table, cells: Cells, records: Records) -> tuple[Cells, list[Finding]]:
    """Turn cells by row into cells by record. Equal repeats count once; others are refused."""
    repeats, first_repeat, joined, first_joined = 0, "", 0, ""
    if cells.start is not None and (joined := table.frame.height - len(records.person)):
        later = records.first_row[records.of_row] != np.arange(table.frame.height)
        first_joined = table.place(int(np.argmax(later)))
    if cells.start is None or joined:
        cells, repeats, first_repeat = _by_record(table, cells, records)
    repeats, first = occurrences(table.workers, repeats, first_repeat)
    if repeats:
        text = f"{repeats:,} answers repeat an earlier row's and count once (first at {first})."
        return cells, [Finding.warning("repeated_rows", text)]
    joined, first = occurrences(table.workers, joined, first_joined)
    if joined:
        text = (
            f"{joined:,} rows were joined to an earlier row of the same person (first at {first})."
        )
        return cells, [Finding.warning("joined_rows", text)]
    return cells, []


def _by_record(table: Table, cells: Cells, records: Records) -> tuple[Cells, int, str]:
    """Return the cells by record, how many answers repeat, and where the first does."""
    count, by_row, item, symbol = len(records.person), cells.start, cells.item, cells.symbol
    record = records.of_row if by_row is None else np.repeat(records.of_row, np.diff(by_row))
    if pl.Series(records.of_row).is_sorted():
        start = np.append(records.first_row, table.frame.height).astype(np.int64)
        start = start if by_row is None else by_row[start]
    else:
        start, item, symbol = np.zeros(count + 2, np.int64), *map(np.empty_like, (item, symbol))
        _sort_by_record(record, cells.item, cells.symbol, start, item, symbol)
        start = start[:-1]

    def row_of(cell: int) -> int:
        own = np.searchsorted(start, cell, "right") - 1
        cell = int(np.flatnonzero(record == own)[cell - start[own]])
        return cell if by_row is None else int(np.searchsorted(by_row, cell, "right")) - 1

    repeat = np.zeros(len(item), np.bool_)

    def mark(span: slice) -> tuple[int, int]:
        latest = np.full(len(cells.names), -1)
        return _mark_repeats(start[span.start : span.stop + 1], item, symbol, latest, repeat)

    for earlier, later in table.workers.map(mark, spans(count, len(item))):
        if later != _NO_CONFLICT:
            alphabet = cells.alphabets[item[later]]
            raise table.error(
                f"{_who(records, row_of(later))} answers {cells.names[item[later]]} with "
                f"{alphabet[symbol[later]]} here, but with {alphabet[symbol[earlier]]} at "
                f"{table.place(row_of(earlier))}. "
                + (
                    "Both are by one rater. "
                    if records.are_ratings
                    else "If they come from different raters, name their column with --rater. "
                )
                + "If they are different "
                "occasions, name the occasions' column with --wave, or a wave per file with "
                "--waves. If ids restart in each group, name both columns, as in "
                "--person group,id; if in each file, leave them out with --ignore. Otherwise "
                "delete one of the rows.",
                row_of(later),
            )
    cells = replace(cells, start=start, item=item, symbol=symbol)
    if not repeat.any():
        return cells, 0, ""
    equal = np.flatnonzero(repeat & (symbol != 0))
    first = table.place(row_of(int(equal[0]))) if len(equal) else ""
    return cells.without(repeat), len(equal), first


def _who(records: Records, row: int) -> str:
    record = records.of_row[row]
    wave = records.waves[int(records.wave[record])]
    when = "" if wave is None else f" in wave {wave}"
    return f"person {records.persons.labels[int(records.person[record])]}{when}"
