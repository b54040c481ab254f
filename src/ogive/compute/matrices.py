"""Symmetric matrices that may not be quite positive definite."""

import numpy as np

from ogive.arrays import Floats


def positive(matrix: Floats, floor: float = 1e-9) -> Floats:
    """The symmetric matrix with its eigenvalues made positive, and no less than floor × largest."""
    if not matrix.size:
        return matrix
    values, vectors = np.linalg.eigh(matrix)
    sizes = np.abs(values)
    return np.asarray((vectors * np.maximum(sizes, floor * (sizes.max() + 1))) @ vectors.T)
