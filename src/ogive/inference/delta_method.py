"""The delta method: from the covariance of a fit's own parameters to that of what it reports."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ogive.arrays import Floats
from ogive.inference.covariate_sampling import CovariateSampling
from ogive.inference.freedom import Freedom
from ogive.inference.full_covariance import ParameterCovariance
from ogive.inference.group_covariance import Covariance, carried
from ogive.model.block_matrix import BlockMatrix
from ogive.model.item_values import ItemRows, ItemValues, reporting_jacobian
from ogive.model.model import Point

MOST_FOR_WHOLE = 5000  # parameters whose whole covariance a fit keeps


@dataclass(frozen=True, eq=False)
class SamplingCovariance:
    """Of the reported values. A row is 0 for what is fixed, and NaN for what is at a boundary."""

    items: Sequence[ItemRows]  # each item's own block
    groups: Covariance  # over the rows of each GroupEstimates in turn
    # Over the rows of those blocks and then the groups'. None where only the blocks are known.
    whole: Callable[[], Floats] | None = None
    freedom: Freedom | None = None  # of the groups' rows. None where all have the design's.
    among_items: Callable[[Floats], Floats] | None = None  # their product, in place of `whole`

    def item_errors(self, values: ItemValues) -> ItemValues:
        """The standard errors of these values."""
        rows = [replace(k, values=root(k.values.diagonal(0, 1, 2))) for k in self.items]
        return ItemValues.of(rows, values.b.shape)


def root(variance: Floats) -> Floats:
    """The standard error. A quantity that is fixed has none."""
    return np.sqrt(np.where(variance > 1e-20, variance, np.nan))


def delta_method(
    point: Point,
    covariance: ParameterCovariance,
    by_groups: Any,
    covariates: tuple[CovariateSampling, csr_array] | None = None,
    freedom: Freedom | None = None,
) -> SamplingCovariance:
    """`by_groups`, dense or sparse, has the derivatives of the groups' rows in their parameters.

    Under a regression, `covariates` has those in the sampled moments too, whose error is
    independent and adds.
    """
    table = point.model.items
    jacobians = [reporting_jacobian(point, block) for block in table.blocks]
    blocks = [j @ own @ j.mT for j, own in zip(jacobians, covariance.items.matrices, strict=True)]
    groups = carried(covariance.population, by_groups)
    added = None
    if covariates:
        sampling, moves = covariates
        frames, by_frame = sampling.frames, sampling.item_moves()
        by_frame *= np.concatenate([j.any(axis=2) for j in jacobians], axis=None)[:, None]
        among_frames = frames @ sampling.covariance @ frames.T
        for own, block in zip(blocks, table.blocks, strict=True):
            own += by_frame[block.index] @ among_frames @ by_frame[block.index].mT
        groups = np.asarray(groups) + carried(sampling.covariance, moves)
        added = by_frame, frames, moves, sampling.covariance
    rows = [ItemRows(k.items, k.names, own) for k, own in zip(table.blocks, blocks, strict=True)]
    freedom = freedom and freedom.carried(by_groups.__matmul__)
    if covariance.whole is None or len(covariance.whole) > MOST_FOR_WHOLE:
        by_rows = table.matrix([np.nan_to_num(each) for each in jacobians])
        among_items = partial(_among_items, covariance, by_rows, added)
        return SamplingCovariance(rows, groups, None, freedom, among_items)
    by_items = table.matrix(jacobians).__matmul__
    whole = partial(_whole, covariance.whole, by_items, by_groups, added)
    return SamplingCovariance(rows, groups, whole, freedom)


def _among_items(
    covariance: ParameterCovariance,
    by_rows: BlockMatrix,
    added: tuple[Any, ...] | None,
    vectors: Floats,
) -> Floats:
    product = by_rows @ covariance.among_items(by_rows.transposed @ vectors)
    if added:
        by_frame, frames, _, sampled = added
        product += by_frame @ (frames @ sampled @ frames.T @ (by_frame.T @ vectors))
    return product


def _whole(
    covariance: Covariance,
    by_items: Callable[[Floats], Floats],
    by_groups: Any,
    added: tuple[Any, ...] | None,
) -> Floats:
    matrix, size = np.asarray(covariance), len(covariance) - by_groups.shape[1]
    for _ in range(2):
        matrix = np.vstack([by_items(matrix[:size]), by_groups @ matrix[size:]]).T
    if added:
        by_frame, frames, moves, sampled = added
        moves = np.vstack([by_frame @ frames, moves.toarray()])
        matrix += moves @ sampled @ moves.T
    return matrix
