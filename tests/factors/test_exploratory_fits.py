import json
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from blanks import filled
from factor_data import QUIET, factor_answers
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, logsumexp
from shards import on_shards

import ogive
from ogive.compute.threads import ALONE
from ogive.model.items.registry import BY_NAME
from ogive.model.response_noise import response_noise
from ogive.model.rotation import ROTATIONS
from ogive.options import Options
from ogive.pipeline import fit_data
from ogive.scoring.score import own_sample

DATA, THETA = factor_answers(0)
ITEMS = [f"q{at}" for at in range(8)]
SCALES = pl.DataFrame({"item": ITEMS, "dimension": ["x"] * 4 + ["y"] * 4})


@cache
def fitted(rotation="oblimin", model="graded"):
    table = SCALES if rotation == "target" else None
    return ogive.fit(
        DATA, factors=2, rotation=rotation, item_table=table, **QUIET | {"model": model}
    )


@cache
def with_markers(model):
    """The same model, in which one item for each factor loads on it alone."""
    table = SCALES.with_columns(dimension=pl.Series(["x", *["x+y"] * 6, "y"]))
    return ogive.fit(DATA, item_table=table, **QUIET | {"model": model})


def matrix(fit, column="standardised"):
    return filled(fit.loadings[column]).to_numpy().reshape(-1, len(fit.calibration.dimensions))


@pytest.mark.parametrize(
    ("rotation", "model"),
    [("oblimin", "graded"), ("geomin", "gpcm"), ("varimax", "gpcm"), ("target", "graded")],
)
def test_estimates_and_errors_are_those_of_rotating_a_confirmatory_twin(rotation, model):
    fit, twin = fitted(rotation, model), with_markers(model)
    assert fit.loglik == pytest.approx(twin.loglik, abs=0.02)
    assert fit.facts.free_parameters == twin.facts.free_parameters
    free = twin.parameters.filter("free")
    pattern = np.array([item.pattern for item in fit.calibration.items])

    def rotated(values):
        root = np.linalg.cholesky([[1, values[-1]], [values[-1], 1]])
        a, b1, b2, a2 = (values[free["name"] == name] for name in ("a", "b1", "b2", "a2"))
        slopes = np.c_[np.r_[a[:-1], 0], np.r_[0, a2, a[-1]]] @ root
        variance = (slopes**2).sum(axis=1)
        noise = response_noise(BY_NAME[model].family, -a[:, None] * np.c_[b1, b2], variance)[:, 0]
        plain = slopes / np.sqrt(variance + noise)[:, None]
        turn = ROTATIONS[rotation].best(plain, pattern, 0, starts=3)
        return np.append(plain @ np.linalg.inv(turn).T, (turn.T @ turn)[0, 1])

    values, covariance = free["value"].to_numpy(), twin.covariance_of(free["parameter"]).to_numpy()
    moves = 0.002 * np.eye(len(values))
    jacobian = np.array([rotated(values + h) - rotated(values - h) for h in moves]).T / 0.004
    errors = np.sqrt((jacobian @ covariance * jacobian).sum(axis=1))
    correlation, error = fit.correlations["correlation", "correlation_se"].row(0)
    np.testing.assert_allclose(np.append(matrix(fit), correlation), rotated(values), atol=0.003)
    np.testing.assert_allclose(matrix(fit, "standardised_se").ravel(), errors[:-1], rtol=0.03)
    if rotation == "varimax":
        assert (correlation, error) == (0.0, None)
    else:
        assert error == pytest.approx(errors[-1], rel=0.03)


