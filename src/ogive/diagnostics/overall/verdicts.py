"""The findings on overall fit, further traits and dependent pairs."""

import shlex
from collections.abc import Collection, Iterator

from ogive.data.labels import split_option
from ogive.errors import listing
from ogive.findings import Finding
from ogive.model.items.registry import BY_NAME
from ogive.results.fitted_model import FittedModel
from ogive.results.overall_fit import Row, in_one_group, is_close, main_cause, misfits, overall_fit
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
    row, pairs = overall_fit(fit), list[tuple[str, str]]()
    if (table := table_of(fit, "residual_correlations")) is not None:
        table = table.filter("flagged").sort(
            "excess" if "excess" in table else "q3", descending=True
        )
        source = {item.name: item.source for item in fit.calibration.items}
        named = table["item", "other_item"].rows()
        pairs = [(source[a], source[b]) for a, b in named if a not in against and b not in against]
    if against and _has_tied_slopes(fit):  # then they distort every pair
        pairs = []
    cause = row and main_cause(row)
    if row and misfits(row) and not (cause and pairs):
        yield _overall(fit, row, bool(pairs or against))
    if pairs:
        yield _dependence(fit, list(dict.fromkeys(pairs)), row)


def _has_tied_slopes(fit: FittedModel) -> bool:
    models = (BY_NAME[item.model or ""] for item in fit.calibration.items if item.fixed)
    return any(model.unit_slope or model.common_slope for model in models)


def _indices(row: Row) -> str:
    alone = f", which is {in_one_group(row, 'rmsea'):.3f} for one group" * (row["groups"] > 1)
    return f"CFI {row['cfi']:.3f}, RMSEA {row['rmsea']:.3f}{alone}"


def _overall(fit: FittedModel, row: Row, has_cause: bool) -> Finding:
    if is_close(row):
        text = f"The model's misfit is detectable but small ({_indices(row)})."
        return Finding.note("small_misfit", text)
    cure = "`ogive explore` shows whether the items measure more traits."
    if _has_tied_slopes(fit):
        cure = f"Try --model 2pl, which gives each item its own slope. {cure}"
    if has_cause:
        cure = "See to the other findings first."
    if rotation_of(fit):  # reversing an item would change nothing
        cure = "Try more --factors, or compare several numbers with `ogive explore`."
    return Finding.warning("model_misfit", f"The model does not fit ({_indices(row)}). {cure}")


def _dependence(fit: FittedModel, pairs: list[tuple[str, str]], row: Row | None) -> Finding:
    best = {row["repair_item"], row["repair_other_item"]} if row else set()
    pairs.sort(key=lambda pair: set(pair) != best)
    (one, other), named = pairs[0], listing((" with ".join(pair) for pair in pairs), _MOST_NAMED)
    text = "Some items share more than θ"
    if row and main_cause(row):
        text = f"The model does not fit ({_indices(row)}), mainly as {text.lower()}"
    testlets = ",".join([*split_option(fit.facts.options.get("testlet")), f"{one}+{other}"])
    text += (
        f": {named}. That overstates reliability. Give {one} and {other} a factor of their own "
        f"with --testlet {shlex.quote(testlets)}"
    )
    text += " in the confirmatory fit" * bool(rotation_of(fit))
    if row and {one, other} == best and not rotation_of(fit):
        text += (
            f", and RMSEA should fall from {row['rmsea']:.3f} to about {row['repair_rmsea']:.3f}"
        )
    names = dict.fromkeys(name for pair in pairs for name in pair)
    return Finding.warning("local_dependence", f"{text}. Or leave one out with --ignore.", names)
