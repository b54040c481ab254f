"""Score all the cells: work out each distinct case once, then apply a look-up table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ogive.arrays import Floats
from ogive.compute.threads import ALONE, Workers
from ogive.data.coding.cells import (
    TOO_MANY,
    Alphabet,
    Bytes,
    Cells,
    Starts,
    count_symbols,
    translate,
)
from ogive.data.coding.schemes import DROPPED, RIGHT_OR_WRONG, Coding, Scheme, work_out
from ogive.data.labels import is_number
from ogive.data.responses import Choices
from ogive.errors import InputError, listing
from ogive.findings import Finding


@dataclass(frozen=True)
class Recoding:
    schemes: list[Scheme]  # (items,) one object for all the items that are alike
    category: Bytes  # (items, symbols)
    counts: Starts  # (items, symbols)


def plan_scoring(
    cells: Cells, codings: Sequence[Coding], omitted: Sequence[str], workers: Workers
) -> Recoding:
    counts = count_symbols(cells.item, cells.symbol, (len(codings), cells.width), workers)
    cases: dict[tuple[int, bytes, Coding], tuple[Scheme, Bytes]] = {}

    def case(alphabet: Alphabet, seen: Bytes, coding: Coding) -> tuple[Scheme, Bytes]:
        signature = (id(alphabet), seen.tobytes(), coding)
        if signature not in cases:
            symbols = np.flatnonzero(seen)
            if alphabet == TOO_MANY:
                scheme = Scheme((), (DROPPED,) * len(symbols), crowded=True)
            else:
                scheme = work_out([alphabet[symbol] for symbol in symbols], coding, omitted)
            category = np.full(cells.width, DROPPED, np.uint8)
            category[symbols] = scheme.scores
            cases[signature] = scheme, category
        return cases[signature]

    schemes, rows = zip(*map(case, cells.alphabets, counts > 0, codings), strict=True)
    if any(coding.steps for coding in codings):
        codings = _on_whole_scales(cells.names, codings, schemes)
        schemes, rows = zip(*map(case, cells.alphabets, counts > 0, codings), strict=True)
    return Recoding(list(schemes), np.array(rows), counts)


def _on_whole_scales(
    names: Sequence[str], codings: Sequence[Coding], schemes: Sequence[Scheme]
) -> list[Coding]:
    """A fixed item that shows fewer answers than it has takes those of the items like it."""
    seen: dict[int, set[str]] = {}
    for coding, scheme in zip(codings, schemes, strict=True):
        seen.setdefault(coding.steps, set()).update(scheme.categories * scheme.inferred)
    if seen.get(1, set()) <= set(RIGHT_OR_WRONG):
        seen[1] = set(RIGHT_OR_WRONG)
    completed = list(codings)
    for at, (coding, scheme) in enumerate(zip(codings, schemes, strict=True)):
        is_unlisted = scheme.nominal and coding.steps and scheme.answers and not scheme.declared
        # Numbers are taken in rising order, as other programs take them.
        if (
            is_unlisted
            and not sum(map(is_number, scheme.categories))
            == len(scheme.categories)
            == coding.steps + 1
        ):
            raise InputError(
                f"The item table has values for the nominal item {names[at]}, which depend on "
                "the order of its options. List them in that order in its categories column."
            )
        if scheme.inferred and 0 < len(scheme.categories) <= coding.steps:
            if len(scale := sorted(seen[coding.steps], key=float)) != coding.steps + 1:
                raise InputError(
                    f"The item table gives {names[at]} {coding.steps + 1} categories, but the data "
                    f"show only {listing(scheme.categories)}. List them all, lowest first, in its "
                    "categories column or with --categories."
                )
            completed[at] = replace(coding, categories=tuple(scale))
    return completed


def stand_in_notes(plan: Recoding, names: Sequence[str]) -> list[Finding]:
    """A sentence on the answers that were scored as a neighbour, if there are any."""
    cases = [
        f"{answer} as {category} on {name}"
        for name, scheme in zip(names, plan.schemes, strict=True)
        for answer, category in scheme.stand_ins
    ]
    note = f"Answers that nobody gave in the calibration count as the nearest: {listing(cases)}."
    return [Finding.warning("new_category", note)] if cases else []


def category_counts(plan: Recoding) -> Floats:
    """Count the answers in each category: (items, most categories)."""
    owner, symbol = np.nonzero((plan.category != DROPPED) & (plan.counts > 0))
    most = max(2, *(len(scheme.categories) for scheme in set(plan.schemes)))
    counts = np.zeros((len(plan.schemes), most))
    np.add.at(counts, (owner, plan.category[owner, symbol]), plan.counts[owner, symbol])
    return counts


def choices_of(cells: Cells, plan: Recoding) -> Choices | None:
    """The options behind the answers that the plan keeps. Call it before the plan is applied."""
    options = {n: s.options for n, s in zip(cells.names, plan.schemes, strict=True) if s.options}
    if not options:
        return None
    choice = np.where(plan.category == DROPPED, plan.category, 0)
    for row, scheme, counts in zip(choice, plan.schemes, plan.counts, strict=True):
        if scheme.options:
            row[counts > 0] = np.maximum(row[counts > 0], scheme.choices)
    chosen = replace(cells, symbol=cells.symbol.copy())
    translate(chosen, choice, ALONE)
    return Choices(options, chosen.symbol[chosen.symbol != DROPPED])


def apply_plan(cells: Cells, plan: Recoding, workers: Workers) -> Cells:
    """Overwrite the symbols with categories, and remove the missing answers."""
    owner, symbol = np.nonzero(plan.counts)
    scores = plan.category[owner, symbol]
    shifts = symbol - scores
    if len(shifts) and np.all(shifts == shifts[0]) and shifts[0] >= 0:
        cells.symbol[:] -= np.uint8(shifts[0])  # every item is coded from 0, or every item from 1
    else:
        translate(cells, plan.category, workers)
    return cells.without(cells.symbol == DROPPED) if np.any(scores == DROPPED) else cells
