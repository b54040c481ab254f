"""The tables of --item-regress, and predictions for items that nobody has answered."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.special import fdtrc, ndtri, stdtr, stdtrit

from ogive.arrays import Floats
from ogive.data.covariates.columns import level_texts
from ogive.data.covariates.selection import by_source
from ogive.data.covariates.terms import TermCoding
from ogive.data.item_features import FLAG, feature_column, feature_values, first_scale
from ogive.data.responses import ItemFeatures
from ogive.data.tables.sources import load_side_table
from ogive.errors import InputError, listing
from ogive.estimation.estimates import Estimates
from ogive.findings import Finding
from ogive.inference.item_regression import (
    Difficulties,
    ItemRegression,
    MetaRegression,
    ScaleRegression,
    meta_regression,
    unshrunk,
)
from ogive.model.design import Design
from ogive.model.item_features import ExplainedScale, explained_scales
from ogive.results.calibration import Calibration
from ogive.results.fitted_model import FittedModel
from ogive.results.lazy_tables import LazyTables
from ogive.results.reporting_scale import constants_of, with_scaled

ITEM_REGRESSION_TABLES = ("item_regression", "item_term_tests", "item_variance", "item_predictions")
NO_FEATURES = f"This fit has no features of items. Fit with {FLAG}."
_Z = float(ndtri(0.975))


def with_item_regression(fit: FittedModel) -> FittedModel:
    if fit.analysis is None or (features := fit.analysis.design.responses.features) is None:
        return fit
    design, estimates = fit.analysis.design, fit.analysis.estimates
    reported = alone = _difficulties(design, estimates)
    if estimates.shrinkage:
        alone = unshrunk(reported, np.where(design.used, estimates.items.a, 1), estimates.shrinkage)
    parts, known, fitted = list[dict[str, pl.DataFrame]](), [], []
    for scale in explained_scales(design):
        found = meta_regression(alone.of(scale.items), scale.values[:, scale.kept])
        spare = len(scale.items) - int(scale.kept.sum())
        freedom = min(spare, estimates.degrees_of_freedom, max(fit.facts.persons - 1, 1))
        label = pl.lit(design.responses.dimensions[scale.dimension], pl.String).alias("dimension")
        own = {
            "item_regression": _coefficients(found, scale, features.coding, freedom),
            "item_term_tests": _term_tests(found, scale, features.coding, freedom),
            "item_variance": _variance(found, scale),
        }
        parts.append({name: table.select(label, pl.all()) for name, table in own.items()})
        known.append(_for_predictions(found, scale))
        fitted.append(_fitted_items(design, scale, reported, found))
    regression = ItemRegression(features.coding, tuple(known))
    calibration = replace(fit.calibration, item_regression=regression)
    tables = {name: pl.concat(own[name] for own in parts).fill_nan(None) for name in parts[0]}
    tables["item_predictions"] = _item_rows(calibration, design, features, pl.concat(fitted))
    findings = (*fit.facts.findings, *_findings(tables))
    return replace(
        fit,
        facts=replace(fit.facts, findings=findings),
        calibration=calibration,
        tables=LazyTables.over(fit.tables, **{name: own.clone for name, own in tables.items()}),
    )


def predict_difficulty(fit: FittedModel, items: Any) -> pl.DataFrame:
    """A row for each of a table's, in its order."""
    known = fit.calibration
    if (regression := known.item_regression) is None:
        raise InputError(NO_FEATURES)
    table, coding = load_side_table(items, "new items"), regression.coding
    frame = pl.DataFrame(feature_column(table, name).alias(name) for name in coding.columns)
    for column in frame:
        if column.has_nulls():
            raise table.error(f"{column.name} is blank. Fill it in.", column.is_null().arg_max())
        levels = coding.levels.get(column.name)
        if levels and (new := sorted(set(level_texts(column)) - set(levels))):
            raise table.error(
                f"the fit has no level {listing(new)} of {column.name}; it has {listing(levels)}."
            )
    labels = [known.dimensions[scale.dimension] for scale in regression.scales]
    scales = labels[:1] * len(frame)
    if len(labels) > 1 or (labels[0] and "dimension" in table.folded):
        cells = feature_column(table, "dimension").cast(pl.String).fill_null("")
        scales = [first_scale(cell) or (None if labels[1:] else labels[0]) for cell in cells]
        if unknown := [row for row, scale in enumerate(scales) if scale not in labels]:
            raise table.error(f"the dimension must be one of {listing(labels)}.", unknown[0])
    found = _predictions(known, scales, feature_values(coding, frame))
    if found["predicted"].has_nulls():
        raise table.error(
            "a term is not a finite number here, or no fitted item on this scale shows the effect "
            "of these features.",
            found["predicted"].is_null().arg_max(),
        )
    if "item" in table.folded:
        found = found.insert_column(
            0, table.frame.to_series(table.folded.index("item")).alias("item")
        )
    return with_scaled("item_predictions", found, constants_of(known))


