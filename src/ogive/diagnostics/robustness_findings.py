"""What robustness.csv and attrition.csv show, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from ogive.diagnostics.effects import KEYS, effect_name
from ogive.findings import Finding
from ogive.results.fitted_model import FittedModel
from ogive.results.wording import axis_name, group_name, main_rows, table_of

_PLAUSIBLE_DELTA = 0.5  # SDs
_CLEAR_DIFFERENCE = 0.01  # a q-value
_WORDS = {
    "as_fitted": "as fitted",
    "anchors_kept": "{} kept",
    "anchors_released": "{} released",
    "one_anchor_released": "only {} released",
    "dif_released": "DIF in {} released",
    "repeats": "{} repeats",
    "latent": "--latent {}",
}


def assumption_name(row: Mapping[str, Any]) -> str:
    """For a row that is not about leavers."""
    detail = row["detail"] or ""
    return _WORDS[row["assumption"]].format(
        detail.partition(":")[0] if row["assumption"] == "repeats" else detail
    )


def by_effect(table: pl.DataFrame) -> list[pl.DataFrame]:
    """The rows of each effect, with its `estimate`. Treatment effects come before growth."""
    table = table.with_columns(estimate=pl.coalesce("change", "difference"))
    parts = table.partition_by(KEYS, maintain_order=True)
    return sorted(parts, key=lambda rows: rows["other_group"][0] is None)


def robustness_findings(fit: FittedModel) -> Iterator[Finding]:
    if (table := table_of(fit, "robustness")) is not None:
        fragile = [text for rows in by_effect(table) if (text := _fragility(fit, rows))]
        if fragile:
            more = f" The same goes for {len(fragile) - 1} more." * (len(fragile) > 1)
            yield Finding.warning("fragile", f"{fragile[0]}{more} See robustness.csv.")
    table = main_rows(fit, "attrition")
    if table is not None and len(clear := table.filter(pl.col("q") < _CLEAR_DIFFERENCE)):
        row = clear.sort("p").row(0, named=True)
        yield Finding.note(
            "attrition",
            f"Those who left had scored {abs(row['difference']):.2f} "
            f"{'lower' if row['difference'] < 0 else 'higher'} than those who stayed "
            f"({axis_name(fit, row['group'], row['dimension'], row['wave'])}; see attrition.csv). "
            "robustness.csv shows what follows if they then changed otherwise than predicted.",
        )


def _fragility(fit: FittedModel, rows: pl.DataFrame) -> str | None:
    """Under what an interval that excludes 0 as fitted no longer does so."""
    fitted = rows.row(0, named=True)
    if fitted["low"] is None or fitted["low"] <= 0 <= fitted["high"]:
        return None
    is_lost = pl.col("low") <= 0 if fitted["low"] > 0 else pl.col("high") >= 0
    # The fit has rejected the anchors that it released, and a sound anchor's pull is only noise.
    rivals = pl.col("assumption").is_in(["anchors_released", "dif_released", "repeats", "latent"])
    causes = [f"with {assumption_name(r)}" for r in rows.filter(rivals, is_lost).rows(named=True)]
    near = rows.filter(pl.col("value").abs() <= _PLAUSIBLE_DELTA, assumption="tipping_point")
    for delta, group in near.sort(pl.col("value").abs())["value", "leavers_of"].rows()[:1]:
        whose = "" if group is None else f" from {group_name(fit, group)}"
        side = "lower" if delta > 0 else "higher"
        causes.append(f"if those who left{whose} were {abs(delta):.2f} SD {side} than predicted")
    if not causes:
        return None
    name = effect_name(fitted, fit.facts.options.get("group"))
    return f"The interval of {name} excludes 0, but not {', nor '.join(causes)}."
