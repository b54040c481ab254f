"""How the data are laid out does not change a fit, and no small table breaks one."""

import numpy as np
import polars as pl
import pytest
from answer_tables import lengthen, simulate
from hypothesis import given, settings
from hypothesis import strategies as st

import ogive

ITEMS = pl.col("^q.*$")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=12)


@st.composite
def studies(draw):
    """A table with groups and weights, and the options of a prior-free fit."""
    seed = draw(st.integers(0, 10_000))
    frame = simulate(
        persons=300,
        top=draw(st.integers(1, 3)),
        waves=draw(st.integers(1, 3)),
        blank=draw(st.sampled_from([0, 0.15])),
        seed=seed,
    ).with_columns(group=pl.col("id") % 2, weight=1 + (pl.col("id") % 3 == 0).cast(int))
    options = {"model": draw(st.sampled_from(["rasch", "2pl", "graded"])), "se": False}
    return frame, options | draw(st.sampled_from([{}, {"group": "group"}])), seed


def estimates(fit, names=str):
    items = fit.items[np.argsort([names(name) for name in fit.items["item"]])]
    numbers = items.select(pl.col(r"^[ab]\d*$")).to_numpy(), fit.population["mean", "sd"].to_numpy()
    return np.concatenate([part.ravel() for part in numbers])


def assert_same(one, other, names=str):
    assert one.converged and other.converged
    assert np.isfinite(estimates(one)).sum() >= 2 * (len(one.items) + len(one.population))
    assert estimates(other, names) == pytest.approx(estimates(one), abs=1e-3, nan_ok=True)


def scores(fit):
    return fit.scores.filter(pl.col("answered") > 0).sort("person", "wave")["theta"].to_numpy()


@seeded
@given(studies())
def test_order_and_shape(study):
    frame, options, seed = study
    fit = ogive.fit(frame, **options)
    columns = np.random.default_rng(seed).permutation(frame.columns).tolist()
    for twin in (frame, frame.select(columns), lengthen(frame)):
        other = ogive.fit(twin.sample(fraction=1, shuffle=True, seed=seed), **options)
        assert_same(fit, other)
        assert other.loglik == pytest.approx(fit.loglik, abs=1e-3)
        assert scores(other) == pytest.approx(scores(fit), abs=1e-3)


@seeded
@given(studies())
def test_relabelling(study):
    frame, options, _ = study
    twin = frame.with_columns(
        ITEMS + 1,
        pl.format("=p{}", 1000 - pl.col("id")).alias("id"),
        pl.format("g{}", 2 + 9 * pl.col("group")).alias("group"),
        pl.col("^wave$") * 5,
    ).rename(lambda name: f"<{9 - int(name[1])}>" if name[0] == "q" else name)
    other = ogive.fit(twin, **options)
    assert_same(ogive.fit(frame, **options), other, lambda name: f"q{9 - int(name[1])}")


@seeded
@given(studies())
def test_weight_two_equals_a_doubled_row(study):
    frame, options, _ = study
    options |= {"prior": "none"}  # a weight is no further answer, and does not lift the shrinking
    doubled = pl.concat([frame, frame.filter(weight=2).with_columns(pl.col("id") + 1000)])
    assert_same(ogive.fit(frame, weight="weight", **options), ogive.fit(doubled, **options))


@pytest.mark.parametrize("waves", [1, 2, 3])
def test_thread_count(waves):
    frame = simulate(6000, 8, top=2, waves=waves, blank=0.1)
    one, three = (ogive.fit(frame, threads=threads, se=False) for threads in (1, 3))
    assert one.loglik == three.loglik
    assert one.items.equals(three.items)
    assert one.scores.equals(three.scores)


@st.composite
def small_tables(draw):
    persons, items, waves = (draw(st.integers(1, most)) for most in (12, 5, 3))
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    pool = draw(
        st.sampled_from([[0, 1], [0, 1, 1, 1, None], [0, 1, 2, None], [1, 2, 3, 4], [0, 0.5, 1, 9]])
    )
    rows = persons * waves
    columns = {
        "id": np.repeat(np.arange(persons), waves),
        "wave": np.tile(np.arange(waves), persons),
        "group": np.repeat(rng.integers(2, size=persons), waves),
        "weight": np.repeat(rng.uniform(0.2, 3, persons), waves),
    }
    for item in range(items):
        columns[f"q{item}"] = [pool[at] for at in rng.integers(len(pool), size=rows)]
    roles = draw(st.lists(st.sampled_from(["group", "weight"]), unique=True))
    model = draw(st.sampled_from(["rasch", "2pl", "3pl", "graded", "probit"]))
    return pl.DataFrame(columns, strict=False), {"model": model} | {role: role for role in roles}


@settings(seeded, max_examples=60)
@given(small_tables())
def test_a_small_table_gives_a_fit_or_a_refusal(case):
    frame, options = case
    try:
        fit = ogive.fit(frame, max_iterations=60, **options)
    except ogive.InputError:
        return
    assert np.isfinite(fit.loglik)
    for name, table in fit.tables.items():
        for column in table.select(pl.col(pl.Float64)):
            assert column.is_finite().not_().arg_true().is_empty(), (name, column.name)
    assert fit.scores["theta"].null_count() == 0