def _difficulties(design: Design, estimates: Estimates) -> Difficulties:
    """Each item's b, or the mean of its thresholds. 0 for those set aside."""
    covariance = estimates.covariance
    assert covariance
    variance, items, weights = np.zeros(len(design.used)), [], []
    for block in covariance.items:
        mean = np.array([name[0] == "b" for name in block.names], float)
        mean /= mean.sum()
        variance[block.items] = np.nan_to_num(block.values) @ mean @ mean
        items.append(block.items.repeat(len(mean)))
        weights.append(np.tile(mean, len(block.items)))
    rows = np.concatenate(items)
    to_means = csr_array(
        (np.concatenate(weights), (rows, np.arange(len(rows)))), (len(variance), len(rows))
    )
    if covariance.whole:
        whole = np.nan_to_num(covariance.whole()[: len(rows), : len(rows)], copy=False)
        times = (to_means @ (to_means @ whole).T).__matmul__
    else:
        among_items = covariance.among_items
        assert among_items

        def times(vectors: Floats) -> Floats:
            return np.asarray(to_means @ among_items(to_means.T @ vectors))

    values = np.nansum(estimates.items.b, axis=1) / (design.categories - 1).clip(1)
    return Difficulties(values, variance, times)


def _coefficients(
    found: MetaRegression, scale: ExplainedScale, coding: TermCoding, freedom: float
) -> pl.DataFrame:
    """The errors are those of maximum likelihood. Few items make them too small, so intervals and
    tests take the restricted estimate of the residual variance, and Student's t."""
    plain, restricted = (
        np.sqrt(found.covariance(variance).diagonal())
        for variance in (found.likeliest_variance, found.residual_variance)
    )
    value, margin = found.coefficients, stdtrit(freedom, 0.975) * restricted
    columns = np.full((6, len(scale.kept)), np.nan)
    p = 2 * stdtr(freedom, -np.abs(value) / restricted)
    columns[:, scale.kept] = value, plain, value - margin, value + margin, freedom + 0 * p, p
    table = pl.DataFrame(
        columns, ["coefficient", "coefficient_se", "low", "high", "df", "p"], orient="col"
    )
    return table.insert_column(0, pl.Series("term", ["Intercept", *(t.name for t in coding.terms)]))


def _term_tests(
    found: MetaRegression, scale: ExplainedScale, coding: TermCoding, freedom: float
) -> pl.DataFrame:
    """Wald's F for all the coefficients of each term."""
    names = np.array(["", *(term.name for term in coding.terms)])[scale.kept]
    covariance, rows = found.covariance(found.residual_variance), []
    for term, columns in by_source(coding.terms).items():
        if count := len(at := np.flatnonzero(np.isin(names, columns))):
            value = found.coefficients[at]
            ratio = float(value @ np.linalg.solve(covariance[np.ix_(at, at)], value)) / count
            rows.append((term, ratio, count, float(freedom), float(fdtrc(count, freedom, ratio))))
    schema = {"term": str, "f": float, "df": int, "denominator_df": float, "p": float}
    return pl.DataFrame(rows, schema, orient="row")


