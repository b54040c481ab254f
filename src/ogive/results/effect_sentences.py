"""Growth, differences between groups and coefficients, in sentences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from ogive.data.covariates.terms import Term, TermCoding
from ogive.errors import listing
from ogive.results.estimates_shown import (
    against_reference,
    by_evidence,
    feature_effects,
    slopes,
    whole_span,
)
from ogive.results.fitted_model import FittedModel
from ogive.results.wording import (
    axis_name,
    group_name,
    main_rows,
    span_name,
    table_of,
    value_range,
    wave_labels,
)

_MOST_STATED = 3  # of one kind; the rest are counted
_SEARCH_LEVEL = 0.01  # for an effect between other waves than the first and last: a second chance
_LEAST_MOVE = 0.02  # on huge data, even a trifling move leaves an interval
# Rows of robustness.csv that a reader could hold instead of the fit's own.
_RIVALS = ("anchors_released", "one_anchor_released", "dif_released", "repeats", "latent")
Row = dict[str, Any]


@dataclass(frozen=True)
class Said:
    """Sentences, and the rows of estimates that they rest on, each with its `clear`."""

    sentences: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)

    def __add__(self, other: "Said") -> "Said":
        return Said(self.sentences + other.sentences, self.rows + other.rows)


def estimate_of(row: Row) -> str:
    """The name of the column that holds it."""
    return next(name for name in ("difference", "change", "coefficient") if name in row)


def in_units(row: Row, value: float) -> str:
    """A value in θ, in the unit of the row's sentence."""
    factor, unit = _unit(row)
    return f"{factor * value:+z.2f}{unit}"


def _unit(row: Row) -> tuple[float, str]:
    name = estimate_of(row)
    for column, unit in ((f"scaled_{name}", " points"), ("effect_size", " SD")):
        if row.get(column) is not None:
            return row[column] / row[name] if row[name] else 1.0, unit
    return 1.0, ""


def other_estimates(fit: FittedModel, row: Row) -> pl.DataFrame:
    """The rows of robustness.csv for this change, with their `estimate`. There may be none."""
    table = table_of(fit, "robustness")
    if table is None or "from_wave" not in row or row.get("contrast") == "level":
        return pl.DataFrame()
    keys = ("group", "other_group", "dimension", "from_wave", "to_wave")
    own = table.filter(pl.col(key).eq_missing(row.get(key)) for key in keys)
    return own.filter(pl.col("assumption").is_in(_RIVALS)).with_columns(estimate=estimate_of(row))


def far_estimates(fit: FittedModel, row: Row) -> pl.DataFrame:
    """Those of them that lie outside the fit's interval, the furthest first."""
    if (table := other_estimates(fit, row)).is_empty() or row["low"] is None:
        return table.clear()
    move = (pl.col("estimate") - row[estimate_of(row)]).abs()
    outside = ~pl.col("estimate").is_between(row["low"], row["high"])
    return table.filter(outside, move > _LEAST_MOVE).sort(move, descending=True)


def _size(fit: FittedModel, row: Row) -> str:
    """What follows a claim: its estimate and interval, or else the range that assumptions give."""
    name = estimate_of(row)
    value, error = row[name], row[f"{name}_se"]
    if len(far := far_estimates(fit, row)):
        every = [value, *other_estimates(fit, row)["estimate"].drop_nulls()]
        cause = "anchors are trusted" if "anchor" in far["assumption"][0] else "model is assumed"
        what = "even the direction" if min(every) < 0 < max(every) else "the size"
        return (
            f", but {what} depends on which {cause}: from {in_units(row, min(every))} to "
            f"{in_units(row, max(every))}, and {in_units(row, value)} in this fit"
        )
    factor, unit = _unit(row)
    shown_error = row["effect_size_se"] if unit == " SD" else error and error * factor
    if not error or None in (shown_error, row["high"]):
        return f": {in_units(row, value)}"
    centre, margin = factor * value, shown_error * (row["high"] - value) / error
    words = f"(95% interval {centre - margin:z.2f} to {centre + margin:z.2f})"
    return f": {in_units(row, value)} {words}{_by_chance(row)}"


def _by_chance(row: Row) -> str:
    is_luck = row["clear"] is False and not row["low"] <= 0 <= row["high"]
    return ", which chance can give among this many comparisons" * is_luck


