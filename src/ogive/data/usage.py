"""The columns that a fit did not use, and what its weights leave of the sample."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from ogive.compute.statistics import group_maxima, group_sums
from ogive.compute.threads import Workers
from ogive.data.responses import Responses
from ogive.data.tables.roles import Roles, find_column
from ogive.data.tables.table import Table
from ogive.errors import InputError, listing
from ogive.findings import Finding

_OF_THE_DESIGN = re.compile(r"weight|wgt|wt$|^group$|^cluster$", re.IGNORECASE)
# Weights are extreme if they leave less of a group, or one person holds more of it.
_LEAST_KEPT, _LARGEST_SHARE = 0.2, 0.05
_HEAVY = 10  # times the mean weight; in a small group everybody holds a large share


def unused_columns(
    table: Table, roles: Roles, items: Sequence[str], carried: Sequence[str]
) -> Iterator[Finding]:
    used = {*roles.of_records, *([roles.item, roles.response] if roles.item else items)}
    used |= {find_column(table, name, "a covariate") for name in carried}
    unused = [name for name in table.columns if name not in used and not name.startswith("__")]
    # A long list is cut short, so the columns whose absence would change the results come first.
    unused.sort(key=lambda name: not _OF_THE_DESIGN.search(name))
    if unused:
        roles_left = [r for r in ("weight", "group", "cluster") if not getattr(roles, r)]
        hints = [f"--{name.casefold()} {name}" for name in unused if name.casefold() in roles_left]
        hint = f" To use one in its role, pass {' or '.join(hints)}." if hints else ""
        yield Finding.note(
            "unused_columns", f"Columns not used: {listing(unused, 20)}.{hint}", unused
        )


def weight_notes(responses: Responses, workers: Workers) -> Iterator[Finding]:
    """Give Kish's effective sample size, and name the groups in which a few persons decide."""
    if (weight := responses.weight) is None:
        return
    if responses.wave_factor is not None:
        yield Finding.note(
            "wave_weights",
            "The weights change between waves. Each wave's answers, given the earlier ones, count "
            "with that wave's weight. The checks of the items use each person's first weight.",
        )
    groups = len(responses.groups)
    count, total, squares = group_sums(
        workers, responses.group, groups, np.vander(weight, 3, True)
    ).T
    share = group_maxima(workers, responses.group, groups, weight) / total
    yield Finding.note(
        "weights",
        f"Under the weights, the effective sample size is {total.sum() ** 2 / squares.sum():,.0f} "
        f"of {count.sum():,.0f} persons.",
    )
    effective = total**2 / squares
    extreme = (effective < _LEAST_KEPT * count) | (
        share > np.maximum(_LARGEST_SHARE, _HEAVY / count)
    )
    if extreme.any():
        worst = int(np.argmax(share * extreme))
        where = f" in group {listing(responses.groups.filter(extreme))}" if groups > 1 else ""
        own = f"group {responses.groups[worst]}'s" if groups > 1 else "the"
        problem = (
            f"The weights are extreme{where}: one person holds {share[worst]:.1%} of {own} weight, "
            f"and {count[worst]:,.0f} persons count as {effective[worst]:,.0f}."
        )
        cure = "Look for a code such as 999 among the weights, or trim them."
        if share[worst] > 0.5:  # the fit would describe that person
            raise InputError(f"{problem} {cure}")
        yield Finding.warning(
            "extreme_weights",
            f"{problem} Standard errors that rest on few persons can be too small. {cure}",
        )
