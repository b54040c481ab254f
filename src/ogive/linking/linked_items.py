"""Item tables on the first calibration's scale."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from ogive.data.responses import REPEAT_SD
from ogive.errors import listing
from ogive.findings import Finding
from ogive.linking.chain import LinkChain
from ogive.linking.exchange.parameters import ORDER, frame_of, to_item_table
from ogive.linking.item_curves import moved, moved_further
from ogive.linking.sources import Source


def item_tables(
    sources: Sequence[Source], chains: Sequence[LinkChain]
) -> tuple[dict[str, pl.DataFrame], list[Finding]]:
    """Every distinct item once, with notes. An anchor keeps its first calibration's values.

    Another item whose name is taken becomes item@calibration. Data do not know it by that name, so
    its calibration also gets a table of its own.
    """
    rows: dict[str, dict[str, Any]] = {}
    tables, notes = {}, []
    for number, source in enumerate(sources, start=1):
        own, renamed = [], []
        places = [
            (chain, chain.sources.index(source)) for chain in chains if source in chain.sources
        ]
        lines = {chain.scale: chain.constants[at] for chain, at in places}
        for chain, at in places:
            repeated = chain.repeated(at)
            for name, item in source.on(chain.scale).items():
                own.append(to_item_table(moved_further(moved(item, chain.constants[at]), lines)))
                own[-1]["note"] = f"from {source.name}"
                if name in repeated:
                    continue
                renamed += [name] if name in rows else []
                while name in rows or (name != item.item and name in source.items):
                    name += f"@{source.name}"
                rows[name] = own[-1] | {"item": name}
        if renamed:
            tables[f"items_{number}"] = _frame(own)
            notes.append(
                Finding.note(
                    "renamed_items",
                    f"{listing(renamed)} of {source.name} are no anchors, but are named like "
                    f"earlier items. The table items lists them as {renamed[0]}@{source.name} and "
                    f"so on. As an item table for the data of {source.name}, use items_{number}.",
                    renamed,
                )
            )
    return {"items": _frame(rows.values())} | tables, notes


def _frame(rows: Iterable[dict[str, Any]]) -> pl.DataFrame:
    return frame_of(list(rows), (*ORDER, "a#", REPEAT_SD, "note"))
