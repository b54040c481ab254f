"""Under individual priors, the gradient and the information against differences."""

import numpy as np
import polars as pl
import pytest
from derivatives import (
    check_covariance,
    check_gradient,
    check_information,
    check_person_scores,
    maximum,
)
from regression_panels import regression_panel, timed_panel

from ogive.inference.full_covariance import full_covariance
from ogive.inference.low_rank_covariance import low_rank_covariance

SCALES = pl.DataFrame({"item": [f"q{i}" for i in range(12)], "dimension": ["x", "y"] * 6})
MIXED = pl.DataFrame({"item": ["q0", "q1", "q2"], "model": ["3pl", "3pl", "graded"]})
FORMULA = {"regress": "female + hours + region"}
CASES = {
    "one wave": (regression_panel, 1, FORMULA | {"item_table": MIXED}),
    "a unit that binds": (regression_panel, 2, FORMULA | {"model": "rasch", "unit_variance": True}),
    "groups": (regression_panel, 3, {"regress": "female * hours", "group": "region"}),
    "two scales": (regression_panel, 2, FORMULA | {"item_table": SCALES, "prior": "a=1,0.3"}),
    "a pattern": (regression_panel, 3, FORMULA | {"structure": "ar1"}),
    "own times": (timed_panel, 4, {"time": "age"}),
    "own times, free unit": (timed_panel, 3, {"time": "age", "model": "rasch"}),
}


@pytest.fixture(scope="module", params=CASES)
def position(request):
    draw, waves, options = CASES[request.param]
    return maximum(draw(300, waves, items=12)[0], **options)


def test_gradient_matches_differences_of_the_objective(position):
    check_gradient(position)


def test_information_matches_differences_of_the_gradient(position):
    has_real_time = position.expectation.point.model.design.has_real_time  # then it is differenced
    (check_covariance if has_real_time else check_information)(position)


def test_persons_scores_add_up_to_the_gradient(position):
    check_person_scores(position)


@pytest.mark.parametrize("position", [k for k in CASES if "time" not in CASES[k][2]], indirect=True)
def test_low_rank_form_matches_the_full_matrix(position):
    arguments = position, None, len
    full, low = full_covariance(*arguments), low_rank_covariance(*arguments)
    np.testing.assert_allclose(low.population.diagonal(), full.population.diagonal(), rtol=0.005)
