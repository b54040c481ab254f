"""Covariates with gaps: against a plain twin and differences, and with the other options."""

import numpy as np
import polars as pl
import pytest
from blanks import assert_has_errors
from derivatives import check_covariance, check_gradient, check_person_scores, maximum
from generated import answers, normal
from polars.testing import assert_frame_equal
from scipy.optimize import minimize
from scipy.special import log_expit, logsumexp
from scipy.stats import norm
from shards import on_shards

import ogive
from ogive.errors import InputError
from ogive.model.population.normal_gaps import complete, moments_with_gaps
from ogive.options import Options
from ogive.pipeline import fit_data

QUIET = {"items": "q*", "threads": 1, "report": False, "repeats": "independent"}


def study(seed, persons=300, waves=1, items=6):
    """x, kind and dose have gaps, x more often for low scorers. dose changes by wave."""
    rng = np.random.default_rng(seed)
    (x, z), school = normal(rng, persons, 2, 0.4).T, np.arange(persons) // 10
    kind, dose = rng.integers(3, size=persons), normal(rng, persons, waves, 0.5)
    months = np.arange(waves) + rng.uniform(-0.3, 0.3, (persons, waves))
    level = 0.6 * x + 0.3 * z + 0.3 * (kind == 1) + rng.normal(0, 0.4, persons)[school]
    theta = level[:, None] + 0.3 * dose + 0.8 * normal(rng, persons, waves, 0.6)
    theta += months * (0.3 + 0.1 * x + rng.normal(0, 0.25, persons))[:, None] * (waves > 1)
    eta = theta[..., None] - np.linspace(-1, 1, items)
    data = answers(rng, eta if waves > 1 else eta[:, 0])
    score = data.select(pl.sum_horizontal("^q.*$")).to_numpy()[::waves, 0] / items
    columns = {
        "x": np.where(rng.random(persons) < 0.6 * (1 - score), np.nan, x),
        "z": z,
        "kind": np.where(rng.random(persons) < 0.1, np.nan, kind),
        "arm": np.arange(persons) % 2,
        "school": school,
        "w": rng.uniform(0.5, 2, persons),
    }
    return data.with_columns(
        *(pl.Series(name, values.repeat(waves)) for name, values in columns.items()),
        months=months.ravel(),
        dose=np.where(rng.random(dose.size) < 0.15, np.nan, dose.ravel()),
    ).fill_nan(None)


ONE, PANEL, VISITS = study(1, 600), study(2, waves=2), study(3, 150, waves=3)
DROPPED = PANEL.filter((pl.col("wave") == 1) | (pl.col("person") % 5 > 0))


def twin_log_likelihood(values, y, x, z):
    """Rasch items, the regression of θ on x and z, and that of x on z. Each person's posterior."""
    (b_x, b_z, sd, level, slope, spread), difficulties = values[:6], values[6:]
    seen, (nodes, weights) = ~np.isnan(x), np.polynomial.hermite_e.hermegauss(31)
    expected = np.where(seen, x, level + slope * z)
    width = np.sqrt(sd**2 + ~seen * (b_x * spread) ** 2)
    theta = (b_x * (expected - level - slope * z.mean()) + b_z * (z - z.mean()))[:, None]
    theta = theta + width[:, None] * nodes
    joint = log_expit((2 * y[:, None] - 1) * (theta[..., None] - difficulties)).sum(axis=2)
    joint += np.log(weights / weights.sum())
    own = logsumexp(joint, axis=1)
    density = norm.logpdf(x[seen], level + slope * z[seen], spread).sum()
    return own.sum() + density, (np.exp(joint - own[:, None]) * theta).sum(axis=1)


