"""The option --factors: every item loads on every factor, and a rotation chooses the axes."""

from dataclasses import replace

import numpy as np

from ogive.data.responses import REPEAT_SD, Responses
from ogive.errors import InputError, listing
from ogive.findings import Finding
from ogive.model.design import Design
from ogive.model.items.registry import ASYMPTOTES
from ogive.model.rotation import ROTATIONS
from ogive.model.stated_prior import parse_prior
from ogive.options import Options

_UNUSED_SCALES = Finding.note(
    "idle_option",
    "--factors finds its own scales, so the item table's are not used. "
    "--rotation target would rotate towards them.",
)


def check_factors(options: Options) -> None:
    if options.rotation not in ROTATIONS:
        raise InputError(f"No rotation is called {options.rotation!r}. Use {listing(ROTATIONS)}.")
    least = 3 if options.rotation == "bifactor" else 2
    if options.rotation != Options.rotation and (options.factors or 0) < least:
        raise InputError(f"--rotation {options.rotation} needs --factors {least} or more.")
    prior = parse_prior(options.prior)
    if options.is_exploratory and (prior.a or prior.b):
        raise InputError(
            "A --prior on a or b would change with the rotation of --factors. Use --prior weak."
        )


def on_all_factors(responses: Responses, options: Options) -> Responses:
    """The answers with each item on every factor, unless an earlier fit has left them so."""
    count, scales, items = options.factors, responses.dimensions, responses.items
    if options.is_exploratory:
        _refuse_stated_values(responses)
    if count is None or all(len(item.dimensions) == count == len(scales) for item in items):
        return responses
    names: list[str | None] = [f"F{number + 1}" for number in range(count)]
    findings = (*[_UNUSED_SCALES] * (len(scales) > 1), *responses.findings)
    if options.rotation == "target":
        if len(scales) != count:
            raise InputError(
                f"--rotation target needs an --item-table whose `dimension` column names {count} "
                f"scales, one for each factor. It names {listing(filter(None, scales)) or 'none'}."
            )
        names, findings = list(scales), responses.findings
        items = tuple(
            replace(item, pattern=tuple(float(at in item.dimensions) for at in range(count)))
            for item in items
        )
    elif options.rotation == "bifactor":
        names = ["G", *names[:-1]]
    return replace(
        responses,
        items=tuple(replace(item, dimensions=tuple(range(count))) for item in items),
        dimensions=tuple(names) if count > 1 else (None,),
        findings=findings,
    )


def _refuse_stated_values(responses: Responses) -> None:
    stated = (
        item.source
        for item in responses.items
        if {*item.fixed, *(() if item.release else item.ties)} - {*ASYMPTOTES, REPEAT_SD}
    )
    if names := listing(dict.fromkeys(stated)):
        raise InputError(
            "--factors estimates every slope and threshold, but the item table fixes or "
            f"ties those of {names}. Empty those cells, or leave out --factors."
        )


def refuse_unexplorable(design: Design) -> None:
    """Refuse what no rotation would leave as it is, and more factors than the items can show."""
    count, used = len(design.responses.dimensions), np.flatnonzero(design.used).tolist()
    items, models = [design.responses.items[at] for at in used], [design.models[at] for at in used]
    if equal := {model.name for model in models if model.unit_slope or model.common_slope}:
        raise InputError(
            f"--factors needs a free slope for each item, and {listing(sorted(equal))} has none. "
            "Use --model 2pl or graded."
        )
    if tied := [item.source for item in items if any(name[0] == "b" for name in item.ties)]:
        raise InputError(
            f"With --factors, --free cannot release the slopes of {listing(dict.fromkeys(tied))} "
            "and keep the thresholds. Release the whole item, or only b."
        )
    if count > (most := most_factors(len({item.source for item in items}))):
        raise InputError(
            f"These items can show {most} factor{'s' * (most > 1)} at most, and --factors is "
            f"{count}. Ask for fewer, or add items."
        )


def most_factors(items: int) -> int:
    """Ledermann's bound: no more free loadings than there are pairs of items."""
    return max(1, int((2 * items + 1 - np.sqrt(8 * items + 1)) / 2))
