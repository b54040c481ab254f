"""One list of findings: those on the data and the fit, joined with what the diagnostics show."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from ogive.data.responses import Item
from ogive.diagnostics.invariance import CLEAR
from ogive.diagnostics.item_fit import WEAK_SLOPE
from ogive.diagnostics.option_shifts import OPTIONS
from ogive.diagnostics.options import key_findings
from ogive.diagnostics.overall.verdicts import misfit_findings, several_traits
from ogive.diagnostics.population_shape import shape_findings
from ogive.diagnostics.raters import rater_findings
from ogive.diagnostics.robustness_findings import robustness_findings
from ogive.errors import listing
from ogive.findings import Finding, ranked
from ogive.model.items.registry import BY_NAME
from ogive.results.diagnostic_names import DIAGNOSTICS
from ogive.results.fitted_model import FittedModel
from ogive.results.wording import axis_name, counted, group_name, main_rows, table_of

UNUSUAL_PERSON, _MANY_UNUSUAL = 0.01, 0.04  # a p-value, and the share below it that is too many
_LOW_RELIABILITY = 0.7
_LEAST_MOVE = 0.02  # on huge data, even a trifling move leaves an interval
_MOST_NAMED = 5
# The diagnostics can say more on these, so they are said anew, and once.
_RESTATED = ("reversed_item", "weak_item", "ignored_repeats")
# Where the items measure several traits, these are only symptoms, and their cures would mislead.
_OF_ONE_TRAIT = ("reversed_item", "weak_item", "no_common_trait", "item_misfit", "person_misfit",
                 "local_dependence", "model_misfit", "small_misfit")  # fmt: skip


def all_findings(fit: FittedModel) -> tuple[Finding, ...]:
    """The most serious first. What the fit's diagnostics lack is a finding too."""
    if fit.is_bank:
        return ranked(fit.facts.findings)
    checks = (_overall, key_findings, slope_findings, _drift, _dif, _option_shifts, _repeats,
              _misfit, _persons, _reliability, rater_findings, _unchecked)  # fmt: skip
    own = (finding for finding in fit.facts.findings if finding.kind not in _RESTATED)
    found = (finding for check in checks for finding in check(fit))
    findings = [*own, *shape_findings(fit), *found, *robustness_findings(fit)]
    if traits := several_traits(fit):
        findings = [traits, *(each for each in findings if each.kind not in _OF_ONE_TRAIT)]
    return ranked(findings)


def subjects(fit: FittedModel, kind: str) -> set[str]:
    """What the findings of this kind on the data and the fit concern."""
    return {name for each in fit.facts.findings if each.kind == kind for name in each.subject}


def _flagged(fit: FittedModel, flag: str, column: str) -> dict[str, float]:
    """The items with this flag in item_fit, and their values in `column`, the largest first."""
    if (table := table_of(fit, "item_fit")) is None:
        return {}
    own = table.filter(pl.col("flag").str.split(", ").list.contains(flag))
    return dict(own.sort(column, descending=True, maintain_order=True)["item", column].rows())


def _named(values: dict[str, float], measure: str) -> str:
    named = (f"{name} ({measure} {value:z.2f})" for name, value in values.items())
    return listing(named, _MOST_NAMED)


def _reversed_and_weak(fit: FittedModel) -> tuple[set[str], set[str]]:
    """Correlations, the sign of a slope and its size can each point at one item."""
    weak, against = (set(_flagged(fit, flag, "n")) for flag in ("weak", "reversed"))
    against |= subjects(fit, "reversed_item") - weak
    sound = {
        name
        for item in fit.calibration.items
        if _loads_well(item)
        for name in (item.name, item.source)
    }
    return against - sound, (weak | subjects(fit, "weak_item")) - against - sound


