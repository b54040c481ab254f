"""Choose and name the form of the sampling covariance."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from ogive.arrays import Floats
from ogive.data.responses import Responses
from ogive.inference.full_covariance import ParameterCovariance, full_covariance
from ogive.inference.information import InformationPass
from ogive.inference.low_rank_covariance import low_rank_covariance
from ogive.inference.unit_scores import UnitScores
from ogive.model.item_prior import ItemPrior
from ogive.model.model import Point
from ogive.posterior.marginal_likelihood import Expectation

MOST_FOR_FULL_MATRIX = 5000  # parameters
_MOST_FOR_EACH_PERSON = 1500  # that a person's answers touch; the matrix costs their square


@dataclass(frozen=True, eq=False)
class StandardErrors:
    parameters: ParameterCovariance
    method: str
    degrees_of_freedom: float


def standard_errors(
    expectation: Expectation, prior: ItemPrior, modes: Floats, sandwich: bool = False
) -> StandardErrors:
    """Weights or clusters bring the sandwich whether or not it is asked for.

    For `modes`, see low_rank_covariance.
    """
    point = expectation.point
    responses, visit = point.model.design.responses, InformationPass(expectation)
    sandwich = sandwich or needs_sandwich(responses)
    size, filled = (
        point.model.size,
        responses.answer_count / responses.person_count / len(responses.items),
    )
    # Tests under a sandwich need the whole matrix, so that is kept for as long as it can be.
    whole = size <= MOST_FOR_FULL_MATRIX and (
        sandwich or size * min(filled, 1) <= _MOST_FOR_EACH_PERSON
    )
    scores = (
        UnitScores(responses, size, visit.workers, keeps_rows=not (whole and visit.visits_once))
        if sandwich
        else None
    )
    if whole:
        covariance, form = full_covariance(visit, prior, scores), "full matrix"
    else:
        covariance = low_rank_covariance(visit, prior, scores, modes)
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


def moment_jacobian(point: Point) -> Floats:
    """Derivatives of what Estimates.population_covariance covers in the groups' parameters."""
    jacobians = []
    for population in point.populations:
        axes = len(population.mean)
        row, column = np.tril_indices(axes)
        moments = population.jacobian[np.r_[np.arange(axes), axes * (1 + row) + column]]
        jacobians.append(np.vstack([moments, population.shape_jacobian()]))
    return np.asarray(block_diag(*jacobians))
