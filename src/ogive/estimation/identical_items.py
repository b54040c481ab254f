"""Items with the same answers have the same estimates, so one can stand in for the rest.

A dozen persons allow only 4,096 patterns of right and wrong, however many items there are.
"""

from dataclasses import dataclass, replace

import numpy as np

from ogive.arrays import Ints
from ogive.estimation.estimates import Estimates
from ogive.estimation.job import Job
from ogive.estimation.objective import Objective
from ogive.inference.standard_errors import StandardErrors, needs_sandwich
from ogive.model.design import build_design
from ogive.model.item_strata import FEW_ANSWERS, numbered
from ogive.model.item_values import ItemRows, ItemValues

_FEWEST_ITEMS = 1000  # to save, or it is not worth losing the whole covariance


@dataclass(frozen=True, eq=False)
class IdenticalItems:
    job: Job  # with one item of each pattern
    pattern: Ints  # for each of the original items

    def expanded(self, estimates: Estimates) -> Estimates:
        pattern, values, table = self.pattern, estimates.items, self.job.model().items
        extras = {name: own[pattern] for name, own in values.extras.items()}
        spare = self.job.design.copies - 1
        free = sum(spare[k.items] @ np.einsum("nii->n", k.own) for k in table.blocks)
        covariance, random, notes = (
            estimates.covariance,
            estimates.random_items,
            estimates.item_notes,
        )
        noted = np.flatnonzero(np.isin(pattern, list(notes))).tolist()
        return replace(
            estimates,
            expectation=None,
            items=ItemValues(values.a[pattern], values.b[pattern], values.c[pattern], extras),
            free_parameters=estimates.free_parameters + round(free),
            covariance=covariance
            and replace(covariance, items=[*map(self._rows, covariance.items)]),
            item_notes={item: notes[pattern[item]] for item in noted},
            held=frozenset(np.flatnonzero(np.isin(pattern, list(estimates.held))).tolist()),
            random_items=random
            and replace(random, errors=tuple(random.errors[at] for at in pattern.tolist())),
        )

    def _rows(self, rows: ItemRows) -> ItemRows:
        items = np.flatnonzero(np.isin(self.pattern, rows.items))
        return ItemRows(
            items, rows.names, rows.values[rows.items.searchsorted(self.pattern[items])]
        )


def identical_items(job: Job) -> IdenticalItems | None:
    """For one wave of free items, each on one scale. None where too few are alike."""
    design, responses = job.design, job.design.responses
    if (
        (design.answered <= FEW_ANSWERS).sum() < _FEWEST_ITEMS
        or design.identical is not None
        or len(responses.waves) > 1
        or job.workers.shard
        or needs_sandwich(responses)
        or responses.schools
        or responses.features
        or design.has_real_time
        or any(i.fixed or i.ties or i.release or len(i.dimensions) > 1 for i in responses.items)
    ):
        return None
    # Two different sums of these random numbers coincide with a chance of about 1 in 10¹⁹.
    record = np.arange(len(responses.record_person)).repeat(np.diff(responses.start))
    codes = np.random.PCG64(0).random_raw((len(responses.record_person), design.totals.shape[1]))
    answers, models = np.zeros(len(design.used), np.uint64), dict[str, int]()
    np.add.at(answers, responses.item, codes[record, responses.category])
    model = np.array([models.setdefault(each.name, len(models)) for each in design.models])
    scale = np.array([item.dimensions[0] for item in responses.items])
    pattern = numbered([answers, model, scale, design.categories, design.used])
    _, first, copies = np.unique(pattern, return_index=True, return_counts=True)
    if len(pattern) - len(first) < max(_FEWEST_ITEMS, len(pattern) / 4):
        return None

    kept = first[pattern[responses.item]] == responses.item
    fewer = replace(
        responses,
        items=tuple(responses.items[at] for at in first.tolist()),
        start=np.r_[0, kept.cumsum()][responses.start],
        item=pattern[responses.item[kept]].astype(np.int32),
        category=responses.category[kept],
        answer_count=int(kept.sum()),
    )
    smaller = build_design(fewer, job.options.default_model, None, job.workers, design.drawn[first])
    smaller = replace(smaller, regressors=design.regressors, identical=copies)
    return IdenticalItems(replace(job, design=smaller), pattern)


def apart(errors: StandardErrors, position: Objective) -> StandardErrors:
    """The errors of each of the identical items, from those of their mean."""
    design = position.expectation.point.model.design
    if design.identical is None:
        return errors
    # They depart from that mean independently, as their own information allows.
    alone = replace(position.preconditioner.item_covariance, terms=()).scaled(design.copies - 1)
    own = replace(errors.parameters, items=errors.parameters.items + alone, whole=None)
    return replace(errors, parameters=own)
