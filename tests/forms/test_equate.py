import forms_twin as twin
import numpy as np
import polars as pl
import pytest
from blanks import filled
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import ogive
from ogive.cli.main import app
from ogive.forms.equivalents import Equivalents

KINDS = ["true_score", "observed_score"]
ERRORS = [f"{kind}_se" for kind in KINDS]
QUIET = {"progress": False, "threads": 1}


def random_rows(rng, stem, count):
    rows = []
    for at in range(count):
        model = str(rng.choice(["2pl", "3pl", "graded", "gpcm"]))
        row = {"item": f"{stem}{at}", "model": model, "a": rng.uniform(0.6, 2)}
        if model.endswith("pl"):
            row |= {"b": rng.normal(), "c": rng.uniform(0.1, 0.4) if model == "3pl" else None}
        else:
            steps = rng.normal() + rng.uniform(0.3, 1, 3).cumsum() - 1.2
            row |= dict(zip(["b1", "b2", "b3"], steps, strict=True), categories="0 1 2 3")
        rows.append(row)
    return rows


def frame(rows):
    return pl.DataFrame(rows, infer_schema_length=None)


def by_twin(items, form, onto, mean=0.0, sd=1.0):
    rows = {row["item"]: row for row in items.to_dicts()}
    form, onto = ([rows[name] for name in names] for names in (form, onto))
    return np.c_[twin.true_scores(form, onto), twin.observed_scores(form, onto, mean, sd)]


@pytest.fixture(scope="module")
def forms():
    """Two forms with five anchors, of which the second was taken by abler persons."""
    rng, found = np.random.default_rng(3), []
    items = {f"{s}{n}": (rng.uniform(1, 2), rng.normal()) for s in "xay" for n in range(5)}
    for stems, mean in (("xa", 0), ("ya", 0.5)):
        theta = rng.normal(mean, 1 + mean / 2, 800)
        own = {name: values for name, values in items.items() if name[0] in stems}
        right = {n: rng.logistic(size=800) < a * (theta - b) for n, (a, b) in own.items()}
        found.append(pl.DataFrame(right).cast(pl.Int8))
    return found


@pytest.fixture(scope="module")
def joint(forms):
    return ogive.fit(forms, drift="keep", **QUIET)


@pytest.fixture(scope="module")
def separate(forms):
    return {name: ogive.fit(form, **QUIET) for name, form in zip("XY", forms, strict=True)}


@pytest.fixture
def first_order(monkeypatch):
    """The delta method alone, before observed scores' errors are carried across their kinks."""
    monkeypatch.setattr(Equivalents, "errors", lambda _, variances: np.sqrt(variances.clip(0)))


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), st.integers(1, 7), st.integers(1, 7))
def test_mixed_forms_match_the_twin(seed, length, other):
    rng = np.random.default_rng(seed)
    form, onto = random_rows(rng, "x", length), random_rows(rng, "y", other)
    table = ogive.equate(ogive.load(frame(form + onto), population=(0.3, 1.2)), "x*", "y*")
    assert_allclose(table["true_score"], twin.true_scores(form, onto), atol=1e-6)
    assert_allclose(table["observed_score"], twin.observed_scores(form, onto, 0.3, 1.2), atol=1e-6)
    same = ogive.equate(frame(form), "x*", "x*")
    assert_allclose(same[KINDS], np.c_[same["raw"], same["raw"]], atol=1e-6)


@pytest.mark.parametrize("linked", [False, True])
def test_real_forms_match_the_twin(shared, linked):
    x, y = (pl.read_csv(shared / "data" / f"form_{name}.csv") for name in "xy")
    moments = 0.0, 1.0
    if linked:
        source = ogive.link([ogive.fit(own, model="3pl", **QUIET) for own in (y, x)])
        moments = source.population.select("mean", "sd").row(1)
    else:
        source = ogive.fit([x, y], model="3pl", **QUIET)
    table = ogive.equate(source, "X*,A*", "Y*,A*")
    assert_allclose(table[KINDS], by_twin(source.items, x.columns, y.columns, *moments), atol=1e-6)


def test_errors_are_the_twins_derivatives_times_the_covariance(forms, joint, first_order):
    names, free = [form.columns for form in forms[::-1]], joint.parameters.filter("free")
    moments = dict(zip(["mean", "sd"], joint.population.select("mean", "sd").row(1), strict=True))
    start, slopes = by_twin(joint.items, *names, **moments), []
    for kind, name, owner in free.select("kind", "name", "owner").rows():
        items, moved = joint.items, dict(moments)
        if kind == "item":
            items = items.with_columns(pl.col(name) + 1e-5 * (pl.col("item") == owner))
        else:
            moved[name] += 1e-5
        slopes.append((by_twin(items, *names, **moved) - start) / 1e-5)
    variance = np.einsum("prk,pq,qrk->rk", slopes, joint.covariance.to_numpy(), slopes)
    table = ogive.equate(joint, *names)
    assert_allclose(table[KINDS], start, atol=1e-6)
    assert_allclose(table[ERRORS], np.sqrt(variance), atol=1e-4)


