"""The body of the report. Each section yields paragraphs, pictures and tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise
from typing import Any

import polars as pl

from ogive import plots
from ogive.diagnostics.findings import UNUSUAL_PERSON, unusual_persons
from ogive.diagnostics.invariance import NOTABLE_SHIFT, NOTABLE_SLOPE
from ogive.diagnostics.item_fit import HIGH_INFIT, LARGE_RMSD, VISIBLE_RMSD, WEAK_SLOPE
from ogive.diagnostics.item_pairs import NOTABLE
from ogive.diagnostics.repeat_pairs import NOTABLE_REPEAT
from ogive.report.figures import Picture, picture
from ogive.report.tables import PageTable, shown
from ogive.results.fitted_model import FittedModel
from ogive.results.overall_fit import CLOSE_CFI, CLOSE_RMSEA
from ogive.results.ranks import FEW_PERSONS
from ogive.results.reporting_scale import as_reported, change_words
from ogive.results.wording import counted, rotation_of, table_of, wave_labels

_MOST_PAIRS = 200
_BENCHMARK = 400  # answers from each person in a wave
_TESTS = "Wald tests that all the coefficients of a term are 0."
_TRAJECTORIES = (
    "Scores of up to 40 persons, drawn at random. Scores are shrunk, so true paths vary more."
)


@dataclass(frozen=True)
class Gallery:
    """Item curves, which the page draws a few at a time."""

    items: list[tuple[Any, ...]]  # name, highest score, flag; lists of θ, n, observed, expected


Block = str | Picture | PageTable | Gallery | None


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: list[Block]


def sections(fit: FittedModel) -> list[Section]:
    over_time = len(fit.calibration.waves) > 1
    parts: dict[str, tuple[str, Callable[[FittedModel], Iterator[Block]]]] = {
        "growth": ("Growth" if over_time else "Population", _growth),
        "levels": ("Levels", _levels),
        "robustness": ("Robustness", _robustness),
        "ranking": ("Ranking", _ranking),
        "raters": ("Raters", _raters),
        "loadings": ("Loadings", _loadings),
        "correlations": ("Correlations", _correlations),
        "design": ("Design", _design),
        "precision": ("Precision", _precision),
        "fit": ("Overall fit", _overall_fit),
        "items": ("Items", _items),
        "options": ("Options", _options),
        "features": ("Item features", _item_features),
        "drift": ("Drift", _drift),
        "dif": ("DIF", _dif),
        "dependence": ("Dependence", _dependence),
    }
    built = (  # two tables that are absent for one reason give it once
        Section(anchor, title, [block for block, _ in groupby(filter(None, part(fit)))])
        for anchor, (title, part) in parts.items()
    )
    return [section for section in built if section.blocks]


def _table(
    fit: FittedModel, name: str, caption: str, *without: str, by: str | None = None
) -> PageTable | None:
    if (table := table_of(fit, name)) is None:
        return None
    table = table if by is None else table.sort(by, nulls_last=True, maintain_order=True)
    table = as_reported(table)
    return shown(caption, table.drop(without, strict=False), fit.facts.options.get("group"))


def _growth(fit: FittedModel) -> Iterator[Block]:
    known = fit.calibration
    if known.real_time:
        yield from _paths(fit)
        return
    if len(known.waves) > 1 or len(known.groups) > 1:
        bars = " with 95% intervals" * (fit.facts.standard_errors is not None)
        yield picture(
            plots.growth,
            fit,
            f"The means{bars}. One that is fixed sets the scale, and has no interval.",
        )
    over_time = len(known.waves) > 1
    whose = "the reference group's SD" if len(known.groups) > 1 else "the SD"
    if fit.facts.options.get("reference_group") == "all" and "all" not in known.group_labels:
        whose = "the SD of all groups together"
    unit = f"“In SDs” divides by {whose}{' in the first wave' * over_time}."
    yield _table(fit, "growth", f"Mean change. {unit}", "effect_size_se")
    kinds = ", in level and in change (the difference in differences)" * over_time
    caption = f"Differences between groups{kinds}. {unit}"
    yield _table(fit, "contrasts", caption, "effect_size_se", *["contrast"] * (not over_time))
    caption = f"The share whose {change_words(fit)}, free of measurement error."
    yield _table(fit, "responders", caption)
    yield _table(fit, "regression", "The latent regression.")
    yield _table(fit, "term_tests", _TESTS)
    caption = "The variance at each level, given any covariates. Change is since the first wave."
    yield _table(fit, "variance", caption)
    yield _table(fit, "population", "The distribution of θ. n counts the persons who answered.")
    yield picture(plots.trajectories, fit, _TRAJECTORIES)


def _paths(fit: FittedModel) -> Iterator[Block]:
    bands = ", with 95% intervals at each time" * (fit.facts.standard_errors is not None)
    yield picture(
        plots.growth, fit, f"The means{bands}. Other covariates are averaged over the group."
    )
    yield _table(fit, "regression", "The latent regression, one for all visits.")
    yield _table(fit, "term_tests", _TESTS)
    yield _table(fit, "paths", "The mean paths.")
    yield picture(plots.trajectories, fit, _TRAJECTORIES)


def _levels(fit: FittedModel) -> Iterator[Block]:
    yield picture(plots.proficiency, fit, "The share at each level, free of measurement error.")
    yield _table(fit, "proficiency", "The same, with errors and 95% intervals.")
    yield _table(fit, "percentiles", "Percentiles, free of measurement error.")
    caption = (
        "Accuracy is the share whose score is at their true level, and consistency the share who "
        "would get the same level again: over all levels, and then for passing each cut. Raw is "
        "the lowest sum of answers that reaches the cut."
    )
    yield _table(fit, "classification", caption)


def _robustness(fit: FittedModel) -> Iterator[Block]:
    if table_of(fit, "robustness") is None:
        return
    caption = (
        "The main results under other assumptions, with 95% intervals. Where persons left, the "
        "curves suppose that one group's leavers were δ SDs below what their earlier answers "
        "predict, and a dot marks the δ at which the conclusion tips."
    )
    yield picture(plots.robustness, fit, caption)
    yield fit.diagnostics.remark("robustness")
    yield _table(fit, "robustness", "The same. For leavers, the value is δ.", "refitted")
    caption = "Mean scores in a wave: those who were last seen in it, against those who came back."
    yield _table(fit, "attrition", caption, "p")


def _ranking(fit: FittedModel) -> Iterator[Block]:
    caption = (
        "Scores with 95% intervals. On the right is each rank, with the ranks that the data leave "
        "open. Two persons can differ clearly though their intervals overlap."
    )
    if fit.facts.persons <= FEW_PERSONS:
        # A report gets passed on. Only a benchmark is this long, and its persons are not people.
        names = fit.facts.answers >= _BENCHMARK * fit.facts.persons * len(fit.calibration.waves)
        caption += "" if names else " The persons are named in ranks.csv, and not here."
        yield picture(partial(plots.ranking, names=names), fit, caption)


def _raters(fit: FittedModel) -> Iterator[Block]:
    if fit.calibration.raters:
        yield picture(plots.raters, fit, "Severities average 0. Scores are free of them.")
        caption = "Each rater. Infit and outfit should be near 1."
        yield _table(fit, "raters", caption, by="flag")
        caption = "The SD, in θ, of the severities and of each effect fitted. z tests an effect."
        yield _table(fit, "rater_effects", caption)
        yield _table(fit, "rater_drift", "Severity by wave. q tests for change.", by="q")
        yield _table(fit, "rater_dif", "Severity by group. q tests for a difference.", by="q")


def _loadings(fit: FittedModel) -> Iterator[Block]:
    rotated = f", rotated by {rotation}" if (rotation := rotation_of(fit)) else ""
    if len(fit.calibration.dimensions) > 1:
        yield picture(plots.loadings, fit, f"Standardised loadings{rotated}.")
        yield _table(fit, "loadings", "Each slope, plain and standardised, with standard errors.")


def _correlations(fit: FittedModel) -> Iterator[Block]:
    yield picture(plots.correlations, fit, "Correlations of θ, free of measurement error.")
    yield _table(fit, "correlations", "The same, with standard errors.")
    if table_of(fit, "correlations") is not None:  # or it holds only the schools' one SD
        yield _table(fit, "structure", "Parameters of the covariance structure.")


def _design(fit: FittedModel) -> Iterator[Block]:
    known, items = fit.calibration, fit.tables["items"]["n"].to_numpy()
    yield (
        f"A person gave {fit.facts.answers / fit.facts.persons:,.1f} answers on average, and an "
        f"item has between {items.min():,} and {items.max():,} answers."
    )
    layer = "waves" if len(known.waves) > 1 else "groups"
    forms = {(axis.dimension, axis.items) for group in known.groups for axis in group.axes}
    if len(forms) == len({scale for scale, _ in forms}):
        if len(known.waves) > 1 or len(known.groups) > 1:
            yield f"All {layer} had the same items, so every item is an anchor."
        return
    caption = f"Anchors, the items that several {layer} share, put those {layer} on one scale."
    yield picture(plots.design, fit, caption)
    asked: dict[int, set[int]] = {}
    for axis in (axis for group in known.groups for axis in group.axes):
        asked.setdefault(axis.wave, set()).update(axis.items)
    if len(asked) > 1:
        sets = [asked[wave] for wave in sorted(asked)]
        shared = [None, *(len(earlier & later) for earlier, later in pairwise(sets))]
        columns = {
            "wave": wave_labels(fit),
            "items": list(map(len, sets)),
            "shared_with_the_wave_before": shared,
        }
        yield shown("Items and anchors in each wave.", pl.DataFrame(columns))


def _precision(fit: FittedModel) -> Iterator[Block]:
    caption = (
        "Persons and items on one scale. An item measures best near its own level; those beyond"
        " the range are drawn at its ends."
    )
    yield picture(plots.person_item_map, fit, caption)
    caption = (
        "Information from an average person's items. The standard error is 1 over its root: 0.5"
        " at an information of 4."
    )
    if not fit.calibration.raters:
        yield picture(plots.information, fit, caption)
    caption = (
        "Reliability is the share of the variance of θ that EAP scores carry. Alpha is that of the "
        "sum of the answers, and omega comes from the standardised loadings."
    )
    yield _table(fit, "reliability", caption)
    yield fit.diagnostics.remark("reliability")
    unusual, tested = unusual_persons(fit)
    if tested:
        yield (
            f"Person fit: {unusual:,} of {counted(tested, 'pattern')} of answers "
            f"({unusual / tested:.1%}) are unusual at the {UNUSUAL_PERSON:.0%} level. Chance alone "
            "gives 1% to 3%. person_fit.csv lists everyone."
        )
    if len(fit.axis_keys) == 1:
        caption = (
            "From the sum of complete answers to a score. Raw adds up the answers as coded,"
            " with reversed items turned round, and the sum score counts each item from 0."
        )
        yield _table(fit, "sum_scores", caption, "items")


def _overall_fit(fit: FittedModel) -> Iterator[Block]:
    caption = (
        "The test compares each item's answers, and each pair's covariance, with what the model "
        "expects. Large samples detect trifles, so see the indices too: a close fit has an RMSEA "
        f"of at most {CLOSE_RMSEA} and a CFI of at least {CLOSE_CFI}. SRMSR is the typical error "
        "in the correlation of two items."
    )
    unshown = "^repair_.*$", "further_traits", "constraint_share", "groups"
    yield _table(fit, "model_fit", caption, *unshown)
    yield fit.diagnostics.remark("model_fit")


def _items(fit: FittedModel) -> Iterator[Block]:
    fits, curves = table_of(fit, "item_fit"), table_of(fit, "item_curves")
    yield _table(
        fit,
        "items",
        "a is the slope, b the difficulty (b1, b2 … for steps) and c the chance of guessing."
        + " u is the ceiling." * ("u" in fit.tables["items"])
        + " Nominal options score 0, s1, s2 … in turn." * ("s1" in fit.tables["items"]),
        "missing",
    )
    yield fit.diagnostics.remark("item_fit")
    if fits is None:
        return
    order = pl.col("flag").is_null(), -pl.col("rmsd")
    fits = fits.sort(order, nulls_last=True, maintain_order=True)
    caption = (
        "Item fit, flagged items first. Infit and outfit should be near 1, and z near 0. RMSD "
        "is the typical gap between observed and fitted proportions. q is the p-value of S-X², "
        f"adjusted for testing many items. Flags: weak or reversed, a slope below {WEAK_SLOPE} per "
        f"SD; noisy, an infit above {HIGH_INFIT}; off curve, an RMSD above {LARGE_RMSD} and beyond "
        f"chance, or above {VISIBLE_RMSD} with q below 0.05."
    )
    yield shown(caption, fits.drop("s_x2_n", "s_x2_p", "^.*_eap$", strict=False))
    if curves is not None:
        rounded = (
            pl.col("theta").round(2),
            pl.col("n").round().cast(int),
            pl.col("observed", "expected").round(3),
        )
        points = fits["item", "flag"].join(
            curves.group_by("item").agg(*rounded), "item", maintain_order="left"
        )
        top = {item.name: len(item.categories) - 1 for item in fit.calibration.items}
        yield Gallery([(name, top[name], *rest) for name, *rest in points.rows()])


def _item_features(fit: FittedModel) -> Iterator[Block]:
    captions = {
        "item_regression": "What each feature adds to an item's difficulty, with 95% intervals.",
        "item_term_tests": "Tests that all the coefficients of a feature are 0.",
        "item_variance": "The SD of the difficulties, that of the residuals with its 95% interval, "
        "and the share of the variance that the features explain.",
        "item_predictions": "Each item's difficulty, and that predicted for a new item with its "
        "features, with a 95% interval. z is the residual over its SD.",
    }
    return (_table(fit, name, caption) for name, caption in captions.items())


def _options(fit: FittedModel) -> Iterator[Block]:
    if table_of(fit, "options") is not None:
        caption = "The share who chose each option. Only the right one should rise with θ."
        yield picture(plots.option_curves, fit, caption)
        caption = (
            "Who chose each option, and their mean θ from their other answers. A wrong option is "
            "like the key if its choosers stand clearly above the rest, and above the key's."
        )
        yield _table(fit, "options", caption, "p")


def _invariance(fit: FittedModel, name: str, role: str) -> Iterator[Block]:
    yield fit.diagnostics.remark(name)
    pair = f"between the two {role}s that differ most surely"
    yield picture(
        getattr(plots, name),
        fit,
        f"The items with the strongest evidence, 20 at most. Each shift is {pair}, with a 95% "
        "interval.",
    )
    caption = (
        f"The shift, in logits, is {pair}; χ² tests all {role}s at once. q is a p-value adjusted "
        f"for testing many items. An item is flagged if q is below 0.05 and the shift reaches "
        f"{NOTABLE_SHIFT}, or the slope changes by {NOTABLE_SLOPE:.0%}. Points are of expected "
        "score. ETS class A is negligible, B moderate and C large."
    )
    unshown = "b_shift", "p", "slope_p", "points_se", "unsigned_points", "effect_size", "ets_delta"
    yield _table(fit, name, caption, *unshown, "note", by="p")
    if (whole := table_of(fit, f"test_{name}")) is not None and whole["flagged_items"].sum():
        yield _table(fit, f"test_{name}", "What the flagged items add to the expected sum score.")


def _drift(fit: FittedModel) -> Iterator[Block]:
    if len(fit.calibration.waves) > 1 or table_of(fit, "drift") is not None:
        yield "An anchor drifts if, for persons of equal θ, it becomes harder or easier over time."
        yield from _invariance(fit, "drift", "wave")
        caption = (
            "Growth from the first wave to the last, if one of the ten most influential anchors"
            " were released. The line is this fit's estimate."
        )
        yield picture(plots.anchor_sensitivity, fit, caption)


def _dif(fit: FittedModel) -> Iterator[Block]:
    if len(fit.calibration.groups) > 1:
        yield (
            "An item shows differential functioning (DIF) if persons of equal θ in different "
            "groups answer it differently."
        )
        yield from _invariance(fit, "dif", "group")


def _dependence(fit: FittedModel) -> Iterator[Block]:
    yield "Q3 is the correlation of what θ leaves unexplained in two answers. It should be near 0."
    if len(fit.calibration.waves) > 1:
        yield fit.diagnostics.remark("repeat_correlations")
        caption = (
            "Between a person's answer and their previous one to the same item. Flagged if q is"
            f" below 0.05 and Q3 above {NOTABLE_REPEAT}."
        )
        yield _table(fit, "repeat_correlations", caption, "p", by="p")
    yield fit.diagnostics.remark("residual_correlations")
    if (pairs := table_of(fit, "residual_correlations")) is not None:
        pairs = pairs.sort("flagged", descending=True, maintain_order=True).head(_MOST_PAIRS)
        caption = (
            f"Between items in one wave: the {len(pairs)} pairs with the strongest evidence. "
            "Adjusted Q3 is less the mean of like pairs. LD-X² tests the pair's own table, and is "
            "negative where the items agree less than expected. The excess is how far their "
            "correlation has gone from the expected one towards 1. Flagged if the table clearly "
            f"misfits and both measures exceed {NOTABLE}, or if the pair causes much of the misfit."
        )
        yield shown(caption, pairs.drop("p", "q"))