def test_estimates_errors_and_scores_are_those_of_the_joint_likelihood():
    y, (x, z) = ONE.select("^q.*$").to_numpy(), ONE.select("x", "z").to_numpy().T
    fit = ogive.fit(ONE, model="rasch", regress="x + z", **QUIET)

    def loss(values):
        return -twin_log_likelihood(values, y, x, z)[0]

    best = minimize(loss, np.r_[0.6, 0.3, 1, 0, 0.4, 1, np.linspace(-1, 1, 6)], tol=1e-3)
    steps = 1e-3 * np.eye(len(best.x))
    single = np.array([loss(best.x + h) + loss(best.x - h) - 2 * best.fun for h in steps])
    both = np.zeros((len(steps),) * 2)
    for one, other in zip(*np.tril_indices(len(steps)), strict=True):
        h = steps[one] + steps[other]
        both[one, other] = both[other, one] = loss(best.x + h) + loss(best.x - h) - 2 * best.fun
    errors = np.sqrt(np.linalg.inv((both - single - single[:, None]) / 2e-6).diagonal())

    assert fit.facts.persons == len(ONE)
    np.testing.assert_allclose(fit.regression["coefficient"][1:], best.x[:2], atol=1e-3)
    np.testing.assert_allclose(fit.regression["coefficient_se"][1:], errors[:2], rtol=0.003)
    np.testing.assert_allclose(
        fit.scores["theta"], twin_log_likelihood(best.x, y, x, z)[1], atol=3e-3
    )
    # The covariates' density counts from its own maximum, so that fits without them compare.
    seen = ~np.isnan(x)
    left = x[seen] - np.polyval(np.polyfit(z[seen], x[seen], 1), z[seen])
    assert fit.loglik == pytest.approx(-best.fun - norm.logpdf(left, 0, left.std()).sum(), abs=0.01)
    # The mean of those who have x, who score higher, is not the population's.
    assert np.nanmean(x) - (best.x[3] + best.x[4] * z.mean()) > 0.02


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (ONE, {"regress": "x * z + C(kind)", "weight": "w"}),
        (DROPPED, {"regress": "x + dose + months", "common": "x"}),
        (PANEL, {"regress": "x + z", "nested": "school"}),
        (ONE, {"regress": "x", "latent": "t:5"}),
        (ONE, {"regress": "x", "latent": "floor"}),
        (VISITS, {"regress": "x * months + z", "time": "months"}),
    ],
)
def test_the_derivatives_are_those_of_the_objective(data, options):
    position = maximum(data, items="q*", **options)
    check_gradient(position)
    check_person_scores(position)
    check_covariance(position)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (DROPPED, {"regress": "x + dose + arm:wave_number", "common": "arm:wave_number"}),
        (PANEL, {"regress": "x + C(kind)", "nested": "school", "model": "rasch"}),
        (VISITS, {"regress": "x * months + arm * months", "time": "months", "model": "rasch"}),
        (ONE, {"regress": "x + z", "group": "arm", "cluster": "school", "reference_group": "all"}),
    ],
)
def test_a_saved_fit_scores_those_with_gaps_as_the_fit_did(data, options, tmp_path):
    data = data.with_columns(wave_number=pl.col("wave") if "wave" in data else 0)
    fit = ogive.fit(data, **QUIET, **options)
    assert fit.converged
    assert_has_errors(fit)
    assert "covariate_gaps" in fit.findings["kind"]
    fit.save(tmp_path)
    for scores in (ogive.load(tmp_path).score(data), fit.score(plausible=1)):
        np.testing.assert_allclose(scores["theta"], fit.scores["theta"], atol=3e-3)
        np.testing.assert_allclose(scores["theta_se"], fit.scores["theta_se"], atol=3e-3)


@pytest.mark.parametrize(
    ("data", "options"), [(ONE, {}), (VISITS, {"time": "months", "model": "rasch"})]
)
def test_new_data_may_lack_what_the_fit_always_had(data, options):
    fit = ogive.fit(data, regress="z", se=False, **QUIET, **options)
    first = (data["person"] == 0).to_numpy()
    data = data.with_columns(pl.when(pl.col("person") > 0).then(pl.col("^q.*$")).name.keep())
    known = fit.score(data)
    blank = fit.score(data.with_columns(z=pl.when(pl.col("person") > 0).then("z")))
    [coefficient] = fit.regression.filter(term="z")["coefficient"]
    added = (blank["theta_se"] ** 2 - known["theta_se"] ** 2).filter(first)
    np.testing.assert_allclose(added, coefficient**2 * data["z"].var(), rtol=0.03)
    np.testing.assert_allclose(
        blank["theta"].filter(~first), known["theta"].filter(~first), atol=1e-3
    )


def test_without_any_covariate_a_score_rests_on_the_whole_population():
    fit = ogive.fit(ONE, regress="x + z", se=False, **QUIET)
    scores = fit.score(ONE.with_columns(x=None, z=None, **{f"q{k}": None for k in range(5)}))
    [(a, b)], theta = fit.items.filter(item="q5").select("a", "b").rows(), np.linspace(-7, 7, 201)
    posterior = norm.pdf(theta) * np.exp(log_expit(a * (theta - b)))
    right = scores.filter(ONE["q5"] == 1)["theta"]
    np.testing.assert_allclose(right, theta @ posterior / posterior.sum(), atol=1e-3)


