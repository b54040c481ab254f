"""Symmetric matrices, or stacks of them, that may not be quite positive definite."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ogive.arrays import Floats

_SMALL = 30


def with_eigenvalues(matrix: Floats, change: Callable[[Floats], Floats]) -> Floats:
    """Return V change(Λ) Vᵀ, where the matrix is V Λ Vᵀ."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * change(values)[..., None, :]) @ vectors.mT)


def floored(matrix: Floats, floor: float = 0.0) -> Floats:
    """Return the nearest matrix that has no eigenvalue below `floor`."""
    return with_eigenvalues(matrix, lambda values: values.clip(floor))


def positive(matrix: Floats, floor: float = 1e-9) -> Floats:
    """Return the matrix with its eigenvalues made positive, and no less than floor × largest."""
    if matrix.ndim == 2 and len(matrix) > _SMALL:
        if not floor and not (used := matrix.any(axis=0)).all():
            own, changed = np.ix_(used, used), matrix.copy()
            changed[own] = positive(matrix[own], floor)
            return changed
        with suppress(np.linalg.LinAlgError):  # a tenth of the cost shows that it is so already
            least = floor * (np.abs(matrix).sum(axis=0).max() + 1)
            np.linalg.cholesky(matrix - least * np.eye(len(matrix)))
            return matrix
    return with_eigenvalues(matrix, lambda v: abs(v).clip(floor * (abs(v).max(initial=0) + 1)))


def symmetric_root(matrix: Floats) -> Floats:
    """Return the symmetric square root, with negative eigenvalues taken as 0."""
    return with_eigenvalues(matrix, lambda values: np.sqrt(values.clip(0)))
