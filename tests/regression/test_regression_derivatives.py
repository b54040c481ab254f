"""Under individual priors, the gradient and the information against differences."""

import numpy as np
import polars as pl
import pytest
from derivatives import at, check_gradient, check_information, free_directions, prior_information
from regression_panels import regression_panel, timed_panel

import ogive
from ogive.estimators import marginal
from ogive.inference.full_covariance import full_covariance, observed_information
from ogive.inference.information import InformationPass
from ogive.inference.low_rank_covariance import low_rank_covariance
from ogive.inference.unit_scores import UnitScores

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
    data, positions, maximise = draw(300, waves, items=12)[0], [], marginal.maximise

    def watched(*arguments, **keywords):
        positions.append(maximise(*arguments, **keywords))
        return positions[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(marginal, "maximise", watched)
        assert ogive.fit(data, se=False, threads=1, repeats="independent", **options).converged
    return at(positions[-1][0], positions[-1][0].values)


def test_gradient_matches_differences_of_the_objective(position):
    check_gradient(position)


def test_information_matches_differences_of_the_gradient(position):
    check_information(position)


def test_persons_scores_add_up_to_the_gradient(position):
    away = at(position, position.values + 0.2 * free_directions(position, 2)[-1])
    model = away.expectation.point.model
    scores = UnitScores(model.design.responses, model.size)
    observed_information(InformationPass(away.expectation), prior_information(away), scores)
    total = scores.matrix().sum(axis=0) * np.sqrt(1 - 1 / scores.units)
    np.testing.assert_allclose(total, away.expectation.gradient, atol=1e-3)


def test_low_rank_form_matches_the_full_matrix(position):
    arguments = InformationPass(position.expectation), position.prior, None
    full, low = full_covariance(*arguments), low_rank_covariance(*arguments, position.metric.modes)
    np.testing.assert_allclose(low.population.diagonal(), full.population.diagonal(), rtol=0.005)
