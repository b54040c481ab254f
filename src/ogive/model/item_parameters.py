"""Where each item's parameters lie in the vector that is optimised, and which of them may move."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from ogive.arrays import Floats
from ogive.items.family import Family
from ogive.model.design import Design
from ogive.model.kinds import Kind, build_kind


class ItemParameters:
    def __init__(self, design: Design) -> None:
        members: dict[tuple[type[Family], int], list[int]] = {}
        categories = design.categories.tolist()
        for item in np.flatnonzero(design.used).tolist():
            members.setdefault((type(design.models[item].family), categories[item]), []).append(
                item
            )

        self.kinds: list[Kind] = []
        self.kind_of = np.full(len(categories), -1)  # (items,)
        self.rank_in_kind = np.full(len(categories), -1)
        self.size = 0
        for items in members.values():
            self.kind_of[items] = len(self.kinds)
            self.rank_in_kind[items] = np.arange(len(items))
            self.kinds.append(build_kind(design, items, self.size))
            self.size += self.kinds[-1].index.size
        self.shared = _shared_directions(self.kinds)
        self.own = self.blocks([kind.own for kind in self.kinds])
        self.projector = self.own.plus(self.shared, self.shared)
        self.free = round(sum(np.einsum("nii->", k.own) for k in self.kinds)) + self.shared.shape[1]

        # For each parameter: its item, that item's slope, and whether it is a slope or an
        # intercept that can follow a shift or stretch of θ without breaking a constraint.
        self.item, self.slope = np.empty((2, self.size), np.int64)
        self.stretches, self.shifts = np.zeros((2, self.size), bool)
        for kind in self.kinds:
            self.item[kind.index], self.slope[kind.index] = kind.items[:, None], kind.index[:, :1]
            shifted = kind.own[:, kind.intercepts, kind.intercepts].sum(axis=2)
            follows = (kind.own[:, 0, 0] == 1) & np.isclose(shifted, 1).all(axis=1)
            self.stretches[kind.index[:, 0]] = follows
            self.shifts[kind.index[follows, kind.intercepts]] = True

    def blocks(self, matrices: Sequence[Floats]) -> "ItemBlocks":
        return ItemBlocks(self.kinds, list(matrices))

    def constrain(self, values: Floats) -> Floats:
        """The allowed parameters nearest to these."""
        offset = np.concatenate([kind.offset.ravel() for kind in self.kinds])
        return np.asarray(self.projector @ values + offset)


def _shared_directions(kinds: list[Kind]) -> Floats:
    """(item parameters, directions), orthonormal."""
    stacked = block_diag(*(kind.shared.reshape(kind.index.size, -1) for kind in kinds))
    return np.asarray(stacked / np.linalg.norm(stacked, axis=0))


@dataclass(frozen=True, eq=False)
class ItemBlocks:
    """A matrix over the item parameters: a diagonal block for each item, plus terms of low rank."""

    kinds: list[Kind]
    matrices: list[Floats]  # for each kind, (n, width, width)
    terms: tuple[tuple[Floats, Floats], ...] = ()  # each is left @ rightᵀ

    def __matmul__(self, values: Floats) -> Floats:
        product = np.empty(values.shape)
        for kind, matrix in zip(self.kinds, self.matrices, strict=True):
            span = slice(kind.index[0, 0], kind.index[-1, -1] + 1)
            stacked = values[span].reshape(*kind.index.shape, -1)
            product[span] = (matrix @ stacked).reshape(product[span].shape)
        for left, right in self.terms:
            product += left @ (right.T @ values)
        return product

    def __add__(self, other: "ItemBlocks") -> "ItemBlocks":
        matrices = list(map(np.add, self.matrices, other.matrices))
        return ItemBlocks(self.kinds, matrices, self.terms + other.terms)

    def __sub__(self, other: "ItemBlocks") -> "ItemBlocks":
        negated = tuple((-left, right) for left, right in other.terms)
        return self + ItemBlocks(self.kinds, [-matrix for matrix in other.matrices], negated)

    def plus(self, left: Floats, right: Floats) -> "ItemBlocks":
        """Add left @ rightᵀ."""
        return replace(self, terms=(*self.terms, (left, right))) if left.size else self

    def scaled(self, factors: Floats) -> "ItemBlocks":
        """`factors` is (items,)."""
        pairs = zip(self.kinds, self.matrices, strict=True)
        root = np.concatenate([np.sqrt(factors[k.items]).repeat(k.width) for k in self.kinds])
        return ItemBlocks(
            self.kinds,
            [matrix * factors[kind.items, None, None] for kind, matrix in pairs],
            tuple((left * root[:, None], right * root[:, None]) for left, right in self.terms),
        )

    def diagonal(self) -> "ItemBlocks":
        """Each item's whole block, and nothing between items."""
        matrices = self.matrices
        for left, right in self.terms:
            pairs = zip(self.kinds, matrices, strict=True)
            matrices = [matrix + left[k.index] @ right[k.index].mT for k, matrix in pairs]
        return ItemBlocks(self.kinds, matrices)

    def within_items(self, function: Callable[[Floats], Floats]) -> "ItemBlocks":
        """Apply a matrix function to the blocks, in the directions in which each may move alone."""
        results = []
        for kind, matrix in zip(self.kinds, self.matrices, strict=True):
            padded = kind.own @ matrix @ kind.own + (np.eye(kind.width) - kind.own)
            results.append(kind.own @ function(padded) @ kind.own)
        return ItemBlocks(self.kinds, results)

    def inverse(self) -> "ItemBlocks":
        """Of the blocks, in the directions in which the items may move, and zero elsewhere."""
        alone = self.within_items(lambda matrices: np.asarray(np.linalg.inv(matrices)))
        if not any(kind.shared.size for kind in self.kinds):
            return alone
        shared = _shared_directions(self.kinds)
        pulled = ItemBlocks(self.kinds, self.matrices) @ shared
        followed = shared - alone @ pulled
        return alone.plus(followed @ np.linalg.inv(pulled.T @ followed), followed)

    def add_to(self, dense: Floats) -> None:
        for kind, matrix in zip(self.kinds, self.matrices, strict=True):
            dense[kind.index[:, :, None], kind.index[:, None, :]] += matrix
        for left, right in self.terms:
            dense[: len(left), : len(left)] += left @ right.T

    @staticmethod
    def diagonal_of(kinds: list[Kind], dense: Floats) -> "ItemBlocks":
        return ItemBlocks(kinds, [dense[k.index[:, :, None], k.index[:, None, :]] for k in kinds])
