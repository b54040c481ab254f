"""One grid for all persons: against a plain twin, differences, and adaptive quadrature."""

import numpy as np
import polars as pl
import pytest
from loaded_data import bifactor, graded
from two_tier import TwoTier

import ogive
from ogive.engine import planes
from ogive.estimation import marginal, maximisation


def reached(data, **options):
    """The fit, and the last pass of its climb."""
    found, refined = [], marginal.refined

    def watched(job, position, convergence):
        found.append(position.expectation)
        return refined(job, position, convergence)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(marginal, "refined", watched)
        fit = ogive.fit(data, **{"se": False, "threads": 1} | options)
    assert fit.converged
    return fit, found[0]


def two_factors(seed, persons=1600, categories=3, correlation=0.4):
    """Two groups that differ, with weights and missing answers."""
    rng = np.random.default_rng(seed)
    group = np.arange(persons) % 2
    theta = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], persons)
    theta = theta * (1 + 0.2 * group[:, None]) + [0.4, -0.2] * group[:, None]
    slopes = np.kron(np.eye(2), np.ones((5, 1))) * rng.uniform(1, 2, (10, 1)) + 0.2
    answers = graded(rng, theta @ slopes.T, categories).astype(float)
    answers[rng.random(answers.shape) < 0.1] = np.nan
    data = pl.DataFrame(answers, [f"q{at}" for at in range(10)], orient="row").fill_nan(None)
    return data.with_columns(group=group, w=rng.uniform(0.5, 1.5, persons))


def designs():
    design = {"group": "group", "weight": "w", "factors": 2}
    yield two_factors(1), design | {"model": "graded"}
    yield two_factors(2), design | {"model": "2pl"}
    data, table = bifactor(np.random.default_rng(3), 2000, 3, 5)
    # Two items are on the general factor alone, and the specific factors are named first.
    named = ["general"] * 2 + ["+".join(own.split("+")[::-1]) for own in table["dimension"][2:]]
    grouped = data.with_columns(group=pl.col("person") % 2)
    yield grouped, {"item_table": table.with_columns(dimension=pl.Series(named)), "group": "group"}
    yield data, {"item_table": table, "model": "3pl"}


@pytest.mark.parametrize(("data", "options"), [*designs()])
def test_the_gradient_is_that_of_the_log_likelihood(data, options):
    _, last = reached(data, **options)
    assert isinstance(last, planes.PlaneExpectation)
    model, rng = last.point.model, np.random.default_rng(0)
    values = last.point.values + 0.03 * rng.normal(size=model.size)
    gradient = last.at(model.at(values)).gradient
    for direction in rng.normal(size=(3, model.size)):
        below, above = (
            last.at(model.at(values + step * direction)).loglik for step in (-1e-4, 1e-4)
        )
        assert gradient @ direction == pytest.approx((above - below) / 2e-4, abs=0.02)


@pytest.mark.parametrize(("data", "options"), [*designs()][::2])
def test_it_finds_the_maximum_of_adaptive_quadrature(data, options, monkeypatch):
    fit, _ = reached(data, **options)
    monkeypatch.setattr(maximisation, "on_planes", lambda *_: None)
    adaptive, last = reached(data, **options)
    assert not isinstance(last, planes.PlaneExpectation)
    assert fit.loglik == pytest.approx(adaptive.loglik, abs=0.1)


def test_a_bifactor_fit_is_the_maximum_of_a_plain_twin():
    data, table = bifactor(np.random.default_rng(4), 1500, 3, 4)
    fit, last = reached(data, item_table=table, model="graded", se=True)
    twin = TwoTier(data, fit, outer=["general"])
    assert isinstance(last, planes.PlaneExpectation)
    assert fit.loglik == pytest.approx(twin.loglik(twin.values), abs=0.005)
    assert np.abs([*twin.distances().values()]).max() < 0.01


def test_a_grid_that_is_outgrown_gives_way_to_propagation(monkeypatch):
    data, table = bifactor(np.random.default_rng(5), 1500, 3, 4)
    fit, _ = reached(data, item_table=table)

    def outgrown(*_):
        raise planes.GridOutgrown

    monkeypatch.setattr(planes.PlaneExpectation, "at", outgrown)
    other, last = reached(data, item_table=table)
    assert not isinstance(last, planes.PlaneExpectation)
    assert other.loglik == pytest.approx(fit.loglik, abs=0.1)
