"""Errors of scores where items come in clusters, on which each person has an effect."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy.special import expit
from shards import on_shards

import ogive
from ogive.options import Options
from ogive.pipeline import fit_data

TASKS = 8


def items_of(sizes):
    """Each item's task and difficulty, and its name."""
    task = np.arange(len(sizes)).repeat(sizes)
    return task, np.sin(np.arange(len(task))), [f"t{own}/{at}" for at, own in enumerate(task)]


def drawn(rng, ability, sizes):
    """`ability` is (persons, tasks)."""
    task, b, names = items_of(sizes)
    right = rng.random((len(ability), len(task))) < expit(ability[:, task] - b)
    return pl.DataFrame(1 * right, names, orient="row").with_row_index("person")


def uneven(rng, persons, sizes, sd=0.6):
    theta = rng.normal(size=persons)
    return theta, drawn(rng, theta[:, None] + rng.normal(0, sd, (persons, len(sizes))), sizes)


def tasks(count=TASKS, **more):
    return {"item": [f"t{t}/*" for t in range(count)], "cluster": list(range(count)), **more}


def bank(sizes):
    task, b, names = items_of(sizes)
    return {"item": names, "b": b, "cluster": task}


def rasch(data, table=None, **options):
    return ogive.fit(data, model="rasch", item_table=table, se=False, threads=1, **options)


def covered(truth, estimate, error):
    gap = (estimate - truth).to_numpy()
    return np.mean(np.abs(gap - gap.mean()) < 1.96 * error.to_numpy())


@pytest.fixture(scope="module")
def board():
    _, data = uneven(np.random.default_rng(0), 12, [60] * TASKS)
    return data, rasch(data, tasks()), rasch(data)


def test_only_the_errors_change(board):
    _, fit, plain = board
    assert_frame_equal(fit.scores.drop("theta_se"), plain.scores.drop("theta_se"))
    assert (fit.scores["theta_se"] > 1.5 * plain.scores["theta_se"]).all()
    assert "8 clusters" in fit.findings.filter(kind="clustered_errors")["text"].item()
    assert fit.items["cluster"].to_list() == [str(t) for t in range(TASKS) for _ in range(60)]


def test_one_cluster_changes_nothing(board):
    data, _, plain = board
    fit = rasch(data, {"item": ["*"], "cluster": ["all"]})
    assert_frame_equal(fit.scores, plain.scores)
    assert_frame_equal(fit.difference(0, 1), plain.difference(0, 1))


def test_against_a_plain_meta_analysis():
    sizes = [10, 20, 40, 80, 160]
    _, data = uneven(np.random.default_rng(1), 9, sizes)
    fit = rasch(data, bank(sizes))
    (task, b, names), theta = items_of(sizes), fit.scores["theta"].to_numpy()
    p, member = expit(theta[:, None] - b), np.eye(len(sizes))[task]
    score, weight = (data[names].to_numpy() - p) @ member, p * (1 - p) @ member
    total = weight.sum(axis=1)
    q = (score**2 / weight).sum(axis=1) - score.sum(axis=1) ** 2 / total
    variance = (q - 4).sum() / (total - (weight**2).sum(axis=1) / total).sum()
    assert_allclose(fit.calibration.cluster_effects[0].variance, variance, rtol=1e-6)

    table = fit.cluster_scores
    share = weight / (total[:, None] + 1)  # with the standard normal prior
    assert_allclose(table["weight"], share.ravel(), rtol=1e-6)
    assert_allclose(table["deviation"], (score / weight).ravel(), atol=1e-6)
    added = ((share * table["effect_sd"].to_numpy().reshape(9, -1)) ** 2).sum(axis=1)
    plain = rasch(data, {"item": names, "b": b}).scores["theta_se"].to_numpy()
    assert_allclose(fit.scores["theta_se"], np.sqrt(plain**2 + added), rtol=1e-6)


@pytest.mark.parametrize("sizes", [[60, 60], [150, *[8] * 7], [5] * TASKS], ids=str)
def test_coverage_with_few_unequal_or_small_clusters(sizes):
    theta, data = uneven(np.random.default_rng(2), 1500, sizes)
    scores = rasch(data, bank(sizes)).scores
    assert 0.93 < covered(theta, scores["theta"], scores["theta_se"]) < 0.97


def test_clusters_without_effects_cost_little():
    _, data = uneven(np.random.default_rng(3), 1500, [4] * TASKS, sd=0)
    ratio = rasch(data, tasks()).scores["theta_se"] / rasch(data).scores["theta_se"]
    assert ratio.min() >= 1
    assert ratio.mean() < 1.01


def test_items_without_a_cluster_stand_alone():
    rng, sizes = np.random.default_rng(4), [60, 60]
    theta = rng.normal(size=1500)
    data = drawn(rng, theta[:, None] + rng.normal(size=(1500, 2)) * [0.7, 0], sizes)
    scores = rasch(data, tasks(1)).scores
    assert 0.93 < covered(theta, scores["theta"], scores["theta_se"]) < 0.97


