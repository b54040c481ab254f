"""What a fit found: the answer to each question that its design and options ask."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import polars as pl

from ogive.errors import listing
from ogive.results import effect_sentences as effects
from ogive.results.effect_sentences import Row, Said
from ogive.results.estimates_shown import by_evidence, is_benchmark, whole_span
from ogive.results.fitted_model import FittedModel
from ogive.results.loading_table import is_salient, loading_matrix
from ogive.results.reporting_scale import change_words
from ogive.results.wording import (
    axis_name,
    counted,
    main_rows,
    rotation_of,
    span_name,
    specific_factors,
    value_range,
    wave_labels,
)

# What a result rests on, and so which findings bear on it.
CHANGE, GROUPS, MEANS, SCORES, SCALE = "change", "groups", "means", "scores", "scale"
FEATURES = "features"
_MOST_PLACES = 2  # groups or scales that each get a sentence
_MOST_SENTENCES = 6  # on change, beyond which each group's own growth is told later
_MANY_AGAINST = 0.25  # of a scale's items
_NOT_ONE_SCALE = ("several_traits", "no_common_trait", "raw_options")


@dataclass(frozen=True)
class MainResults:
    sentences: list[str]
    rows: list[Row]  # the estimates of growth, differences and coefficients among them
    topics: frozenset[str]
    further: list[str]  # results that are not the point of this design


def main_results(fit: FittedModel, kinds: Collection[str] = ()) -> MainResults:
    """`kinds` are those of the fit's findings."""
    changes, growth = effects.differences_in_change(fit), effects.growth(fit)
    levels, options = effects.differences_in_level(fit), fit.facts.options
    has_control = options.get("equal_baselines") or options.get("reference_group") not in (
        None,
        "all",
    )
    is_long = len(changes.sentences + growth.sentences) > _MOST_SENTENCES
    over_time, changes_only = (
        bool(growth.sentences),
        bool(changes.sentences and (has_control or is_long)),
    )
    parts = [
        (changes, {CHANGE, GROUPS}),
        (Said() if changes_only else growth, {CHANGE}),
        (Said() if over_time else levels, {GROUPS}),
        (effects.regression(fit), {MEANS}),
        (effects.item_features(fit), {FEATURES}),
        (Said(list(_schools(fit))), {MEANS}),
        (Said(list(_responders(fit))), {CHANGE, SCORES}),
        (Said(list(_levels(fit))), {SCORES}),
        (Said(list(_leaders(fit))), {SCORES}),
        (Said(list(_factors(fit))), {SCORES}),
    ]
    further = growth.sentences * changes_only + levels.sentences * over_time
    measurement = [*_raters(fit), *_correlations(fit), *_reliability(fit)]
    if parts := [part for part in parts if part[0].sentences]:
        further += measurement
    elif set(kinds) & set(_NOT_ONE_SCALE):
        scales = len(fit.calibration.dimensions)
        what = "one scale" if scales == 1 else f"just these {scales} scales"
        parts, further = [(Said([f"The items do not form {what}."]), {SCALE, SCORES})], measurement
    else:
        parts = [(Said([_calibrated(fit), *measurement]), {SCALE, SCORES})]
    said = sum((own for own, _ in parts), Said())
    topics = frozenset(topic for _, own in parts for topic in own)
    direction = list(_directions(fit)) if said.rows else []
    return MainResults(said.sentences + direction, said.rows, topics, further)


def _directions(fit: FittedModel) -> Iterator[str]:
    """Where many items run against the rest, a sign says nothing until θ's direction is known."""
    if rotation_of(fit):
        return
    slopes = dict(fit.tables["items"]["item", "a"].drop_nulls().rows())
    for number, scale in enumerate(fit.calibration.dimensions):
        own = {
            item.source: slopes[item.name]
            for item in fit.calibration.items
            if item.name in slopes and item.dimensions[0] == number and not item.is_nominal
        }
        low = sorted((name for name in own if own[name] < 0), key=own.__getitem__)
        if low and len(low) >= _MANY_AGAINST * len(own):
            high = sorted((name for name in own if own[name] > 0), key=lambda name: -own[name])
            sides = [f"higher answers to {listing(high, 3)}"] * bool(high)
            sides.append(f"lower answers to {listing(low, 3)}")
            yield f"A higher {scale or 'θ'} here means {', and '.join(sides)}."


def _calibrated(fit: FittedModel) -> str:
    items = len({item.source for item in fit.calibration.items if item.fixed})
    scales = len(fit.calibration.dimensions) - len(specific_factors(fit))
    return (
        f"{counted(fit.facts.persons, 'person')} and {counted(items, 'item')} were placed on "
        f"{'one scale' if scales == 1 else f'{scales} scales'}."
    )


def _last_wave(fit: FittedModel, table: pl.DataFrame) -> pl.DataFrame:
    last = max(table["wave"].unique(), key=wave_labels(fit).index)
    return table.filter(pl.col("wave").eq_missing(last))


def _schools(fit: FittedModel) -> Iterator[str]:
    if (table := main_rows(fit, "variance")) is None:
        return
    own = table.filter(source=fit.calibration.nested)
    if own["share"].count():
        given = " that the covariates leave" * bool(fit.calibration.coding)
        error = own["share_se"][0] if len(own) == 1 else None
        yield (
            f"Differences between the units of {fit.calibration.nested} make up "
            f"{value_range(own['share'], '.0%')} of the variance of θ{given}"
            f"{'' if error is None else f' (SE {error:.1%})'}; the rest is within them."
        )


