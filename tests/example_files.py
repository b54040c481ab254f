"""Small simulated files for the manual's examples. An example gets those that it names."""

import re

import numpy as np
import polars as pl
import pyreadstat
from rated_data import draw_ratings

import ogive

PERSONS = 300
NAMES = [*(f"item{number}" for number in range(1, 10)), "essay1", "algebra1", "algebra2"]


def answers(names=NAMES, **design):
    """Every wave has all of these items."""
    data = ogive.simulate(**{"persons": PERSONS, "items": len(names), "anchors": 1} | design).data
    return data.rename(dict(zip(data.columns[-len(names) :], names, strict=True)))


def panel(code):
    """With the covariates that the examples name, since any others would be taken for items."""
    person = pl.col("person")
    covariates = {"arm": person % 2, "female": person // 2 % 2, "degree": person % 3}
    named = {name: column for name, column in covariates.items() if re.search(rf"\b{name}\b", code)}
    return answers(waves=3).with_columns(**named)


def year(number):
    return answers(waves=3).filter(wave=number).drop("wave")


def form(letter, wave):
    names = [f"{letter}{number}" for number in range(1, 8)] + [f"A{n}" for n in range(1, 6)]
    table = answers(names, waves=2).filter(wave=wave)
    return table.select(names)


def children():
    person = pl.col("person")
    return answers(waves=3).with_columns(
        female=person % 2, agedays=100 * pl.col("wave") + person % 41
    )


def trial():
    table = answers(waves=2, clusters=20).rename({"cluster": "school"})
    return table.with_columns(treated=pl.col("school") % 2, female=pl.col("person") % 2)


def timss():
    person = pl.col("person")
    design = {"TOTWGT": 1 + person % 3, "JKCZONE": person % 25, "JKCREP": person % 2}
    design |= {"IDSCHOOL": person % 50, "female": person // 50 % 2, "books": person // 7 % 3}
    return answers([f"M{number}" for number in range(8)]).with_columns(**design)


def pupils():
    person = pl.col("person")
    language = (person % 11).replace_strict({0: None, 1: "other", 2: "other"}, default="German")
    return timss().select(person, language=language, age=9 + person % 23 / 12)


def class_test():
    """Letters, with the key abcdabcdabcd, and a few blanks."""
    rng, right = np.random.default_rng(0), answers(persons=60).select(NAMES).to_numpy()
    chosen = (np.arange(12) + (1 - right) * rng.integers(1, 4, right.shape)) % 4
    letters = np.where(rng.random(right.shape) < 0.02, None, np.array(list("abcd"))[chosen])
    questions = {f"q{number}": list(column) for number, column in enumerate(letters.T, 1)}
    return pl.DataFrame({"id": range(1, 61), **questions})


def language_models():
    names = [f"{task}/{number}" for task in ("mmlu", "gsm8k") for number in range(40)]
    table = answers(names, persons=24, scales=2, items=40)
    return table.select(pl.format("model-{}", "person").alias("model"), *names)


def survey():
    names = [f"{scale}{number}" for scale in ("anx", "dep") for number in (1, 2, 3, 4)]
    person = pl.col("person")
    return (
        answers(names, scales=2, items=4, categories=5, model="graded")
        .with_columns(pl.col(names) + 1, gender=1 + person % 2, age=18 + person % 50)
        .with_columns(anx2=6 - pl.col("anx2"), dep2=6 - pl.col("dep2"))
        .with_columns(
            anx1=pl.when(person % 29 == 0).then(8).otherwise("anx1"),
            dep1=pl.when(person % 31 == 0).then(9).otherwise("dep1"),
        )
        .rename({"person": "RespondentID"})
    )


def write_files(code):
    """Into the current folder."""
    tables = {
        "panel.csv": lambda: panel(code),
        "new.csv": lambda: answers(waves=3, persons=200),
        "test.csv": lambda: answers(model="probit", persons=100),
        "2023.csv": lambda: year(1),
        "2024.csv": lambda: year(2),
        "2025.csv": lambda: year(3),
        "form_x.csv": lambda: form("X", 2),
        "form_y.csv": lambda: form("Y", 1),
        "class.csv": class_test,
        "children.csv": children,
        "randomised.csv": trial,
        "timss.csv": timss,
        "pupils.csv": pupils,
        "models.csv": language_models,
        "essays.csv": lambda: draw_ratings(1, halo=0.6)[0].rename({"person": "essay"}),
        "traits.csv": lambda: answers(scales=3, items=4, categories=4, model="graded", persons=500),
    }
    for name, table in tables.items():
        if name in code:
            table().write_csv(name)
    if "survey.sav" in code:
        labels = {"gender": {1: "male", 2: "female"}, "anx1": {8: "Don't know"}}
        pyreadstat.write_sav(
            survey(), "survey.sav", variable_value_labels=labels, missing_ranges={"dep1": [9]}
        )
    if re.search(r'ogive \w+ results|load\("results"', code) and "--out results" not in code:
        ogive.fit(answers(waves=3), se=False).save("results", report=False)
