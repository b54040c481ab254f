"""`ogive.equate`"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ogive.arrays import Floats
from ogive.data.labels import label_text
from ogive.data.responses import Item
from ogive.data.tables.roles import matching
from ogive.data.tables.sources import is_path
from ogive.errors import InputError, listing
from ogive.findings import Finding
from ogive.forms.equivalents import Equivalents
from ogive.forms.form import Form
from ogive.forms.sittings import Sitting, handed_over, opened, scales_of, sittings
from ogive.keywords import suggesting
from ogive.linking.link import Linking
from ogive.linking.record import POPULATION, RECORD, Gradient, LinkedScale, read_record
from ogive.model.answer_scales import with_answer_scales
from ogive.results.calibration import Axis, Calibration, GroupCalibration
from ogive.results.columns import numbers, with_error
from ogive.results.fitted_model import FittedModel
from ogive.results.loadings import own_items
from ogive.scoring.sum_scores import MOST_POINTS, raw_coding

Names = str | Sequence[str]


@suggesting
def equate(
    source: Any,
    form: Names,
    onto: Names,
    *,
    group: Any = None,
    wave: Any = None,
    dimension: str | None = None,
) -> Any:
    """For each raw score on `form`, its equivalent on `onto`, by true and by observed scores.

    `source` is a fit, a `Linking`, or anything that `ogive.load` opens. A form is its items' names
    or globs, or the group, wave or calibration that took it. The keywords are the options of
    `ogive equate --help`.
    """
    table, notes = equating_table(source, form, onto, group, wave, dimension)
    return handed_over(table, notes, source, wrappers=1)


def equating_table(
    source: Any, form: Names, onto: Names, group: Any, wave: Any, dimension: str | None
) -> tuple[pl.DataFrame, list[Finding]]:
    """With the notes that the command prints."""
    fit, links = opened(source), _links(source)
    known = replace(fit.calibration, items=with_answer_scales(fit.calibration.items))
    known = _with_calibrations(known, links) if links else known
    stated, notes = sittings(known, group, wave), list[Finding]()
    (home, own), (_, other) = (
        _named(known, names, flag, stated, dimension, notes)
        for flag, names in (("--form", form), ("--onto", onto))
    )
    sitting = home if home in stated else stated[0]
    scale = _common_scale(known, [*own, *other], dimension, sitting)
    at = sitting.axes(known)[scale]
    forms = [Form(known, sitting.first_axis(known) + at, items) for items in (own, other)]
    if (most := max(each.top for each in forms)) > MOST_POINTS:
        raise InputError(
            f"A form has {most:,} points, and the most is {MOST_POINTS:,}. Name fewer items."
        )
    moments = known.groups[sitting.group]
    mean, sd = moments.mean[at], moments.covariance[at][at] ** 0.5
    for flag, each in zip(("--form", "--onto"), forms, strict=True):
        if np.diff(each.expected(mean + max(sd, 0.1) * np.array([-1.0, 0, 1]))).min() <= 0:
            raise InputError(
                f"The sum of {flag} does not rise with θ. Fit with --reverse for the items whose "
                "slopes are negative, or leave them out."
            )

    equivalents = Equivalents(forms[0], forms[1], sitting.group, at)
    link = next((each for each in links if each.dimension == known.dimensions[scale]), None)
    sampling, anchors = np.full((2, *equivalents.values.shape), np.nan)
    if link:
        values = {(i.name, name): x for i in (*own, *other) for name, x in i.fixed.items()}
        values |= {(POPULATION, "mean"): mean, (POPULATION, "sd"): sd}
        population = [c.name for c in link.calibrations].index(sitting.place[1] or "")
        sampling, anchors = link.variances(equivalents.gradient(), values, population)
    elif fit.sampling:
        sampling = _variance(fit, equivalents.gradient(), forms[0].axis)
    notes += _notes(fit, bool(link), bool(np.isnan(sampling).any()), [*own, *other])
    if len(sittings(known)) > 1:
        labels = zip(("wave", "calibration" if links else "group"), sitting.place, strict=True)
        where = ", ".join(f"{role} {label}" for role, label in labels if label)
        notes.append(Finding.note("population", f"Observed scores are equated in {where}."))

    start, step = _coding(known, own, "--form", notes)
    origin, unit = _coding(known, other, "--onto", notes)
    raw = (start + step * np.arange(forms[0].top + 1)).round(9)
    columns = [pl.Series("raw", raw.astype(int) if (raw == raw.round()).all() else raw)]
    by_kind = unit * np.stack([equivalents.errors(sampling), equivalents.errors(anchors)], axis=1)
    for row, name in enumerate(("true_score", "observed_score")):
        errors = by_kind[row]
        columns += with_error(name, origin + unit * equivalents.values[row], errors[0])
        columns += [numbers(f"{name}_linking_error", errors[1])] * bool(link)
    return pl.DataFrame(columns), notes


def _coding(
    known: Calibration, items: Sequence[Item], flag: str, notes: list[Finding]
) -> tuple[float, float]:
    """The lowest raw score, and what a point adds to it."""
    uncoded = {known.items[at].name for at in known.uncoded}
    if (coding := raw_coding(items)) and uncoded.isdisjoint(item.name for item in items):
        return coding
    text = (
        f"The answers of {flag} are not known to be evenly spaced numbers, so each item counts 0, "
        "1, 2 and so on from its lowest category."
    )
    notes.append(Finding.note("counted_from_zero", text))
    return 0.0, 1.0


def _links(source: Any) -> tuple[LinkedScale, ...]:
    if isinstance(source, Linking):
        return source._record.scales
    path = Path(source).expanduser() / RECORD if is_path(source) else None
    return read_record(path) if path and path.is_file() else ()


def _with_calibrations(known: Calibration, links: Sequence[LinkedScale]) -> Calibration:
    """With a group for each of a link's calibrations, which has its items and population."""
    position = {item.name: at for at, item in enumerate(known.items)}
    found = {(link.dimension, c.name): c for link in links for c in link.calibrations}
    labels, groups = tuple(dict.fromkeys(name for _, name in found)), []
    linked = {link.dimension for link in links}
    for label in labels:
        axes, moments = [], []
        for scale, name in enumerate(known.dimensions):
            if (own := found.get((name, label))) or name not in linked:  # a specific factor
                names = own.items.values() if own else ()
                axes.append(Axis(scale, 0, tuple(position[n] for n in names if n in position)))
                moments.append((own.mean, own.sd) if own else (0.0, 1.0))
        mean, sd = np.reshape(moments, (-1, 2)).T
        covariance = tuple(map(tuple, np.diag(sd**2).tolist()))
        groups.append(GroupCalibration(0, tuple(axes), tuple(mean.tolist()), covariance))
    return replace(known, group_labels=labels, groups=tuple(groups))