def test_scores_are_on_the_rotated_axes_also_after_saving(tmp_path):
    fit = fitted("target")
    assert fit.items["dimension"].to_list() == ["x+y"] * 4 + ["y+x"] * 4
    theta = filled(fit.scores["theta"]).to_numpy().reshape(-1, 2)
    assert (np.corrcoef(theta.T, THETA[:, 0].T).diagonal(2) > 0.75).all()
    fit.save(tmp_path, report=True)
    assert "target rotation" in (tmp_path / "report.html").read_text("utf-8")
    loaded = ogive.load(tmp_path)
    np.testing.assert_allclose(matrix(loaded), matrix(fit))
    np.testing.assert_allclose(loaded.score(DATA, items="q*")["theta"], theta.ravel(), atol=0.01)
    assert loaded.plausible_values(2, DATA, items="q*").table.height == theta.size
    assert filled(fit.item_fit["infit"]).max() < 1.2


def test_its_items_are_a_bank_whose_factors_still_correlate():
    fit = fitted()
    again = ogive.fit(DATA, item_table=fit.items, **QUIET)
    assert again.loglik == pytest.approx(fit.loglik, abs=0.05)
    assert again.correlations["correlation"][0] == pytest.approx(
        fit.correlations["correlation"][0], abs=0.01
    )


@pytest.mark.parametrize(
    ("design", "options"),
    [
        ({"waves": 2}, {"group": "x", "reference_group": 1, "repeats": "independent"}),
        ({"waves": 2, "habit": 1.2}, {"repeats": "dependent", "se": False}),
        ({"waves": 2}, {"regress": "x", "free": "q1:wave:b,q2:wave", "repeats": "independent"}),
        ({}, {"group": "x", "reference_group": "all", "weight": "w", "cluster": "school"}),
    ],
)
def test_designs_keep_their_maximum_through_the_rotation(design, options):
    data, _ = factor_answers(1, persons=400, **design)
    options = QUIET | options | {"drift": "keep"}
    fit = ogive.fit(data, factors=2, rotation="target", item_table=SCALES, **options)
    markers = SCALES.with_columns(dimension=pl.Series(["x", *["x+y"] * 6, "y"]))
    twin = ogive.fit(data, item_table=markers, **options | {"se": False})
    assert fit.converged
    assert fit.loglik == pytest.approx(twin.loglik, abs=0.1)
    assert fit.facts.free_parameters == twin.facts.free_parameters
    ours, theirs = (own_sample(each, ALONE).expectation.loglik for each in (fit, twin))
    assert ours == pytest.approx(theirs, abs=0.1)  # afresh, from the values that are reported
    rescored = fit.score(data, items="q*", group=options.get("group"))
    np.testing.assert_allclose(rescored["theta"], fit.scores["theta"], atol=0.02)
    effects = [(fit.growth, "change", [0.5, 0.0] * (1 + ("group" in options)))] * bool(design)
    effects += [(fit.regression.filter(term="x"), "coefficient", [0, 0, 0.6, 0.6])] * (
        "regress" in options
    )
    for table, column, truth in effects:
        errors = filled(table[f"{column}_se"]).to_numpy() if options.get("se", True) else 0.07
        assert (abs(filled(table[column]).to_numpy() - truth) < 3 * errors).all()


def test_a_confirmatory_model_is_tested_against_it():
    test = ogive.compare(ogive.fit(DATA, item_table=SCALES, se=False, **QUIET), fitted()).test
    assert (test.df, test.p_value > 0.001) == (6, True)


def test_many_steep_items_that_share_a_factor():
    """Their posteriors are too narrow for the first grid, which must leave no trace."""
    rng = np.random.default_rng(0)
    slopes = np.c_[np.full(30, 4.5), np.repeat([-0.8, 0.8], 15)]
    responses = rng.normal(size=(300, 2)) @ slopes.T + rng.logistic(size=(300, 30))
    data = pl.DataFrame(np.digitize(responses, [-3, -1, 1, 3]), [f"q{at}" for at in range(30)])
    fit = ogive.fit(data, factors=2, se=False, **QUIET)
    assert fit.converged

    nodes = np.stack(np.meshgrid(*[np.arange(-5, 5, 0.08)] * 2), axis=-1).reshape(-1, 2)
    theta = nodes @ np.linalg.cholesky(fit.calibration.groups[0].covariance).T
    joint = np.tile(np.log(0.08**2 / (2 * np.pi)) - (nodes**2).sum(axis=1) / 2, (300, 1))
    for item, slope in zip(fit.calibration.items, matrix(fit, "loading"), strict=True):
        cuts = item.fixed["a"] * np.array([item.fixed[f"b{step}"] for step in range(1, 5)])
        below = expit(np.r_[-np.inf, cuts, np.inf][:, None] - theta @ slope)
        joint += np.log(np.diff(below, axis=0) + 1e-300)[data[item.name]]
    assert fit.loglik == pytest.approx(logsumexp(joint, axis=1).sum(), abs=0.3)


