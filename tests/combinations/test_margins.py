"""Items on several scales, along one: against NumPy's own draws from the fitted values."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from generated import answers, bifactor, factors, normal, panel
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import multivariate_normal, skew

import ogive

NODES = np.linspace(-6, 6, 121)
MASS = np.exp(-(NODES**2) / 2) / np.exp(-(NODES**2) / 2).sum()
TESTLETS = bifactor(3, 6) * [1, 1.5, 1.5, 1.5]
CROSSED = [[1.5, 0, 0]] * 3 + [[0, 1.5, 0]] * 3 + [[0, 0, 1.5]] * 3
CROSSED += [[1.2, 1.2, 0], [1.2, 0, 1.2], [1.0, 1.0, 1.0], [1.5, -0.8, 0]]


@pytest.fixture(scope="module", params=[(TESTLETS, 0.0), (CROSSED, 0.4)], ids=["specific", "cross"])
def fit(request):
    loadings, correlation = request.param
    data, table = factors(1, loadings, 3000, correlation)
    return ogive.fit(data, item_table=table, se=False)


def parameters(fit):
    """Loadings (items, scales) and intercepts, from the item table."""
    loadings = np.zeros((len(fit.items), len(fit.population)))
    for own, row in zip(loadings, fit.items.iter_rows(named=True), strict=True):
        for name, scale in zip(("a", "a2", "a3"), row["dimension"].split("+"), strict=False):
            own[int(scale[1:])] = row[name]
    return loadings, -(fit.items["a"] * fit.items["b"]).to_numpy()


def persons(fit, count, first=None):
    """θ (count, scales) with its answers, perhaps given the first scale."""
    rng, covariance = np.random.default_rng(2), np.array(fit.calibration.groups[0].covariance)
    theta = rng.multivariate_normal(0 * covariance[0], covariance, count)
    if first is not None:
        theta += (first - theta[:, :1]) * covariance[0] / covariance[0, 0]
    loadings, intercepts = parameters(fit)
    return theta, answers(rng, theta @ loadings.T + intercepts)


@pytest.mark.parametrize("true", [-0.7, 0.0, 0.7])
def test_wle_errors_and_information_allow_for_what_items_share(fit, true):
    scores = fit.score(persons(fit, 6000, true)[1], "wle").filter(dimension="f0")
    spread = scores["theta"].std()
    assert scores["theta"].mean() == pytest.approx(true, abs=0.08)
    assert (scores["theta_se"] ** 2).mean() ** 0.5 == pytest.approx(spread, rel=0.15)
    curve = fit.test_information.filter(dimension="f0")
    assert np.interp(true, curve["theta"], curve["se"]) == pytest.approx(spread, rel=0.12)


@pytest.mark.parametrize("scale", [0, 1])
def test_sum_scores_are_those_of_persons_with_each_sum(fit, scale):
    theta, data = persons(fit, 400_000)
    total = data.drop("person").to_numpy()[:, parameters(fit)[0][:, scale] != 0].sum(axis=1)
    count = np.bincount(total)
    mean = np.bincount(total, theta[:, scale]) / count
    sd = np.sqrt(np.bincount(total, theta[:, scale] ** 2) / count - mean**2)
    table = fit.sum_scores().filter(dimension=f"f{scale}")
    assert_allclose(table["share"], count / len(total), atol=0.002)
    assert_allclose(table["theta"], mean, atol=0.02)
    assert_allclose(table["theta_se"], sd, atol=0.02)


def test_items_and_persons_that_follow_the_model_fit(fit):
    first = fit.item_fit.filter(fit.items["dimension"].str.starts_with("f0"))
    assert first["s_x2_p"].min() > 0.001
    assert not fit.residual_correlations["flagged"].any()
    assert fit.item_fit["rmsd"].max() < 0.03
    lz = fit.person_fit.filter(dimension="f0")["lz"]
    assert lz.null_count() == 0
    assert abs(lz.mean()) < 0.15
    assert 0.8 < lz.std() < 1.15


def test_mirt_gets_every_loading(fit):
    exported, (loadings, intercepts) = ogive.export_items(fit, "mirt"), parameters(fit)
    assert_allclose(exported.select("^a[0-9]$").to_numpy(), loadings, atol=1e-9)
    assert_allclose(exported["d"], intercepts, atol=1e-9)
    with pytest.raises(ogive.InputError, match="Export to mirt"):
        ogive.export_items(fit, "bilog")


def test_a_link_undoes_a_change_of_scale(fit):
    """θ = 1.3 θ' + 0.4 on the first scale; 0.8 θ' − 0.2 on a second, unless specific."""
    scale, specific = pl.col("dimension"), "a3" not in fit.items.columns
    slope, shift = (1.0, 0.0) if specific else (0.8, -0.2)
    on_first, on_second = scale.str.starts_with("f0"), scale.str.starts_with("f1")
    further = pl.when(scale.str.starts_with("f0+f1")).then("a2").otherwise(0.0)
    own = [pl.when(on_first).then(x).when(on_second).then(y).otherwise(z)
           for x, y, z in ((1.3, slope, 1.0), (0.4, shift, 0.0))]  # fmt: skip
    later = fit.items.with_columns(
        a=pl.col("a") * own[0],
        b=(pl.col("b") - own[1] - further * shift / pl.col("a")) / own[0],
        a2=pl.col("a2") + further * (slope - 1),
        item=pl.col("item").replace({"q9": "new"}),
    )
    linked = ogive.link([fit.items, later])
    assert linked.constants.select("slope", "intercept").row(1) == pytest.approx((1.3, 0.4), 1e-4)
    old, new = (linked.items.filter(item=name).select("a", "b", "a2") for name in ("q9", "new"))
    assert new.row(0) == pytest.approx(old.row(0), abs=1e-4)


@pytest.mark.parametrize("model", ["2pl", "rasch"])
def test_export_gives_the_curve_of_one_sitting(model):
    b = np.array([-1.0, 0.3, 7.0])
    items = pl.DataFrame({"item": [*"xyz"], "model": model, "a": 1.0, "b": b, "repeat_sd": 1.5})
    exported = ogive.export_items(items, "mirt")
    assert set(exported["itemtype"]) == {"2PL"}
    for (a, d), centre in zip(exported["a1", "d"].rows(), b, strict=True):
        theta = centre - np.clip(centre, -2, 2) + np.linspace(-2, 2, 9)
        averaged = expit(theta[:, None] - centre + 1.5 * NODES) @ MASS
        assert_allclose(expit(a * theta + d), averaged, atol=0.012)


def two_arms(seed, eta_of, persons=3000):
    arm = np.arange(persons) % 2
    rng = np.random.default_rng(seed)
    return answers(rng, eta_of(rng, arm[:, None])).with_columns(arm=arm)


def test_dif_is_found_and_sized_beside_specific_factors():
    """The second arm is higher, varies more on a specific factor, and finds q7 harder by 0.8."""

    def eta(rng, arm):
        theta = normal(rng, len(arm), 4, 0.0) * (1 + arm * [0, 0.5, 0, 0]) + arm * [0.4, 0, 0, 0]
        return theta @ bifactor(3, 6).T + np.linspace(-1, 1, 18) - 0.8 * arm * (np.arange(18) == 7)

    table = factors(0, bifactor(3, 6), 10)[1]
    dif = ogive.fit(two_arms(1, eta, 5000), item_table=table, group="arm", se=False).dif
    (flagged,) = dif.filter(pl.col("flag").is_not_null()).iter_rows(named=True)
    assert flagged["item"] == "q7"
    assert flagged["shift"] == pytest.approx(0.8, abs=2.5 * flagged["shift_se"])


def test_one_slope_is_estimated_and_can_differ_between_groups():
    """q4 is flatter in one arm, and q8 in both."""

    def eta(rng, arm):
        slopes = 1.6 - 0.9 * arm * (np.arange(12) == 4) - 0.9 * (np.arange(12) == 8)
        return slopes * (rng.normal(size=arm.shape) + 0.4 * arm) + np.linspace(-1, 1, 12)

    dif = ogive.fit(two_arms(2, eta), model="1pl", group="arm", se=False).dif
    assert dif.filter(pl.col("flag").str.contains("slope"))["item"].to_list() == ["q4"]


@pytest.fixture(scope="module")
def released():
    data = panel(4, persons=1000, items=6, effect_sd=1.8).select("person", "wave", "^q.*$")
    return data, ogive.fit(data, free="q0", repeats="dependent", se=False)


def test_modes_integrate_one_effect_for_released_copies(released):
    data, fit = released
    group, modes = fit.calibration.groups[0], fit.score(method="map")["theta"].to_numpy()
    rows = {row["item"]: row for row in fit.items.iter_rows(named=True)}

    def height(person, theta):
        log = multivariate_normal.logpdf(theta, group.mean, group.covariance)
        for name in (f"q{item}" for item in range(6)):
            chance = MASS
            for wave in range(2):
                own = rows.get(name) or rows[f"{name}@{wave + 1}"]
                eta = own["a"] * (theta[wave] - own["b"]) + own["repeat_sd"] * NODES
                chance = chance * expit(eta * (2 * data[name][2 * person + wave] - 1))
            log += np.log(chance.sum())
        return log

    for person, theta in enumerate(modes.reshape(-1, 2)[:6]):
        rises = [height(person, theta + h) - height(person, theta - h) for h in 1e-4 * np.eye(2)]
        assert_allclose(np.array(rises) / 2e-4, 0, atol=2e-3)


def test_simulated_copies_share_their_effect(released):
    data, fit = released
    drawn = ogive.simulate(fit, persons=20_000).data
    seen, due = (np.corrcoef(d["q0"].to_numpy().reshape(-1, 2).T)[0, 1] for d in (data, drawn))
    assert due == pytest.approx(seen, abs=0.05)


def test_simulation_follows_a_shape_over_waves(released):
    known = released[1].calibration
    group = replace(known.groups[0], shape={"skewness": 0.8})
    known = replace(known, groups=(group,), latent="skew-normal")
    drawn = ogive.simulate(replace(released[1], calibration=known), persons=40_000).theta
    theta = drawn["theta"].to_numpy().reshape(-1, 2)
    assert_allclose(np.cov(theta.T), group.covariance, rtol=0.04)
    assert_allclose(skew(theta), [0.8, 0.8 * np.corrcoef(theta.T)[0, 1] ** 3], atol=0.06)


def test_a_refit_without_an_anchor_keeps_the_rest_of_the_model():
    data = panel(5, persons=500, items=5, effect_sd=1.3).select("person", "wave", "^q.*$")
    moved = (pl.col("wave") == 2) & (pl.col("person") % 3 == 0)
    data = data.with_columns(q1=pl.when(moved).then(1).otherwise("q1"))
    options = {"repeats": "dependent", "se": False, "drift": "keep"}
    row = ogive.fit(data, free="q0", **options).anchor_sensitivity.filter(item="q1")
    again = ogive.fit(data, free="q0,q1", **options).growth["change"][0]
    assert row["refitted"][0]
    assert row["change_if_released"][0] == pytest.approx(again, abs=1e-6)
