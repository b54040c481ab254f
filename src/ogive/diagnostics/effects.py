"""Growth and treatment effects: the changes in growth.csv and contrasts.csv, as sums of means."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from ogive.arrays import Flags, Floats, Ints
from ogive.diagnostics.remarks import NotApplicable
from ogive.estimation.estimates import Estimates
from ogive.results.columns import axis_labels
from ogive.results.fitted_model import Analysis
from ogive.results.regression_tables import population_tables
from ogive.results.wording import span_name

KEYS = ("group", "other_group", "dimension", "from_wave", "to_wave")


@dataclass(frozen=True, eq=False)
class EffectValues:
    """Of each effect, under one set of assumptions. NaN stands for 'no value'."""

    estimate: Floats
    error: Floats
    refitted: bool = False


@dataclass(frozen=True, eq=False)
class Effects:
    keys: pl.DataFrame  # `other_group` is empty for growth; real time adds the two times
    weights: csr_array  # (effects, axes)
    axes: Ints  # (effects, 4) those of the group's two waves, and then the other group's
    scale: Ints
    unit: Floats  # the reference's first SD on that scale
    is_headline: Flags  # it runs from the first wave to the last
    degrees: Floats  # of freedom of its interval, or NaN if it rests on a single cluster

    @property
    def is_contrast(self) -> Flags:
        return np.asarray(self.keys["other_group"].is_not_null())

    def where(self, kept: Flags) -> Self:
        arrays = {name: own[kept] for name, own in vars(self).items() if name != "keys"}
        return replace(self, keys=self.keys.filter(kept), **arrays)

    def under(self, estimates: Estimates, refitted: bool = False) -> EffectValues:
        """The estimates must have the same axes."""
        mean = np.concatenate([group.mean for group in estimates.groups])
        if estimates.covariance is None:
            return EffectValues(self.weights @ mean, np.full(len(self.axes), np.nan), refitted)
        kinds = [
            k for own in estimates.groups for k, count in own.rows.items() for _ in range(count)
        ]
        rows = np.flatnonzero(np.array(kinds) == "mean")[self.axes]
        covariance, signs = estimates.covariance.groups, _signs(self.is_contrast)
        among = covariance[rows[:, :, None], rows[:, None]]
        variance = np.einsum("ei,eij,ej->e", signs, among, signs).clip(0)
        error = np.where(np.isnan(self.degrees), np.nan, np.sqrt(variance))
        return EffectValues(self.weights @ mean, error, refitted)


def _signs(is_contrast: Flags) -> Floats:
    return np.where(is_contrast[:, None], [-1.0, 1.0, 1.0, -1.0], [-1.0, 1.0, 0.0, 0.0])


def effects_of(analysis: Analysis) -> Effects:
    design, estimates = analysis.design, analysis.estimates
    if len(design.responses.waves) == 1:
        raise NotApplicable("There is one wave.")
    tables = population_tables(design, estimates, analysis.identification)
    shown = tables.growth().with_columns(other_group=pl.when(False).then("group"))
    if shown.is_empty():
        raise NotApplicable("No group has an estimate of growth.")
    if len(estimates.groups) > 1:
        shown = pl.concat([shown, tables.contrasts().filter(contrast="change")], how="diagonal")
    keys = shown.select(*KEYS, "^(from|to)_time$")
    labels = zip(*axis_labels(design, np.arange(len(design.axis_group))), strict=True)
    axis = {label: at for at, label in enumerate(labels)}
    ends = np.zeros((len(keys), 4), int)
    for row, (group, other, scale, *waves) in enumerate(keys.select(KEYS).rows()):
        both = group, group if other is None else other
        ends[row] = [axis[own, scale, wave] for own in both for wave in waves]
    signs, effect = _signs(keys["other_group"].is_not_null().to_numpy()), np.arange(len(keys))
    weights = csr_array((signs.ravel(), (effect.repeat(4), ends.ravel())), (len(keys), len(axis)))
    span = pl.col("span") == pl.col("span").max().over(KEYS[:3])
    is_headline = keys.with_columns(span=ends[:, 1] - ends[:, 0]).select(span)["span"].to_numpy()
    scale = design.axis_dimension[ends[:, 0]]
    unit = np.sqrt(np.fmax(tables.yardstick(scale).values, 1e-9))
    degrees = shown["df"].to_numpy() if "df" in shown else np.full(len(keys), np.inf)
    effects = Effects(keys, weights, ends, scale, unit, is_headline, degrees)
    return effects.where(~(design.specific_axes[ends[:, 0]] & (analysis.options.method == "ml")))


def effect_name(keys: Mapping[str, Any], group_column: object) -> str:
    """Such as 'growth on reading for arm = 1 from wave 1 to wave 3'."""
    column = str(group_column or "group")
    prefix = "group" if column.casefold() == "group" else f"{column} ="
    subject = "growth" if keys["other_group"] is None else "the difference in growth"
    scale = "" if keys["dimension"] is None else f" on {keys['dimension']}"
    whose = "" if keys["group"] is None else f" for {prefix} {keys['group']}"
    if keys["other_group"] is not None:
        whose = f" between {prefix} {keys['group']} and {prefix} {keys['other_group']}"
    return f"{subject}{scale}{whose} {span_name(keys)}"
