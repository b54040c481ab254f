"""What a chain of links says, on the first calibration's scale."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtri

from ogive.linking.chain import LinkChain
from ogive.linking.item_curves import moved
from ogive.results.columns import numbers, with_error

_LABELS = ("person", "group", "wave", "from_wave", "to_wave")


def chain_tables(chain: LinkChain) -> dict[str, pl.DataFrame]:
    tables = {"constants": _constants(chain)}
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


def _constants(chain: LinkChain) -> pl.DataFrame:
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


def _anchors(chain: LinkChain) -> Iterator[dict[str, Any]]:
    for link in chain.links:
        shared = link.shared
        misfits, flags = shared.misfits(link.line).tolist(), link.flagged.tolist()
        for old, new, misfit, flagged in zip(
            shared.earlier, shared.later, misfits, flags, strict=True
        ):
            old, new = (
                moved(old, chain.constants[link.earlier]),
                moved(new, chain.constants[link.later]),
            )
            yield {
                "calibration": chain.sources[link.later].name,
                "dimension": chain.scale,
                "item": old.item,
                "earlier_a": old.a,
                "a": new.a,
                "earlier_b": fmean(old.b),
                "b": fmean(new.b),
                "misfit": misfit,
                "flagged": flagged,
                "used": old.item in link.without,
            }


def _stacked(chain: LinkChain, table: str) -> pl.DataFrame | None:
    frames = [
        rows.with_columns(calibration=pl.lit(source.name), source=at)
        for at, source in enumerate(chain.sources)
        if (rows := source.rows(table, chain.scale)) is not None
    ]
    return stack(frames) if frames else None


def stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """One table. Labels of unlike kinds become text, as Polars would turn a date into a number."""
    for name in (name for name in _LABELS if name in frames[0].columns):
        kinds = {frame[name].dtype for frame in frames if frame[name].count()}
        if len(kinds) > 1 and not all(kind.is_numeric() for kind in kinds):
            frames = [frame.cast({name: pl.String}) for frame in frames]
        elif kinds:
            frames = [f if f[name].count() else f.cast({name: next(iter(kinds))}) for f in frames]
    return pl.concat(frames, how="diagonal_relaxed")


def _trend(chain: LinkChain, rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The population, and each group's change from one row to its next and from first to last."""
    source, persons = rows["source"].to_numpy(), rows["n"].to_numpy()
    own_mean, own_error, own_sd = rows.select("mean", "mean_se", "sd").to_numpy().T
    # The first of these holds the estimates, and the rest the replicates.
    slope, intercept = np.concatenate([chain.constants[None], chain.replicates])[
        :, source
    ].transpose(2, 0, 1)
    mean, sd = slope * own_mean + intercept, slope * own_sd
    origin = np.array([own.origin_error(chain.scale) for own in chain.sources])[source]
    # About the mean of all groups, a group's error is apart from the origin's.
    pooled = [s.fit and s.fit.facts.options.get("reference_group") == "all" for s in chain.sources]
    origin = np.hypot(origin, np.where(np.array(pooled, bool)[source], np.nan_to_num(own_error), 0))
    sampling = np.fmax(slope[0] * np.fmax(own_error, origin), sd[0] / np.sqrt(persons))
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