def _named(
    known: Calibration,
    names: Names,
    flag: str,
    stated: Sequence[Sitting],
    dimension: str | None,
    notes: list[Finding],
) -> tuple[Sitting, list[Item]]:
    """A form's items, and the sitting that took most of them, whose copies apply."""

    def given(sitting: Sitting) -> set[str]:
        axes = (known.groups[sitting.group].axes[at] for at in sitting.axes(known).values())
        return {known.items[at].source for axis in axes for at in axis.items}

    every = list(dict.fromkeys([*stated, *sittings(known)]))
    spelled = list(dict.fromkeys(name for i in known.items for name in (i.source, i.name)))
    matched, idle = matching(spelled, names)
    if not matched and len(idle) == 1:
        labelled = [each for each in every if label_text(idle[0]) in each.place]
        if labelled:
            every, matched, idle = labelled, given(labelled[0]), []
    if idle or not matched:
        labels = dict.fromkeys(label for each in every for label in each.place if label)
        raise InputError(
            f"{flag} {listing(idle) or 'is empty, and'} matches none of the items: "
            + f"{listing(spelled)}."
            + f" It can also name who took the form: {listing(labels)}." * bool(labels)
        )
    scales = slice(None) if dimension is None else scales_of(known, dimension)
    counts = np.asarray(own_items(known)[:, scales].any(axis=1))
    items = {
        at: item
        for at, item in enumerate(known.items)
        if {item.name, item.source} & matched and counts[at]
    }
    sources = {item.source for item in items.values()}
    home = max(every, key=lambda each: len(given(each) & sources))
    usable, form = home.usable(known), dict[str, Item]()
    for at, item in items.items():
        if item.fixed and (usable[at] or item.source not in matched or not item.release):
            if item.source in form:
                raise InputError(f"{flag} has two copies of {item.source}. Name one of them.")
            form[item.source] = item
    if unclear := [i.name for i in items.values() if i.fixed and i.source not in form]:
        raise InputError(
            f"{flag} has released items, and it is not clear which copies apply. Name those among "
            f"{listing(unclear)}, or pass --group or --wave."
        )
    if not form:
        raise InputError(f"{flag} has no item with parameters on that scale. Name others.")
    if aside := sorted(sources - form.keys()):
        text = f"The raw scores of {flag} leave out {listing(aside)}, which have no parameters."
        notes.append(Finding.warning("set_aside", text, aside))
    return home, list(form.values())


