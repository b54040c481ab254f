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
# The low-rank form is tried first where the items have more parameters, and this share of them all.
_MANY_PARAMETERS, _ITEMS_SHARE = 1500, 0.95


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
    size = dense_size(maximum, sandwich)
    is_plain = model.sites.are_axes and not model.sites.are_many and model.items.is_linear
    is_plain &= not (responses.schools or model.has_end_class)
    whole = size <= MOST_FOR_FULL_MATRIX or not is_plain
    visits_once = len({part.group for part in likelihood.parts}) == len(likelihood.parts)
    keeps_rows = not (whole and visits_once)
    leverage, scores = cluster_leverage(maximum.expectation), None
    if sandwich:
        rescale = leverage.rescaled if leverage else None
        scores = UnitScores(responses, model.size, likelihood.workers, keeps_rows, rescale)
    # Tests under a sandwich need the whole matrix, so that is kept for as long as it can be.
    is_dear = model.items.size > max(_MANY_PARAMETERS, _ITEMS_SHARE * model.size)
    covariance, form = None, "item blocks plus low rank"
    if not whole or (is_plain and is_dear and not sandwich):
        covariance = low_rank_covariance(maximum, scores, progress, must_settle=whole)
    if covariance is None:
        covariance = full_covariance(maximum, scores, progress)
        form = "outer product of scores" if uses_outer_product(model) else "full matrix"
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
