"""items.csv"""

import numpy as np
import polars as pl

from ogive.data.labels import join_labels
from ogive.estimation.estimates import Estimates
from ogive.model.answer_scales import answer_scales
from ogive.model.design import Design
from ogive.model.item_values import ItemValues
from ogive.results.columns import with_error


def item_table(design: Design, estimates: Estimates) -> pl.DataFrame:
    items, scales = design.responses.items, design.responses.dimensions

    def text(name: str, cells: list[str]) -> pl.Series:
        return pl.Series(name, [cell or None for cell in cells], pl.String)

    columns = [
        text("item", [item.name for item in items]),
        text("model", [model.name for model in design.models]),
        text("dimension", ["+".join(scales[d] or "" for d in item.dimensions) for item in items]),
        text("categories", [join_labels(item.categories) for item in items]),
        pl.Series("n", design.answered),
    ]
    values = _by_column(estimates.items, design)
    errors = _by_column(item_se, design) if (item_se := estimates.item_se) else {}
    for name in values:
        columns += with_error(name, values[name], errors.get(name))
    lists = {"answer_scale": answer_scales(items), "key": [item.key for item in items],
             "missing": [item.missing for item in items]}  # fmt: skip
    columns += [text(name, list(map(join_labels, own))) for name, own in lists.items() if any(own)]
    if any(item.cluster for item in items):
        columns.append(text("cluster", [item.cluster or "" for item in items]))
    remarks = {number: note.text for number, note in estimates.item_notes.items()}
    if any(item.release for item in items):
        columns.append(text("released_by", [i.release.by if i.release else "" for i in items]))
    notes = (
        (item.note, design.set_aside_note(number), remarks.get(number, ""))
        for number, item in enumerate(items)
    )
    return pl.DataFrame([*columns, text("note", ["; ".join(filter(None, each)) for each in notes])])


def _by_column(values: ItemValues, design: Design) -> dict[str, np.ndarray]:
    binary = design.categories <= 2
    columns = {"a": values.a, "b": np.where(binary, values.b[:, 0], np.nan), "c": values.c}
    for step in range(0 if binary.all() else values.b.shape[1]):
        columns[f"b{step + 1}"] = np.where(binary, np.nan, values.b[:, step])
    return columns | dict(values.extras)
