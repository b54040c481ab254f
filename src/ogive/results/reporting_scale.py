"""A reporting scale, scaled = origin + unit × θ, and the cut scores that are stated on it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from ogive.arrays import Flags, Floats
from ogive.data.coding.item_table import SCALE_COLUMNS
from ogive.data.labels import is_number, label_text
from ogive.data.numbers import cut_scores, mean_and_sd
from ogive.data.tables.sources import load_side_table, rows_by_item
from ogive.errors import InputError, listing
from ogive.findings import Finding
from ogive.results.calibration import Calibration
from ogive.results.fitted_model import FittedModel
from ogive.results.lazy_tables import LazyTables

Constants = Mapping[str | None, tuple[float, float]]  # by dimension, the origin and the unit

# By table, the columns that are places on θ and those that are distances. Errors follow them.
_IN_THETA = {
    "scores": (("theta", "theta_low", "theta_high", "level"), ("change", "slope")),
    "population": (("mean",), ("sd", "mean_linking_error", "sd_linking_error")),
    "growth": ((), ("change", "linking_error", "low", "high")),
    "contrasts": ((), ("difference", "low", "high")),
    "regression": ((), ("coefficient",)),
    "item_regression": ((), ("coefficient", "low", "high")),
    "item_variance": ((), ("total_sd", "residual_sd", "low", "high")),
    "item_predictions": (("difficulty", "predicted", "low", "high"), ("residual",)),
    "paths": (("mean", "low", "high"), ()),
    "unit_scores": ((), ("effect", "change")),
    "percentiles": (("theta", "low", "high"), ()),
    "sum_scores": (("theta",), ()),
}
CUT_TABLES = ("proficiency", "percentiles", "classification")
CONSTANT_COLUMNS = f"^({'|'.join(SCALE_COLUMNS)})[0-9]*$"
# SDs from every population. Cuts in θ lie 5 SDs below a scale of 50 and 10, or 500 and 100.
_FAR, ALL_FAR = 6.0, 4.5
_SMALL_CHANGE, _LARGE_CHANGE = 0.1, 3.0  # in SDs


def scaled_name(column: str) -> str:
    return "scaled" + f"_{column}".removeprefix("_theta")


def constants_of(known: Calibration) -> Constants:
    return dict(zip(known.dimensions, known.reporting, strict=False))


def _by_row(table: pl.DataFrame, constants: Constants) -> tuple[pl.Expr, pl.Expr]:
    """Each row's origin and unit. An item on several scales has those of its first."""
    if len(pairs := set(constants.values())) == 1:
        origin, unit = pairs.pop()
        return pl.lit(origin), pl.lit(unit)
    return _of_scales(table["dimension"].str.split("+").list.first(), constants)


def _of_scales(scale: pl.Series, constants: Constants) -> tuple[pl.Expr, pl.Expr]:
    origins, units = (
        scale.replace_strict(list(constants), own, default=None, return_dtype=pl.Float64)
        for own in zip(*constants.values(), strict=True)
    )
    return pl.lit(origins), pl.lit(units)


def in_scale_units(table: pl.DataFrame, columns: Sequence[str], known: Calibration) -> pl.DataFrame:
    """With these places on θ turned into the scale's, under the names that they have."""
    if not known.reporting:
        return table
    origin, unit = _by_row(table, constants_of(known))
    return table.with_columns(pl.col(columns) * unit + origin)


def with_scaled(name: str, table: pl.DataFrame, constants: Constants) -> pl.DataFrame:
    """The table of that name with its `scaled` columns or, for the items, with the constants."""
    if not constants or name not in {"items", *_IN_THETA}:
        return table
    if name == "items":
        return _with_constants(table, constants)
    origin, unit = _by_row(table, constants)
    (places, distances), added = _IN_THETA[name], {}
    for column in table.select(pl.col(pl.Float64)).columns:
        if column.removesuffix("_se") in (*places, *distances):
            added[scaled_name(column)] = pl.col(column) * unit + origin * (column in places)
    for column in map(scaled_name, distances * name.endswith("regression")):
        added[column] += origin * (pl.col("term") == "Intercept")
    return table.with_columns(**added)


def _columns_of(term: int) -> list[str]:
    """For an item's first scale, from 0, or a further one, numbered as its loadings are."""
    return [name + str(term + 1) * (term > 0) for name in SCALE_COLUMNS]


def _with_constants(items: pl.DataFrame, constants: Constants) -> pl.DataFrame:
    """A row has those of its first scale, and of any other that is no row's first."""
    added = dict(zip(SCALE_COLUMNS, _by_row(items, constants), strict=True))
    if len(constants) > 1:
        scales = items["dimension"].str.split("+").list
        rest = {name: own for name, own in constants.items() if name not in scales.first()}
        for term in range(1, max(scales.len())):
            if (further := scales.get(term, null_on_oob=True)).is_in(list(rest)).any():
                added |= zip(_columns_of(term), _of_scales(further, rest), strict=True)
    return items.with_columns(**added).select(pl.exclude("note"), "^note$")


