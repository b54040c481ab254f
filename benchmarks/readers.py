"""Time every reader, and `ogive.check`, on an input and on one ten times as large.

    python benchmarks/readers.py [CASE ...]

Prints the CPU time to checked answers, as the best of three runs. Needs the dev extra.
"""

import gzip
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import pyreadstat

import ogive
from ogive.compute.threads import Workers
from ogive.data.options import ReadOptions
from ogive.data.read import read_responses

ANSWERS = pl.selectors.starts_with("q")
WORDS = ["never", "rarely", "often", "always"]


def simulated(persons, items=40, waves=1, top=3):
    rng = np.random.default_rng(1)
    theta = rng.normal(size=(persons, 1)).repeat(waves, axis=0)
    latent = 1.3 * theta + rng.logistic(size=(len(theta), items))
    scores = np.digitize(latent, np.arange(top) - (top - 1) / 2).astype(float)
    scores[rng.random(scores.shape) < 0.05] = np.nan
    columns = {"id": np.arange(persons).repeat(waves)}
    columns |= {"wave": np.tile(np.arange(waves), persons)} if waves > 1 else {}
    columns |= {f"q{at}": column for at, column in enumerate(scores.T)}
    return pl.DataFrame(columns, nan_to_null=True).cast(pl.Int64)


def in_words(frame):
    return frame.with_columns(ANSWERS.replace_strict(dict(enumerate(WORDS)), default=None))


def long(frame):
    return frame.unpivot(index="id", variable_name="item", value_name="response").sort("id")


def by_wave(frame):
    return frame.rename({f"q{at}": f"q{at % 10}T{at // 10}" for at in range(40)})


def transposed(frame):
    return frame.drop("id").transpose(include_header=True, header_name="item")


def py_irt(frame, path):
    rows = frame.iter_rows(named=True)
    lines = (json.dumps({"subject_id": row.pop("id"), "responses": row}) for row in rows)
    path.write_text("\n".join(lines))


def fixed_width(frame, path):
    answers = ANSWERS.cast(pl.String).fill_null(" ")
    lines = frame.select(pl.concat_str(pl.col("id").cast(pl.String).str.zfill(7), answers))
    path.write_text("\n".join(lines.to_series()))


WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "tsv": lambda frame, path: frame.cast(float).write_csv(path, separator="\t"),
    "txt": lambda frame, path: frame.write_csv(path, separator=" ", null_value="NA"),
    "csv.gz": lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode(), 1)),
    "parquet": pl.DataFrame.write_parquet,
    "xlsx": lambda frame, path: frame.to_pandas().to_excel(path, index=False),
    "sav": lambda frame, path: pyreadstat.write_sav(frame.to_pandas(), path),
    "dta": lambda frame, path: pyreadstat.write_dta(frame.to_pandas(), path),
    "ndjson": pl.DataFrame.write_ndjson,
    "jsonl": py_irt,
    "dat": fixed_width,
}


def tall(size):
    return simulated(5_000 * size)


def wide(size):
    return simulated(12, 4_000 * size, top=1)


# Each case: a function from the size, 1 or 10, to the data; a file's ending or None; the options.
CASES = {name: (tall, name, {}) for name in WRITERS} | {
    "xlsx": (lambda size: simulated(1_000 * size), "xlsx", {}),
    "dat": (tall, "dat", {"fixed_width": "id=1-7,q*=8-47"}),
    "polars": (tall, None, {}),
    "pandas": (lambda size: tall(size).to_pandas(), None, {}),
    "array": (lambda size: tall(size).drop("id").to_numpy(), None, {}),
    "long csv": (lambda size: long(tall(size)), "csv", {}),
    "long pandas": (lambda size: long(tall(size)).to_pandas(), None, {}),
    "long words": (lambda size: long(in_words(tall(size))), None, {"categories": WORDS}),
    "words csv": (lambda size: in_words(tall(size)), "csv", {"categories": WORDS}),
    "words pandas": (lambda size: in_words(tall(size)).to_pandas(), None, {"categories": WORDS}),
    "key": (tall, None, {"key": "3" * 40}),
    "omitted": (tall, None, {"omitted": "blank", "not_reached": True}),
    "wave pattern": (lambda size: by_wave(tall(size)), "csv", {"wave_pattern": "{item}T{wave}"}),
    "transposed, many persons": (lambda size: transposed(tall(size)), "csv", {"transpose": True}),
    "transposed, many items": (lambda size: transposed(wide(size)), "csv", {"transpose": True}),
    "wide csv": (wide, "csv", {}),
    "wide parquet": (wide, "parquet", {}),
    "wide py-irt": (wide, "jsonl", {}),
    "wide pandas": (lambda size: wide(size).to_pandas(), None, {}),
    "wide array": (lambda size: wide(size).drop("id").to_numpy(), None, {}),
    "check": (tall, None, {}),
    "check wide": (wide, None, {}),
    "check 40 groups": (
        lambda size: tall(size).with_columns(g=pl.col("id") % 40),
        None,
        {"group": "g"},
    ),
    "check 30 waves": (lambda size: simulated(500 * size, waves=30), None, {}),
}


def seconds(name, size, folder):
    make, ending, options = CASES[name]
    source = make(size)
    if ending:
        WRITERS[ending](source, path := Path(folder, f"answers.{ending}"))
        source = path
    times = []
    for _ in range(3):
        start = time.process_time()
        if name.startswith("check"):
            repr(ogive.check(source, threads=1, **options))
        else:
            read_responses(source, ReadOptions(**options), Workers())
        times.append(time.process_time() - start)
    return min(times)


if __name__ == "__main__":
    print("| case | small | ten times as large | ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for case in sys.argv[1:] or CASES:
            small, large = (1000 * seconds(case, size, scratch) for size in (1, 10))
            print(f"| {case} | {small:.0f} ms | {large:.0f} ms | {large / small:.1f} |", flush=True)
