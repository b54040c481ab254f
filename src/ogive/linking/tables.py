"""What a chain of links says, on the first calibration's scale."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtri

from ogive.arrays import Floats
from ogive.data.responses import REPEAT_SD
from ogive.exchange.parameters import Parameters, frame_of, to_item_table
from ogive.linking.chain import Chain
from ogive.results.columns import numbers, with_error


def chain_tables(chain: Chain) -> dict[str, pl.DataFrame]:
    tables = {"constants": _constants(chain), "items": _items(chain)}
    if chain.links:
        tables["anchors"] = pl.DataFrame(list(_anchors(chain)), infer_schema_length=None)
    if (population := _stacked(chain, "population")) is not None:
        tables |= _trend(chain, population)
    if (scores := _stacked(chain, "scores")) is not None:
        slope, intercept = chain.constants[scores["source"].to_numpy()].T
        tables["scores"] = scores.select(
            "calibration", "person", "group", "dimension", "wave", "answered",
            pl.col("theta") * slope + intercept, pl.col("theta_se") * slope,
        )  # fmt: skip
    return tables


def _constants(chain: Chain) -> pl.DataFrame:
    names, errors = (
        [s.name for s in chain.sources],
        chain.linking_error(chain.constants, chain.replicates),
    )
    return pl.DataFrame(
        [
            pl.Series("calibration", names),
            pl.Series("dimension", [chain.scale] * len(names), pl.String),
            pl.Series(
                "linked_to", [None, *(names[link.earlier] for link in chain.links)], pl.String
            ),
            pl.Series("anchors", [None, *(len(link.without) for link in chain.links)], pl.Int64),
            *with_error("slope", chain.constants[:, 0], errors[:, 0]),
            *with_error("intercept", chain.constants[:, 1], errors[:, 1]),
        ]
    )


def _moved(item: Parameters, constants: Floats) -> Parameters:
    slope, intercept = constants.tolist()
    return replace(item, a=item.a / slope, b=[slope * b + intercept for b in item.b])


def _items(chain: Chain) -> pl.DataFrame:
    """An item table. Each item keeps the values of the first calibration that has it."""
    rows: dict[str, dict[str, Any]] = {}
    for source, constants in zip(chain.sources, chain.constants, strict=True):
        for name, item in source.on(chain.scale).items():
            if name not in rows:
                rows[name] = to_item_table(_moved(item, constants)) | {
                    "note": f"from {source.name}"
                }
    return frame_of(list(rows.values()), ("a", "b", "c", "b#", REPEAT_SD, "note"))


def _anchors(chain: Chain) -> Iterator[dict[str, Any]]:
    for link in chain.links:
        anchors = link.anchors
        for old, new, misfit in zip(anchors.earlier, anchors.later, anchors.misfits(), strict=True):
            old, new = (
                _moved(old, chain.constants[link.earlier]),
                _moved(new, chain.constants[link.later]),
            )
            yield {
                "calibration": chain.sources[link.later].name,
                "dimension": chain.scale,
                "item": old.item,
                "earlier_a": old.a,
                "a": new.a,
                "earlier_b": fmean(old.b),
                "b": fmean(new.b),
                "misfit": float(misfit),
            }


def _stacked(chain: Chain, table: str) -> pl.DataFrame | None:
    frames = [
        rows.with_columns(calibration=pl.lit(source.name), source=at)
        for at, source in enumerate(chain.sources)
        if (rows := source.rows(table, chain.scale)) is not None
    ]
    return pl.concat(frames, how="diagonal_relaxed") if frames else None


def _trend(chain: Chain, rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The population, and each group's change from one row to its next and from first to last."""
    source, persons = rows["source"].to_numpy(), rows["n"].to_numpy()
    own_mean, own_error, own_sd = rows.select("mean", "mean_se", "sd").to_numpy().T
    # The first of these holds the estimates, and the rest the replicates.
    slope, intercept = np.concatenate([chain.constants[None], chain.replicates])[
        :, source
    ].transpose(2, 0, 1)
    mean, sd = slope * own_mean + intercept, slope * own_sd
    sampling = np.fmax(slope[0] * own_error, sd[0] / np.sqrt(persons))
    shifts = chain.linking_error(mean[0], mean[1:])
    population = rows.select("calibration", "group", "dimension", "wave", "n").with_columns(
        *with_error("mean", mean[0], np.hypot(sampling, np.where(source > 0, shifts, 0.0))),
        numbers("mean_linking_error", shifts),
        numbers("sd", sd[0]),
        numbers("sd_linking_error", chain.linking_error(sd[0], sd[1:])),
    )

    pairs = []
    for own in rows.with_row_index().group_by("group", maintain_order=True).agg("index")["index"]:
        pairs += [(own[at], own[at + 1]) for at in range(len(own) - 1)]
        pairs += [(own[0], own[-1])] if len(own) > 2 else []
    before, after = (
        np.array([p for p in pairs if source[p[0]] != source[p[1]]], int).reshape(-1, 2).T
    )
    change = mean[:, after] - mean[:, before]
    linking = chain.linking_error(change[0], change[1:])
    error = np.sqrt(linking**2 + sampling[before] ** 2 + sampling[after] ** 2)
    growth = (
        rows[before]
        .select("group", "dimension", from_calibration="calibration", from_wave="wave")
        .hstack(
            [
                *rows[after].select(to_calibration="calibration", to_wave="wave"),
                *with_error("change", change[0], error),
                numbers("linking_error", linking),
                numbers("low", change[0] - ndtri(0.975) * error),
                numbers("high", change[0] + ndtri(0.975) * error),
            ]
        )
    )
    return {"population": population, "growth": growth}
