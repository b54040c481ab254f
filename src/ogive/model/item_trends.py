"""The directions in which a design confounds the items' difficulty with the persons' ability.

Where able persons take harder items, as in booklets by level or an adaptive test, a common mean for
all items would pull the persons together. Those contrasts are the leading axes of a correspondence
analysis of who answered what, and the items' mean location is left free along them.
"""

import numpy as np
from scipy.sparse import csr_array

from ogive.arrays import Flags, Floats
from ogive.compute.threads import Workers
from ogive.model.design import Design

_MOST, _ITEMS_FOR_EACH = 24, 8
_LEAST_INERTIA = 0.1  # a squared canonical correlation between items and their respondents
_ABOVE_CHANCE = 1.15
_DEPTH, _LEAST_BLOCK = 6, 8  # of the Krylov space


def item_trends(design: Design, drawn: Flags, workers: Workers) -> Floats:
    """(items, trends), each on one scale. Only persons who answered a `drawn` item count."""
    responses, found = design.responses, [np.zeros((len(drawn), 0))]
    shape = len(responses.record_person), len(drawn)
    scale = np.array([item.dimensions[0] for item in responses.items])
    for dimension in np.unique(scale[drawn]):
        own = np.flatnonzero(design.used & (scale == dimension))
        count = min(_MOST, int(design.copies[own].sum()) // _ITEMS_FOR_EACH, len(own) - 2)
        is_complete = design.answered[own].min() == responses.person_count * len(responses.waves)
        if count < 1 or is_complete:
            continue
        marks = np.ones(len(responses.item), np.int8)
        answered = csr_array((marks, responses.item, responses.start), shape)
        records = np.flatnonzero(answered @ (1.0 * (drawn & (scale == dimension))))
        trends = _leading_axes(answered[records][:, own], design.copies[own], count, workers)
        found.append(np.zeros((len(drawn), trends.shape[1])))
        found[-1][own] = trends
    return np.hstack(found)


def _leading_axes(answered: csr_array, copies: Floats, count: int, workers: Workers) -> Floats:
    answered = answered.astype(float)
    by_record, by_item = answered @ copies, workers.pooled(answered.sum(axis=0))
    scaling = np.sqrt(copies / by_item.clip(1))
    constant = scaling * by_item / np.sqrt(copies @ by_item)

    def times(vectors: Floats) -> Floats:
        means = answered @ (scaling[:, None] * vectors) / by_record[:, None]
        own = scaling[:, None] * workers.pooled(answered.T @ means)
        return np.asarray(own - np.outer(constant, constant @ vectors))

    # Block Lanczos takes a fixed number of steps, as shards must, and finds repeated values.
    newest = np.random.default_rng(0).normal(size=(len(copies), max(count, _LEAST_BLOCK)))
    basis, images = np.zeros((2, len(copies), 0))
    for _ in range(_DEPTH):
        for _ in range(2):
            newest = newest - basis @ (basis.T @ newest)
        vectors, sizes, _ = np.linalg.svd(newest, full_matrices=False)
        newest = times(vectors := vectors[:, sizes > 1e-7])
        basis, images = np.c_[basis, vectors], np.c_[images, newest]
    values, vectors = np.linalg.eigh(basis.T @ images)
    values, vectors = values[-count:], basis @ vectors[:, -count:]
    # Where items are dealt at random nothing is confounded. Marchenko and Pastur's law bounds that.
    records, answers = workers.pooled(len(by_record)), copies @ by_item
    chance = (np.sqrt(copies.sum()) + np.sqrt(records)) ** 2 / answers
    chance *= _ABOVE_CHANCE * (1 - answers / (records * copies.sum()))
    return np.asarray(
        vectors[:, values > max(_LEAST_INERTIA, chance)] * (scaling / copies)[:, None]
    )
