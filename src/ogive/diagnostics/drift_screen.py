"""A first look for drift, from the expected counts that a fit already has.

It needs no pass over the persons. It is a rough score test at a lenient level, which only decides
whether the real one in invariance.py is worth its time.
"""

import numpy as np
from scipy.special import chdtrc

from ogive.arrays import Floats, Ints
from ogive.diagnostics.discoveries import LEVEL, q_values
from ogive.engine.likelihood import Expectation
from ogive.model.design import Design
from ogive.model.identification import fixed_items

_MOST_LEVERAGE = 0.9


def may_drift(expectation: Expectation) -> bool:
    """For items on one axis each, and answers that are independent given θ."""
    design = expectation.point.model.design
    item, slopes = design.slot_item, expectation.point.slopes
    group, wave = design.axis_group[design.slot_axis], design.axis_wave[design.slot_axis]
    scores, information = _shifts_and_slopes(expectation)
    information[1, fixed_items(design)[1][item]] = 0.0
    unexplained = 1 - _leverage(design, wave, information[0] * slopes[item] ** 2)
    nested = [(0 * wave, wave)]  # waves against none, and then within each group
    nested += [(group, design.slot_axis)] * (len(design.group_axes) > 1)
    p = []
    for score, known in zip(scores, information, strict=True):
        for layers in nested:
            coarse, fine = (_squares(design, own, score, known) for own in layers)
            statistic, df = fine - coarse
            p.append(np.where(df > 0, chdtrc(df, statistic.clip(0) / unexplained), np.nan))
    return bool((q_values(np.array(p)) < LEVEL).any())


def _shifts_and_slopes(expectation: Expectation) -> tuple[Floats, Floats]:
    """(2, slots) the score and information of a shift, and of the slope given that shift."""
    tables = expectation.tables
    scores, information = np.zeros((2, 2, len(tables.likelihood.slots)))
    by_chunk = zip(tables.layout.chunks, tables.curves, expectation.slot_information(), strict=True)
    for chunk, curves, blocks in by_chunk:
        slots, steps = tables.likelihood.slots[chunk.slots], chunk.block.intercepts
        gradient = chunk.gradient(*curves, expectation.counts)
        shift, own = gradient[:, steps].sum(axis=1), blocks[:, steps, steps].sum(axis=(1, 2))
        centre = blocks[:, 0, steps].sum(axis=1) / own.clip(1e-100)
        scores[:, slots] = shift, gradient[:, 0] - centre * shift
        information[:, slots] = own, blocks[:, 0, 0] - centre**2 * own
    return scores, information


def _squares(design: Design, layer: Ints, score: Floats, information: Floats) -> Floats:
    """(2, items) the sum over layers of score² / information, and the number of layers."""
    cells, cell = np.unique(design.slot_item * (layer.max() + 1) + layer, return_inverse=True)
    total, known = np.bincount(cell, score), np.bincount(cell, information)
    terms = (known > 1e-6) * np.array([total**2 / known.clip(1e-6), np.ones(len(cells))])
    return np.array([np.bincount(cells // (layer.max() + 1), t, len(design.used)) for t in terms])


def _leverage(design: Design, wave: Ints, information: Floats) -> Floats:
    """(items,) each one's largest share of the link across any gap between waves."""
    cells = np.zeros((len(design.used), len(design.responses.waves)))
    np.add.at(cells, (design.slot_item, wave), information)
    before, total = cells.cumsum(axis=1)[:, :-1], cells.sum(axis=1, keepdims=True)
    across = before * (total - before) / total.clip(1e-100)
    scale = np.array([item.dimensions[0] for item in design.responses.items])
    whole = np.eye(len(design.responses.dimensions))[:, scale] @ across
    return np.asarray((across / (whole[scale] + 1e-6)).max(axis=1).clip(0, _MOST_LEVERAGE))
