"""Orlando and Thissen's S-X², in Kang and Chen's form for any number of categories.

A sum score needs a common set of items. So the statistic is computed within each form, which is a
set of items that many persons answered in one wave, and is added up over an item's forms.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.compute.jit import kernel
from ogive.diagnostics.remarks import NotApplicable
from ogive.diagnostics.residuals import Residuals
from ogive.diagnostics.sparse_cells import pooled_cells
from ogive.scoring.posteriors import Sample
from ogive.scoring.sum_scores import Testlet, find_testlets, without_each

FEWEST_PERSONS, FEWEST_ITEMS, MOST_ITEMS = 100, 3, 300
_MOST_FORMS = 100


@dataclass(frozen=True, eq=False)
class Booklet:
    group: int
    axis: int  # among the group's
    members: Ints  # positions in Design.group_persons[group]


def common_forms(residuals: Residuals) -> list[Booklet]:
    """The largest first."""
    forms = []
    for group, cells in enumerate(residuals.by_cell):
        for axis, (stamps, answered) in enumerate(zip(cells.form.T, cells.answered.T, strict=True)):
            usable = (answered >= FEWEST_ITEMS) & (answered <= MOST_ITEMS)
            values, counts = np.unique(stamps[usable], return_counts=True)
            common = np.argsort(-counts, kind="stable")[:_MOST_FORMS]
            for stamp in values[common[counts[common] >= FEWEST_PERSONS]]:
                forms.append(Booklet(group, axis, np.flatnonzero(stamps == stamp)))
    return sorted(forms, key=lambda form: -len(form.members))[:_MOST_FORMS]


def sum_score_fit(sample: Sample, residuals: Residuals) -> Floats:
    """(3, items): the statistic, its free cells and the answers that entered it."""
    forms, shape = common_forms(residuals), (3, len(sample.design.used))
    if not forms:
        raise NotApplicable(
            f"S-X² needs {FEWEST_PERSONS} persons who answered the same {FEWEST_ITEMS} to "
            f"{MOST_ITEMS} items, and there are none. RMSD and infit need no common form."
        )

    def test(form: Booklet) -> Floats:
        sums = np.zeros(shape)
        for item, observed, expected in _tables(sample, residuals, form):
            seen, due, rows = pooled_cells(observed, expected)
            if rows:
                statistic = ((seen - due) ** 2 / due).sum()
                sums[:, item] += statistic, len(seen) - rows, len(form.members)
        return sums

    return sum(sample.workers.map(test, forms), np.zeros(shape))


def _tables(
    sample: Sample, residuals: Residuals, form: Booklet
) -> Iterator[tuple[int, Floats, Floats]]:
    """Each item's observed and expected counts, (sum scores, categories)."""
    design, responses = sample.design, sample.design.responses
    axis = design.group_axes[form.group].start + form.axis
    records = design.record_of[
        design.group_persons[form.group][form.members], design.axis_wave[axis]
    ]
    taken = responses.item[responses.start[records[0]] : responses.start[records[0] + 1]]
    slots = np.flatnonzero(design.first_slots & (design.slot_axis == axis))
    slots = slots[np.isin(design.slot_item[slots], taken)]
    items = design.slot_item[slots]
    place, top = np.full(len(design.used), -1), sample.bank.top[items]
    place[items] = np.arange(len(items))
    observed = np.zeros((len(items), top.sum() + 1, top.max() + 1))
    totals = residuals.by_cell[form.group].sum_score[form.members, form.axis]
    _tally(records, totals, responses.start, responses.item, responses.category, place, observed)

    theta, mass = sample.priors[form.group].marginal(form.axis, 81 + len(items) // 2)
    for at, joint in _with_rest(find_testlets(sample.margins, slots, theta), mass):
        counts = observed[at, :, : top[at] + 1]
        chance = np.zeros(counts.shape)
        for category in range(top[at] + 1):
            chance[category : category + len(joint), category] = joint[:, category] + 1e-300
        yield items[at], counts, chance * (counts.sum(1) / chance.sum(1))[:, None]


def _with_rest(testlets: list[Testlet], mass: Floats) -> Iterator[tuple[int, Floats]]:
    """Each item's position, and the joint distribution of the others' sum and its own answer."""
    outside = without_each(mass[None, :], [testlet.sums() for testlet in testlets])
    for (members, curves, weights), others in zip(testlets, outside, strict=True):
        inside = without_each(np.tile(weights, len(mass))[None, :], curves)
        for at, own, rest in zip(members, curves, inside, strict=True):
            # (nodes, the testlet's other items' sum, category), with what they share integrated out
            rest, own = (x.reshape(len(x), len(mass), -1).swapaxes(0, 1) for x in (rest, own))
            joint = np.zeros((len(others) + rest.shape[1] - 1, own.shape[1]))
            for total, chance in enumerate((rest @ own.mT).swapaxes(0, 1)):
                joint[total : total + len(others)] += others @ chance
            yield at, joint


@kernel
def _tally(
    records: Ints,
    totals: Ints,
    start: Ints,
    item: Ints,
    category: Ints,
    place: Ints,
    observed: Floats,
) -> None:
    for number, record in enumerate(records):
        for answer in range(start[record], start[record + 1]):
            if place[item[answer]] >= 0:
                observed[place[item[answer]], totals[number], category[answer]] += 1