@pytest.mark.parametrize("method", ["stocking-lord", "haebara", "mean-mean", "mean-sigma"])
def test_a_links_errors_are_those_of_linking_again(separate, method, first_order):
    def equated(tables):
        linking = ogive.link(tables, method=method, anchors="a*")
        line = linking.constants.select("intercept", "slope").row(1)
        bank = ogive.load(linking.items, population=line)
        return ogive.equate(bank, "y*,a*", "x*,a*")[KINDS].to_numpy()

    tables = {name: fit.items for name, fit in separate.items()}
    start, variance = equated(tables), 0
    for name, fit in separate.items():
        for direction in np.linalg.cholesky(fit.covariance.to_numpy()).T:
            a, b = 1e-2 * direction.reshape(-1, 2).T
            moved = fit.items.with_columns(pl.col("a") + a, pl.col("b") + b)
            variance += ((equated(tables | {name: moved}) - start) / 1e-2) ** 2
    table = ogive.equate(ogive.link(separate, method=method, anchors="a*"), "Y", "X")
    assert_allclose(table[KINDS], start, atol=1e-9)
    assert_allclose(table[ERRORS], np.sqrt(variance), rtol=0.04, atol=1e-6)


def test_an_error_at_a_kink_is_that_of_drawing_the_parameters(shared):
    """At raw scores 33 and 34 the slope jumps, and the delta method alone is 39% and 50% off."""
    x, y = (pl.read_csv(shared / "data" / f"form_{name}.csv") for name in "xy")
    fit, draws = ogive.fit([x, y], drift="keep", **QUIET), []
    covariance = fit.covariance_of(fit.items["item"].to_list()).to_numpy()
    for errors in np.random.default_rng(0).multivariate_normal(np.zeros(120), covariance, 300):
        a, b = errors.reshape(-1, 2).T
        items = fit.items.with_columns(pl.col("a") + a, pl.col("b") + b)
        draws.append(ogive.equate(items, "X*,A*", "Y*,A*")["observed_score"])
    stated = ogive.equate(fit, "X*,A*", "Y*,A*")["observed_score_se"]
    assert_allclose(stated[5:35], np.std(draws, axis=0)[5:35], rtol=0.15)


def test_the_linking_error_is_a_jackknife_over_anchors(separate):
    whole, each = ogive.link(separate), []
    slope, intercept = whole.constants.select("slope", "intercept").row(1)
    for anchor in range(5):
        constants = ogive.link(separate, ignore=f"a{anchor}").constants
        s, t = constants.select("slope", "intercept").row(1)
        later = pl.col("item").str.starts_with("y")
        items = whole.items.with_columns(
            a=pl.when(later).then(pl.col("a") * slope / s).otherwise("a"),
            b=pl.when(later).then((pl.col("b") - intercept) / slope * s + t).otherwise("b"),
        )
        each.append(ogive.equate(items, "y*,a*", "x*,a*")["true_score"])
    found = ogive.equate(whole, "Y", "X")["true_score_linking_error"]
    assert_allclose(found, 2 * np.std(each, axis=0), rtol=0.1, atol=1e-9)


def test_errors_add_up_along_a_chain(forms, separate):
    """The third calibration has the second's items, so its anchors come through two links."""
    third = forms[1].select(pl.col("^y.*$"), z=pl.col("a0"))
    linking = ogive.link({**separate, "Z": ogive.fit(third, **QUIET)})
    near, far = (ogive.equate(linking, "z", onto)["observed_score_se"] for onto in ("y0", "a0"))
    assert (far > 0).all() and (near > 0).all()
    [scale] = linking._record.scales
    first, _, last = (np.array(own.errors.influence) for own in scale.calibrations)
    assert_allclose(first[4:], first[2:4])
    assert np.abs(first[4:]).max() > 0.1 and not last[:4].any()


def test_commands_give_the_same_from_folders(tmp_path, joint, separate):
    linking = ogive.link(separate)
    linking.save(tmp_path / "trend")
    joint.save(tmp_path / "joint", report=False)
    for name, source in {"trend": linking, "joint": joint}.items():
        out = tmp_path / f"{name}.csv"
        words = ["equate", str(tmp_path / name), "--form", "y*,a*", "--onto", "x*,a*"]
        result = CliRunner().invoke(app, [*words, "--out", str(out)])
        assert result.exit_code == 0 and "Observed scores are equated in" in result.output
        assert_allclose(pl.read_csv(out), ogive.equate(source, "y*,a*", "x*,a*"), atol=1e-9)
    (tmp_path / "trend" / "link.json").write_text("[{}]")
    with pytest.raises(ogive.InputError, match="damaged"):
        ogive.equate(tmp_path / "trend", "Y", "X")