def test_a_weight_counts_as_copies():
    counted = ONE.with_columns(w=1 + pl.col("person") % 2)
    copies = pl.concat([counted, counted.filter(w=2)]).drop("person")
    weighted = ogive.fit(counted, regress="x + z", weight="w", **QUIET)
    plain = ogive.fit(copies, regress="x + z", **QUIET)
    np.testing.assert_allclose(
        weighted.regression["coefficient"], plain.regression["coefficient"], atol=1e-3
    )


def test_replicate_errors_are_those_of_refitting():
    zones = 8
    zone, half = pl.col("person") // 2 % zones, pl.col("person") % 2
    data = ONE.with_columns(zone=zone, half=half)
    options = {"regress": "x + z", "weight": "w", **QUIET}
    fit = ogive.fit(data, jackknife_zone="zone", jackknife_half="half", **options)
    factors = [pl.when(zone == own).then(2 * half).otherwise(1) for own in range(zones)]
    refits = (
        ogive.fit(data.with_columns(w=pl.col("w") * own).filter(own > 0), se=False, **options)
        for own in factors
    )
    moves = np.array(
        [own.regression["coefficient"] - fit.regression["coefficient"] for own in refits]
    )
    expected = np.sqrt((moves**2).sum(axis=0))
    np.testing.assert_allclose(fit.regression["coefficient_se"][1:], expected[1:], rtol=0.15)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (DROPPED, {"regress": "x + months", "condition": "kind,z", "weight": "w"}),
        (VISITS, {"regress": "x", "time": "months", "model": "rasch"}),
    ],
)
def test_shards_agree_though_some_have_no_gap(data, options):
    whole = pl.col("x").is_not_null() & (pl.len().over("person") == data["wave"].max())
    parts = data.with_columns(shard=whole).sort("shard", maintain_order=True)
    options = {**QUIET, **options}
    fits = on_shards(
        lambda part, workers: fit_data(part, Options(**options), workers, lambda status: None),
        parts.partition_by("shard", include_key=False),
    )
    expected = ogive.fit(data, **options)
    for name in ("regression", "population"):
        assert_frame_equal(fits[-1].tables[name], expected.tables[name], rel_tol=0.01, abs_tol=2e-3)


def test_a_likelihood_ratio_is_given_only_where_both_fits_know_the_same_of_the_gaps():
    with_z, with_x, large = (ogive.fit(ONE, regress=f, **QUIET) for f in ("z", "x", "x + z"))
    [test] = ogive.compare(with_z, large).tests.rows(named=True)
    assert test["df"] == 1
    assert test["chi2"] == pytest.approx(large.test("x")["chi2"][0], rel=0.3)
    assert ogive.compare(with_x, large).tests.is_empty()
    pair = (ogive.fit(PANEL, regress="x + z", common=terms, **QUIET) for terms in ("x", None))
    assert ogive.compare(*pair).tests["df"].to_list() == [1]


@pytest.mark.parametrize("seed", range(5))
def test_gaps_take_their_regression_on_what_is_known(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(80, 5)) @ rng.normal(size=(5, 5))
    values[:, 2:][rng.random((80, 3)) < 0.2] = np.nan
    weight = rng.uniform(0.5, 2, 80)
    mean, covariance = moments_with_gaps(values, weight)
    found, spread = complete(values, mean, covariance), np.zeros((5, 5))
    for row, centred, own in zip(values - mean, found.centred, weight / weight.sum(), strict=True):
        seen = ~np.isnan(row)
        gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
        np.testing.assert_allclose(centred, gain @ row[seen], atol=1e-4)
        spread += own * (np.outer(centred, centred) + covariance - gain @ covariance[seen])
    np.testing.assert_allclose(spread, covariance, atol=1e-4)  # EM's fixed point


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (
            ONE.with_columns(size=pl.when(pl.col("school") > 3).then("school")),
            {"regress": "size", "nested": "school"},
            "size has gaps, and is the same for everybody in each unit",
        ),
        (VISITS, {"regress": "dose", "time": "months"}, "dose is blank.*changes between visits"),
        (
            ONE.with_columns(z=pl.when(pl.col("x").is_null()).then("z")),
            {"regress": "x + z"},
            "Nobody.*has x with z.*--condition",
        ),
        (
            ONE.with_columns(z=pl.when(pl.col("arm") == 1).then(2 * pl.col("x"))),
            {"regress": "x + z"},
            "x.*z.*collinear",
        ),
        (
            ONE.with_columns(kind=pl.when(pl.col("person") > 5).then(pl.col("person") % 60)),
            {"regress": "C(kind)"},
            "limit is 1,500.*--condition",
        ),
    ],
)
def test_gaps_that_cannot_be_filled_are_refused(data, options, message):
    with pytest.raises(InputError, match=message):
        ogive.fit(data, **QUIET, **options)
