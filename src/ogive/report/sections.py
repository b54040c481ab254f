"""The body of the report, and its sections on how well the items measure.

A section yields paragraphs, pictures and tables. It is left out if all of them are None or empty.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

import polars as pl

from ogive import plots
from ogive.data.responses import REPEAT_SD
from ogive.diagnostics.discoveries import LEVEL
from ogive.diagnostics.findings import UNUSUAL_PERSON, unusual_persons
from ogive.diagnostics.invariance import NOTABLE_SHIFT, NOTABLE_SLOPE
from ogive.diagnostics.item_fit import HIGH_INFIT, LARGE_RMSD, VISIBLE_RMSD, WEAK_SLOPE
from ogive.diagnostics.item_pairs import NOTABLE
from ogive.diagnostics.repeat_pairs import NOTABLE_REPEAT
from ogive.plots.measurement import MOST_WAVES
from ogive.plots.options import SHOWN
from ogive.report import result_sections as results
from ogive.report.figures import picture
from ogive.report.gallery import gallery
from ogive.report.result_sections import Block
from ogive.report.tables import fit_table, shown
from ogive.results.diagnostic_names import DIAGNOSTICS
from ogive.results.fitted_model import FittedModel
from ogive.results.overall_fit import CLOSE_CFI, CLOSE_RMSEA
from ogive.results.wording import axis_name, counted, main_rows, table_of, value_range, wave_labels

_MOST_PAIRS = 200
_PARAMETERS = {
    "a": "a is the slope",
    "a2": "a2 … are the slopes on further scales",
    "b": "b is the difficulty, on the scale of θ",
    "b1": "b1, b2 … are the difficulties of the steps between answers",
    "c": "c is the chance of guessing",
    "u": "u is the ceiling",
    "s1": "a nominal item's options score 0, s1, s2 … in turn",
    REPEAT_SD: "the repeat SD is that of a person's lasting leaning on the item",
}


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: list[Block]


def sections(fit: FittedModel) -> list[Section]:
    over_time = len(fit.calibration.waves) > 1
    parts: dict[str, tuple[str, Callable[[FittedModel], Iterator[Block]]]] = {
        "growth": ("Growth" if over_time else "Population", results.growth),
        "regression": ("Regression", results.regression),
        "features": ("Item features", results.item_features),
        "schools": ("Variance", results.schools),
        "levels": ("Levels", results.levels),
        "robustness": ("Robustness", results.robustness),
        "ranking": ("Ranking", results.ranking),
        "raters": ("Raters", results.raters),
        "loadings": ("Loadings", results.loadings),
        "correlations": ("Correlations", results.correlations),
        "design": ("Design", _design),
        "precision": ("Precision", _precision),
        "fit": ("Overall fit", _overall_fit),
        "items": ("Items", _items),
        "options": ("Options", _options),
        "drift": ("Drift", _drift),
        "dif": ("DIF", _dif),
        "dependence": ("Dependence", _dependence),
        "posterior": ("Posterior", results.posterior),
    }
    built = (  # two tables that are absent for one reason give it once
        Section(anchor, title, [block for block, _ in groupby(filter(None, part(fit)))])
        for anchor, (title, part) in parts.items()
    )
    return [section for section in built if section.blocks]


def _design(fit: FittedModel) -> Iterator[Block]:
    known, items = fit.calibration, fit.tables["items"]["n"]
    yield (
        f"A person gave {fit.facts.answers / fit.facts.persons:,.1f} answers on average, and an "
        f"item has {value_range(items, ',')} answers."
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
            "items": [len({known.items[item].source for item in own}) for own in sets],
            "shared_with_the_wave_before": shared,
        }
        yield shown("Items and anchors in each wave.", pl.DataFrame(columns))


def _precision(fit: FittedModel) -> Iterator[Block]:
    caption = (
        "Persons and items on one scale. An item measures best near its own level; those beyond"
        " the range are drawn at its ends."
    )
    if (waves := len(wave_labels(fit))) > 1:
        caption += " Each wave has its own column of persons"
        caption += f", for {MOST_WAVES} of the {waves} waves." if waves > MOST_WAVES else "."
    yield picture(plots.person_item_map, fit, caption)
    whose = ", in the first group" * (len(fit.calibration.groups) > 1)
    if not fit.calibration.raters:
        yield picture(plots.information, fit, f"Information from an average person's items{whose}.")
    caption = (
        "The sum score that the model expects along θ, from a person who answers every item. Each "
        "item counts from 0."
    )
    caption += " It is one average rater's, without any effects." * bool(fit.calibration.raters)
    if len({axis.items for group in fit.calibration.groups for axis in group.axes}) > len(
        fit.calibration.dimensions
    ):
        caption += " Each different set of items has a line, for where it was first asked."
    yield picture(plots.expected_score, fit, caption)
    caption = "Reliability of the EAP scores. Typical SE is the root mean square of their errors."
    yield fit_table(fit, "reliability", caption)
    yield _two_errors(fit)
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
        yield fit_table(fit, "sum_scores", caption, "items")


def _two_errors(fit: FittedModel) -> str | None:
    """Why the information and the table of reliability give different standard errors."""
    curves, table = table_of(fit, "test_information"), main_rows(fit, "reliability")
    if curves is None or table is None or not table["typical_se"].count():
        return None
    row = table.drop_nulls("typical_se").row(0, named=True)
    keys = {name: row[name] for name in ("group", "dimension", "wave")}
    own = curves.filter(pl.col(name).eq_missing(label) for name, label in keys.items())
    if own.is_empty() or (alone := own["se"][len(own) // 2]) is None:  # its middle is the mean
        return None
    known, place = fit.calibration, axis_name(fit, *keys.values())
    others = ["other waves"] * (len(known.waves) > 1) + ["other scales"] * (
        len(known.dimensions) > 1
    )
    helps = " and ".join(
        ["the population's distribution", *others, *["covariates"] * bool(known.coding)]
    )
    return (
        f"Two standard errors appear here{f' (for {place})' * bool(place)}. The information gives "
        f"{alone:.2f} for a person at the mean, from those answers alone. The typical SE is "
        f"{row['typical_se']:.2f}: a score also draws on {helps}, which lowers its error, and "
        "the figure covers persons far from the items too, which raises it."
    )


def _overall_fit(fit: FittedModel) -> Iterator[Block]:
    caption = (
        "The test compares each item's answers, and each pair's covariance, with what the model "
        "expects. Large samples detect trifles, so see the indices too: a close fit has an RMSEA "
        f"of at most {CLOSE_RMSEA} and a CFI of at least {CLOSE_CFI}."
    )
    unshown = "^repair_.*$", "further_traits", "constraint_share", "groups"
    yield fit_table(fit, "model_fit", caption, *unshown)
    if not fit.calibration.raters:  # where it never applies
        yield fit.diagnostics.remark("model_fit")
    if (shapes := table_of(fit, "population_shape")) is not None and shapes["flagged"].any():
        caption = (
            "Tests that θ is normal. The value is the share of persons at the floor or ceiling, "
            "or the skewness."
        )
        yield fit_table(fit, "population_shape", caption)


def _items(fit: FittedModel) -> Iterator[Block]:
    table = fit.tables["items"]
    used = [words for name, words in _PARAMETERS.items() if name in table and table[name].count()]
    yield fit_table(fit, "items", f"The items' parameters: {'; '.join(used)}.", "missing")
    if not fit.calibration.raters:
        yield fit.diagnostics.remark("item_fit")
    if (fits := table_of(fit, "item_fit")) is not None:
        order = pl.col("flag").is_null(), -pl.col("rmsd")
        fits = fits.sort(order, nulls_last=True, maintain_order=True)
        caption = (
            f"Item fit, flagged items first. An item is weak if its slope is within {WEAK_SLOPE} "
            "of 0, per SD and allowing for its number of steps, and reversed if it is below that; "
            f"noisy if its infit is above {HIGH_INFIT}; and off curve if its RMSD is above "
            f"{LARGE_RMSD}, or above {VISIBLE_RMSD} with q below 0.05. A flag is withheld where "
            "few answers or unequal weights could account for it."
        )
        if fit.calibration.raters:
            caption = f"Item fit, flagged items first. {results.RATED_FLAGS}"
        unshown = "s_x2_n", "s_x2_p", "^.*_eap$"
        yield shown(caption, fits.drop(unshown, strict=False), name="item_fit")
    yield gallery(fit, fits)


def _options(fit: FittedModel) -> Iterator[Block]:
    if (table := table_of(fit, "options")) is not None:
        caption = f"The share who chose each option, for up to {SHOWN} items."
        if is_keyed := any(item.key for item in fit.calibration.items):
            caption += (
                " They are those whose keys are most in doubt. Only the key should rise with θ."
            )
        yield picture(plots.option_curves, fit, caption)
        caption = "Who chose each option, and their mean θ from their other answers."
        caption += is_keyed * (
            " A wrong option is like the key if its choosers stand clearly above the rest, and "
            "above the key's. Items with such an option come first."
        )
        table = table.sort(pl.col("flag").is_null().all().over("item"), maintain_order=True)
        yield shown(caption, table.drop("p"), name="options")


def _invariance(fit: FittedModel, name: str, role: str) -> Iterator[Block]:
    yield fit.diagnostics.remark(name)
    pair = f"between the two {role}s that differ most surely"
    yield picture(
        getattr(plots, name),
        fit,
        f"The items with the strongest evidence of {DIAGNOSTICS[name]}, 20 at most. Each shift is "
        f"{pair}, with a 95% interval.",
    )
    if (table := table_of(fit, name)) is None:
        return
    caption = (
        f"The shift, in logits, is {pair}; χ² tests all {role}s at once. An item is flagged for "
        f"difficulty if q is below {LEVEL} and the shift is {NOTABLE_SHIFT} or more either way. It "
        f"is flagged for slope if the slope's q is below {LEVEL} and the slope changes by "
        f"{NOTABLE_SLOPE:.0%} or more. Points are of expected score."
    )
    slopes = fit.tables["items"]["item", "a"]
    table = table.join(slopes, "item", how="left").sort("p", "item", nulls_last=True)
    table = table.with_columns(slope_change=100 * pl.col("slope_change") / pl.col("a").abs())
    unshown = "b_shift", "p", "slope_p", "points_se", "unsigned_points", "effect_size", "ets_delta"
    table = table.drop(*unshown, "a", "note", strict=False).rename(
        {"slope_change": "slope_percent"}
    )
    yield shown(caption, table, name=name)
    if (whole := table_of(fit, f"test_{name}")) is not None and whole["flagged_items"].sum():
        yield fit_table(
            fit, f"test_{name}", "What the flagged items add to the expected sum score."
        )


def _drift(fit: FittedModel) -> Iterator[Block]:
    if len(fit.calibration.waves) > 1 or table_of(fit, "drift") is not None:
        yield from _invariance(fit, "drift", "wave")
        caption = (
            "Growth in θ from the first wave to the last, if one of the ten most influential"
            " anchors were released, for up to two groups. The line is this fit's estimate."
        )
        yield picture(plots.anchor_sensitivity, fit, caption)


def _dif(fit: FittedModel) -> Iterator[Block]:
    if len(fit.calibration.groups) > 1:
        yield from _invariance(fit, "dif", "group")


def _dependence(fit: FittedModel) -> Iterator[Block]:
    if fit.calibration.raters and table_of(fit, "residual_correlations") is None:
        return
    yield "The model takes answers as unrelated once θ is known. Q3 shows where they are not."
    if len(fit.calibration.waves) > 1:
        yield fit.diagnostics.remark("repeat_correlations")
        caption = (
            "Between a person's answer and their previous one to the same item. Flagged if q is"
            f" below 0.05 and Q3 above {NOTABLE_REPEAT}."
        )
        yield fit_table(fit, "repeat_correlations", caption, "p", by="p")
    yield fit.diagnostics.remark("residual_correlations")
    if (pairs := table_of(fit, "residual_correlations")) is not None:
        pairs = pairs.sort("flagged", descending=True, maintain_order=True).head(_MOST_PAIRS)
        caption = (
            f"Between items answered together: the {len(pairs)} pairs with the strongest evidence. "
            "Adjusted Q3 is less the mean of like pairs. LD-X² tests the pair's own table, and is "
            "negative where the items agree less than expected. The excess is how far their "
            "correlation has gone from the expected one towards 1. Flagged if the table clearly "
            f"misfits and both measures exceed {NOTABLE}, or if the pair causes much of the misfit."
        )
        yield shown(caption, pairs.drop("p", "q"), name="residual_correlations")
