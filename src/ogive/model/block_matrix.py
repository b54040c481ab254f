"""Matrices over the item parameters that are too large to write out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from ogive.arrays import Floats
from ogive.model.item_blocks import ItemBlock


@dataclass(frozen=True, eq=False)
class BlockMatrix:
    """A matrix over the item parameters: a diagonal block for each item, plus terms of low rank."""

    blocks: list[ItemBlock]
    matrices: list[Floats]  # for each block, (n, width, width)
    terms: tuple[tuple[Floats, Floats], ...] = ()  # each is left @ rightᵀ

    def __matmul__(self, values: Floats) -> Floats:
        product = np.empty(values.shape)
        for block, matrix in zip(self.blocks, self.matrices, strict=True):
            span = slice(block.index[0, 0], block.index[-1, -1] + 1)
            stacked = values[span].reshape(*block.index.shape, -1)
            product[span] = (matrix @ stacked).reshape(product[span].shape)
        for left, right in self.terms:
            product += left @ (right.T @ values)
        return product

    def __add__(self, other: "BlockMatrix") -> "BlockMatrix":
        matrices = list(map(np.add, self.matrices, other.matrices))
        return BlockMatrix(self.blocks, matrices, self.terms + other.terms)

    def __sub__(self, other: "BlockMatrix") -> "BlockMatrix":
        negated = tuple((-left, right) for left, right in other.terms)
        return self + BlockMatrix(self.blocks, [-matrix for matrix in other.matrices], negated)

    def plus(self, left: Floats, right: Floats) -> "BlockMatrix":
        """Add left @ rightᵀ."""
        return replace(self, terms=(*self.terms, (left, right))) if left.size else self

    def scaled(self, factors: Floats) -> "BlockMatrix":
        """`factors` is (items,)."""
        pairs = zip(self.blocks, self.matrices, strict=True)
        root = np.concatenate([np.sqrt(factors[k.items]).repeat(k.width) for k in self.blocks])
        return BlockMatrix(
            self.blocks,
            [matrix * factors[block.items, None, None] for block, matrix in pairs],
            tuple((left * root[:, None], right * root[:, None]) for left, right in self.terms),
        )

    def diagonal(self) -> "BlockMatrix":
        """Each item's whole block, and nothing between items."""
        matrices = self.matrices
        for left, right in self.terms:
            pairs = zip(self.blocks, matrices, strict=True)
            matrices = [matrix + left[k.index] @ right[k.index].mT for k, matrix in pairs]
        return BlockMatrix(self.blocks, matrices)

    def within_items(self, function: Callable[[Floats], Floats]) -> "BlockMatrix":
        """Apply a matrix function to the blocks, in the directions in which each may move alone."""
        results = []
        for block, matrix in zip(self.blocks, self.matrices, strict=True):
            padded = block.own @ matrix @ block.own + (np.eye(block.width) - block.own)
            results.append(block.own @ function(padded) @ block.own)
        return BlockMatrix(self.blocks, results)

    @property
    def transposed(self) -> "BlockMatrix":
        terms = tuple((right, left) for left, right in self.terms)
        return BlockMatrix(self.blocks, [matrix.mT for matrix in self.matrices], terms)

    def between(self, jacobian: "BlockMatrix") -> "BlockMatrix":
        """Jᵀ M J, for a J that is block diagonal."""
        back, pairs = jacobian.transposed, zip(self.matrices, jacobian.matrices, strict=True)
        terms = tuple((back @ left, back @ right) for left, right in self.terms)
        return BlockMatrix(self.blocks, [own.mT @ matrix @ own for matrix, own in pairs], terms)

    def inverse(self, shared: Floats) -> "BlockMatrix":
        """Of the blocks, along the items' own directions and the `shared`, and zero elsewhere."""
        alone = self.within_items(lambda matrices: np.asarray(np.linalg.inv(matrices)))
        if not shared.size:
            return alone
        pulled = BlockMatrix(self.blocks, self.matrices) @ shared
        followed = shared - alone @ pulled
        return alone.plus(followed @ np.linalg.inv(pulled.T @ followed), followed)

    def add_to(self, dense: Floats) -> None:
        for block, matrix in zip(self.blocks, self.matrices, strict=True):
            dense[block.index[:, :, None], block.index[:, None, :]] += matrix
        for left, right in self.terms:
            dense[: len(left), : len(left)] += left @ right.T

    def as_sparse(self) -> sparse.csr_array:
        whole = sparse.csr_array(sparse.block_diag([*chain(*self.matrices)]))
        return sum((sparse.csr_array(left @ right.T) for left, right in self.terms), whole)

    @staticmethod
    def diagonal_of(blocks: list[ItemBlock], dense: Any) -> "BlockMatrix":
        """Of anything that arrays of rows and columns can index."""
        return BlockMatrix(
            blocks, [dense[k.index[:, :, None], k.index[:, None, :]] for k in blocks]
        )
