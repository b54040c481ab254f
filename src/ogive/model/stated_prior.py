"""The --prior option."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ogive.errors import InputError
from ogive.model.items.registry import ASYMPTOTES

Normal = tuple[float, float]  # mean, SD
_DEFAULTS = {name: own.prior for name, own in ASYMPTOTES.items()}
_LOGITS = {f"logit_{name}": name for name in ASYMPTOTES}


@dataclass(frozen=True)
class StatedPrior:
    a: Normal | None = None
    b: Normal | None = None
    extras: Mapping[str, Normal] = field(default_factory=_DEFAULTS.copy)  # as estimated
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
        if name not in ("a", "b", *_LOGITS) or not (math.isfinite(mean) and 0 < sd < math.inf):
            raise InputError(
                f"--prior cannot use {term!r}. Write a, b, {' or '.join(_LOGITS)}, a mean and a "
                "positive SD, as in 'b=0,3 a=1,2'; or write weak or none."
            )
        normals[name] = (mean, sd)
    if "none" in terms and (set(normals) - set(_LOGITS) or "weak" in terms):
        raise InputError(f"--prior {text!r} both states a prior and asks for none. Keep one.")
    return StatedPrior(
        normals.get("a"),
        normals.get("b"),
        {name: normals.get(term, _DEFAULTS[name]) for term, name in _LOGITS.items()},
        weak="weak" in terms,
        draws_items=not {"weak", "none"} & set(terms),
        states_extras=not normals.keys().isdisjoint(_LOGITS),
    )
