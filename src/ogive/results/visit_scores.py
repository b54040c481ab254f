"""scores.csv under real time: the visits that took place, and each person's level and slope."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ogive.arrays import Flags, Floats, Ints
from ogive.estimation.estimates import GroupEstimates
from ogive.model.design import Design
from ogive.results.columns import numbers
from ogive.results.score_table import in_score_order, score_keys, score_table

_CHANGES = ("change", "change_se", "p_rose", "p_fell")


def took_place(design: Design) -> Flags:
    """For each row in the order of the scores: the person has that visit, at a known time."""
    own = []
    for group, (persons, axes) in enumerate(
        zip(design.group_persons, design.group_axes, strict=True)
    ):
        recorded = design.record_of[persons][:, design.axis_wave[axes]] >= 0
        visits = design.visits(group)
        own.append(recorded & visits.took_place[:, visits.wave] if visits else recorded)
    return in_score_order(design, own)


def changes_at_visits(design: Design, table: pl.DataFrame) -> pl.DataFrame:
    """Of any columns of the scores, the rows of the visits that took place.

    A person who missed the first wave has no time there, and so no change since then.
    """
    kept, keys = pl.Series("kept", took_place(design)), score_keys(design)
    began = pl.DataFrame([*keys, kept]).select(pl.col("kept").first().over("person", "dimension"))
    changes = (pl.when(began["kept"]).then(name).alias(name) for name in _CHANGES if name in table)
    return table.with_columns(changes).filter(kept)


def at_visits(design: Design, table: pl.DataFrame, terms: Sequence[Floats] = ()) -> pl.DataFrame:
    """`terms` has the result of person_terms for each group that has axes."""
    every = [design.visits(group) for group in range(len(design.group_axes))]
    table = changes_at_visits(design, table)
    if not design.regressors:
        return table
    kept = took_place(design)

    def column(name: str, by_group: Sequence[Floats]) -> pl.Series:
        values = iter(by_group)
        whole = in_score_order(design, [next(values) if v else np.zeros(0) for v in every])
        return numbers(name, whole[kept])

    groups, start = [visits for visits in every if visits], design.regressors.coding.start or 0.0
    times = [(start + own.span * own.times[:, own.wave]) for own in groups]
    table = table.clone().insert_column(4, column("time", times).round_sig_figs(13).round(10))
    for at, name in enumerate(("level", "level_se", "slope", "slope_se") if terms else ()):
        values = [own[at][:, visits.scale] for own, visits in zip(terms, groups, strict=True)]
        table = table.with_columns(column(name, values))
    return table


def fitted_visits(
    design: Design, groups: Sequence[GroupEstimates], answered: Sequence[Ints]
) -> pl.DataFrame:
    """The scores of a fit's own persons."""
    terms = [group.visits.persons for group in groups if group.visits]
    return at_visits(design, score_table(design, groups, answered), terms)
