"""Strata, clusters that change, and few clusters."""

import numpy as np
import polars as pl
import pytest
from blanks import filled
from generated import answers, panel
from polars.testing import assert_frame_equal
from scipy.special import expit, stdtrit
from shards import on_shards

import ogive
from ogive.inference import standard_errors, unit_scores
from ogive.options import Options
from ogive.pipeline import fit_data

DIFFICULTIES = np.linspace(-2, 2, 12)
KNOWN = pl.DataFrame({"item": [f"q{at}" for at in range(12)], "a": 1.5, "b": DIFFICULTIES})


def fit(data, **options):
    return ogive.fit(data, items="q*", threads=1, **options)


def kinds(fitted):
    return {finding.kind: finding.text for finding in fitted.facts.findings}


def classes(seed, sizes):
    """One test of known items, in classes of these sizes."""
    rng, school = np.random.default_rng(seed), np.arange(len(sizes)).repeat(sizes)
    theta = 0.5 * rng.normal(size=len(sizes))[school] + rng.normal(size=len(school))
    data = answers(rng, 1.5 * (theta[:, None] - DIFFICULTIES))
    return data.with_columns(school=school, w=rng.uniform(0.5, 2, len(school)))


def influences(data, fitted):
    """Each person's on the mean, from numerical derivatives of a plain likelihood."""
    nodes, right = np.linspace(-8, 8, 161), data.select("^q.*$").to_numpy()
    p = expit(1.5 * (nodes[:, None] - DIFFICULTIES))
    likelihood = np.exp(right @ np.log(p).T + (1 - right) @ np.log(1 - p).T)

    def slopes(function, at):
        return np.array([function(at + h) - function(at - h) for h in 1e-4 * np.eye(2)]).T / 2e-4

    def scores(at):
        density = lambda v: np.exp(-((nodes - v[0]) ** 2) / (2 * v[1] ** 2)) / v[1]  # noqa: E731
        return slopes(lambda v: data["w"].to_numpy() * np.log(likelihood @ density(v)), at)

    at = np.array(fitted.population.select("mean", "sd").row(0))
    return (scores(at) @ np.linalg.inv(-slopes(lambda v: scores(v).sum(axis=0), at)))[:, 0]