def _loads_well(item: Item) -> bool:
    """Whether its largest estimated loading clears an item that was judged on its first scale."""
    if len(item.dimensions) < 2 or not item.fixed or "a" in (item.given or {}):
        return False
    model = BY_NAME[item.model or ""]
    largest = max((item.fixed[name] for name in item.loading_names), key=abs)
    return largest >= WEAK_SLOPE and not (model.unit_slope or model.common_slope)


def slope_findings(fit: FittedModel) -> Iterator[Finding]:
    if any(finding.kind == "raw_options" for finding in fit.facts.findings):
        return  # the order of options means nothing, and so neither do their slopes
    against, weak = _reversed_and_weak(fit)
    slope = dict(fit.tables["items"]["item", "a"].rows())
    items = [item for item in fit.calibration.items if slope[item.name] is not None]

    def lowest_first(names: set[str]) -> dict[str, float]:
        own = (item.name for item in items if names & {item.name, item.source})
        return {name: slope[name] for name in sorted(own, key=slope.__getitem__)}

    if own := lowest_first(against):
        chosen = [item for item in items if item.name in own]
        sources = ",".join(dict.fromkeys(item.source for item in chosen[:50]))
        cure = f"Check the key, or pass --reverse {shlex.quote(sources)} if the wording is reversed"
        cure = "Check the answer key" if all(item.key for item in chosen) else cure
        if max(own.values()) < 0:
            text = f"Negative slopes, against the other items: {_named(own, 'slope')}. {cure}."
            yield Finding.warning("reversed_item", text, own)
        else:
            text = "Scored against the other items, which this fit's slopes do not allow for"
            yield Finding.serious("reversed_item", f"{text}: {listing(own)}. {cure}.", own)
    if own := lowest_first(weak):
        keyed = any(item.key for item in items if item.name in own)
        named = _named(own, "slope") if _flagged(fit, "weak", "n") else listing(own)
        text = (
            f"Hardly related to the other items: {named}. Check the "
            f"{'answer key' if keyed else 'coding and the wording'}, or leave out with --ignore."
        )
        yield Finding.warning("weak_item", text, own)


def _misfit(fit: FittedModel) -> Iterator[Finding]:
    said = set.union(*_reversed_and_weak(fit))
    for flag, measure, opening in (
        ("noisy", "infit", "Answered less predictably than the model expects"),
        ("off curve", "RMSD", "Observed answers leave the fitted curve"),
    ):
        flagged = _flagged(fit, flag, measure.lower())
        if own := {name: value for name, value in flagged.items() if name not in said}:
            text = f"{opening}: {_named(own, measure)}. See item_fit.csv."
            yield Finding.warning("item_misfit", text, own)


def _moved(fit: FittedModel, name: str) -> list[dict[str, Any]]:
    """The flagged rows of drift or dif, the clearest first."""
    if (table := table_of(fit, name)) is None:
        return []
    rows = table.filter(pl.col("flag") != OPTIONS).sort(
        "p", "chi2", descending=[False, True], nulls_last=True
    )
    return rows.rows(named=True)


def _shifts(fit: FittedModel, rows: Sequence[dict[str, Any]], role: str) -> str:
    """The items and their moves. Two waves or groups are named once for a run of items."""
    parts, latest = [], ""
    for row in rows:
        if "difficulty" not in row["flag"]:
            parts.append(f"{row['item']} (its slope changes by {abs(row['slope_change']):.2f})")
            continue
        layers = row[f"to_{role}"], row[f"from_{role}"]
        places = (f"in wave {x}" if role == "wave" else f"for {group_name(fit, x)}" for x in layers)
        where = " than its fixed value" if None in layers else f" {' than '.join(places)}"
        size = f"{abs(row['shift']):.2f} logits {'harder' if row['shift'] > 0 else 'easier'}"
        size += where * (where != latest)
        if "slope" in row["flag"]:
            size += f", and its slope changes by {abs(row['slope_change']):.2f}"
        parts.append(f"{row['item']} ({size})")
        latest = where
    return listing(parts, _MOST_NAMED)


