"""The rating scale model, against a direct optimiser, TAM and differences."""

import numpy as np
import polars as pl
import pytest
import twin
from derivatives import check_gradient, check_information, maximum
from scipy.optimize import minimize
from scipy.special import logsumexp

import ogive
from ogive.inference import standard_errors


def ratings(**design):
    return ogive.simulate(model="rsm", categories=4, **design).data


def thresholds(fit, suffix=""):
    return fit.items.select(f"b{step}{suffix}" for step in (1, 2, 3)).to_numpy()


def test_estimates_and_errors_equal_a_direct_optimisers():
    data = ratings(persons=2500, items=4)  # enough for persons with equal sums to be merged
    answers, counts = np.unique(data.drop("person").to_numpy(), axis=0, return_counts=True)
    nodes = np.linspace(-6, 6, 61)
    to_b = np.c_[np.eye(4).repeat(3, axis=0), np.tile([[1, 0], [0, 1], [-1, -1]], (4, 1))]

    def minus_loglik(values):
        log_joint = -(nodes**2) / 2 - logsumexp(-(nodes**2) / 2)
        for given, (b1, b2, b3) in zip(answers.T, (to_b @ values[:6]).reshape(4, 3), strict=True):
            item = {"model": "pcm", "categories": "0 1 2 3", "a": 1, "b1": b1, "b2": b2, "b3": b3}
            log_joint = log_joint + np.log(twin.probabilities(item, values[6] * nodes))[given]
        return -counts @ logsumexp(log_joint, axis=1)

    best = minimize(minus_loglik, np.r_[np.zeros(6), 1.0], jac="3-point", method="BFGS")
    steps = 1e-3 * np.eye(7)
    hessian = [
        [
            sum(i * j * minus_loglik(best.x + i * u + j * v) for i in (-1, 1) for j in (-1, 1))
            for u in steps
        ]
        for v in steps
    ]
    covariance = to_b @ np.linalg.inv(np.array(hessian) / 4e-6)[:6, :6] @ to_b.T
    fit = ogive.fit(data, model="rsm")
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-3)
    assert fit.facts.free_parameters == 7
    np.testing.assert_allclose(thresholds(fit).ravel(), to_b @ best.x[:6], atol=2e-4)
    np.testing.assert_allclose(thresholds(fit, "_se").ravel(), covariance.diagonal() ** 0.5, 1e-3)


def test_science_equals_tam(shared):
    """tam.mml(irtmodel = "RSM") on 61 nodes, with a tolerance of 1e-6."""
    fit = ogive.fit(shared / "data" / "science.csv", model="rsm")
    assert fit.loglik == pytest.approx(-1636.90845, abs=1e-4)
    assert fit.population["sd"][0] == pytest.approx(0.99132, abs=1e-4)
    np.testing.assert_allclose(thresholds(fit)[1], [-1.98204, -0.91702, 1.94259], atol=1e-4)


def test_derivatives_over_waves_and_groups():
    position = maximum(ratings(persons=300, items=6, waves=3, groups=2), model="rsm", group="group")
    check_gradient(position)
    check_information(position)


@pytest.mark.parametrize("options", [{}, {"method": "pairwise"}])
def test_the_low_rank_errors_match_the_full_matrix(options, monkeypatch):
    data = ratings(persons=400, items=20, waves=3)
    full = ogive.fit(data, model="rsm", **options)
    monkeypatch.setattr(standard_errors, "MOST_FOR_FULL_MATRIX", 0)
    low = ogive.fit(data, model="rsm", **options)
    np.testing.assert_allclose(thresholds(low, "_se"), thresholds(full, "_se"), rtol=0.02)


@pytest.mark.parametrize(
    "options", [{"method": "pairwise-average"}, {"repeats": "dependent"}, {"prior": "weak"}]
)
def test_every_item_has_the_same_steps(options):
    fit = ogive.fit(ratings(persons=300, items=6, waves=3), model="rsm", **options)
    assert fit.converged
    assert np.ptp(np.diff(thresholds(fit)), axis=0).max() < 1e-9


def test_a_fixed_item_keeps_its_own_steps():
    table = pl.DataFrame({"item": ["item1"], "b1": [-2.0], "b2": [0.0], "b3": [0.1]})
    found = thresholds(ogive.fit(ratings(persons=300, items=5), model="rsm", item_table=table))
    np.testing.assert_allclose(found[0], [-2, 0, 0.1], atol=1e-9)
    assert np.ptp(np.diff(found[1:]), axis=0).max() < 1e-9


def test_it_is_saved_scored_reported_and_compared(tmp_path):
    data = ratings(persons=500, items=6)
    fit = ogive.fit(data, model="rsm")
    fit.save(tmp_path / "fit")
    assert "the rating scale model" in (tmp_path / "fit" / "report.html").read_text("utf-8")
    scores = ogive.load(tmp_path / "fit").score(data)
    np.testing.assert_allclose(scores["theta"], fit.scores["theta"], atol=1e-5)
    test = ogive.compare(fit, ogive.fit(data, model="pcm")).test
    assert test.df == 10
    assert test.p_value > 0.01


def test_an_unused_answer_cannot_shorten_an_items_scale():
    data = ratings(persons=300, items=5).with_columns(pl.col("item2").clip(0, 2))
    with pytest.raises(ogive.InputError, match=r"item2 cover only part .* --categories 0,1,2,3"):
        ogive.fit(data, model="rsm")
    found = thresholds(ogive.fit(data, model="rsm", categories="0,1,2,3"))
    assert np.ptp(np.diff(found), axis=0).max() < 1e-9
    shorter = ogive.fit(data, model="rsm", item_table={"item": ["item2"], "categories": ["0 1 2"]})
    assert np.isnan(thresholds(shorter)[1, 2])