def test_an_uneven_person_among_even_ones():
    rng, sizes = np.random.default_rng(5), [40] * 20
    ability = np.zeros((20, 20))
    ability[0] = np.resize([-1, 1], 20)
    error = rasch(drawn(rng, ability, sizes), bank(sizes)).scores["theta_se"]
    assert 0.7 < error[0] / np.sqrt(1 / 20) < 1.4
    assert error[1:].mean() < error[0] / 2


@pytest.mark.parametrize("method", ["eap", "wle"])
def test_new_persons_from_a_saved_fit(board, method, tmp_path):
    data, fit, _ = board
    fit.save(tmp_path, report=False)
    saved = ogive.load(tmp_path)
    assert_allclose(saved.score(data)["theta_se"], fit.scores["theta_se"], rtol=0.02)
    theta, new = uneven(np.random.default_rng(6), 400, [60] * TASKS)
    scores = saved.score(new, method)
    assert_frame_equal(saved.score(new[:1], method), scores[:1], abs_tol=1e-5)
    one_task = saved.score(new.select("person", "^t0/.*$"), method)
    for own in (scores, one_task):
        assert 0.91 < covered(theta, own["theta"], own["theta_se"]) < 0.995


def test_infinite_scores_keep_their_empty_errors(board):
    data, fit, _ = board
    perfect = data[:1].with_columns(pl.col("^t.*$") * 0 + 1, person=pl.col("person") + 99)
    assert fit.score(perfect, "ml")["theta_se"].to_list() == [None]
    errors = fit.score(pl.concat([perfect, data]), "ml")["theta_se"]
    assert errors.is_null().to_list() == [True] + [False] * 12


@pytest.mark.parametrize("lasting", [True, False])
def test_change_between_waves(lasting):
    rng, sizes = np.random.default_rng(7), [25] * 4
    theta, effects = rng.normal(size=(2, 3000)), rng.normal(0, 0.6, (2, 3000, 4))
    waves = [drawn(rng, theta[w, :, None] + effects[w * (not lasting)], sizes) for w in (0, 1)]
    fit = rasch(dict(enumerate(waves)), bank(sizes), repeats="independent")
    last = fit.scores.filter(wave=1)
    assert 0.925 < covered(theta[1], last["theta"], last["theta_se"]) < 0.975
    assert 0.925 < covered(theta[1] - theta[0], last["change"], last["change_se"]) < 0.975


def test_each_scale_has_its_own_effects():
    rng, sizes = np.random.default_rng(8), [20] * 6
    ability = rng.normal(size=(300, 2)).repeat(3, axis=1)
    data = drawn(rng, ability + rng.normal(size=(300, 6)) * np.repeat([0.7, 0], 3), sizes)
    fit = rasch(data, tasks(6, dimension=list("aaabbb")))
    variances = [own.variance for own in fit.calibration.cluster_effects]
    assert_allclose(variances, [0.49, 0], atol=0.1)


def test_shards_equal_one_machine():
    _, data = uneven(np.random.default_rng(9), 400, [4] * TASKS)
    data = data.with_columns(group=pl.col("person") // 7 % 2)
    options = Options(model="rasch", item_table=tasks(), group="group", se=False, threads=1)
    parts = on_shards(
        lambda part, workers: dict(fit_data(part, options, workers, print).tables),
        [data[:5], data[5:]],
    )
    whole = rasch(data, tasks(), group="group")
    for name in ("scores", "cluster_scores"):
        assert_frame_equal(pl.concat(own[name] for own in parts), whole.table(name), abs_tol=1e-4)


def test_harness_logs_supply_their_tasks(board, tmp_path):
    data, fit, _ = board
    for row in data.iter_rows(named=True):
        (folder := tmp_path / f"m{row['person']:02}").mkdir()
        for task in range(TASKS):
            own = [value for name, value in row.items() if name.startswith(f"t{task}/")]
            lines = (json.dumps({"doc_id": at, "acc": value}) for at, value in enumerate(own))
            (folder / f"samples_t{task}.jsonl").write_text("\n".join(lines))
    assert_allclose(rasch(tmp_path).scores["theta_se"], fit.scores["theta_se"], rtol=1e-3)
    merged = rasch(tmp_path, {"item": ["t[0-5]/*"], "cluster": ["most"]})
    assert merged.items["cluster"].unique(maintain_order=True).to_list() == ["most", "t6", "t7"]


def test_copies_of_an_item_share_its_cluster(board):
    data = board[0].with_columns(group=pl.col("person") % 2)
    table = {"item": ["t0/0@0", "t0/0@1"], "cluster": ["a", "b"]}
    with pytest.raises(ogive.InputError, match="one model, dimension, cluster"):
        rasch(data, table, group="group")
