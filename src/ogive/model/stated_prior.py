"""The --prior option."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ogive.errors import InputError

Normal = tuple[float, float]  # mean, SD
_GUESSING = (-1.4, 1.0)


@dataclass(frozen=True)
class StatedPrior:
    a: Normal | None = None
    b: Normal | None = None
    extras: Mapping[str, Normal] = field(default_factory=lambda: {"c": _GUESSING})  # as estimated
    weak: bool = False  # wide priors centred on each item's own waves
    draws_items: bool = True  # those with few answers, from a distribution that all items share
    states_extras: bool = False


def parse_prior(text: str | None) -> StatedPrior:
    terms = re.sub(r"\s*([=,])\s*", r"\1", (text or "").lower()).split()
    normals: dict[str, Normal] = {}
    for term in terms:
        if term in ("weak", "none"):
            continue
        name, _, numbers = term.partition("=")
        try:
            mean, sd = map(float, numbers.split(","))
        except ValueError:
            mean = sd = math.nan
        if name not in ("a", "b", "logit_c") or not (math.isfinite(mean) and 0 < sd < math.inf):
            raise InputError(
                f"--prior cannot use {term!r}. Write a, b or logit_c, a mean and a positive SD, "
                "as in 'b=0,3 a=1,2'; or write weak or none."
            )
        normals[name] = (mean, sd)
    if "none" in terms and (set(normals) - {"logit_c"} or "weak" in terms):
        raise InputError(f"--prior {text!r} both states a prior and asks for none. Keep one.")
    return StatedPrior(
        normals.get("a"),
        normals.get("b"),
        {"c": normals.get("logit_c", _GUESSING)},
        weak="weak" in terms,
        draws_items=not {"weak", "none"} & set(terms),
        states_extras="logit_c" in normals,
    )
