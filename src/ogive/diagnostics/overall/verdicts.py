"""The findings on overall fit, further traits and dependent pairs."""

import re
import shlex
from collections.abc import Collection, Iterator
from itertools import combinations

from ogive.data.labels import split_option
from ogive.errors import listing
from ogive.findings import Finding
from ogive.model.items.registry import BY_NAME
from ogive.results.fitted_model import FittedModel
from ogive.results.overall_fit import (
    Row,
    is_close,
    is_too_constrained,
    main_cause,
    misfits,
    overall_fit,
)
from ogive.results.wording import rotation_of, table_of

_MOST_NAMED = 5


def several_traits(fit: FittedModel) -> Finding | None:
    row = overall_fit(fit)
    if (
        row is None
        or not (misfits(row) and row["further_traits"])
        or is_close(row)
        or main_cause(row)
    ):
        return None
    scales = len(fit.calibration.dimensions)
    text = (
        f"The items measure several traits, and the model has {'one' if scales == 1 else 'too few'}"
        f" ({_indices(row)}). Their correlations show at least {row['further_traits']} more. "
        "`ogive explore` finds the traits and writes an item table for them. Judge single items, "
        "and which to reverse, only after that."
    )
    return Finding.warning("several_traits", text)


def misfit_findings(fit: FittedModel, against: Collection[str]) -> Iterator[Finding]:
    """Items that run `against` the others covary with them wrongly for that reason alone."""
    row, pairs = overall_fit(fit), dict[tuple[str, str], float]()
    if (table := table_of(fit, "residual_correlations")) is not None:
        size = "excess" if "excess" in table else "q3"  # an earlier release saved only Q3
        source = {item.name: item.source for item in fit.calibration.items}
        flagged = table.filter("flagged").sort(size, descending=True)
        for one, other, value in flagged["item", "other_item", size].rows():
            if (one in against) == (other in against):
                pairs.setdefault((source[one], source[other]), value)
    # A free slope turns negative, and reversing its item would change nothing.
    if distorts := bool(against) and _has_tied_slopes(fit):  # every pair, and the overall fit
        pairs = {}
    cause = row and main_cause(row)
    if row and misfits(row) and not (cause and pairs):
        yield _overall(fit, row, bool(pairs), distorts)
    if pairs:
        yield _dependence(fit, pairs, row)


def _has_tied_slopes(fit: FittedModel) -> bool:
    models = (BY_NAME[item.model or ""] for item in fit.calibration.items if item.fixed)
    return any(model.unit_slope or model.common_slope for model in models)


def _indices(row: Row) -> str:
    return f"CFI {row['cfi']:.3f}, RMSEA {row['rmsea']:.3f}"


def _overall(fit: FittedModel, row: Row, has_pairs: bool, has_reversed: bool) -> Finding:
    cures = [] if has_reversed or not is_too_constrained(row) else list(_looser_models(fit))
    if cures:
        cures.insert(0, "Most of the misfit is from slopes or thresholds held equal or fixed.")
    if is_close(row):
        text = f"The model's misfit is detectable but small ({_indices(row)})."
        return Finding.note("small_misfit", " ".join([text, *cures]))
    cure = "`ogive explore` shows whether the items measure more traits."
    if has_pairs or has_reversed:
        cure = "See to the other findings first."
    if rotation_of(fit):  # reversing an item would change nothing
        cure = "Try more --factors, or compare several numbers with `ogive explore`."
    text = f"The model does not fit ({_indices(row)}). {' '.join(cures) or cure}"
    return Finding.warning("model_misfit", text)


def _looser_models(fit: FittedModel) -> Iterator[str]:
    known = fit.calibration
    if _has_tied_slopes(fit):
        model = "gpcm" if any(len(item.categories) > 2 for item in known.items) else "2pl"
        yield f"Try --model {model}, which gives each item its own slope."
    if places := ["groups"] * (len(known.groups) > 1) + ["waves"] * (len(known.waves) > 1):
        yield f"`ogive invariance` finds the items that differ between {' or '.join(places)}."
    if any(name == "a" or name[0] == "b" for item in known.items for name in item.given or ()):
        yield "Fit again without the item table's values, and compare."


def _dependence(fit: FittedModel, sizes: dict[tuple[str, str], float], row: Row | None) -> Finding:
    best = {row["repair_item"], row["repair_other_item"]} if row else set()
    pairs = sorted(sizes, key=lambda pair: set(pair) != best)
    named = listing((" with ".join(pair) for pair in pairs), _MOST_NAMED)
    names = dict.fromkeys(name for pair in pairs for name in pair)
    text = "Some items share more than θ"
    if row and main_cause(row):
        text = f"The model does not fit ({_indices(row)}), mainly as {text.lower()}"
    text += f": {named}. That overstates reliability."
    if rotation_of(fit):
        text += " Try one more factor, or leave one item of a pair out with --ignore."
        return Finding.warning("local_dependence", text, names)
    alike = [pairs[0], *(pair for pair in pairs if sizes[pair] > sizes[pairs[0]] / 2)]
    members, testlets = _testlets(alike, split_option(fit.facts.options.get("testlet")))
    text += (
        f" Give {', '.join(members[:-1])} and {members[-1]} a factor of their own "
        f"with --testlet {shlex.quote(testlets)}"
    )
    if row and set(members) == best:
        text += (
            f", and RMSEA should fall from {row['rmsea']:.3f} to about {row['repair_rmsea']:.3f}"
        )
    text += ". Or leave one out with --ignore."
    known = fit.calibration
    if len({item.source for item in known.items}) == 4 and len(known.groups[0].axes) == 1:
        text += " Among four items the other two would do about as well, so choose by content."
    return Finding.warning("local_dependence", text, names)


def _testlets(pairs: list[tuple[str, str]], stated: list[str]) -> tuple[list[str], str]:
    """The first pair with the items that depend on all of its set, and the option that adds it."""
    sets = {entry: [name.strip() for name in entry.split("+")] for entry in stated}
    linked = [*pairs, *(pair for own in sets.values() for pair in combinations(own, 2))]
    members, links = list(pairs[0]), set(map(frozenset, linked))
    for name in dict.fromkeys(name for pair in pairs for name in pair):
        if all(frozenset((name, member)) in links for member in members):
            members.append(name)
    members = sorted(members) if len(members) > 2 else members
    kept = (entry for entry, own in sets.items() if not set(own) <= set(members))
    # As a glob, ? stands for a mark that would split the name.
    return members, ",".join([*kept, "+".join(re.sub("[+,]", "?", name) for name in members)])
