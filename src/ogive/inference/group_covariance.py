"""The covariance of many groups' parameters, which are independent but for the items they share."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from ogive.arrays import Floats


@dataclass(frozen=True, eq=False)
class BlocksPlusLowRank:
    """The matrix own + left @ rightᵀ, which would be too large to write out."""

    own: csr_array  # a diagonal block for each group, or each item
    left: Floats  # (rows, rank)
    right: Floats

    def __len__(self) -> int:
        return len(self.left)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return np.asarray(self.own + self.left @ self.right.T)

    def __getitem__(self, places: tuple[Any, ...]) -> Any:
        """Two arrays of positions give those entries, and two slices a matrix like this one."""
        rows, columns = places
        left, right = self.left[rows], self.right[columns]
        if isinstance(rows, slice):
            return type(self)(self.own[rows, columns], left, right)
        entries = np.einsum("...k,...k->...", left, right)
        if entries.size:
            rows, columns = np.broadcast_arrays(rows, columns)
            entries += self.own[rows.ravel(), columns.ravel()].reshape(entries.shape)
        return entries

    def __matmul__(self, vectors: Floats) -> Floats:
        return np.asarray(self.own @ vectors + self.left @ (self.right.T @ vectors))

    def diagonal(self) -> Floats:
        return np.asarray(self[np.arange(len(self)), np.arange(len(self))])

    def carried(self, jacobian: csr_array) -> Self:
        own = csr_array(jacobian @ self.own @ jacobian.T)
        return type(self)(own, jacobian @ self.left, jacobian @ self.right)


Covariance = Floats | BlocksPlusLowRank


def carried(covariance: Covariance, jacobian: Any) -> Covariance:
    """The covariance of `jacobian`, dense or sparse, times the parameters."""
    if isinstance(covariance, BlocksPlusLowRank):
        return covariance.carried(csr_array(jacobian))
    return np.asarray((jacobian @ (jacobian @ covariance).T).T)
