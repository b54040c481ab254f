"""The verdict, for each kind of fit, against data whose truth is known."""

import re
import shlex
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import norm

import ogive
from ogive.diagnostics.findings import all_findings
from ogive.findings import Finding
from ogive.report.page import render_report
from ogive.results.estimates_shown import by_evidence
from ogive.results.verdict import verdict

CALM = "calm,secure,at.ease,rested,comfortable,confident,relaxed,content,joyful,pleasant"


def answers(theta, rng, items=10, easier=0.0, prefix="q"):
    chance = expit(1.5 * (theta[:, None] - np.linspace(-1.2, 1.2, items)) + easier)
    names = [f"{prefix}{item}" for item in range(items)]
    return pl.DataFrame((rng.random(chance.shape) < chance) * 1, names, orient="row")


def trial(means, persons=250, seed=0, items=10, easier=None):
    """`means` is (arms, waves), and `easier` (waves, items)."""
    rng, arm = np.random.default_rng(seed), np.arange(len(means)).repeat(persons)
    lasting, waves = rng.normal(size=len(arm)), []
    for wave, mean in enumerate(np.transpose(means)):
        theta = mean[arm] + 0.8 * lasting + 0.6 * rng.normal(size=len(arm))
        own = answers(theta, rng, items, 0.0 if easier is None else np.array(easier[wave]))
        waves.append(own.with_columns(id=np.arange(len(arm)), wave=wave + 1, arm=arm))
    return pl.concat(waves).drop(["arm"] * (len(means) == 1))


def judged(fit, *more):
    return verdict(fit, [*all_findings(fit), *more])


def sizes(sentence):
    return [float(number) for number in re.findall(r"[+-]\d+\.\d+", sentence)]


@pytest.fixture(scope="module")
def growing():
    return ogive.fit(trial([[0, 0.3, 0.6]], 600))


def test_sound_growth_is_stated_with_its_interval_and_needs_no_step(growing):
    said, row = judged(growing), growing.growth.row(-1, named=True)
    interval = f"{row['change']:+.2f} SD (95% interval {row['low']:.2f} to {row['high']:.2f})"
    assert said.found == [f"The mean rose from wave 1 to wave 3: {interval}."]
    assert (said.trust, said.cause) == ("sound", None)
    assert said.next_step.startswith("No step is needed")
    for shown in (" ".join(repr(growing).split()), growing._repr_html_()):
        assert shown.index(said.found[0]) < shown.index("Population")


def test_an_effect_that_fades_leads_and_only_the_control_is_compared():
    data = trial([[0, 0.9, 0], [0, 0, 0], [0, 0, 0]])
    said = judged(ogive.fit(data, group="arm", reference_group=1))
    assert re.match(
        "The change from wave 1 to wave 2 was .* for arm = 0 than for arm = 1", said.found[0]
    )
    assert sizes(said.found[0])[0] == pytest.approx(0.9, abs=0.25)
    assert said.found[-1].endswith("from wave 1 to wave 3, neither is clear.")
    assert len(said.found) == 3


def test_a_passing_step_needs_more_evidence_than_the_whole_span(growing):
    for z, is_told in ((2.5, False), (3.2, True)):  # Holm's 5% is 2.24, and 1% is 2.81
        change = pl.col("change_se") * pl.Series([z, -z, 0])
        tables = {**growing.tables, "growth": growing.growth.with_columns(change=change)}
        said = verdict(replace(growing, tables=tables, analysis=None), [])
        assert ("rose" in said.found[0]) == is_told


def test_many_comparisons_of_nothing_are_one_sentence():
    said = judged(ogive.fit(trial([[0, 0]] * 4, 120), group="arm", reference_group=0))
    assert said.found == [
        "Of the 3 differences between groups in change from wave 1 to wave 2, none is clear."
    ]
    assert "collect more data" in said.next_step


def test_clear_growth_does_not_settle_a_vague_difference():
    said = judged(ogive.fit(trial([[0, 1]] * 2, 120), group="arm"))
    assert ("not clearly different" in said.found[0], "rose" in said.found[1]) == (True, True)
    assert "collect more data" in said.next_step


