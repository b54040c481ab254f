"""Choose and name the form of the sampling covariance."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ogive.data.responses import Responses
from ogive.inference.differences import Maximum
from ogive.inference.full_covariance import ParameterCovariance, full_covariance, uses_outer_product
from ogive.inference.low_rank_covariance import low_rank_covariance
from ogive.inference.unit_scores import UnitScores

MOST_FOR_FULL_MATRIX = 5000  # parameters
_MOST_FOR_EACH_PERSON = 1500  # that a person's answers touch; the matrix costs their square


@dataclass(frozen=True, eq=False)
class StandardErrors:
    parameters: ParameterCovariance
    method: str
    degrees_of_freedom: float


def standard_errors(
    maximum: Maximum, progress: Callable[[str], None], sandwich: bool = False
) -> StandardErrors:
    """Weights or clusters bring the sandwich whether or not it is asked for."""
    likelihood, model = maximum.expectation.tables.likelihood, maximum.expectation.point.model
    responses = model.design.responses
    sandwich = sandwich or needs_sandwich(responses)
    filled = min(responses.answer_count / responses.person_count / len(responses.items), 1)
    # Tests under a sandwich need the whole matrix, so that is kept for as long as it can be.
    whole = model.size <= MOST_FOR_FULL_MATRIX and (
        sandwich or model.size * filled <= _MOST_FOR_EACH_PERSON
    )
    whole |= not (model.sites.are_axes and model.items.is_linear) or model.has_end_class
    visits_once = len({part.group for part in likelihood.parts}) == len(likelihood.parts)
    keeps_rows = not (whole and visits_once)
    scores = UnitScores(responses, model.size, likelihood.workers, keeps_rows) if sandwich else None
    if whole:
        covariance = full_covariance(maximum, scores, progress)
        form = "outer product of scores" if uses_outer_product(model) else "full matrix"
    else:
        covariance, form = (
            low_rank_covariance(maximum, scores, progress),
            "item blocks plus low rank",
        )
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
