"""The sampling covariance, with the severities eliminated.

The model's few parameters and the effects' SDs are differenced. The severities' own information is
sparse, since two raters meet only in the persons whom both rated.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, orth
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import cg

from ogive.arrays import Floats
from ogive.compute.matrices import with_eigenvalues
from ogive.engine.rater_derivatives import rater_derivatives
from ogive.estimation.objective import Objective
from ogive.estimation.raters.ascent import raters_at
from ogive.inference.full_covariance import ParameterCovariance
from ogive.model.block_matrix import BlockMatrix

_MOST_INVERTED = 1500  # raters
_STEP, _LONG, _FLAT = 2e-4, 2e-2, 1e-9
_CONFOUNDED = 0.5  # the share of some parameter's information that the severities take


class SeverityCovariance:
    """Given the other parameters and, if they are `centred`, that the severities' sum is 0."""

    def __init__(self, information: csr_array, precision: Floats, centred: bool = True) -> None:
        self._matrix = csr_array(information + diags_array(precision + 1e-9))
        is_small = len(precision) <= _MOST_INVERTED
        self._inverse = np.linalg.inv(self._matrix.toarray()) if is_small else None
        self._common, self._centred = self._free(np.ones((len(precision), 1))), centred
        own = information.diagonal().clip(1e-12)
        self.shares = own / own.sum()  # (raters,) of the information

    def _free(self, columns: Floats) -> Floats:
        if self._inverse is not None:
            return np.asarray(self._inverse @ columns)
        scale = diags_array(1 / self._matrix.diagonal())
        solved = [cg(self._matrix, own, rtol=1e-6, maxiter=2000, M=scale)[0] for own in columns.T]
        return np.column_stack(solved)

    def times(self, columns: Floats) -> Floats:
        free = self._free(columns)
        taken = self._common * free.sum(axis=0) / self._common.sum()
        return np.asarray(free - self._centred * taken)

    def variances(self) -> Floats:
        """(2, raters) of each severity, and of its distance from their mean under `shares`.

        Scores need the second. One vague severity moves the origin of all, and so the thresholds.
        """
        if self._inverse is not None:
            free = self._inverse.diagonal()
        else:  # each rater's own information, less what the raters whom they met take from it
            own = self._matrix.diagonal()
            free = 1 / np.maximum(2 * own - self._matrix.power(2) @ (1 / own), own / 10)
        plain = free - self._centred * self._common[:, 0] ** 2 / self._common.sum()
        with_mean = self.times(self.shares[:, None])[:, 0]
        return np.array([plain, plain - 2 * with_mean + self.shares @ with_mean]).clip(0)


@dataclass(frozen=True, eq=False)
class RatedErrors:
    parameters: ParameterCovariance
    effect_variance: Floats  # (3,)
    carried: Floats  # what the other parameters' error adds to `SeverityCovariance.variances`


def rated_errors(
    position: Objective,
    severities: SeverityCovariance,
    precision: Floats,
    progress: Callable[[str], None],
) -> RatedErrors:
    point, values = position.expectation.point, raters_at(position)
    model, likelihood = point.model, position.expectation.tables.likelihood
    size, effects = model.size, len(values.effect_sd)
    basis = block_diag(
        orth(model.items.projector @ np.eye(model.items.size), 1e-8),
        np.eye(size - model.items.size),
        np.eye(effects)[:, values.effect_sd != 0],
    )

    def gradient(move: Floats) -> Floats:
        """In the model's parameters, the effects' SDs and the severities."""
        own, sd, severity = np.split(move, [size, size + effects])
        moved = replace(
            values, severity=values.severity + severity, effect_sd=values.effect_sd + sd
        )
        found = likelihood.evaluate(replace(model.at(point.values + own), raters=moved), True)
        by_severity, by_sd = np.split(rater_derivatives(found)[0], [len(precision)])
        by_model = Objective(found, position.prior).gradient
        return np.concatenate([by_model, by_sd, by_severity - precision * severity])

    def images(directions: Floats, longest: float = _STEP) -> Floats:
        found = np.empty(directions.shape)
        for number, direction in enumerate(directions.T):
            progress(f"Standard errors: parameter {number + 1} of {directions.shape[1]}")
            step = longest
            while not model.at(point.values + 20 * step * direction[:size]).is_ordered:
                step /= 4
            found[:, number] = (centre - gradient(step * direction)) / step
        for population, span in zip(point.populations, model.spans, strict=True):
            found[span] += population.stiffness @ directions[span]
        return found

    centre = gradient(np.zeros(len(basis) + len(precision)))
    own, cross = np.split(images(np.pad(basis, [(0, len(precision)), (0, 0)])), [len(basis)])
    follows, own = severities.times(cross), basis.T @ own
    information = own - cross.T @ follows
    if np.linalg.eigvals(_inverse(own) @ cross.T @ follows).real.max(initial=0.0) > _CONFOUNDED:
        # That difference would magnify the error in `severities`. In this form it is squared.
        # The passes' own error is magnified too, unless the steps are long and go both ways.
        directions = np.vstack([basis, -follows])
        information = directions.T @ (images(directions, _LONG) + images(directions, -_LONG)) / 2

    inverse = _inverse(information)
    whole = basis @ inverse @ basis.T
    covariance, items = whole[:size, :size], model.items.size
    if jacobian := point.item_jacobian:
        for _ in range(2):
            covariance = np.vstack([jacobian @ covariance[:items], covariance[items:]]).T
    blocks = BlockMatrix.diagonal_of(model.items.blocks, covariance)
    moves = np.array([follows, follows - severities.shares @ follows])
    return RatedErrors(
        ParameterCovariance(blocks, covariance[items:, items:], covariance),
        whole.diagonal()[size:],
        (moves @ inverse * moves).sum(axis=2),
    )


def _inverse(information: Floats) -> Floats:
    """Along a flat direction the variance is enormous."""
    scale = 1 / np.sqrt(np.abs(information.diagonal()) + 1e-12)
    scales = np.outer(scale, scale)
    standard = (information + information.T) / 2 * scales
    return with_eigenvalues(standard, lambda values: 1 / np.abs(values).clip(_FLAT)) * scales