def test_a_disputed_link_gives_a_range_and_a_step_that_moves_the_answer():
    data = trial([[0, 1.5]], 2500, items=4, easier=[[0] * 4, [1.5, 0.7, -0.7, -1.5]])
    said = judged(fit := ogive.fit(data, model="rasch", repeats="independent"))
    assert said.cause.kind == "disputed_link"
    assert (said.trust, said.headline) == ("unsound", "The direction, but not the size.")
    low, high, own = sizes(said.found[0])
    assert low < own < high
    assert own == pytest.approx(fit.growth["effect_size"][0], abs=0.005)
    [cure] = shlex.split(re.search(r"--free (\S+),", said.next_step)[1])
    again = ogive.fit(data, model="rasch", repeats="independent", free=cure, drift="keep")
    moved = again.growth["change"][0] / fit.population["sd"][0]
    assert moved == pytest.approx(sizes(said.next_step)[1], abs=0.02)
    assert not fit.growth["low"][0] < again.growth["change"][0] < fit.growth["high"][0]


def test_a_warning_counts_only_where_it_bears_on_the_result(growing):
    pair = Finding.warning("local_dependence", "Alike. Use --testlet a+b. Or --ignore.", "ab")
    assert judged(growing, pair).trust == "sound"
    assert judged(growing, pair).reasons[-1].endswith("1 warning on other matters.")
    test = ogive.fit(trial([[0]], 400).drop("wave"))
    assert (judged(test, pair).trust, judged(test, pair).next_step) == (
        "caution",
        "Use --testlet a+b.",
    )
    misfit = Finding.warning("model_misfit", "It does not fit. See to the other findings first.")
    assert judged(growing, misfit, pair).next_step == "Use --testlet a+b."


@pytest.mark.parametrize(("severity", "trust"), [("serious", "unsound"), ("warning", "caution")])
def test_a_finding_of_a_new_kind_speaks_for_itself(growing, severity, trust):
    said = judged(growing, Finding("new", severity, (), "It is odd. Try --this. That is all."))
    assert (said.trust, said.reasons, said.next_step) == (trust, ["It is odd."], "Try --this.")


def test_a_fit_that_did_not_converge_states_no_result():
    said = judged(ogive.fit(trial([[0, 1]]), max_iterations=1))
    assert (said.trust, said.further, sizes(" ".join(said.found))) == ("unsound", [], [])
    assert "--max-iterations" in said.next_step


@pytest.mark.parametrize("skipped", ["se", "report"])
def test_what_was_not_checked_is_not_called_sound(skipped):
    printed = " ".join(repr(ogive.fit(trial([[0, 1]]), **{skipped: False})).split())
    assert "Can it be trusted? That is not known." in printed
    assert f"Next step: Fit again without --no-{skipped}." in printed


def test_a_short_test_is_told_how_long_to_be():
    rng = np.random.default_rng(0)
    said = judged(ogive.fit(answers(rng.normal(size=3000), rng, 4)))
    needed = int(re.search(r"about (\d+) such items in place of 4", said.next_step)[1])
    longer = ogive.fit(answers(rng.normal(size=3000), rng, needed))
    assert longer.reliability["reliability"][0] == pytest.approx(0.8, abs=0.04)


def test_two_traits_are_not_one_scale_and_two_factors_name_their_items():
    rng = np.random.default_rng(0)
    data = pl.concat(
        [answers(rng.normal(size=1000), rng, 5, prefix=p) for p in "xy"], how="horizontal"
    )
    said = judged(ogive.fit(data))
    assert (said.found, said.trust) == (["The items do not form one scale."], "unsound")
    assert "ogive explore" in said.next_step
    [marks] = judged(ogive.fit(data, factors=2)).found
    assert sorted("".join(re.findall(r"([xy])\d", own)) for own in marks.split(";")) == [
        "xxxxx",
        "yyyyy",
    ]


