"""Options that hold a few numbers. Imports nothing heavy: --help uses it."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from ogive.errors import InputError

MOST_CUTS = 20


def _numbers(value: object) -> tuple[float, ...]:
    """From comma-separated text, a number or a sequence. Empty unless all are finite numbers."""
    parts: Any = value.replace("−", "-").split(",") if isinstance(value, str) else value
    try:
        found = tuple(map(float, parts if isinstance(parts, Iterable) else [parts]))
    except (TypeError, ValueError):
        return ()
    return found if all(map(math.isfinite, found)) else ()


def mean_and_sd(value: object, flag: str) -> tuple[float, float] | None:
    if value is None:
        return None
    if len(found := _numbers(value)) != 2 or found[1] <= 0:
        example = "50,10" if flag == "--scale" else "0.5,1.2"
        raise InputError(f"{flag} cannot use {value!r}. Give a mean and a positive SD: {example}.")
    return found[0], found[1]


def cut_scores(value: object) -> tuple[float, ...]:
    if value is None:
        return ()
    found = _numbers(value)
    if not 0 < len(found) <= MOST_CUTS or any(low >= high for low, high in pairwise(found)):
        raise InputError(
            f"--cuts cannot use {value!r}. Give up to {MOST_CUTS} rising scores: 400,475,550."
        )
    return found