def about(
    fit: FittedModel, group: object, dimension: object, sentence: str, wave: object = None
) -> str:
    place = axis_name(fit, group, dimension, wave)
    return f"For {place}, {sentence}" if place else sentence[0].upper() + sentence[1:]


def _few(rows: pl.DataFrame, what: str, say: Callable[[Row], str], one_unit: bool = True) -> Said:
    """Of rows in order of evidence, the clear ones. Many that are not clear get one sentence."""
    every = rows.rows(named=True)
    clear = [row for row in every if row["clear"] is not False]
    if len(every) <= _MOST_STATED and (clear or len(every) == 1):
        return Said(list(map(say, every)), every)
    if not clear:
        none = "neither" if len(every) == 2 else "none"
        return Said([f"Of the {len(every):,} {what}, {none} is clear."], every)
    stated, which = clear[:_MOST_STATED], "the surest follow"
    if len(clear) > _MOST_STATED and one_unit:
        by_size = sorted(clear, key=lambda row: row[estimate_of(row)])
        stated, which = [by_size[-1], by_size[0]], "the highest and the lowest follow"
        if len({row.get("other_group") for row in every}) > 1:  # a sign then only orders a pair
            stated = sorted(clear, key=lambda row: -abs(row[estimate_of(row)]))[:2]
            which = "the largest follow"
    tally = f"Of the {len(every):,} {what}"
    if sure := sum(row["clear"] is True for row in every):
        tally += f", {'all' if sure == len(every) else sure} {'is' if sure == 1 else 'are'} clear"
    tally += f"{';' if sure else ','} {which}." if len(stated) < len(clear) else "."
    return Said([tally, *map(say, stated)], stated)


def _over_time(
    fit: FittedModel, table: pl.DataFrame, column: str, what: str, say: Callable[[Row], str]
) -> Said:
    """First wave to last. An effect that comes and then mostly goes again is told first."""

    def told(rows: pl.DataFrame) -> Said:
        spans = {span_name(row) for row in rows.rows(named=True)}
        return _few(rows, f"{what} {spans.pop()}" if len(spans) == 1 else what, say)

    whole = by_evidence(whole_span(fit, table), column)
    if whole.is_empty() or fit.calibration.real_time:  # where every span starts at the first visit
        return told(whole) if len(whole) else Said()
    steps = whole_span(fit, table, wanted=False)
    keys = [name for name in ("group", "other_group", "dimension") if name in table]
    lasting = whole.select(*keys, lasting=pl.col(column).abs(), lasts="clear")
    fades = ~pl.col("lasts") | (pl.col(column).abs() > 2 * pl.col("lasting"))
    passing = (
        by_evidence(steps, column, _SEARCH_LEVEL)
        .join(lasting, keys, nulls_equal=True)
        .filter("clear", fades)
    )
    if passing.is_empty():
        return told(whole)
    first = min(passing["from_wave"], key=wave_labels(fit).index)
    early, overall = told(by_evidence(steps, column).filter(from_wave=first)), told(whole)
    # One passing step among many is a footnote to an effect that lasts.
    return (
        overall + early
        if whole["clear"].any()
        else Said(early.sentences + overall.sentences, early.rows)
    )


def growth(fit: FittedModel) -> Said:
    def say(row: Row) -> str:
        verb = "rose" if row["change"] > 0 else "fell"
        verb = "did not clearly change" if row["clear"] is False else verb
        sentence = f"the mean {verb} {span_name(row)}{_size(fit, row)}."
        return about(fit, row["group"], row["dimension"], sentence)

    if (table := main_rows(fit, "growth")) is None:
        return Said()
    return _over_time(fit, table, "change", "changes in the mean", say)


def _contrast(fit: FittedModel, row: Row) -> str:
    one, other = group_name(fit, row["group"]), group_name(fit, row["other_group"])
    if row["contrast"] == "change":
        subject = f"the change {span_name(row)} was"
        pair = pl.col("group").is_in([row["group"], row["other_group"]])
        same = (pl.col(key).eq_missing(row[key]) for key in ("dimension", "from_wave", "to_wave"))
        gains = (fit.tables["growth"].filter(pair, *same)["change"] > 0).all()
        less, more = ("smaller", "larger") if gains else ("more negative", "more positive")
    else:
        when = "" if row["to_wave"] is None else f" at wave {row['to_wave']}"
        subject, less, more = f"the mean{when} was", "lower", "higher"
    comparison = f"{more if row['difference'] > 0 else less} for {one} than for {other}"
    if row["clear"] is False:
        comparison = f"not clearly different for {one} and for {other}"
    return about(fit, None, row["dimension"], f"{subject} {comparison}{_size(fit, row)}.")