def as_reported(table: pl.DataFrame) -> pl.DataFrame:
    """For a reader: each scaled column in place of that in θ, and no constants."""
    scaled = {scaled_name(name): name for name in table.columns if scaled_name(name) in table}
    shown = (scaled_name(name) if name in scaled.values() else name for name in table.columns)
    return table.select(list(dict.fromkeys(shown))).drop(CONSTANT_COLUMNS)


def for_plots(table: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """A table of means whose columns hold any scaled values, and the label of their axis."""
    scaled = {name: scaled_name(name) for name in table.columns if scaled_name(name) in table}
    return table.with_columns(**scaled), "Mean score" if scaled else "Mean θ"


def carried_constants(item_table: Any) -> Constants:
    """Those of an item table's rows that fix a threshold, and so hold θ's origin in place."""
    if item_table is None:
        return {}
    table, found = load_side_table(item_table, "item table"), dict[Any, tuple[float, float]]()
    for row, cells in rows_by_item(table).values():
        if not any(is_number(cells.get(name, "")) for name in ("b", "b1")):
            continue
        for term, scale in enumerate(cells.get("dimension", "").split("+")):
            (one, other), name = _columns_of(term), scale.strip() or None
            if not any(pair := (cells.get(one, ""), cells.get(other, ""))):
                continue
            if not all(map(is_number, pair)) or float(pair[1]) <= 0:
                raise table.error(f"{one} must be a number, and {other} a positive one.", row)
            origin, unit = map(float, pair)
            if not np.allclose(found.setdefault(name, (origin, unit)), (origin, unit), 1e-6, 1e-9):
                raise table.error(
                    f"{one} and {other} differ from those of an earlier item of its dimension. "
                    "Put the items on one scale with `ogive link`.",
                    row,
                )
    return found


def _anchored(known: Calibration) -> set[int]:
    """The dimensions whose origin is that of given thresholds, and not of the fit's persons."""
    placed = (i for i in known.items if any(name[0] == "b" for name in i.given or ()))
    return {dimension for item in placed for dimension in item.dimensions}


def reference_moments(fit: FittedModel, dimension: int) -> tuple[float, float]:
    """The mean and SD of θ in the first wave of the reference group, or of all groups together.

    Given items bring their own reference, which is standard: these persons may differ from it.
    """
    known, wanted = fit.calibration, label_text(fit.facts.options.get("reference_group"))
    first: dict[str, tuple[float, float]] = {}
    for label, group in zip(known.group_labels, known.groups, strict=True):
        for at, axis in enumerate(group.axes):
            if axis.dimension == dimension:
                first.setdefault(label_text(label), (group.mean[at], group.covariance[at][at]))
    if dimension in _anchored(known) or not first:
        return 0.0, 1.0
    own = [first[wanted]] if wanted in first else list(first.values())
    mean, variance = np.array(own if wanted == "all" else own[:1]).T
    return round(float(mean.mean()), 12), round(float(np.sqrt(variance.mean() + mean.var())), 12)


def settled_constants(
    scale: object, moments: Constants, carried: Constants
) -> tuple[Constants, list[Finding]]:
    """For each dimension those that it carries, or else those that give its reference `moments`
    the mean and SD of --scale. Empty where there is no scale."""
    stated = mean_and_sd(scale, "--scale")
    kept = {name: carried[name] for name in moments if name in carried}
    if not stated:
        if not kept or not (bare := [name for name in moments if name not in kept]):
            return kept, []
        text = f"{listing(bare)} has no reporting scale, and stays in θ. Set one with --scale."
        constants = dict.fromkeys(moments, (0.0, 1.0)) | kept
        return constants, [Finding.warning("kept_scale", text)]
    units = {name: stated[1] / (sd or 1.0) for name, (_, sd) in moments.items()}
    made = {name: (stated[0] - unit * moments[name][0], unit) for name, unit in units.items()}
    others = sorted(set(kept.values()) - {stated})
    text = (
        f"The items carry a reporting scale, {listing(map(formula, others))}, which is kept so "
        "that scores stay comparable. For --scale to set another, remove the columns "
        f"{' and '.join(SCALE_COLUMNS)} from the item table."
    )
    return made | kept, [Finding.note("kept_scale", text)] * bool(others)


def with_reporting(
    fit: FittedModel, scale: object, cuts: object, carried: Constants | None = None
) -> FittedModel:
    """The fit with these in its calibration. Constants that it has, or is handed, never change."""
    known = fit.calibration
    if scale is None and cuts is None and not carried:
        return fit
    moments = {name: reference_moments(fit, at) for at, name in enumerate(known.dimensions)}
    anchored = {known.dimensions[at] for at in _anchored(known)}
    kept = {name: own for name, own in (carried or {}).items() if name in anchored}
    kept |= constants_of(known)
    constants, findings = settled_constants(scale, moments, kept)
    if scale is not None and not fit.is_bank and (bare := anchored - kept.keys()):
        text = (
            f"Fixed items set θ, so --scale is {formula(constants[bare.pop()])}, as for their "
            "table. The mean and SD of these persons may differ from it."
        )
        findings.append(Finding.note("kept_scale", text))
    known = replace(known, reporting=tuple(constants.values()))
    known = replace(known, cuts=cut_scores(cuts) or known.cuts)
    if cuts is not None and (problem := _far_cuts(known)):
        # A new fit is worth keeping, and its findings are shown with it.
        if (carried is None or fit.is_bank) and _are_all_far(known):
            raise InputError(problem)
        findings.append(Finding.serious("far_cuts", problem))
    facts = replace(fit.facts, findings=(*fit.facts.findings, *findings))
    return replace(fit, facts=facts, calibration=known)


def with_scaled_tables(fit: FittedModel) -> FittedModel:
    if not (constants := constants_of(fit.calibration)):
        return fit
    makers = {name: partial(_scaled_table, fit.tables, name, constants) for name in fit.tables}
    return replace(fit, tables=LazyTables(makers))


def _scaled_table(tables: Mapping[str, pl.DataFrame], name: str, of: Constants) -> pl.DataFrame:
    return with_scaled(name, tables[name], of)


def formula(constants: tuple[float, float]) -> str:
    return f"{constants[0]:z.6g} + {constants[1]:.6g} θ"


def scale_words(known: Calibration) -> str:
    """Such as '50 + 10 θ', for each dimension if they differ."""
    if len(set(known.reporting)) == 1:
        return formula(known.reporting[0])
    return "; ".join(f"{formula(own)} for {name}" for name, own in constants_of(known).items())


def level_names(cuts: Sequence[float]) -> list[str]:
    inner = (f"{low:g} to {high:g}" for low, high in pairwise(cuts))
    return [f"below {cuts[0]:g}", *inner, f"from {cuts[-1]:g}"]


def _units(known: Calibration) -> str:
    return (
        f"on the scale {scale_words(known)}" if known.reporting else "in θ, as there is no --scale"
    )


def change_in_theta(known: Calibration, size: float | None) -> Floats | None:
    """(dimensions,) a size that is stated in the points of any reporting scale."""
    units = [unit for _, unit in known.reporting] or [1.0] * len(known.dimensions)
    return None if size is None else size / np.array(units)


def change_words(fit: FittedModel) -> str:
    """Such as 'θ changed by 0.5 or more'."""
    size = fit.facts.options.get("meaningful")
    if fit.calibration.reporting:
        return f"score changed by {size or 0:g} or more"
    return f"θ changed by {size} or more"


def far_change(known: Calibration, size: float | None) -> list[Finding]:
    """A size that seems to be in other units than the scores'."""
    if not size or (in_theta := change_in_theta(known, size)) is None:
        return []
    sd = max(np.sqrt(row[at]) for own in known.groups for at, row in enumerate(own.covariance))
    is_small = known.reporting and in_theta.max() < _SMALL_CHANGE * sd
    if not (is_small or in_theta.min() > _LARGE_CHANGE * sd):
        return []
    text = f"--meaningful {size:g} is {in_theta[0] / sd:.2g} SDs. It is taken {_units(known)}."
    return [Finding.warning("far_change", text)]


def _beyond(known: Calibration, sds: float) -> Flags:
    """(cuts,) those that lie so far from every population."""
    (low, high), cuts = known.reach(sds), known.theta_cuts(range(len(known.dimensions)))
    return np.asarray(((cuts < low) | (cuts > high)).all(axis=0))


def _are_all_far(known: Calibration) -> bool:
    """Among wide populations, somebody is near even cuts that were meant in θ."""
    taken = np.abs(known.theta_cuts(range(len(known.dimensions))))
    return bool(_beyond(known, ALL_FAR).all() or np.abs(known.cuts).max() < ALL_FAR < taken.min())


def _far_cuts(known: Calibration) -> str:
    """What is wrong with cuts that seem to be in other units than the scores', or nothing."""
    far = _beyond(known, _FAR) | _are_all_far(known)
    named = listing(f"{cut:g}" for cut in np.array(known.cuts)[far])
    text = f"Nobody comes near the cut score {named}. Give --cuts {_units(known)}."
    return text if far.any() else ""
