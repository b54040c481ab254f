"""`ogive.export_items` and `ogive.import_items`."""

import os
from pathlib import Path
from typing import Any

from ogive.compute.forks import refuse_dead_threads
from ogive.data.tables.frames import is_pandas, like_input
from ogive.data.tables.sources import load_side_table, rows_by_item
from ogive.data.tables.table import Table
from ogive.errors import InputError
from ogive.linking.exchange import bilog, mirt
from ogive.linking.exchange.parameters import ORDER, Row, frame_of, from_item_table, to_item_table
from ogive.linking.item_curves import without_effect

_CONVENTIONS = ("mirt", "bilog", "parscale")


def _is_mirt(convention: str) -> bool:
    if convention.lower() not in _CONVENTIONS:
        raise InputError(f"No convention is called {convention}. Use {', '.join(_CONVENTIONS)}.")
    return convention.lower() == "mirt"


def _rows(table: Table) -> list[Row]:
    return [Row(table, position, cells) for position, cells in rows_by_item(table).values()]


def export_items(items: Any, to: str) -> Any:
    """Write item parameters as `to` (mirt, bilog or parscale) has them.

    `items` is a fit, a folder of results or an item table. Items set aside are left out. An item
    with a repeat effect is written as the nearest curve without one, which one sitting shows.
    """
    convention = mirt if _is_mirt(to) else bilog
    if isinstance(items, str | os.PathLike) and Path(items).expanduser().is_dir():
        items = Path(items) / "items.csv"
    elif hasattr(items, "loglik"):
        items = items.items
    table = load_side_table(items, "item table")
    found = [item for row in _rows(table) if (item := from_item_table(row))]
    if not found:
        raise table.error("no item has a b or b1. Give a fit's folder or its items.csv.")
    scales = list(dict.fromkeys(s for item in found for s in (item.scale or "", *item.further)))
    rows = [convention.write(without_effect(item), scales) for item in found]
    return like_input(frame_of(rows, convention.ORDER), is_pandas(items))


def import_items(source: Any, convention: str, *, logistic: bool = False) -> Any:
    """Turn another program's parameters into an item table that fixes them.

    Pass `logistic` for BILOG or PARSCALE values that were estimated with D = 1.
    """
    refuse_dead_threads()
    from_mirt = _is_mirt(convention)
    if from_mirt and logistic:
        raise InputError("--logistic is for bilog and parscale: mirt has no 1.7. Leave it out.")
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".par":
        table = bilog.read_par_file(Path(source).expanduser())
    else:
        table = load_side_table(source, "table of parameters")
    constant = 1.0 if logistic else bilog.D
    found = mirt.read(_rows(table)) if from_mirt else bilog.read(_rows(table), constant)
    if not found:
        raise table.error("it lists no items. Give a row per item.")
    frame = frame_of([to_item_table(item) for item in found], ORDER)
    return like_input(frame, is_pandas(source))
