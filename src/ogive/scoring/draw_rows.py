"""The rows of a table of draws, the persons' own columns beside them, and a row for each person."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ogive.arrays import Floats, Ints
from ogive.compute.threads import ALONE, Workers
from ogive.data.design_columns import WEIGHTS, named_columns
from ogive.data.responses import Responses
from ogive.data.shards import anywhere
from ogive.data.tables.persons import earliest
from ogive.model.design import Design
from ogive.results.score_table import cell_persons, in_score_order
from ogive.results.visit_scores import took_place

KEYS = ["person", "group", "dimension", "wave"]
_OF_AXES = r"^(answered|theta|theta_se|change|change_se|scaled(_se|_change|_change_se)?|pv\d+)$"


class DrawRows:
    """A row for each person on each of their group's axes, in the order of the scores."""

    def __init__(self, design: Design, real_time: bool = False) -> None:
        """Under real time, only visits that took place have rows."""
        self.design, self.responses = design, design.responses
        self.real_time = real_time
        pairs = zip(design.group_persons, design.group_axes, strict=True)
        axes = [np.tile(np.arange(own.start, own.stop), len(persons)) for persons, own in pairs]
        kept = took_place(design) if real_time else slice(None)
        self.person = in_score_order(design, cell_persons(design))[kept]
        self.axis = in_score_order(design, axes)[kept]
        self.wave = design.axis_wave[self.axis]
        self._record = design.record_of[self.person, self.wave]

    @cached_property
    def weight(self) -> Floats:
        """Weights that change by wave stand in for those who missed it, who then have none."""
        responses = self.responses
        weight = responses.weight_or_ones[self.person]
        if responses.wave_factor is None:
            return np.asarray(weight)
        factor = responses.wave_factor * (np.diff(responses.start) > 0)
        return np.asarray(weight * np.append(factor, 0.0)[self._record])

    def of_waves(self, column: pl.Series) -> pl.Series:
        """From a value for each record. It is blank in a missed wave."""
        return column.gather(pl.Series(self._record).replace(-1, None))

    def of_persons(self, column: pl.Series) -> pl.Series:
        """From a value for each record: each person's first one."""
        return first_values(self.responses, column, self.person)

    def design_columns(
        self, options: Mapping[str, Any], workers: Workers = ALONE
    ) -> list[pl.Series]:
        """As the data gave them. Only weights can change by wave."""
        frame = self.responses.design_columns
        weights = {c for o in WEIGHTS for c in named_columns(frame.columns, o, options.get(o))}
        person = self.responses.record_person

        def changes(column: pl.Series) -> bool:
            first = first_values(self.responses, column, person)
            return anywhere(workers, (column != first).any())

        return [
            self.of_waves(own) if own.name in weights and changes(own) else self.of_persons(own)
            for own in frame
        ]


def first_values(responses: Responses, column: pl.Series, persons: Ints) -> pl.Series:
    """From a value for each record, these persons' first ones that are not blank."""
    person, wave = responses.record_person, responses.record_wave
    return column.gather(earliest(person, wave, column.is_null().to_numpy())[persons])


def with_columns_before_draws(table: pl.DataFrame, columns: list[pl.Series]) -> pl.DataFrame:
    """A column whose name the table has already gets an underscore."""
    own = {c.name + "_" * (c.name in table): c for c in columns}
    draws = r"^pv\d+$"
    return table.drop(draws).with_columns(**own).hstack(table.select(draws))


def row_per_person(table: pl.DataFrame) -> pl.DataFrame:
    """What belongs to a scale or wave gets a column for each, as in pv1_reading_2."""
    roles = [key for key in KEYS[2:] if table[key].n_unique() > 1]
    empty = [
        key
        for key in KEYS[1:]
        if key not in roles and (key != "group" or table[key].is_null().all())
    ]
    table = table.drop(empty)
    if not roles:
        return table
    of_axes = table.select(pl.col(_OF_AXES)).columns
    others = [name for name in table.columns if name not in {"person", *roles, *of_axes}]
    by_scale = table.group_by("person", *{"wave"}.intersection(roles)).agg(
        pl.col(others).n_unique()
    )
    of_axes += [name for name in others if (by_scale[name] > 1).any()]
    others = [name for name in others if name not in of_axes]
    counts = table.group_by("person").agg(pl.col(others).n_unique())
    of_waves = [name for name in others if (counts[name] > 1).any()]
    wide = table.drop(*roles, *of_axes, *of_waves).unique("person", maintain_order=True)
    for names, keys in ((of_waves, ["wave"]), (of_axes, roles)):
        for labels, rows in table.group_by(keys, maintain_order=True) if names else ():
            suffix = "".join(f"_{label}" for label in labels)
            own = rows.unique("person").select(
                "person", *(pl.col(n).alias(n + suffix) for n in names)
            )
            wide = wide.join(own, "person", "left", maintain_order="left")
    return wide
