"""The option --testlet: a specific factor for items that share more than θ."""

from collections.abc import Sequence
from dataclasses import replace

from ogive.data.coding.item_table import Declarations
from ogive.data.labels import split_option
from ogive.data.limits import check_limit
from ogive.data.tables.roles import matching
from ogive.errors import InputError, listing

_GENERAL = "general"  # names the one scale of a fit that had no names


def with_testlets(
    declared: Declarations, names: Sequence[str], testlets: str | Sequence[str] | None
) -> Declarations:
    """Two items show only the product of their loadings, so a pair's are fixed at 1."""
    items, scales = list(declared.items), [name or _GENERAL for name in declared.dimensions]
    for entry in (entries := split_option(testlets)):
        members, idle = matching(names, [part.strip() for part in entry.split("+")])
        if idle:
            raise InputError(
                f"--testlet {listing(idle)} matches none of the items: {listing(names)}."
            )
        own = [at for at, name in enumerate(names) if name in members]
        if not 1 < len(own) < len(names):
            raise InputError(
                f"--testlet {entry} must name two items or more, and not all. Join a testlet's "
                "items with +, and separate testlets with commas: q1+q2,q7+q8+q9."
            )
        # In an item table, + would split the name.
        if (name := entry.replace("+", "&")) in scales:
            raise InputError(f"--testlet {entry} is a scale already. Name it once.")
        for at in own:
            item = items[at]
            loading = {f"a{len(item.dimensions) + 1}": 1.0} if len(own) == 2 else {}
            fixed, dimensions = {**item.fixed, **loading}, (*item.dimensions, len(scales))
            items[at] = replace(item, dimensions=dimensions, fixed=fixed)
        scales.append(name)
    check_limit("dimensions", len(scales), "--testlet", "Name fewer testlets.")
    return replace(declared, items=items, dimensions=tuple(scales)) if entries else declared