def _variance(found: MetaRegression, scale: ExplainedScale) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "items": len(scale.items),
            "total_sd": found.total_variance**0.5,
            "residual_sd": found.residual_variance**0.5,
            "low": found.sd_interval[0],
            "high": found.sd_interval[1],
            "r_squared": max(1 - found.residual_variance / found.total_variance, 0.0),
        }
    )


def _for_predictions(found: MetaRegression, scale: ExplainedScale) -> ScaleRegression:
    kept, every = scale.kept, np.eye(len(scale.kept))
    covariance = every[:, kept] @ found.covariance(found.expected_variance) @ every[kept]
    implied = np.linalg.lstsq(scale.values[:, kept], scale.values[:, ~kept])[0]
    return ScaleRegression(
        scale.dimension,
        tuple((found.coefficients @ every[kept]).tolist()),
        tuple(map(tuple, covariance.tolist())),
        found.expected_variance,
        tuple(map(tuple, (every[~kept] - implied.T @ every[kept]).tolist())),
    )


def _predictions(known: Calibration, scales: Sequence[str | None], values: Floats) -> pl.DataFrame:
    """A mixture of normal errors has nearly the 95% interval of a normal with its variance."""
    assert known.item_regression
    predicted, error = found = np.full((2, len(values)), np.nan)
    for scale in known.item_regression.scales:
        own = np.array([label == known.dimensions[scale.dimension] for label in scales], bool)
        found[:, own] = scale.predicted(np.c_[np.ones(own.sum()), values[own]])
    return pl.DataFrame(
        {
            "dimension": pl.Series(scales, dtype=pl.String),
            "predicted": predicted,
            "predicted_se": error,
            "low": predicted - _Z * error,
            "high": predicted + _Z * error,
        }
    ).fill_nan(None)


def _fitted_items(
    design: Design, scale: ExplainedScale, reported: Difficulties, found: MetaRegression
) -> pl.DataFrame:
    variance = reported.variance[scale.items]
    return pl.DataFrame(
        {
            "item": [design.responses.items[at].source for at in scale.items.tolist()],
            "difficulty": reported.values[scale.items],
            "difficulty_se": np.sqrt(np.where(variance > 0, variance, np.nan)),
            "z": found.standardised,
        }
    ).fill_nan(None)


def _item_rows(
    known: Calibration, design: Design, features: ItemFeatures, fitted: pl.DataFrame
) -> pl.DataFrame:
    """The items of the data, and then those that only the item table has."""
    sources = [item.source for item in design.responses.items]
    answers = pl.DataFrame({"item": sources, "n": design.answered}).group_by("item").sum()
    table = _predictions(known, features.scales, features.values)
    table = table.insert_column(0, pl.Series("item", features.items))
    for other in (answers, fitted):
        table = table.join(other, "item", "left", maintain_order="left")
    return table.select(
        "item",
        "dimension",
        pl.col("n").fill_null(0),
        *("difficulty", "difficulty_se", "predicted", "predicted_se", "low", "high"),
        residual=pl.col("difficulty") - pl.col("predicted"),
        z="z",
    )


def _findings(tables: dict[str, pl.DataFrame]) -> Iterator[Finding]:
    items = tables["item_predictions"]
    if len(lost := items.filter(pl.col("predicted").is_null())["item"]):
        yield Finding.warning(
            "unpredicted_items",
            f"No difficulty is predicted for {listing(lost)}: a feature or the dimension is blank, "
            "or has a value whose effect no fitted item shows.",
            lost,
        )
    if len(alike := items.filter(pl.col("n") > 0, pl.col("difficulty").is_null())["item"]):
        yield Finding.warning(
            "unexplained_items",
            f"{FLAG} leaves out {listing(alike)}, whose answers all agree. Without the easiest "
            "and hardest items, the features' effects may be too small.",
            alike,
        )
    aliased = tables["item_regression"].filter(pl.col("coefficient").is_null())
    if len(aliased):
        names = aliased.select(
            pl.concat_str("term", "dimension", separator=" on ", ignore_nulls=True)
        )
        yield Finding.note(
            "aliased_features",
            f"{listing(names.to_series())}: no coefficient, as among those items the term is "
            "constant or follows from the others.",
        )
