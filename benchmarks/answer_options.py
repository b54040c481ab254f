"""Answer options, the nominal model and the 4PL: against known truth, and against R mirt.

python benchmarks/answer_options.py keys|errors|nominal|ceilings [RUNS]
python benchmarks/answer_options.py mirt|speed     # these need ../shared, and mirt needs Rscript
"""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from measuring import largest_gap
from scipy.special import expit, logit
from workload_files import SHARED, workload_file

import ogive

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "tests"))
from option_data import letters, multiple_choice, one_test  # noqa: E402

QUIET = {"progress": False, "threads": 1}


def keyed_test(rng, persons, items, design):
    """In a hard test, each item's best distractor lies halfway to its key, and so rises with θ."""
    truth = multiple_choice(rng, items)
    if design == "hard":
        rows, (second, best) = np.arange(items), truth.slopes.argsort(axis=1)[:, -2:].T
        truth.slopes[rows, second] = truth.slopes[rows, best] / 2
        truth.intercepts[rows, best] -= 1.5
    if design == "noise":  # a fifth of the items are unrelated to θ
        truth.slopes[::5] *= 1e-9
    if design != "survey":
        return truth, truth.answers(rng.normal(size=persons), rng), {}
    school = np.arange(persons) // 20
    theta = (
        0.45 * rng.normal(size=persons)[school] + 0.9 * rng.normal(size=persons) + school % 2 / 2
    )
    columns = {"school": school, "arm": school % 2, "w": rng.lognormal(0, 0.5, persons)}
    later = 0.4 + 0.8 * theta + 0.6 * rng.normal(size=persons)
    waves = [truth.answers(t, rng, wave=w, **columns) for w, t in enumerate((theta, later))]
    return truth, pl.concat(waves), {"cluster": "school", "group": "arm", "weight": "w"}


def keys(runs):
    """False alarms in sound tests, and how often one wrong key is found and rightly mended."""
    print("persons items design model | tests with a false alarm | wrong keys named rightly")
    for persons, items, design, model in [
        (100, 20, "plain", "2pl"), (200, 20, "plain", "2pl"), (600, 30, "plain", "2pl"),
        (600, 6, "plain", "rasch"), (600, 20, "hard", "2pl"), (600, 20, "noise", "2pl"),
        (600, 12, "survey", "2pl"), (600, 20, "plain", "nominal"), (600, 8, "plain", "3pl"),
    ]:  # fmt: skip
        alarms = found = 0
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            truth, data, options = keyed_test(rng, persons, items, design)
            wrong = letters((truth.slopes[1].argmax() + rng.integers(1, 4)) % 4)
            fit = ogive.fit(
                data, key=truth.key | {"q2": wrong}, model=model, se=False, **options, **QUIET
            )
            flagged = fit.options.drop_nulls("flag").sort("theta_mean")
            named = dict(flagged["item", "option"].rows())
            found += named.pop("q2", None) == truth.key["q2"]
            alarms += bool(named)
        print(persons, items, design, model, f"| {alarms} | {found} | of {runs}", flush=True)


def errors(runs):
    """The errors of shares and means, over the SD of those estimates between samples."""
    for design in ("plain", "survey"):
        tables = []
        for seed in range(runs):
            items, persons = np.random.default_rng(0), np.random.default_rng(seed + 1)
            truth = multiple_choice(items, 12)
            school = np.arange(800) // 20
            theta = 0.45 * persons.normal(size=40)[school] * (design == "survey")
            theta = theta + 0.9 * persons.normal(size=800)
            data = truth.answers(theta, persons, school=school, w=persons.lognormal(0, 0.5, 800))
            options = {"cluster": "school", "weight": "w"} if design == "survey" else {}
            fit = ogive.fit(data, key=truth.key, items="q*", se=False, **options, **QUIET)
            tables.append(fit.options)
        for name in ("share", "theta_mean"):
            ratio = pl.col(f"{name}_se").mean() / pl.col(name).std()
            ratios = pl.concat(tables).group_by("item", "option").agg(ratio=ratio)["ratio"]
            print(design, name, f"SE / SD {ratios.mean():.2f}")


def nominal(runs):
    """Coverage, and how often each check speaks up where the model is right."""
    for persons, count in ((1000, 4), (200, 5)):
        rates, said = Counter(), Counter()
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            truth, theta = multiple_choice(rng, 12, count), rng.normal(size=persons)
            data = truth.answers(theta, rng, half=np.arange(persons) % 2)
            fit = ogive.fit(data, key=truth.key, model="nominal", ignore="half", **QUIET)
            halves = ogive.fit(data, key=truth.key, model="nominal", group="half", **QUIET)
            scored = ogive.fit(data, key=truth.key, ignore="half", se=False, **QUIET)
            slopes, table = truth.slopes - truth.slopes.mean(axis=1, keepdims=True), fit.options
            if table["n"].min() and len(table) == slopes.size:
                rates["whole"] += 1
                gaps = (table["slope"] - slopes.ravel()).abs() / table["slope_se"]
                rates["slopes covered"] += (gaps < 1.96).mean()
            misses = fit.scores["theta"] - theta
            rates["scores covered"] += (misses.abs() < 1.96 * fit.scores["theta_se"]).mean()
            rates["squared error"] += (misses**2).mean()
            rates["that of the 2PL"] += ((scored.scores["theta"] - theta) ** 2).mean()
            rates["C2 p < .05"] += fit.model_fit["p"][0] < 0.05
            rates["S-X2 p < .05"] += (fit.item_fit["s_x2_p"] < 0.05).mean() or 0
            rates["DIF p < .05"] += (halves.dif["p"] < 0.05).mean()
            rates["lz p < .05"] += (fit.person_fit["p"] < 0.05).mean()
            rates["infit"] += fit.item_fit["infit"].mean()
            rates["converged"] += fit.converged
            said.update(set(fit.findings["kind"]))
        rates["slopes covered"] *= runs / rates.pop("whole")
        print(f"{persons} persons, {count} options, {runs} runs:", dict(said))
        print("  ", ", ".join(f"{name} {total / runs:.3f}" for name, total in rates.items()))