def test_an_empty_cell_does_not_start_a_slope_at_a_runaway(shared):
    raw, key = (shared / "data" / f"sat12_{name}.csv" for name in ("raw", "key"))
    fit = ogive.fit(raw, key=key, missing=8, factors=2, se=False, threads=1, report=False)
    assert (fit.converged, fit.analysis.estimates.held) == (True, frozenset())


def test_shards_reach_the_same_loadings():
    options = Options(factors=2, **QUIET)
    parts = [DATA[:150], DATA[150:]]
    found = on_shards(lambda part, own: fit_data(part, options, own, lambda _: None), parts)[0]
    for column in ("standardised", "standardised_se"):
        np.testing.assert_allclose(
            found.tables["loadings"][column], fitted().loadings[column], atol=1e-3
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"factors": 16}, "from 1 to 15"),
        ({"factors": "1-3"}, "ogive explore"),
        ({"factors": 5}, "4 factors at most"),
        ({"rotation": "promax"}, "No rotation is called"),
        ({"rotation": "bifactor"}, "needs --factors 3"),
        ({"factors": None, "rotation": "geomin"}, "needs --factors 2"),
        ({"rotation": "target"}, "names 2 scales.*names none"),
        ({"model": "rasch"}, "free slope"),
        ({"prior": "a=1,1"}, "--prior weak"),
        ({"item_table": {"item": ["q0"], "a": [1.0]}}, "fixes or ties those of q0"),
        ({"group": "x", "free": "q1:group:a"}, "Release the whole item"),
        ({"group": "x", "free": ",".join(f"q{at}:group" for at in range(7))}, "too few to link"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.fit(DATA, **QUIET | {"factors": 2} | options)


@pytest.mark.parametrize(
    ("case", "items", "model"),
    [
        ("graded2", "E?,N?", "graded"),
        ("gpcm2", "A?,C?", "gpcm"),
        ("binary2", "word*", "2pl"),
        ("graded3", "C?,E?,N?", "graded"),
    ],
)
def test_real_data_agree_with_mirt(shared, case, items, model):
    """mirt_factors.R made the values. mirt standardises partial credit items in its own way."""
    theirs = json.loads(Path(__file__).with_name("mirt_factors.json").read_text("utf-8"))[case]
    data = pl.read_csv(shared / "data" / ("bfi.csv" if "?" in items else "long_gss_wordsum.csv"))
    data = data.filter(wave=1) if "wave" in data else data
    options = {"items": items, "model": model, "factors": int(case[-1]), "se": False}
    fit = ogive.fit(data, **QUIET | options)
    assert abs(fit.loglik - theirs.pop("loglik")) < 0.001 * fit.facts.persons
    plain = matrix(fit, "loading") @ np.linalg.cholesky(fit.calibration.groups[0].covariance)
    plain /= np.sqrt((plain**2).sum(axis=1, keepdims=True) + 1.702**2)
    for rotation, values in theirs.items():
        expected = np.reshape(values, plain.shape)
        ours = plain @ np.linalg.inv(ROTATIONS[rotation].best(plain, 0 * plain, 0)).T
        ours = matrix(fit) if rotation == "oblimin" and model != "gpcm" else ours
        ours = ours[:, linear_sum_assignment(abs(expected.T @ ours), maximize=True)[1]]
        assert abs(ours * np.sign((ours * expected).sum(axis=0)) - expected).max() < 0.02
