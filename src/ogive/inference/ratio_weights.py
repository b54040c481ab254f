"""How a likelihood ratio is distributed when the likelihood is composite, weighted or clustered.

Against a smaller model it is then Σ λ χ²(1), with a weight λ for each constraint: the eigenvalues
of the constraints' sandwich covariance relative to their naive one.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import block_diag, null_space

from ogive.arrays import Floats
from ogive.inference.full_covariance import ParameterCovariance
from ogive.model.identification import Identification
from ogive.model.model import Point
from ogive.model.population.patterned import PATTERNS, Patterned
from ogive.model.structures import covariance_structure


def ratio_weights(
    point: Point, identification: Identification, times: Floats, covariance: ParameterCovariance
) -> dict[str, tuple[float, ...]]:
    """For each smaller model that one option would give, such as 'structure ar1'."""
    naive, sandwich, weights = covariance.naive, covariance.whole, {}
    if not (isinstance(naive, np.ndarray) and isinstance(sandwich, np.ndarray)):
        return {}
    for name, constraints in _smaller_models(point, identification, times):
        variances, axes = np.linalg.eigh(constraints @ naive @ constraints.T)
        free = variances > 1e-10 * variances.max(initial=0.0)  # the rest hold in both models
        whitened = (axes[:, free] / np.sqrt(variances[free])).T @ constraints
        weights[name] = tuple(np.linalg.eigvalsh(whitened @ sandwich @ whitened.T).tolist())
    return weights


def _smaller_models(
    point: Point, identification: Identification, times: Floats
) -> Iterator[tuple[str, Floats]]:
    """Names and linearised constraints (constraints, parameters)."""
    model, design = point.model, point.model.design
    if len(design.responses.dimensions) > 1:
        return
    slopes = np.concatenate([block.index[:, 0] for block in model.items.blocks])
    if identification.unit_sd.any() and 1 < len(slopes) <= 500:
        constraints = np.zeros((len(slopes) - 1, model.size))
        constraints[:, slopes] = np.diff(np.eye(len(slopes)), axis=0)
        yield "model rasch", constraints
    patterned = design.has_real_time or any(
        isinstance(family.structure, Patterned) for family in model.families
    )
    for name in PATTERNS if len(times) > 2 and not patterned else ():
        blocks = [np.zeros((0, model.items.size))]
        for population, axes in zip(point.populations, design.group_axes, strict=True):
            observed = ~population.family.structure.undetermined
            smaller = covariance_structure(name, design, axes, times, identification, observed)
            if not isinstance(smaller, Patterned):
                blocks.append(np.zeros((0, population.family.size)))
                continue
            row, column = np.nonzero(np.tril(observed))
            # Under a regression the pattern is the residual's, which is what posteriors see.
            units = np.outer(population.sd, population.sd)
            start = smaller.parameters(population.correlation * units)
            tangents = smaller.jacobian(start)[:, row, column] / units[row, column]
            covariances = population.standard_jacobian[len(observed) * (1 + row) + column]
            blocks.append(null_space(tangents).T @ covariances)
        yield f"structure {name}", block_diag(*blocks)
