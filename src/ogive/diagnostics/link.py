"""The link: the shift and stretch of each axis and the value of each tie, as changes in the slots.

Its information is block diagonal by group, less what the items' own parameters explain. Each block
is whitened once, and the rest has low rank, so the cost is linear in the groups.
"""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ogive.arrays import Floats
from ogive.diagnostics.item_contrasts import Entries, ItemContrasts, whitener
from ogive.diagnostics.slot_scores import SlotScores

_NULL = 1e-9  # the share of a direction's information that is left
_FEW_RANKS = 32  # for which dense matrices are quicker


class AnchorLink:
    """With `ranks` in all, of which the first 2 × `axes` are the axes', and r whitened ones."""

    def __init__(
        self, scores: SlotScores, items: list[ItemContrasts], axes: int, ranks: int
    ) -> None:
        self.scores, self.items, size = (
            scores,
            {each.item: each for each in items},
            len(scores.total),
        )
        plain = _matrix([own for each in items for own in each.link], (size, ranks))
        weighted = _matrix([each.weighting for each in items], (size, size)) @ plain
        self.to_ranks = _whitener(plain.T @ weighted, 2 * axes)  # (ranks, r)
        self.directions, weighted = (_compact(own @ self.to_ranks) for own in (plain, weighted))
        first = np.cumsum([0, *(each.common.shape[1] for each in items)])
        common = [
            (each.common, np.r_[each.columns], np.arange(begin, end))
            for each, begin, end in zip(items, first, first[1:], strict=False)
        ]
        self.common = _matrix(common, (size, first[-1]))
        self.with_common = _dense(weighted.T @ self.common)  # (r, the items' common parameters)
        # For each item, the information (r, k) between the link and its contrasts.
        self.shared = {e.item: weighted[e.columns].T @ e.contrasts for e in items}

    def lost(self, item: int) -> Floats:
        """(r, k or fewer) a root of the information that releasing it takes."""
        return np.asarray(self.shared[item] @ self.items[item].whitener)

    @cached_property
    def products(self) -> tuple[Any, Any]:
        """Of the units' scores on this shard: of the slots' with the link's, and of those alone."""
        units = self.scores.units
        with_columns = _compact(units.T @ (units @ self.directions))
        return with_columns, self.directions.T @ with_columns


class LinkInverse:
    """Of the information that remains when some items are released: I + basis × gain × basisᵀ."""

    def __init__(self, link: AnchorLink, released: Collection[int]) -> None:
        self._link, self._released = link, released
        explained, outer = np.hstack([link.with_common, *map(link.lost, released)]), None
        if len(explained) > explained.shape[1]:
            outer, explained = np.linalg.qr(explained)
        shares, inner = np.linalg.eigh(explained @ explained.T)
        self.basis: Floats = inner if outer is None else outer @ inner
        is_null = shares > 1 - _NULL
        self.gain = np.where(is_null, -1.0, shares / (1 - shares).clip(_NULL))
        # (ranks, some) the directions that the link does not determine.
        self.unseen: Floats = np.linalg.qr(link.to_ranks @ self.basis[:, is_null])[0]

    def times(self, values: Floats, power: float = 1.0) -> Floats:
        gain = (1 + self.gain[:, None]) ** power - 1
        return np.asarray(values + self.basis @ (gain * (self.basis.T @ values)))

    def in_ranks(self, whitened: Floats) -> Floats:
        moves = self._link.to_ranks @ whitened
        return np.asarray(moves - self.unseen @ (self.unseen.T @ moves))

    def absorbed(self) -> Floats:
        """(columns, basis) the part of each change in the link that the items can make alone."""
        link = self._link
        absorbed = link.common @ (link.with_common.T @ self.basis)
        for item in self._released:
            own = link.items[item]
            absorbed[own.columns] += own.contrasts @ (
                own.whitener @ (link.lost(item).T @ self.basis)
            )
        return np.asarray(absorbed)

    def newton_step(self) -> tuple[Floats, Floats]:
        """Two factors, (columns, j) and (ranks, j), of the map from the slots' scores to a step in
        the ranks. It lacks a term that is the same whichever items are released."""
        link, unseen = self._link, self._link.to_ranks.T @ self.unseen
        own = link.directions @ (self.basis * self.gain) - self.absorbed() * (1 + self.gain)
        removed = link.directions @ unseen + own @ (self.basis.T @ unseen)
        return np.c_[own, -removed], np.c_[link.to_ranks @ self.basis, self.unseen]


def _matrix(parts: list[Entries], shape: tuple[int, int]) -> sparse.csr_array:
    spread = [np.broadcast_arrays(own, i[..., :, None], j[..., None, :]) for own, i, j in parts]
    values, rows, columns = (np.concatenate(each, axis=None) for each in zip(*spread, strict=True))
    kept = values != 0
    return sparse.csr_array((values[kept], (rows[kept], columns[kept])), shape)


def _dense(matrix: Any) -> Floats:
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())


def _compact(matrix: Any) -> Any:
    is_wide = matrix.shape[1] > _FEW_RANKS and not isinstance(matrix, np.ndarray)
    return matrix.tocsr() if is_wide else _dense(matrix)


def _whitener(information: Any, first_tie: int) -> sparse.csr_array:
    """The axes' ranks fall into small blocks. The ties are then freed of them."""
    information, ranks = sparse.csr_array(information), information.shape[0]
    label = connected_components(information[:first_tie, :first_tie], directed=False)[1]
    order, sizes, blocks = np.argsort(label, kind="stable"), np.bincount(label), []
    for size in np.unique(sizes):
        own = order[sizes[label[order]] == size].reshape(-1, size)
        rows, columns = np.broadcast_arrays(own[:, :, None], own[:, None, :])
        values, vectors = np.linalg.eigh(
            information[rows.ravel(), columns.ravel()].reshape(rows.shape)
        )
        kept = values > 1e-10 * (values[:, -1:] + 1)
        blocks.append((vectors * (kept / np.sqrt(values.clip(1e-300)))[:, None], own, own))
    of_axes = _matrix(blocks, (ranks, first_tie))
    with_ties = information[:, first_tie:].toarray()
    ties = np.eye(ranks, ranks - first_tie, -first_tie) - of_axes @ (of_axes.T @ with_ties)
    of_ties = ties @ whitener(ties.T @ (information @ ties), with_ties.max(initial=0.0))
    return sparse.csr_array(sparse.hstack([of_axes, sparse.csr_array(of_ties)]))
