"""From the optimiser's parameters to those that users see, with delta-method errors."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit

from ogive.arrays import Floats
from ogive.data.responses import Responses
from ogive.estimators.estimates import ItemValues
from ogive.estimators.objective import Objective
from ogive.inference.full_covariance import ParameterCovariance, full_covariance
from ogive.inference.information import InformationPass
from ogive.inference.low_rank_covariance import low_rank_covariance
from ogive.inference.unit_scores import UnitScores
from ogive.model.item_parameters import ItemBlocks
from ogive.model.model import Point

MOST_FOR_FULL_MATRIX = 5000  # parameters


@dataclass(frozen=True, eq=False)
class StandardErrors:
    parameters: ParameterCovariance
    method: str
    degrees_of_freedom: float


def standard_errors(position: Objective, sandwich: bool = False) -> StandardErrors:
    """Weights or clusters bring the sandwich whether or not it is asked for."""
    point = position.expectation.point
    responses, visit = point.model.design.responses, InformationPass(position.expectation)
    sandwich = sandwich or needs_sandwich(responses)
    scores = UnitScores(responses, point.model.size, visit.workers) if sandwich else None
    if point.model.size <= MOST_FOR_FULL_MATRIX:
        covariance, form = full_covariance(visit, position.prior, scores), "full matrix"
    else:
        covariance = low_rank_covariance(visit, position.prior, scores, position.metric.modes)
        form = "item blocks plus low rank"
    kind, freedom = sandwich_units(responses) if scores else ("observed information", math.inf)
    return StandardErrors(covariance, f"{kind} ({form})", freedom)


def needs_sandwich(responses: Responses) -> bool:
    design = responses.weight, responses.cluster, responses.replicates
    return any(each is not None for each in design)


def sandwich_units(responses: Responses) -> tuple[str, float]:
    """What a sandwich sums over, in words, and the degrees of freedom of its intervals."""
    if responses.cluster is None and responses.replicates is None:
        return "sandwich over persons", math.inf
    scores = UnitScores(responses, 0)
    units = responses.replicates.name if responses.replicates else f"{scores.units} clusters"
    return f"sandwich over {units}", scores.degrees_of_freedom


def _blank_items(point: Point) -> ItemValues:
    categories = point.model.design.categories
    a, c = np.full((2, len(categories)), np.nan)
    return ItemValues(a, np.full((len(categories), max(categories.max() - 1, 1)), np.nan), c)


def item_values(point: Point) -> ItemValues:
    reported = _blank_items(point)
    for kind in point.model.items.kinds:
        own = point.values[kind.index]
        reported.a[kind.items] = own[:, 0]
        with np.errstate(divide="ignore", invalid="ignore"):
            reported.b[kind.items, : kind.steps] = -own[:, kind.intercepts] / own[:, :1]
        if kind.family.has_guessing:
            reported.c[kind.items] = expit(own[:, -1])
    return reported


def item_errors(point: Point, covariance: ItemBlocks) -> ItemValues:
    errors, values = _blank_items(point), item_values(point)
    for kind, matrix in zip(covariance.kinds, covariance.matrices, strict=True):
        jacobian = np.tile(np.eye(kind.width), (len(kind.items), 1, 1))
        jacobian[:, kind.intercepts, 0] = values.b[kind.items, : kind.steps]
        fixed = np.abs(jacobian @ kind.projector).max(axis=2) < 1e-9
        variance = ((jacobian @ matrix) * jacobian).sum(axis=2)
        error = np.sqrt(np.where(fixed | (variance <= 0), np.nan, variance))
        slope, guess = values.a[kind.items], values.c[kind.items]
        errors.a[kind.items] = error[:, 0]
        errors.b[kind.items, : kind.steps] = error[:, kind.intercepts] / np.abs(slope[:, None])
        errors.c[kind.items] = error[:, -1] * guess * (1 - guess)
    return errors


def moment_jacobian(point: Point) -> Floats:
    """Derivatives of what Estimates.population_covariance covers in the groups' parameters."""
    jacobians = []
    for population in point.populations:
        axes = len(population.mean)
        row, column = np.tril_indices(axes)
        moments = population.jacobian[np.r_[np.arange(axes), axes * (1 + row) + column]]
        jacobians.append(np.vstack([moments, population.shape_jacobian()]))
    return np.asarray(block_diag(*jacobians))