def _common_scale(
    known: Calibration, items: Sequence[Item], dimension: str | None, sitting: Sitting
) -> int:
    scales = scales_of(known, dimension)
    common = [scale for scale in scales if all(scale in item.dimensions for item in items)]
    if len(common) != 1:
        names = (known.dimensions[s] for s in scales if any(s in i.dimensions for i in items))
        raise InputError(
            f"The forms have items on {listing(names)}. Equate one at a time, with --dimension."
        )
    if lacking := {scale for item in items for scale in item.dimensions} - {*sitting.axes(known)}:
        raise InputError(
            f"{listing(filter(None, sitting.place))} has no population on "
            f"{listing(known.dimensions[s] for s in lacking)}. Name another --group or --wave."
        )
    return common[0]


def _variance(fit: FittedModel, gradient: Gradient, axis: int) -> Floats:
    """By the delta method. What is at a boundary counts as known."""
    assert fit.sampling
    rows = fit.tables["parameters"].with_columns(
        row=pl.col("free").cum_sum() - 1, axis=pl.int_range(pl.len()).over("kind", "name")
    )
    is_item = pl.col("kind") == "item"
    rows = rows.filter(
        "free", is_item | (pl.col("kind") == "population") & (pl.col("axis") == axis)
    )
    owner = pl.when(is_item).then("owner").otherwise(pl.lit(POPULATION))
    keys = rows.drop_nulls("value_se").select(owner, "name", "row").rows()
    used = {row: gradient[item, name] for item, name, row in keys if (item, name) in gradient}
    shape = gradient[POPULATION, "mean"].shape
    at, slopes = np.array(list(used), int), np.reshape([*used.values()], (-1, shape[0] * shape[1]))
    covariance = fit.sampling.whole.entries(at[:, None], at)
    return np.asarray((slopes * (covariance @ slopes)).sum(axis=0).reshape(shape))


def _notes(fit: FittedModel, linked: bool, blank: bool, items: Sequence[Item]) -> list[Finding]:
    notes = []
    if not fit.converged:
        text = "The fit did not converge, so do not rely on this table."
        notes.append(Finding.serious("not_converged", text))
    if negative := list(dict.fromkeys(item.name for item in items if item.fixed["a"] < 0)):
        text = f"{listing(negative)} have negative slopes, and count against the rest of the sum."
        notes.append(Finding.warning("reversed_item", text, negative))
    if blank:
        cure = "Fit the data again without --no-se."
        if linked:
            cure = (
                "Link fits with errors, up to 1,000 parameters and one scale to an item, or fit "
                "both forms together."
            )
        elif fit.is_bank:
            cure = "Give the folder of a fit or of a link."
        elif fit.sampling:
            cure = "Fit these two forms alone, by --method ml, with up to 1,000 parameters."
        text = f"There are no standard errors, since the items' covariance is not known. {cure}"
        expected = fit.is_bank and not linked
        notes.append((Finding.note if expected else Finding.warning)("no_errors", text))
    return notes