def test_regression_schools_and_cuts_each_get_their_sentence():
    rng, school = np.random.default_rng(0), np.arange(1500) % 75
    x, noise = rng.normal(size=(2, 1500))
    theta = 0.5 * x + 0.5 * rng.normal(size=75)[school] + 0.7 * rng.normal(size=1500)
    data = answers(theta, rng).with_columns(x=x, noise=noise, school=school)
    fit = ogive.fit(data, regress="x + noise", nested="school", scale="500,100", cuts=550)
    slope, nothing, schools, level, accuracy = judged(fit).found
    assert slope.startswith("The term x goes with a higher score")
    assert sizes(slope)[0] == pytest.approx(50, abs=8)
    assert nothing.startswith("The term noise has no clear link")
    assert f"{fit.variance['share'][0]:.0%} of the variance" in schools
    assert int(re.search(r"(\d+)% reach 550", level)[1]) == pytest.approx(31, abs=4)
    assert f"{fit.classification['accuracy'][0]:.0%}" in accuracy


@pytest.mark.parametrize(("lead", "words"), [(1.5, "clearly ahead"), (0.0, "could be first")])
def test_a_leaderboard_names_its_leader_and_any_rival(lead, words):
    rng, theta = np.random.default_rng(0), np.r_[np.linspace(-1.5, 0, 8), 0.8, 0.8 + lead]
    data = answers(theta, rng, 450).with_columns(person=pl.Series(list("abcdefghij")))
    said = judged(ogive.fit(data, model="rasch"))
    assert re.match(f"[{'j' if lead else 'ij'}] ranks first of 10, .*{words}", said.found[0])


def test_people_are_not_named():
    rng = np.random.default_rng(0)
    names = pl.Series([f"pupil{at}" for at in range(30)])
    assert "pupil" not in repr(ogive.fit(answers(rng.normal(size=30), rng).with_columns(id=names)))


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.floats(-5, 5), min_size=1, max_size=8, unique_by=abs))
def test_clear_is_holms_test(z):
    rejected = []
    for left, value in zip(range(len(z), 0, -1), sorted(z, key=abs, reverse=True), strict=True):
        if 2 * norm.sf(abs(value)) >= 0.05 / left:
            break
        rejected.append(value)
    table = by_evidence(
        pl.DataFrame({"change": [*z, 9.0], "change_se": [1.0] * len(z) + [None]}), "change"
    )
    assert table.filter("clear")["change"].to_list() == rejected
    assert table.filter(pl.col("clear").is_null())["change"].to_list() == [9.0]


def test_a_drift_that_moves_nothing_is_no_doubt(growing):
    drift = Finding.warning("drift", "Drift: q1. Fit again with --free q1:wave.", ["q1"])
    tables = {**growing.tables, **growing.diagnostics.tables()}
    fitted = tables["robustness"].head(1).with_columns(assumption=pl.lit("anchors_released"))
    for errors, trust in ((0.3, "sound"), (1.5, "caution")):
        moved = fitted.with_columns(pl.col("change", "low", "high") + errors * pl.col("change_se"))
        fit = replace(growing, tables=tables | {"robustness": moved}, analysis=None)
        assert verdict(fit, [drift]).trust == trust


def test_the_step_is_the_cure_that_moves_the_estimate_most(growing):
    drift = Finding.warning("drift", "Drift: q1. Fit again with --free q1:wave.", ["q1"])
    shape = Finding.warning("population_shape", "Skewed. Fit again with --latent mixture.")
    tables = {**growing.tables, **growing.diagnostics.tables()}
    fitted = tables["robustness"].head(1)
    for moves, cause in (((3, 1.5), drift), ((1.5, 3), shape), ((1.5, -20), shape)):
        rows = pl.concat(
            fitted.with_columns(
                pl.col("change", "low", "high") + errors * pl.col("change_se"),
                assumption=pl.lit(name),
            )
            for name, errors in zip(("anchors_released", "latent"), moves, strict=True)
        )
        fit = replace(growing, tables=tables | {"robustness": rows}, analysis=None)
        said = verdict(fit, [shape, drift])
        assert said.cause == cause
        assert ("even the direction depends" in said.found[0]) == (min(moves) < 0)