def _release(fit: FittedModel, name: str, role: str, fixed: bool = False) -> str:
    source = next(item.source for item in fit.calibration.items if item.name == name)
    cure = f"--free {shlex.quote(f'{source}:{role}')}"
    if fixed:
        cure = f"no fixed values for {source} in the item table"
    elif fit.facts.options.get("free"):
        cure = f"{source}:{role} added to --free"
    if any(finding.kind == "ignored_repeats" for finding in fit.facts.findings):
        cure += " and --repeats independent"  # or the next fit could differ in that too
    return f"Fit again with {cure}, and compare."


def _decisive_anchor(fit: FittedModel) -> tuple[str, str] | None:
    """The anchor whose release takes growth furthest out of its interval, and how far, in words."""
    if (table := table_of(fit, "anchor_sensitivity")) is None:
        return None
    keys = ["group", "dimension", "from_wave", "to_wave"]
    table = table.join(fit.tables["growth"].select(*keys, "low", "high"), keys, nulls_equal=True)
    inside = pl.col("change_if_released").is_between("low", "high")
    if (table := table.filter(~inside, pl.col("moved").abs() > _LEAST_MOVE)).is_empty():
        return None
    row = table.sort(pl.col("moved").abs(), "change").row(-1, named=True)
    place = axis_name(fit, row["group"], row["dimension"], None)
    return row["item"], (
        f"With {row['item']} released, growth{f' for {place}' * bool(place)} is "
        f"{row['change_if_released']:z.2f} instead of {row['change']:z.2f}, outside its interval."
    )


def _drift(fit: FittedModel) -> Iterator[Finding]:
    rows, decisive = _moved(fit, "drift"), _decisive_anchor(fit)
    names = [row["item"] for row in rows]
    if decisive and not subjects(fit, "disputed_link"):  # which says more
        anchor, effect = decisive
        rows.sort(key=lambda row: row["item"] != anchor)
        cause = f"Drift: {_shifts(fit, rows, 'wave')}." if rows else "Growth hangs on one anchor."
        fixed = any(row["item"] == anchor and row["from_wave"] is None for row in rows)
        text = f"{cause} {effect} {_release(fit, anchor, 'wave', fixed)}"
        yield Finding.serious("drift", text, dict.fromkeys([anchor, *names]))
    elif rows:
        cure = _release(fit, names[0], "wave", rows[0]["from_wave"] is None)
        harm = "growth" if len(fit.calibration.waves) > 1 else "the scale"
        text = f"Drift: {_shifts(fit, rows, 'wave')}. It can distort {harm}. {cure}"
        # Under real time no table of single anchors says how far growth would move.
        is_unjudged = fit.calibration.real_time and fit.facts.options.get("drift") == "keep"
        is_serious = is_unjudged and any(row["q"] < CLEAR for row in rows)
        yield (Finding.serious if is_serious else Finding.warning)("drift", text, names)
    if (table := table_of(fit, "drift")) is not None:
        said = subjects(fit, "thin_link")
        if alone := [name for name in table.filter(df=0)["item"] if name not in said]:
            text = f"Growth rests on {listing(alone)} alone, where no drift could be seen."
            yield Finding.warning("thin_link", text, alone)


def _dif(fit: FittedModel) -> Iterator[Finding]:
    if rows := _moved(fit, "dif"):
        cure = _release(fit, rows[0]["item"], "group", rows[0]["from_group"] is None)
        if len(rows) > 1 and all(row["from_group"] is not None for row in rows):
            cure += " `ogive invariance` searches for the items to release."
        text = f"DIF: {_shifts(fit, rows, 'group')}. It can distort group differences. {cure}"
        yield Finding.warning("dif", text, (row["item"] for row in rows))


