"""The scores of slot_scores.py where items have repeat effects or further loadings.

An effect ties an item's slots together even at a known θ, so each item has one matrix of
information over all its columns.
"""

from dataclasses import replace

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.diagnostics.slot_scores import SlotColumns, SlotScores, loading_axes, slot_scores
from ogive.engine.answer_scores import AnswerScores, answer_scores
from ogive.engine.batch import Batch
from ogive.engine.likelihood import Expectation
from ogive.engine.part import Part
from ogive.engine.person_scores import ScoreEntries
from ogive.inference.unit_scores import UnitScores

_BATCH_VALUES = 1 << 19
_ROUNDS = 3


def any_slot_scores(expectation: Expectation) -> SlotScores:
    are_axes = expectation.point.model.sites.are_axes
    return slot_scores(expectation) if are_axes else dependent_slot_scores(expectation)


def dependent_slot_scores(expectation: Expectation) -> SlotScores:
    tables, design = expectation.tables, expectation.point.model.design
    layout, workers = SlotColumns(expectation.point.model), tables.likelihood.workers
    total, units = np.zeros(layout.size), UnitScores(design.responses, layout.size, workers)
    products = [np.zeros((own.stop - own.start,) * 2) for own in layout.columns]
    unknown = np.zeros((len(design.axis_group),) * 2)  # posterior covariances of θ, summed
    persons = np.zeros(len(unknown))
    scores = answer_scores(tables)
    most = max(8, _BATCH_VALUES // layout.size)
    for part, block, table in tables.blocks:
        place = layout.place(
            part.axes[_site_axes(expectation, part)][scores[part].axis], scores[part].parameter
        )
        axes, sd = part.axes, expectation.point.sd[part.axes]
        for batch in part.batches(block, table, True, most):
            rooted = _rooted_scores(expectation, batch, part, scores[part], place, layout.size)
            for own, product in zip(layout.columns, products, strict=True):
                product += rooted[:, own].T @ rooted[:, own]
            weighted = rooted * np.sqrt(batch.weight)[:, None]
            total += weighted.sum(axis=0)
            person, column = np.nonzero(weighted)
            units.add([ScoreEntries(batch.persons[person], column, weighted[person, column])])
            here = _axes_present(expectation, part, batch)
            persons[axes] += batch.weight @ here
            here *= sd
            covariance = batch.posterior_moments()[1] * here[:, :, None] * here[:, None, :]
            unknown[np.ix_(axes, axes)] += np.tensordot(batch.weight, covariance, 1)

    total, unknown, persons, *products = workers.pooled((total, unknown, persons, *products))
    unknown /= np.sqrt(np.outer(persons, persons))
    joint = [_at_known_theta(expectation, layout, *each, unknown) for each in enumerate(products)]
    information = [np.zeros(0)] * len(design.slot_item)
    for slots, matrix, width in zip(layout.slots, joint, layout.width, strict=True):
        for at, slot in enumerate(slots):
            own = slice(at * width, (at + 1) * width)
            information[slot] = matrix[own, own]
    return replace(layout.scores(total, information, units), joint=joint)


def _site_axes(expectation: Expectation, part: Part) -> Ints:
    """Each site's axis, among its group's."""
    return np.asarray(expectation.point.model.sites.variable[part.sites, 0])


def _axes_present(expectation: Expectation, part: Part, batch: Batch) -> Floats:
    on_axis = 1.0 * expectation.point.model.sites.incidence(part.sites, len(part.axes))
    return np.asarray(1.0 * (batch.present @ on_axis > 0))


def _rooted_scores(
    expectation: Expectation,
    batch: Batch,
    part: Part,
    scores: AnswerScores,
    place: Ints,
    size: int,
) -> Floats:
    """(n, columns) each person's score, times the root of their weight."""
    persons, own, model = len(batch.weight), scores.means(batch), expectation.point.model
    by_column = np.zeros((persons, size))
    by_column[own.person, place[own.column]] = own.value
    # A site's first column is a slope. Where that is its loading, the table's slope is a constant.
    items, by_loading = model.items, batch.loading_scores()
    for site in np.flatnonzero(np.diff(scores.axis_start)).tolist():
        first = scores.axis_start[site]
        if model.sites.own_slope[item := items.item[scores.parameter[first]]]:
            columns = items.blocks[items.block_of[item]].loadings
            by_column[:, place[first] + columns] = by_loading[:, site, : len(columns)]
    return by_column * np.sqrt(batch.weight)[:, None]


def _at_known_theta(
    expectation: Expectation,
    layout: SlotColumns,
    item: int,
    marginal: Floats,
    unknown: Floats,
) -> Floats:
    """Add back what a typical person's uncertain θ takes from the item's information.

    A change of θ acts as a shift of the intercepts. So with information D, shifts S and posterior
    covariance V, the loss is a² D S V Sᵀ D.
    """
    point, slots = expectation.point, layout.slots[item]
    if not len(slots):
        return marginal
    model, axes = point.model, loading_axes(point.model.design, item, slots).ravel()
    block = model.items.blocks[model.items.block_of[item]]
    shift = np.zeros((layout.width[item], len(block.loadings)))
    shift[block.intercepts] = point.item_values[model.items.first[item] + block.loadings]
    shifts = np.kron(np.diag(model.slot_weight[slots] ** -0.5), shift)
    noise, information = shifts @ unknown[np.ix_(axes, axes)] @ shifts.T, marginal
    for _ in range(_ROUNDS):
        information = marginal + information @ noise @ information
    return information
