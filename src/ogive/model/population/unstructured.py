"""Any covariance matrix, as FFᵀ with F lower triangular.

A diagonal entry of F may pass through zero, so a correlation of 1 is an ordinary maximum.
A row whose SD is fixed lies on the unit sphere, in stereographic coordinates.
"""

import numpy as np

from ogive.arrays import Flags, Floats, Ints


class Unstructured:
    def __init__(self, unit_sd: Flags, undetermined: Flags, block: Ints | None = None) -> None:
        """Axes in different blocks are uncorrelated."""
        self._together = True if block is None else block[:, None] == block
        self.undetermined = undetermined & self._together
        self._unit_rows = np.flatnonzero(unit_sd).tolist()
        self._free = np.tri(len(unit_sd), dtype=bool) & ~np.diag(unit_sd) & self._together
        self._row, self._column = np.nonzero(self._free)
        self.size = len(self._row)

    def parameters(self, covariance: Floats) -> Floats:
        covariance = covariance * self._together
        # At a boundary, filling in unknown pairs can leave an eigenvalue a little below zero.
        lacking = max(-2 * np.linalg.eigvalsh(covariance).min(initial=0.0), 0.0)
        ridge = np.diag(lacking + 1e-12 * (np.diag(covariance) + 1e-12))
        factor = np.linalg.cholesky(covariance + ridge)
        for row in self._unit_rows:
            factor[row] /= np.linalg.norm(factor[row]) + factor[row, row]
        return np.asarray(factor[self._free])

    def covariance(self, parameters: Floats) -> Floats:
        factor, _ = self._factor(parameters)
        return factor @ factor.T

    def jacobian(self, parameters: Floats) -> Floats:
        """Derivatives of the covariance, (size, T, T)."""
        factor, direction = self._factor(parameters)
        half = np.zeros((self.size, *factor.shape))
        half[np.arange(self.size), self._row] = direction @ factor.T
        return half + half.transpose(0, 2, 1)

    def hessian_term(self, parameters: Floats, gradient: Floats) -> Floats:
        """The part of the Hessian that comes from the covariance being curved in the parameters.

        `gradient` (T, T) is with respect to the covariance. Exact at a stationary point.
        """
        factor, direction = self._factor(parameters)
        tangent = gradient.copy()
        for row in self._unit_rows:
            tangent[row, row] -= gradient[row] @ factor @ factor[row]  # the Lagrange multiplier
        return np.asarray(2 * tangent[self._row][:, self._row] * (direction @ direction.T))

    def _factor(self, parameters: Floats) -> tuple[Floats, Floats]:
        """F, and for each parameter the derivative (size, T) of the row that it moves."""
        factor = np.zeros(self._free.shape)
        factor[self._free] = parameters
        direction = np.eye(len(factor))[self._column]
        for row in self._unit_rows:
            own = self._row == row
            pole = factor[row].copy()
            pole[row] = 1.0
            stretch = 2 / (pole @ pole)
            factor[row] = stretch * pole
            factor[row, row] -= 1.0
            direction[own] = stretch * direction[own] - stretch**2 * np.outer(parameters[own], pole)
        return factor, direction