def test_a_pair_that_is_most_of_the_misfit_comes_first_with_its_names_whole():
    rng = np.random.default_rng(0)
    theta, own = rng.normal(size=(2, 3000))
    pair = answers(theta + 1.5 * own, rng, 5)[:, 1:3]
    pair.columns = ["Q1. Sleep", "Q2. Can't rest"]
    data = answers(theta, rng, 4).hstack(pair)
    shape = Finding.warning("population_shape", "Skewed. Fit again with --latent floor.")
    for fit in (ogive.fit(data), ogive.fit(data, group=np.arange(3000) % 2)):
        said = judged(fit, shape)
        assert said.reasons[0].startswith("The model does not fit")
        [testlet] = shlex.split(re.search("--testlet (.*), and RMSEA", said.next_step)[1])
        assert sorted(testlet.split("+")) == pair.columns
    assert 'href="#finding-' in render_report(fit)


def test_an_effect_says_which_way_theta_runs_if_many_items_are_reversed():
    data = trial([[0, 0.6]], 400).with_columns(-pl.col("q0", "q1", "q2") + 1)
    rose, direction = judged(ogive.fit(data)).found
    assert rose.startswith("The mean rose")
    assert sorted(re.findall(r"q\d", direction.split("lower answers")[1])) == ["q0", "q1", "q2"]


def test_guessing_is_not_taken_for_a_skewed_population():
    rng = np.random.default_rng(0)
    known = answers(1.2 * rng.normal(size=3000), rng, 20).to_numpy()
    right = known | (rng.random(known.shape) < 0.3)
    assert judged(ogive.fit(right)).next_step.startswith("Try --model 3pl")
    assert "population_shape" not in ogive.fit(right, model="3pl").findings["kind"]


def test_a_wrong_key_comes_before_its_symptoms():
    rng = np.random.default_rng(0)
    right = answers(rng.normal(size=600), rng)
    raw = np.where(right.to_numpy(), "A", rng.choice(list("BCD"), right.shape))
    said = judged(ogive.fit(pl.DataFrame(raw, right.columns, orient="row"), key="AAAABAAAAA"))
    assert said.next_step.startswith("Check the key of q4 ")


@pytest.mark.parametrize("gap", [0.0, 1.0])
def test_raters_are_told_apart_only_if_they_differ(gap):
    rng, person = np.random.default_rng(0), np.arange(600).repeat(2)
    rater = np.argsort(rng.random((600, 3)))[:, :2].ravel()
    data = answers(rng.normal(size=600)[person] - gap * (rater - 1) / 2, rng, 5)
    sentence = judged(ogive.fit(data, person=person, rater=rater, model="rasch")).found[1]
    if gap:
        found = re.search(r"harshest, rater 2, is (\S+) SD from the mildest, rater 0", sentence)
        assert float(found[1]) == pytest.approx(gap, abs=0.2)
    else:
        assert "none is clearly harsher" in sentence


def test_features_lead_and_a_vague_one_needs_more_items():
    rng, kind = np.random.default_rng(0), np.arange(24) % 2
    data = answers(rng.normal(size=800), rng, 24, np.linspace(-1.8, 1.8, 24) - 1.5 * kind)
    table = pl.DataFrame({"item": data.columns, "kind": np.where(kind, "open", "choice")})
    table = table.with_columns(noise=rng.normal(size=24))
    said = judged(ogive.fit(data, item_table=table, item_regress="kind", scale="500,100"))
    assert re.match("The level open of kind goes with harder .* against choice", said.found[0])
    assert (sizes(said.found[0])[0], said.trust) == (pytest.approx(100, abs=15), "sound")
    said = judged(ogive.fit(data, item_table=table, item_regress="noise"))
    assert "no clear link with difficulty" in said.found[0]
    assert "four times the items" in said.next_step


def test_the_pair_in_the_neuroticism_scale(shared):
    said = judged(ogive.fit(shared / "data/bfi.csv", items="N*"))
    assert "--testlet N1+N2" in said.next_step


def test_the_film_experiment(shared):
    file = shared / "data/long_state_anxiety.csv"
    options = {"wave": "time", "group": "film", "reference_group": 3, "reverse": CALM}
    said = judged(ogive.fit(file, **options, repeats="independent"))
    assert re.match("The change from wave 1 to wave 2 .* film = 1 than for film = 3", said.found[0])
    assert sizes(said.found[0])[0] == pytest.approx(1.1, abs=0.15)
    assert " ".join(said.found + said.further).count("not clearly different") == 1