def _option_shifts(fit: FittedModel) -> Iterator[Finding]:
    if not any(item.is_nominal for item in fit.calibration.items):
        return
    for kind, role in (("drift", "wave"), ("dif", "group")):
        if (table := table_of(fit, kind)) is None:
            continue
        if len(rows := table.filter(flag=OPTIONS).sort("options_p")):
            fixed = rows[f"from_{role}"][0] is None
            text = (
                f"At equal θ, the options of {listing(rows['item'], _MOST_NAMED)} are chosen "
                f"differently {'than their fixed values imply' if fixed else f'between {role}s'}. "
                "Check that each label always meant the same option. "
                + _release(fit, rows["item"][0], role, fixed)
            )
            yield Finding.warning(kind, text, rows["item"])


def _repeats(fit: FittedModel) -> Iterator[Finding]:
    own = {}
    if (table := table_of(fit, "repeat_correlations")) is not None:
        own = dict(table.filter("flagged").sort("q3", descending=True)["item", "q3"].rows())
    if ignored := [each for each in fit.facts.findings if each.kind == "ignored_repeats"]:
        most = f" The dependence shows most in {_named(own, 'Q3')}." * bool(own)
        yield replace(ignored[0], subject=tuple(own), text=ignored[0].text + most)
    elif own:
        text = (
            f"People repeat their earlier answers more than the model expects: {_named(own, 'Q3')}."
            " That inflates the correlations between waves, and understates individual change."
        )
        cure = " Try --repeats dependent." * (fit.facts.options.get("repeats") == "independent")
        yield Finding.warning("ignored_repeats", text + cure, own)


def _overall(fit: FittedModel) -> Iterator[Finding]:
    return misfit_findings(fit, _reversed_and_weak(fit)[0])


def unusual_persons(fit: FittedModel) -> tuple[int, int]:
    """How many patterns of answers are unusual, and how many were tested."""
    if (table := table_of(fit, "person_fit")) is None:
        return 0, 0
    return int((table["p"] < UNUSUAL_PERSON).sum()), table["p"].count()


def _persons(fit: FittedModel) -> Iterator[Finding]:
    unusual, tested = unusual_persons(fit)
    if unusual > max(_MANY_UNUSUAL * tested, 10):
        text = (
            f"Unusual patterns of answers are common: {unusual / tested:.0%} of "
            f"{counted(tested, 'pattern')}, where chance gives 1% to 3%. See person_fit.csv."
        )
        yield Finding.warning("person_misfit", text)


def _reliability(fit: FittedModel) -> Iterator[Finding]:
    if (table := main_rows(fit, "reliability")) is None:
        return
    if len(low := table.filter(pl.col("reliability") < _LOW_RELIABILITY)):
        places = [axis_name(fit, *keys) for keys in low["group", "dimension", "wave"].rows()]
        named = listing((f"({place})" if "," in place else place for place in places), 4)
        text = (
            f"Reliability is below {_LOW_RELIABILITY}{f' in {named}' * (len(low) < len(table))}, "
            "which is low for decisions about individuals. Estimates of the population allow for "
            "measurement error."
        )
        yield Finding.note("low_reliability", text)


def _unchecked(fit: FittedModel) -> Iterator[Finding]:
    """Name the checks that this design calls for and that the fit lacks, by their reason."""
    due = ["item_fit", "person_fit", "residual_correlations", "reliability"]
    due += ["drift", "anchor_sensitivity", "repeat_correlations"] * (len(fit.calibration.waves) > 1)
    due += ["dif"] * (len(fit.calibration.groups) > 1)
    due = [name for name in due if name != "anchor_sensitivity" or not fit.calibration.real_time]
    lacking: dict[str, list[str]] = {}
    for name in due:
        if fit.diagnostics.get(name) is None:
            lacking.setdefault(fit.diagnostics.remark(name), []).append(name)
    for reason, names in lacking.items():
        words = listing(DIAGNOSTICS[name] for name in names)
        if names == due and not fit.facts.options.get("report", True):
            yield Finding.note("unchecked", f"Skipped under --no-report: {words}.", names)
        else:
            make = Finding.warning if {"item_fit", "drift", "dif"} & {*names} else Finding.note
            yield make("unchecked", f"Not checked: {words}. {reason}", names)