def _responders(fit: FittedModel) -> Iterator[str]:
    if (table := main_rows(fit, "responders")) is None:
        return
    table = whole_span(fit, table).drop_nulls("share")
    parts = table.partition_by("group", "dimension", maintain_order=True)
    for own in parts if len(parts) <= _MOST_PLACES else [table]:
        rose, fell = (
            value_range(own.filter(direction=d)["share"], ".0%") for d in ("rose", "fell")
        )
        row, alone = own.row(0, named=True), len(parts) <= _MOST_PLACES
        sentence = (
            f"{change_words(fit)} {span_name(row)}: upward for {rose} of persons, and downward for "
            f"{fell}{', depending on the group or scale' * (not alone)}."
        )
        place = axis_name(fit, row["group"], row["dimension"], None) * alone
        opening = "the " * sentence.startswith("score")
        yield f"For {place}, {opening}{sentence}" if place else opening.capitalize() + sentence


def _levels(fit: FittedModel) -> Iterator[str]:
    if (table := main_rows(fit, "proficiency")) is None:
        return
    table = _last_wave(fit, table).filter(pl.col("level") > 1).drop_nulls("at_or_above")
    parts = table.partition_by("group", "dimension", maintain_order=True)
    for own in parts if (alone := len(parts) <= _MOST_PLACES) else [table]:
        shares = ", ".join(
            f"{value_range(rows['at_or_above'], '.0%')} reach {cut:g}"
            for (cut,), rows in own.group_by("from_score", maintain_order=True)
        )
        group, scale, wave = own["group", "dimension", "wave"].row(0)
        place = axis_name(fit, group, scale, wave) if alone else axis_name(fit, None, None, wave)
        spread = ", depending on the group or scale" * (not alone)
        yield f"{f'For {place}' if place else 'Of all persons'}, {shares}{spread}."
    if (table := main_rows(fit, "classification")) is not None:
        accuracy = _last_wave(fit, table).filter(pl.col("cut").is_null())["accuracy"]
        if accuracy.count():
            yield f"A score puts {value_range(accuracy, '.0%')} of persons at their true level."


def _leaders(fit: FittedModel) -> Iterator[str]:
    if not is_benchmark(fit) or (table := main_rows(fit, "ranks")) is None:
        return
    if (table := table.drop_nulls("rank")).is_empty():
        return
    boards = _last_wave(fit, table).partition_by("dimension", maintain_order=True)
    for board in (own for own in boards[: _MOST_PLACES + 1] if len(own) > 1):
        leader, *rest = board.sort("rank", maintain_order=True).rows(named=True)
        rivals = [row["person"] for row in rest if row["low"] == 1]
        standing = "clearly ahead of every other"
        if rivals:
            standing = f"but {listing(rivals, 3)} could be first as well"
        elif leader["high"] > 1:
            standing = f"though its rank could be as low as {leader['high']}"
        place = axis_name(fit, None, leader["dimension"], leader["wave"])
        opening = f"For {place}, " * bool(place)
        yield f"{opening}{leader['person']} ranks first of {len(board)}, {standing}."


def _factors(fit: FittedModel) -> Iterator[str]:
    if not rotation_of(fit) or "loadings" not in fit.tables:
        return
    table, marks = loading_matrix(fit), []
    for name in table.columns[1:]:
        own = table.sort(pl.col(name).abs(), descending=True, nulls_last=True, maintain_order=True)
        items = own["item"].filter(is_salient(own[name].to_numpy()))
        marks.append(f"{name} by {listing(items, 5) or 'no item'}")
    yield f"The {len(marks)} factors are marked as follows: {'; '.join(marks)}."
    counts = is_salient(table.drop("item").to_numpy()).sum(axis=1)
    if len(stray := table["item"].filter(counts == 0)):
        yield f"No factor is marked by {listing(stray, 5)}."


def _raters(fit: FittedModel) -> Iterator[str]:
    if (table := main_rows(fit, "raters")) is None:
        return
    raters, clear = counted(len(table), "rater"), by_evidence(table, "severity")["clear"]
    ends = table.sort("severity", maintain_order=True)[[0, -1]]
    (mild, low), (harsh, high) = ends["rater", "severity"].rows()
    gap = (high - low) / fit.tables["population"]["sd"][0]
    if clear.count() and not clear.any():
        yield f"Of the {raters}, none is clearly harsher or milder than the average."
    else:
        yield (
            f"The scores allow for the severities of {raters}. The harshest, rater {harsh}, is "
            f"{gap:.2f} SD from the mildest, rater {mild}."
        )


def _correlations(fit: FittedModel) -> Iterator[str]:
    if (table := main_rows(fit, "correlations")) is None:
        return
    table = table.drop_nulls("correlation")
    same_scale = table["dimension"].eq_missing(table["other_dimension"])
    same_wave = table["wave"].eq_missing(table["other_wave"])
    for own, between in ((same_scale, "waves"), (same_wave, "scales")):
        if own.any():
            size = value_range(table.filter(own)["correlation"])
            yield f"Free of measurement error, {between} correlate at {size}."


def _reliability(fit: FittedModel) -> Iterator[str]:
    if (table := main_rows(fit, "reliability")) is not None and table["reliability"].count():
        sentence = f"The reliability of the scores is {value_range(table['reliability'])}"
        if table["change_reliability"].count():
            change = value_range(table["change_reliability"])
            sentence += f", and that of a person's change since the first wave {change}"
        yield f"{sentence}."