@pytest.mark.parametrize("cluster", ["school", None])
def test_a_stratified_error_by_hand(cluster):
    data = classes(1, [15] * 21).with_columns(zone=pl.col("school") // 4)  # the last stands alone
    fitted = fit(data, item_table=KNOWN, weight="w", cluster=cluster, strata="zone")
    totals = data.with_columns(u=influences(data, fitted)).group_by("zone", cluster or "person")
    variance = 0.0
    for own in totals.agg(pl.sum("u")).partition_by("zone"):
        variance += own["u"].var() * len(own) if len(own) > 1 else own["u"][0] ** 2
    assert fitted.population["mean_se"][0] == pytest.approx(variance**0.5, rel=2e-3)
    assert ("lone_units" in kinds(fitted)) == bool(cluster)
    assert fitted.facts.standard_errors.startswith(
        f"sandwich over {'21 clusters' if cluster else 'persons'} in 6 strata"
    )


def test_sparse_scores_give_the_same_stratified_errors(monkeypatch):
    data = panel(2, 300, waves=1, explained=1.0)
    dense = fit(data, strata="arm")
    monkeypatch.setattr(unit_scores, "MOST_DENSE_VALUES", 0)
    assert_frame_equal(fit(data, strata="arm").items, dense.items, rel_tol=1e-8)


@pytest.mark.parametrize("method", ["ml", "pairwise-average", "cadem"])
def test_strata_of_two_clusters_are_jackknife_zones(method):
    data = panel(3, 300).with_columns(zone=pl.col("school") // 2, half=pl.col("school") % 2)
    options = {"method": method, "model": "rasch", "repeats": "independent"}
    strata = fit(data, strata="zone", cluster="half", **options)
    zones = fit(data, jackknife_zone="zone", jackknife_half="half", **options)
    np.testing.assert_allclose(filled(strata.items["b_se"]), filled(zones.items["b_se"]))
    assert "there are 20" in kinds(strata)["clusters_in_strata"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strata": "school", "cluster": "school"}, "every stratum has one cluster"),
        ({"strata": "arm", "jackknife_zone": "school", "jackknife_half": "arm"}, "out --strata"),
        ({"strata": "arm", "method": "cadem"}, "strata without clusters"),
        ({"strata": "arm", "method": "gibbs"}, "cannot use --strata"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ogive.InputError, match=message):
        fit(panel(3, 90), **options)


def test_a_pupil_who_moves_stays_with_the_first_cluster():
    data = panel(4, 300).reverse()
    later, person = pl.col("wave") == 2, pl.col("person")
    school = pl.when(later & (person < 7)).then(25).when(later & (person > 290)).then(None)
    moved = fit(data.with_columns(school=school.otherwise("school")), cluster="school")
    assert_frame_equal(moved.growth, fit(data, cluster="school").growth, rel_tol=1e-9)
    assert "for 7 persons" in kinds(moved)["changed_cluster"]


def bell_mccaffrey(x, school, contrast):
    """The degrees of freedom of a contrast in least squares, from the whole hat matrix."""
    bread = np.linalg.inv(x.T @ x)
    left, columns = np.eye(len(x)) - x @ bread @ x.T, []
    for own in school == np.unique(school)[:, None]:
        values, vectors = np.linalg.eigh(left[np.ix_(own, own)])
        root = vectors / np.sqrt(values) @ vectors.T
        columns.append(left[:, own] @ root @ x[own] @ bread @ contrast)
    values = np.linalg.eigvalsh(np.array(columns) @ np.array(columns).T)
    return values.sum() ** 2 / (values**2).sum()


@pytest.mark.parametrize("seed", [5, 6])
def test_few_clusters_match_the_linear_model(seed):
    sizes = np.random.default_rng(seed).integers(15, 60, 12)
    data = classes(seed, sizes).with_columns(arm=1 * (pl.col("school") < 3))
    school, x = data["school"].to_numpy(), np.c_[np.ones(len(data)), data["arm"]]
    options = {"item_table": KNOWN, "cluster": "school"}
    by_groups, by_terms = fit(data, group="arm", **options), fit(data, regress="arm", **options)
    expected = bell_mccaffrey(x, school, np.array([0, 1]))
    assert by_terms.regression["df"][1] == pytest.approx(expected, rel=0.05)
    treated = bell_mccaffrey(x, school, np.array([1, 1]))
    assert by_groups.population["mean_df"][1] == pytest.approx(treated, rel=0.05)

    # With known items, an arm's mean is that of a fit of the arm alone.
    arm = data.filter(arm=1).with_columns(w=1.0)
    totals = np.bincount(arm["school"], influences(arm, fit(arm, item_table=KNOWN)))
    error = np.sqrt((totals**2 / (1 - sizes[:3] / len(arm))).sum())
    assert by_groups.population["mean_se"][1] == pytest.approx(error, rel=0.03)
    row = by_groups.contrasts.row(0, named=True)
    assert row["high"] - row["difference"] == pytest.approx(
        stdtrit(row["df"], 0.975) * row["difference_se"]
    )
    assert by_terms.regression["coefficient_se"][1] == pytest.approx(row["difference_se"], rel=0.05)


def test_a_group_in_one_cluster_has_no_error():
    data = classes(7, [40] * 9).with_columns(arm=pl.col("school") // 4)
    fitted = fit(data, group="arm", cluster="school")
    assert fitted.population["mean_se"].is_null().to_list() == [True, False, True]
    assert "lone_cluster" in kinds(fitted)


def test_a_coefficient_for_each_cluster_leaves_the_totals_their_errors():
    data = classes(7, [40] * 9)
    plain = fit(data, item_table=KNOWN, cluster="school").population
    fitted = fit(data, item_table=KNOWN, cluster="school", regress="C(school)")
    assert fitted.population["mean_se"][0] == pytest.approx(plain["mean_se"][0], rel=0.05)
    assert fitted.regression["coefficient_se"].is_null().all()


def test_the_low_rank_form_has_the_same_degrees_of_freedom(monkeypatch):
    data = panel(8, 240).with_columns(arm=pl.col("school") % 3)
    whole = fit(data, group="arm", cluster="school", repeats="independent").growth
    monkeypatch.setattr(standard_errors, "MOST_FOR_FULL_MATRIX", 0)
    found = fit(data, group="arm", cluster="school", repeats="independent").growth
    assert_frame_equal(found["change_se", "df"], whole["change_se", "df"], rel_tol=0.01)


@pytest.mark.parametrize(
    "design",
    [{"cluster": "school"}, {"cluster": "school", "strata": "zone"}, {"strata": "zone"}],
    ids=str,
)
def test_shards_agree(design):
    grown = pl.when((pl.col("wave") == 2) & (pl.col("person") < 100)).then(1.5).otherwise(1)
    data = panel(9, 240).with_columns(zone=pl.col("school") % 3, w=pl.col("w") * grown)
    options = {"group": "arm", "weight": "w", "reference_group": "all", **design}
    stated = Options(items="q*", **options)
    found = on_shards(
        lambda part, workers: fit_data(part, stated, workers, lambda _: None).tables["growth"],
        [data[:200], data[200:]],
    )
    assert_frame_equal(found[1], fit(data, **options).growth, rel_tol=2e-3, abs_tol=1e-3)