def ceilings(runs):
    """30 items with a in 1.2 to 2.5, b in −1.5 to 1, c in 0.1 to 0.25 and u in 0.8 to 0.98."""
    for persons in (1000, 5000, 20_000):
        rows = []
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            a, b, c, u = rng.uniform([1.2, -1.5, 0.1, 0.8], [2.5, 1, 0.25, 0.98], (30, 4)).T
            chance = c + (u - c) * expit(a * (rng.normal(size=(persons, 1)) - b))
            fit = ogive.fit(1 * (rng.random(chance.shape) < chance), model="4pl", **QUIET)
            assert fit.converged
            rows.append(np.c_[u, fit.items["u", "u_se"].to_numpy()])
        true, found, error = np.vstack(rows).T
        plain = np.abs(found - true) < 1.96 * error
        logits = np.abs(logit(found) - logit(true)) < 1.96 * error / (found * (1 - found))
        print(
            f"{persons} persons: bias {np.mean(found - true):.3f}, RMSE "
            f"{np.sqrt(np.mean((found - true) ** 2)):.3f}, r {np.corrcoef(found, true)[0, 1]:.2f}, "
            f"coverage {plain.mean():.3f}, or {logits.mean():.3f} as logits"
        )


def against_mirt(name, answers, model, **options):
    """Curves and scores, after an export to mirt and after an import from it."""
    fit, folder = ogive.fit(answers, model=model, **options, **QUIET), Path(tempfile.mkdtemp())
    answers.write_csv(folder / "answers.csv", null_value="NA")
    ogive.export_items(fit, "mirt").write_csv(folder / "exported.csv")
    kind = {"4pl": "4PL"}.get(model, model)
    subprocess.run(["Rscript", HERE / "answer_options.R", folder, kind], check=True)
    held = fit.items["note"].str.contains("held").sum()
    same, theirs = (
        float((folder / f"{way}_loglik.txt").read_text()) for way in ("exported", "own")
    )
    print(f"{name}: log-likelihood {fit.loglik:.3f}, with {held} items held")
    print(f"  mirt's is {same:.3f} at those values, and {theirs:.3f} at its own")
    imported = ogive.import_items(folder / "own.csv", "mirt")
    first = answers.min_horizontal().min()
    codes = ",".join(map(str, range(first, answers.max_horizontal().max() + 1)))
    for way, bank in (("exported", fit), ("own", ogive.load(imported, categories=codes))):
        curves = bank.probabilities(np.arange(-3, 4))
        curves = curves.sort(pl.col("item").cast(pl.Enum(answers.columns)), "category", "theta")
        scores = bank.score(answers[:200])["theta", "theta_se"]
        gaps = [
            largest_gap(ours, pl.read_csv(folder / f"{way}_{table}.csv"))
            for table, ours in (("curves", curves[["probability"]]), ("scores", scores))
        ]
        print(
            f"  {way} values: largest gap in a probability {gaps[0]:.1e}, in a score {gaps[1]:.1e}"
        )


def mirt():
    sat = pl.read_csv(SHARED / "data/sat12_raw.csv", null_values="8").drop("id")
    against_mirt("SAT12", sat, "nominal")
    binary = ogive.simulate(model="4pl", persons=2000, items=12).data.drop("person")
    against_mirt("4PL", binary, "4pl")
    against_mirt("nominal", pl.read_csv(workload_file("nominal", 1)).drop("person"), "nominal")


def speed():
    data = pl.read_csv(workload_file("nominal", 1))
    ogive.fit(one_test(0)[0], model="nominal", **QUIET)
    for se in (False, True):
        seconds = []
        for _ in range(5):
            start = time.process_time()
            fit = ogive.fit(data, model="nominal", se=se, **QUIET)
            seconds.append(time.process_time() - start)
        steps = fit.facts.convergence.iterations
        print(f"se={se}: {np.median(seconds):.3f} CPU seconds, {steps} iterations")


if __name__ == "__main__":
    simulations = {"keys": keys, "errors": errors, "nominal": nominal, "ceilings": ceilings}
    if sys.argv[1] in simulations:
        simulations[sys.argv[1]](int(sys.argv[2]) if sys.argv[2:] else 100)
    else:
        {"mirt": mirt, "speed": speed}[sys.argv[1]]()
