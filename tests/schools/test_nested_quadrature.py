"""--nested against plain nested quadrature, and its errors against differences of the gradient."""

import numpy as np
import polars as pl
import pytest
from nested_twin import Twin, pupils
from numpy.testing import assert_allclose

import ogive
from ogive.inference import full_covariance

STEP = 1e-3


def fit(data, **options):
    defaults = {"items": "q*", "nested": "school", "threads": 1, "repeats": "independent"}
    return ogive.fit(data, **defaults | options)


def one_wave(mean, school, person):
    return np.array([mean]), np.array([[school]]), np.array([[person]])


def newton(by_school, values):
    """The step to the twin's maximum, its inverse information, and the schools' scores."""
    moves = STEP * np.eye(len(values))
    ahead, behind = (np.array([by_school(values + s * move) for move in moves]) for s in (1, -1))
    scores, rises, centre = (ahead - behind).T / (2 * STEP), ahead.sum(1), by_school(values).sum()
    hessian = np.diag(rises + behind.sum(axis=1) - 2 * centre)
    for i, j in zip(*np.triu_indices(len(values), 1), strict=True):
        both = by_school(values + moves[i] + moves[j]).sum()
        hessian[i, j] = hessian[j, i] = both - rises[i] - rises[j] + centre
    inverse = np.linalg.inv(-hessian / STEP**2)
    return inverse @ scores.sum(axis=0), inverse, scores


@pytest.mark.parametrize(
    ("schools", "each", "items", "weight"),
    [(100, 25, 5, None), (500, 3, 5, None), (60, 12, 6, "w")],
)
def test_one_wave_equals_nested_quadrature(schools, each, items, weight):
    data = pupils(schools, schools, each, items=items)
    found = fit(data, model="rasch", regress="arm", weight=weight)
    arm, weights = data["arm"].to_numpy(), data[weight].to_numpy() if weight else None
    intercept, effect = found.regression["coefficient"]

    def twin(values):
        kinds = [one_wave(intercept + values[0] * own, *values[1:3]) for own in (0, 1)]
        return Twin(data, arm, np.ones(items), values[3:], kinds, weights)

    values = np.r_[effect, found.variance["sd"], found.items["b"]]
    step, covariance, scores = newton(lambda own: twin(own).by_school, values)
    assert np.abs(step).max() < 0.001
    assert found.loglik == pytest.approx(twin(values).loglik, abs=0.03)
    if weight:
        covariance = covariance @ scores.T @ scores @ covariance * schools / (schools - 1)
    errors = np.r_[found.regression["coefficient_se"][1], found.variance["sd_se"]]
    assert_allclose(errors, np.sqrt(covariance.diagonal()[:3]), rtol=0.03 if weight else 0.005)

    weights = None  # scores take every schoolmate alike
    at_fit = twin(values)
    assert_allclose(found.scores["theta", "theta_se"], np.hstack(at_fit.scores()), atol=0.003)
    effects = np.hstack(at_fit.effects(values[1:2, None]))
    assert_allclose(found.unit_scores["effect", "effect_se"], effects, atol=0.003)


@pytest.mark.parametrize("group", ["arm", "sex"])
def test_groups_within_and_across_schools_equal_nested_quadrature(group):
    data = pupils(1, 60, 20, items=5)
    found = fit(data, group=group, model="1pl")
    sd = found.variance["sd"].to_numpy()

    def twin(values):
        first = one_wave(0.0, values[0], np.sqrt(1 - values[0] ** 2))  # its total SD is 1
        kinds = [first, one_wave(*values[1:4])]
        return Twin(data, data[group].to_numpy(), np.full(5, values[4]), values[5:], kinds)

    values = np.r_[
        sd[0], found.population["mean"][1], sd[2:], found.items["a"][0], found.items["b"]
    ]
    step, covariance, _ = newton(lambda own: twin(own).by_school, values)
    assert np.abs(step).max() < 0.001
    assert sd[0] ** 2 + sd[1] ** 2 == pytest.approx(1)
    errors = found.variance["sd_se"].to_numpy()
    errors = np.r_[errors[0], found.contrasts["difference_se"], errors[2:]]
    assert_allclose(errors, np.sqrt(covariance.diagonal()[:4]), rtol=0.005)
    # The share of the first group is the square of its schools' SD.
    assert found.variance["share_se"][0] == pytest.approx(2 * sd[0] * errors[0])


def test_two_waves_equal_nested_quadrature():
    data = pupils(2, 40, 6, waves=2, items=4, growth_sd=0.7)
    found = fit(data, model="rasch")
    group = found.calibration.groups[0]
    loadings = np.array(group.schools.loadings)
    root = np.linalg.cholesky(group.covariance - loadings @ loadings.T)
    kinds, b = [(np.array(group.mean), loadings, root)], found.items["b"].to_numpy()
    twin = Twin(data, np.zeros(240), np.ones(4), b, kinds, nodes=(21, 15))
    assert found.loglik == pytest.approx(twin.loglik, abs=0.05)
    assert_allclose(found.scores["theta"], twin.scores()[0].ravel(), atol=0.005)
    later, change = found.unit_scores.filter(wave=2), np.diff(loadings, axis=0)
    assert_allclose(later["change", "change_se"], np.hstack(twin.effects(change)), atol=0.005)
    spreads = [np.linalg.norm(change), np.linalg.norm(np.diff(root, axis=0))]
    assert_allclose(found.variance.filter(wave=2)["change_sd"], spreads)


def test_very_uneven_weights_within_small_schools():
    """Without a pupil who weighs little, their school's posterior is then no density."""
    data = pupils(4, 80, 2, items=8, school_sd=2.0)
    heavy = pl.col("person") % 2 == 0
    silent = pl.when(~heavy | (pl.col("school") > 5)).then(pl.col("^q.*$"))
    data = data.with_columns(silent, w=pl.when(heavy).then(5.0).otherwise(1.0))
    found = fit(data, model="rasch", weight="w")

    def twin(values):
        kinds, weight = [one_wave(0.0, *values[:2])], data["w"].to_numpy()
        return Twin(data, np.zeros(160), np.ones(8), values[2:], kinds, weight).by_school

    step, covariance, scores = newton(twin, np.r_[found.variance["sd"], found.items["b"]])
    errors = np.sqrt((covariance @ scores.T @ scores @ covariance).diagonal())
    assert found.converged
    assert np.abs(step / errors).max() < 0.2
    assert_allclose(found.variance["sd_se"], errors[:2], rtol=0.1)


def scales(*names):
    return pl.DataFrame({"item": [f"q{at}" for at in range(len(names))], "dimension": names})


@pytest.mark.parametrize(
    ("design", "options"),
    [
        ({"waves": 3, "schools": 24}, {"regress": "arm", "structure": "growth"}),
        ({"waves": 2}, {"group": "sex", "model": "rasch", "unit_variance": True}),
        ({"items": 8}, {"item_table": scales(*["g+s"] * 4, *"gggg"), "model": "rasch"}),
        ({"schools": 12, "each": 200}, {"regress": "arm + x"}),
    ],
)
def test_errors_equal_those_from_differences_of_the_gradient(design, options, monkeypatch):
    data = pupils(3, **design)
    found = fit(data, **options)
    monkeypatch.setattr(
        full_covariance, "beyond_louis", lambda at: np.ones(len(at.engine_gradient), bool)
    )
    expected = fit(data, **options)
    for table, column in (("parameters", "value_se"), ("variance", "sd_se")):
        own, other = (each.table(table)[column].drop_nulls() for each in (found, expected))
        assert_allclose(own, other, rtol=0.01)
