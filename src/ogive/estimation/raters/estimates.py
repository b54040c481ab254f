"""What a fit with raters adds to Estimates."""

from dataclasses import dataclass

from ogive.arrays import Floats
from ogive.model.raters import KnownRaters


@dataclass(frozen=True, eq=False)
class RaterEstimates:
    known: KnownRaters
    severity_se: Floats  # (raters,)
    effect_se: Floats  # (3,)
    effect_z: Floats  # (3,) each one's test in the fit without it, or NaN
    # (2, ratings) the slope and curvature in each rating's severity, where those are taken as known
    by_rating: Floats
    given_others: Floats  # the same, where each has its severity's error given the other ratings
    cavities: Floats  # (2, answers) see RatingTerms
