"""The main results in plain sentences, and the checks that found nothing."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from ogive.data.responses import REPEAT_SD
from ogive.findings import MENDED
from ogive.results.fitted_model import FittedModel
from ogive.results.overall_fit import misfits, overall_fit
from ogive.results.wording import axis_name, group_name, main_rows, span_name, table_of, wave_labels

_MOST_SENTENCES = 6  # of one kind; beyond that, the extremes stand for the rest
_FAIR_RMSEA = 0.08  # Browne and Cudeck's (1993) limit
_ENOUGH_PERSONS = 100  # below this, the test of fit rejects too seldom
Row = dict[str, Any]


def highlights(fit: FittedModel) -> list[str]:
    kinds = _growth, _contrasts, _regression, _correlations, _repeats, _passed, _fit, _precision
    return [sentence for kind in kinds for sentence in kind(fit)]


def _size(row: Row, name: str) -> tuple[str, bool | None]:
    """The effect in words, and whether its interval excludes zero."""
    in_sds = row["effect_size"] is not None
    value, error = (
        (row["effect_size"], row["effect_size_se"]) if in_sds else (row[name], row[f"{name}_se"])
    )
    unit = " SD" * in_sds
    if (points := row.get(f"scaled_{name}")) is not None:
        value, error, unit = points, row[f"scaled_{name}_se"], " points"
    if None in (error, row["high"], row[f"{name}_se"]):
        return f"{value:+z.2f}{unit}", None
    margin = error * (row["high"] - row[name]) / row[f"{name}_se"]
    words = f"{value:+z.2f}{unit} (95% interval {value - margin:z.2f} to {value + margin:z.2f})"
    return words, abs(value) > margin


def _about(fit: FittedModel, group: object, dimension: object, sentence: str) -> str:
    place = axis_name(fit, group, dimension, None)
    return f"For {place}, {sentence}" if place else sentence[0].upper() + sentence[1:]


def _overall(fit: FittedModel, table: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """The rows that run from the first wave to the last."""
    place = {wave: at for at, wave in enumerate(wave_labels(fit))}
    span = [
        place[later] - place[earlier] for earlier, later in table["from_wave", "to_wave"].rows()
    ]
    return table.with_columns(span=pl.Series(span, dtype=pl.Int64)).filter(
        pl.col("span") == pl.col("span").max().over(*keys, "dimension")
    )


def _few(table: pl.DataFrame, column: str, what: str) -> Iterator[Row | str]:
    table = table.drop_nulls(column)  # such as the coefficient of a term that does not vary there
    if len(table) <= _MOST_SENTENCES:
        yield from table.iter_rows(named=True)
        return
    yield f"Of {len(table):,} {what}, the highest and the lowest follow; the tables have the rest."
    yield from table.sort(column)[[-1, 0]].iter_rows(named=True)


def _growth(fit: FittedModel) -> Iterator[str]:
    if (table := main_rows(fit, "growth")) is None:
        return
    for row in _few(_overall(fit, table, "group"), "change", "estimates of growth"):
        if isinstance(row, str):
            yield row
            continue
        size, clear = _size(row, "change")
        verb = (
            "did not clearly change" if clear is False else "rose" if row["change"] > 0 else "fell"
        )
        span = span_name(row)
        yield _about(fit, row["group"], row["dimension"], f"the mean {verb} {span}: {size}.")


def _contrasts(fit: FittedModel) -> Iterator[str]:
    if (table := main_rows(fit, "contrasts")) is None:
        return
    changes = _overall(fit, table.filter(contrast="change"), "group", "other_group")
    pair = ["group", "other_group", "dimension"]
    levels = table.filter(contrast="level").unique(pair, keep="first", maintain_order=True)
    for rows, what in ((changes, "differences in growth"), (levels, "differences between groups")):
        for row in _few(rows, "difference", what):
            yield row if isinstance(row, str) else _contrast(fit, row)


def _contrast(fit: FittedModel, row: Row) -> str:
    size, clear = _size(row, "difference")
    one, other = group_name(fit, row["group"]), group_name(fit, row["other_group"])
    if row["contrast"] == "change":
        subject = f"the change {span_name(row)} was"
        pair = pl.col("group").is_in([row["group"], row["other_group"]])
        scale = pl.col("dimension").eq_missing(row["dimension"])
        gains = (fit.tables["growth"].filter(pair & scale)["change"] > 0).all()
        less, more = ("smaller", "larger") if gains else ("more negative", "more positive")
    else:
        when = "" if row["to_wave"] is None else f" at wave {row['to_wave']}"
        subject, less, more = f"the mean{when} was", "lower", "higher"
    comparison = f"{more if row['difference'] > 0 else less} for {one} than for {other}"
    if clear is False:
        comparison = f"not clearly different for {one} and for {other}"
    return _about(fit, None, row["dimension"], f"{subject} {comparison}: {size}.")


def _regression(fit: FittedModel) -> Iterator[str]:
    if (table := table_of(fit, "regression")) is None:
        return
    terms = table.filter(pl.col("term").str.to_lowercase() != "intercept")
    if coding := fit.calibration.coding:  # one column of a spline means nothing alone
        splines = [term.name for term in coding.terms if any(f.knots for f in term.factors)]
        terms = terms.filter(~pl.col("term").is_in(splines))
    for row in _few(terms, "coefficient", "regression coefficients"):
        if isinstance(row, str):
            yield row
            continue
        place = axis_name(fit, row.get("group"), row["dimension"], row["wave"])
        error = "" if row["coefficient_se"] is None else f" (SE {row['coefficient_se']:#.2g})"
        yield (
            f"In the regression of θ{f' ({place})' * bool(place)}, {row['term']} has the "
            f"coefficient {row['coefficient']:+#.2g}{error}."
        )


def _range(values: pl.Series) -> str:
    low, high = (f"{value:z.2f}" for value in values.drop_nulls().sort()[[0, -1]])
    return low if low == high else f"{low} to {high}"


def _correlations(fit: FittedModel) -> Iterator[str]:
    if (table := main_rows(fit, "correlations")) is None:
        return
    table = table.drop_nulls("correlation")
    same_scale = table["dimension"].eq_missing(table["other_dimension"])
    same_wave = table["wave"].eq_missing(table["other_wave"])
    for own, between in ((same_scale, "waves"), (same_wave, "scales")):
        if own.any():
            size = _range(table.filter(own)["correlation"])
            yield f"Free of measurement error, {between} correlate at {size}."


def _repeats(fit: FittedModel) -> Iterator[str]:
    sds = [item.fixed[REPEAT_SD] for item in fit.calibration.items if REPEAT_SD in item.fixed]
    if sds:
        span = _range(pl.Series(sds, dtype=pl.Float64))
        yield f"A person's lasting leaning on an item, beyond θ, has an SD of {span} ({REPEAT_SD})."


def _passed(fit: FittedModel) -> Iterator[str]:
    """What a check did flag is among the findings."""
    for name, tested, sentence in (
        ("drift", "p", "The anchors held: no drift was found among the {:,} tested."),
        ("dif", "p", "No item of the {:,} tested worked clearly differently between groups."),
    ):
        table = table_of(fit, name)
        if name == "drift" and any(each.kind in MENDED for each in fit.facts.findings):
            sentence = sentence.replace("The anchors", "The other anchors")
        if table is not None and table[tested].count() and not table["flag"].count():
            yield sentence.format(table[tested].count())


def _fit(fit: FittedModel) -> Iterator[str]:
    """Any misfit is among the findings."""
    items, row = table_of(fit, "item_fit"), overall_fit(fit)
    pairs = table_of(fit, "residual_correlations")
    if items is None or items["flag"].count() or (pairs is not None and pairs["flagged"].any()):
        return
    unflagged = f"of the {len(items):,} is flagged as weak or misfitting"
    if row is None:
        yield f"No item {unflagged}, but overall fit was not tested."
    elif misfits(row):
        return
    elif row["rmsea_high"] > _FAIR_RMSEA or fit.facts.persons < _ENOUGH_PERSONS:
        yield "No misfit was found, but the data are too few to rule it out."
    else:
        yield (
            f"The items fit: the overall test finds no clear misfit (RMSEA {row['rmsea']:.3f}), "
            f"and none {unflagged}."
        )


def _precision(fit: FittedModel) -> Iterator[str]:
    if (table := main_rows(fit, "reliability")) is not None and table["reliability"].count():
        sentence = f"The reliability of the scores is {_range(table['reliability'])}"
        if table["change_reliability"].count():
            change = _range(table["change_reliability"])
            sentence += f", and that of a person's change since the first wave {change}"
        yield f"{sentence}."