def test_forms_that_only_number_their_items_alike(forms, separate):
    renamed = forms[1].rename(lambda name: name.replace("y", "x"))
    linking = ogive.link({"X": separate["X"], "Y": ogive.fit(renamed, **QUIET)}, anchors="a*")
    assert_allclose(ogive.equate(linking, "Y", "X"), ogive.equate(ogive.link(separate), "Y", "X"))


def test_each_form_has_its_own_copy_of_a_released_anchor(forms):
    fit = ogive.fit(forms, free="a0", drift="keep", **QUIET)
    labels = fit.population["group"]
    names = [
        [f"a0@{label}" if name == "a0" else name for name in form.columns]
        for form, label in zip(forms, labels, strict=True)
    ]
    assert_allclose(
        ogive.equate(fit, "x*,a*", "y*,a*")[KINDS], by_twin(fit.items, *names), atol=1e-6
    )
    moments = fit.population.select("mean", "sd").row(1)
    there = ogive.equate(fit, *labels, group=labels[1])
    assert_allclose(there[KINDS], by_twin(fit.items, *names, *moments), atol=1e-6)
    with pytest.raises(ogive.InputError, match="which copies"):
        ogive.equate(fit.items, "x*,a*", "y*,a*")


def test_raw_scores_are_in_the_users_coding():
    row = {"model": "graded", "a": 1.5, "b1": -1.0, "b2": 0.5}
    codings = {"x1": "1 2 3", "x2": "3 2 1", "y1": "0 50 100", "y2": "0 50 100", "z": "no so yes"}
    items = frame([row | {"item": name, "categories": own} for name, own in codings.items()])
    table = ogive.equate(items, "x*", "y*")
    assert table["raw"].to_list() == [2, 3, 4, 5, 6]
    assert_allclose(table[KINDS], np.c_[[0, 50, 100, 150, 200], [0, 50, 100, 150, 200]], atol=1e-6)
    assert ogive.equate(items, "z", "x1")["raw"].to_list() == [0, 1, 2]
    assert table["true_score_se"].null_count() == 5


def test_testlets_widen_the_distribution_of_sums():
    rng = np.random.default_rng(0)
    b, theta, effect = np.linspace(-1, 1, 6), *rng.normal(size=(2, 400_000, 1))
    rows = [{"item": f"x{k}", "dimension": "g+s", "a": 1.2, "a2": 1.5, "b": b[k]} for k in range(6)]
    rows += [{"item": f"y{k}", "dimension": "g", "a": 1.2, "b": b[k]} for k in range(6)]
    own, other = (
        np.bincount((rng.logistic(size=(400_000, 6)) < 1.2 * (theta - b) + more).sum(axis=1))
        for more in (1.5 * effect, 0)
    )
    ranks = own.cumsum() - own / 2
    simulated = np.interp(ranks, np.r_[0, other.cumsum()], np.arange(8) - 0.5)
    assert_allclose(ogive.equate(frame(rows), "x*", "y*")["observed_score"], simulated, atol=0.02)


def test_a_negative_slope_leaves_the_table_rising():
    rows = random_rows(np.random.default_rng(1), "x", 8)
    rows.append({"item": "x9", "model": "2pl", "a": -0.3, "b": 0.0})
    with pytest.warns(UserWarning, match="negative slopes"):
        table = ogive.equate(frame(rows), "x*", "x0,x1,x2")
    assert all((filled(table[kind].diff(), 1) >= 0).all() for kind in KINDS)
    with pytest.raises(ogive.InputError, match="does not rise"):
        ogive.equate(frame(rows), "x9", "x0")


@pytest.mark.parametrize(
    ("form", "keywords", "message"),
    [
        ("w*", {}, "matches none of the items"),
        ("", {}, "is empty"),
        ("x*", {"group": "nobody"}, "no group called nobody"),
        ("x*", {"wave": 2}, "no wave called 2"),
        ("x*", {"dimension": "verbal"}, "no dimension called verbal"),
    ],
)
def test_refusals(joint, form, keywords, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.equate(joint, form, "y*", **keywords)


def test_several_scales_are_equated_one_at_a_time():
    rows = [{"item": f"{f}{d}{k}", "dimension": d, "a": 1, "b": k + (f == "y")}
            for f in "xy" for d in "uv" for k in range(3)]  # fmt: skip
    with pytest.raises(ogive.InputError, match="--dimension"):
        ogive.equate(frame(rows), "x*", "y*")
    one = ogive.equate(frame(rows), "x*", "y*", dimension="v")
    assert_allclose(one[KINDS], ogive.equate(frame(rows), "xv*", "yv*")[KINDS])


def test_python_warns_of_what_the_command_warns_of():
    table = pl.DataFrame({"item": [*"wxyz"], "a": [1, 1, 1, None], "b": [0, 1, -1, None]})
    with pytest.warns(UserWarning, match="leave out z"):
        ogive.equate(table, "w,x,z", "x,y")