def differences_in_change(fit: FittedModel) -> Said:
    if "contrasts" not in fit.tables:
        return Said()
    table, what = (
        against_reference(fit).filter(contrast="change"),
        "differences between groups in change",
    )
    return _over_time(fit, table, "difference", what, lambda row: _contrast(fit, row))


def differences_in_level(fit: FittedModel) -> Said:
    """In the first wave that two groups share. A randomised start is equal by assumption."""
    if "contrasts" not in fit.tables or fit.facts.options.get("equal_baselines"):
        return Said()
    table, pair = against_reference(fit), ["group", "other_group", "dimension"]
    levels = table.filter(contrast="level").unique(pair, keep="first", maintain_order=True)
    if (levels := by_evidence(levels, "difference")).is_empty():
        return Said()
    what = "differences between groups" + " at the start" * (len(fit.calibration.waves) > 1)
    return _few(levels, what, lambda row: _contrast(fit, row))


def regression(fit: FittedModel) -> Said:
    if (coding := fit.calibration.coding) is None:
        return Said()
    outcome = "score" if fit.calibration.reporting else "θ"
    claims = f"a lower {outcome}", f"a higher {outcome}", outcome.replace("score", "the score")
    return _coefficients(fit, coding, slopes(fit), "regression coefficients", claims)


def item_features(fit: FittedModel) -> Said:
    if (known := fit.calibration.item_regression) is None:
        return Said()
    claims = "easier items", "harder items", "difficulty"
    said = _coefficients(fit, known.coding, feature_effects(fit), "effects of features", claims)
    if (table := main_rows(fit, "item_variance")) is None or not table["r_squared"].count():
        return said
    share = value_range(table["r_squared"], ".0%")
    return said + Said([f"The features explain {share} of the variance of the difficulties."])


def _coefficients(
    fit: FittedModel, coding: TermCoding, table: pl.DataFrame, what: str, claims: Sequence[str]
) -> Said:
    """`claims` are what a negative and a positive one go with, and the name of the outcome."""
    unit = " points" if fit.calibration.reporting else ""

    def say(row: Row) -> str:
        term = next(term for term in coding.terms if term.name == row["term"])
        size = _figures(row["coefficient"], "+") + unit
        if row["low"] is not None:
            size += f" (95% interval {_figures(row['low'])} to {_figures(row['high'])})"
        claim = f"goes with {claims[row['coefficient'] > 0]}"
        claim = f"has no clear link with {claims[2]}" if row["clear"] is False else claim
        subject, step = f"the term {term.name}", "for each unit"
        if len(term.factors) == 1 and (level := term.factors[0].level) is not None:
            column = term.factors[0].column
            subject, step = f"the level {level} of {column}", _against(coding, column)
        sentence = f"{subject} {claim}: {size} {step}{_given(coding, term)}{_by_chance(row)}."
        return about(fit, row.get("group"), row["dimension"], sentence, row.get("wave"))

    said = Said()
    if any(factor.knots for term in coding.terms for factor in term.factors):
        said = Said(["The curved terms have no single coefficient: see their joint tests."])
    if table.is_empty():
        return said
    return _few(by_evidence(table, "coefficient"), what, say, False) + said


def _against(coding: TermCoding, column: str) -> str:
    """The level that has no term of its own."""
    alone = (term.factors[0] for term in coding.terms if len(term.factors) == 1)
    coded = {factor.level for factor in alone if factor.column == column}
    rest = [level for level in coding.levels[column] if level not in coded]
    return f"against {listing(rest) or 'the intercept'}"


def _given(coding: TermCoding, term: Term) -> str:
    """A term that is part of an interaction holds only where the rest of that is 0."""
    own = set(term.source)
    others = {other for each in coding.terms if own < set(each.source) for other in each.source}
    others -= own
    return f", with {listing(sorted(others))} at 0 or at the first level" * bool(own and others)


def _figures(value: float, sign: str = "") -> str:
    return f"{value:{sign}z,.1f}" if abs(value) >= 10 else f"{value:{sign}z#.2g}"
