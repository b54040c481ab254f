"""--limits: how many items of each kind a form may have, by the columns of an item table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ogive.arrays import Floats, Ints
from ogive.data.coding.item_table import rows_for
from ogive.data.labels import answer_label, is_number, split_option
from ogive.data.responses import Item
from ogive.data.tables.sources import rows_by_item
from ogive.data.tables.table import Table
from ogive.errors import InputError, listing
from ogive.findings import Finding

_NUMBER = r"\s*(\d+(?:\.\d+)?)?\s*"
_LIMIT = re.compile(rf"(?:sum\((.+)\)|(.+?)(?:=(.+))?):{_NUMBER}(?:(\.\.){_NUMBER})?")


@dataclass(frozen=True, eq=False)
class Limit:
    name: str
    items: Ints
    amounts: Floats  # what each adds to the total
    low: float
    high: float


class Content:
    """The items' cells in some item tables, of which a later one's column replaces an earlier's."""

    def __init__(self, items: Sequence[Item], tables: Sequence[Table]) -> None:
        self._items, self._columns = items, dict[str, list[str]]()
        self.findings: list[Finding] = []
        for table in tables:
            rows = rows_by_item(table)
            row_of = rows_for(table, rows, [name for i in items for name in (i.name, i.source)])
            if not row_of:
                raise table.error(
                    f"none of its items is among {listing(i.source for i in items)}. "
                    "Spell the names the same way in both."
                )
            own = [rows.get(row_of.get(i.name) or row_of.get(i.source, ""), (0, {})) for i in items]
            if unlisted := [
                i.source for i, (_, cells) in zip(items, own, strict=True) if not cells
            ]:
                text = (
                    f"{table.name} has no row for {listing(unlisted)}, so limits on its columns "
                    "do not count them. Add them, or --exclude them."
                )
                self.findings.append(Finding.warning("unlisted_items", text, unlisted))
            for heading in table.folded:
                self._columns[heading] = [cells.get(heading, "") for _, cells in own]

    def limits(self, stated: object) -> Iterator[Limit]:
        for text in split_option(stated):
            if not (parts := _LIMIT.fullmatch(text)) or not (parts[4] or parts[6]):
                raise InputError(
                    f"--limits cannot use '{text}'. Write topic=algebra:3..5 for the items with "
                    "one value, passage:..2 for those with each, or sum(minutes):..30."
                )
            summed, column, value, least, dots, most = parts.groups()
            low, high = float(least or 0), float((most or "inf") if dots else least)
            if low > high:
                raise InputError(f"--limits {text} runs backwards. Put the least first.")
            column = (summed or column).strip()
            if (cells := self._columns.get(column.casefold())) is None:
                raise InputError(
                    f"--limits {text}: the items have no column {column}. Give a table with the "
                    f"columns item and {column} in --item-table."
                )
            if summed:
                pairs = zip(self._items, cells, strict=True)
                if lacking := [item.name for item, cell in pairs if not is_number(cell)]:
                    raise InputError(
                        f"--limits {text}: {column} is no number for {listing(lacking)}. "
                        "Fill it in, or --exclude them."
                    )
                yield Limit(
                    f"sum({column})", np.arange(len(cells)), np.array(cells, float), low, high
                )
                continue
            members: dict[str, list[int]] = {}
            for at, label in enumerate(map(answer_label, cells)):
                members.setdefault(label, []).append(at)
            labels = [label for label in members if label]
            kept = [
                k for k in labels if not value or k.casefold() == answer_label(value).casefold()
            ]
            if not kept:
                raise InputError(
                    f"--limits {text} matches none of the items on offer, whose {column} is "
                    f"{listing(labels) or 'empty'}. Correct it, or leave it out."
                )
            for same in [kept] if value else [[label] for label in kept]:
                own = np.concatenate([members[label] for label in same])
                if len(own) < low:
                    raise InputError(
                        f"--limits {text} asks for more than the {len(own)} on offer with "
                        f"{column}={same[0]}. Lower it."
                    )
                yield Limit(f"{column}={same[0]}", own, np.ones(len(own)), low, high)


def matrix_of(limits: Sequence[Limit], count: int) -> csr_array:
    """(limits, items)"""
    starts = np.cumsum([0, *(len(limit.items) for limit in limits)])
    amounts = np.concatenate([limit.amounts for limit in limits])
    items = np.concatenate([limit.items for limit in limits])
    return csr_array((amounts, items, starts), (len(limits), count))
