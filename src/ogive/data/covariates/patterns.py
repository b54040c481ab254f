"""The columns that --condition names."""

from collections.abc import Sequence

from ogive.data.design_columns import DESIGN_COLUMNS
from ogive.data.labels import split_option
from ogive.data.options import ReadOptions
from ogive.data.tables.roles import matching
from ogive.data.tables.table import Table
from ogive.errors import listing

_ROLES = ("person", "wave", "item", "response", "group", "items", "ignore", *DESIGN_COLUMNS)
_USUAL = ("person", "id", "wave", "item", "response", "resp")


def condition_columns(
    table: Table, patterns: object, options: ReadOptions, covariates: Sequence[str]
) -> list[str]:
    """Return those that have no other role. A pattern that matches in the persons table is not
    looked for among the answers, so that * cannot take items."""
    if patterns is None:
        return []
    whole = isinstance(patterns, str) and patterns in table.columns
    found, idle = matching(table.joined, [patterns] if whole else patterns)
    more, idle = matching(table.columns, idle)
    spelled = dict(zip(table.folded, table.columns, strict=True))
    more |= {spelled[name.casefold()] for name in idle if name.casefold() in spelled}
    if idle := [name for name in idle if name.casefold() not in spelled]:
        raise table.error(
            f"--condition {listing(idle)} matches nothing. The columns are "
            f"{listing(table.columns, 12)}."
        )
    taken = {*_USUAL, *map(str.casefold, covariates)}
    for asked in (getattr(options, role) for role in _ROLES):
        names = (*split_option(asked), *matching(table.columns, asked)[0])
        taken.update(map(str.casefold, names))
    # Strata are worth conditioning on, so they count if named outright.
    outright = {name.casefold() for name in split_option(patterns)}
    strata = map(str.casefold, split_option(options.strata))
    taken -= outright.intersection(strata).difference(map(str.casefold, covariates))
    found |= more
    return [name for name in table.columns if name in found and name.casefold() not in taken]
