"""Choose and name the form of the sampling covariance."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ogive.data.responses import Responses
from ogive.inference.differences import Maximum
from ogive.inference.freedom import Freedom
from ogive.inference.full_covariance import (
    ParameterCovariance,
    dense_size,
    full_covariance,
    uses_outer_product,
)
from ogive.inference.leverage import cluster_leverage
from ogive.inference.low_rank_covariance import low_rank_covariance
from ogive.inference.strata import design_freedom
from ogive.inference.unit_scores import UnitScores

MOST_FOR_FULL_MATRIX = 5000  # parameters
_MOST_FOR_EACH_PERSON = 1500  # that a person's answers touch; the matrix costs their square


@dataclass(frozen=True, eq=False)
class StandardErrors:
    parameters: ParameterCovariance
    method: str
    degrees_of_freedom: float  # of the design
    freedom: Freedom | None = None  # of each of the groups' parameters, where clusters are few


def standard_errors(
    maximum: Maximum, progress: Callable[[str], None], sandwich: bool = False
) -> StandardErrors:
    """Weights or clusters bring the sandwich whether or not it is asked for."""
    likelihood, model = maximum.expectation.tables.likelihood, maximum.expectation.point.model
    responses = model.design.responses
    sandwich = sandwich or needs_sandwich(responses)
    filled = min(responses.answer_count / responses.person_count / len(responses.items), 1)
    # Tests under a sandwich need the whole matrix, so that is kept for as long as it can be.
    size = dense_size(maximum, sandwich)
    whole = size <= MOST_FOR_FULL_MATRIX and (sandwich or size * filled <= _MOST_FOR_EACH_PERSON)
    whole |= model.sites.are_many or not (model.sites.are_axes and model.items.is_linear)
    whole |= bool(responses.schools) or model.has_end_class
    visits_once = len({part.group for part in likelihood.parts}) == len(likelihood.parts)
    keeps_rows = not (whole and visits_once)
    leverage, scores = cluster_leverage(maximum.expectation), None
    if sandwich:
        rescale = leverage.rescaled if leverage else None
        scores = UnitScores(responses, model.size, likelihood.workers, keeps_rows, rescale)
    if whole:
        covariance = full_covariance(maximum, scores, progress)
        form = "outer product of scores" if uses_outer_product(model) else "full matrix"
    else:
        covariance, form = (
            low_rank_covariance(maximum, scores, progress),
            "item blocks plus low rank",
        )
    kind, freedom = sandwich_units(responses) if scores else ("observed information", math.inf)
    if leverage is None or covariance.bread is None:
        return StandardErrors(covariance, f"{kind} ({form})", freedom)
    kind = "bias-reduced " * (responses.stratum is None) + kind
    return StandardErrors(
        covariance, f"{kind} ({form})", freedom, leverage.freedom(covariance.bread)
    )


def needs_sandwich(responses: Responses) -> bool:
    implied = responses.schools and responses.schools.stand_for_clusters
    cluster = None if implied else responses.cluster
    design = responses.weight, cluster, responses.stratum, responses.replicates
    return any(each is not None for each in design)


def sandwich_units(responses: Responses) -> tuple[str, float]:
    """What a sandwich sums over, in words, and the degrees of freedom of its intervals."""
    if responses.replicates:
        return f"sandwich over {responses.replicates.name}", design_freedom(responses)
    strata = "" if responses.stratum is None else f" in {responses.stratum_count} strata"
    if responses.cluster is None:
        return f"sandwich over persons{strata}", design_freedom(responses) if strata else math.inf
    return f"sandwich over {responses.cluster_count} clusters{strata}", design_freedom(responses)
