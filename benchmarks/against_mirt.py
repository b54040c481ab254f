"""The largest gaps between ogive's scores and fit statistics and R mirt's.

python benchmarks/against_mirt.py FOLDER     # with data/ and reference/ in it
"""

import json
import sys
from pathlib import Path

import polars as pl
from measuring import largest_gap

import ogive

STATISTICS = Path(__file__).parents[1] / "tests/diagnostics/mirt_values.json"


def gap(ours: object, theirs: object) -> str:
    return f"{largest_gap(ours, theirs):.5f}"


def main(folder: Path) -> None:
    keyed = {"key": folder / "data/sat12_key.csv", "missing": 8}
    for name, theirs in json.loads(STATISTICS.read_text()).items():
        test, model = name.split("_")
        file, options = ("sat12_raw", keyed) if test == "sat12" else (test, {})
        fit = ogive.fit(folder / f"data/{file}.csv", model=model, **options)
        first = json.loads((folder / f"reference/{name}.json").read_text()).get("first_scores", {})
        gaps = {m: gap(fit.score(method=m)["theta", "theta_se"][:8], first[m]) for m in first}
        gaps |= {s: gap(fit.item_fit[s], theirs[s]) for s in ("s_x2", "s_x2_df")}
        gaps |= {s: gap(fit.item_fit[f"{s}_eap"], theirs[s]) for s in ("infit", "outfit")}
        order = pl.col("item", "other_item").cast(pl.Enum(fit.items["item"]))
        gaps["q3"] = gap(fit.residual_correlations.sort(order)["q3"], theirs["q3"])
        print(name, ", ".join(f"{statistic} {size}" for statistic, size in gaps.items()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
