"""The options of `ogive.select` and `ogive select`. Imports nothing heavy: --help uses it."""

from dataclasses import dataclass
from numbers import Integral

from ogive.data.options import option
from ogive.errors import InputError
from ogive.keywords import Keywords

MOST_ITEMS = 2000


@dataclass(frozen=True, kw_only=True)
class SelectOptions(Keywords):
    cuts: object = option(
        None,
        "Be precise at these scores, on any reporting scale. Default: for everybody.",
        "SCORES",
    )
    limits: object = option(
        None, "On content, as in 'topic=algebra:3..5, passage:..2, sum(minutes):..30'.", "LIMITS"
    )
    item_table: object = option(None, "A table with the columns that --limits names.", "FILE")
    include: object = option(None, "Items that the form must have: names or globs.", "NAMES")
    exclude: object = option(None, "Items that it must not have.", "NAMES")
    dimension: object = option(None, "Measure only this scale. Default: all alike.", "NAME")
    group: object = option(None, "Make the form for this group. Default: all together.", "LABEL")
    wave: object = option(None, "And for this wave. Default: all together.", "LABEL")
    population: object = option(
        None, "For an item table: θ's mean and SD. Default: 0,1.", "MEAN,SD"
    )
    seed: int = option(0, "Seed for the random forms that it is compared with.", "N")

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise InputError(f"--seed is {self.seed}. The least is 0.")
        if self.item_table is not None and self.limits is None:
            raise InputError("--item-table is for --limits. Add those, or leave it out.")


def check_length(length: object) -> None:
    if not isinstance(length, Integral) or not 1 <= int(length) <= MOST_ITEMS:
        raise InputError(f"--length is {length!r}. Give a whole number from 1 to {MOST_ITEMS:,}.")
