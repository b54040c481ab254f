"""The sampling covariance of a fit's free parameters, as far as it is known."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from ogive.arrays import Floats, Ints
from ogive.errors import InputError, listing
from ogive.inference.delta_method import MOST_FOR_WHOLE, SamplingCovariance
from ogive.inference.group_covariance import Covariance, carried
from ogive.results.population_tables import Linearised, PopulationTables

MOST_SAVED = 1000  # parameters in one block, which then takes 5 MB


@dataclass(frozen=True)
class SavedCovariance:
    blocks: tuple[int, ...]  # for each free parameter
    lower: str  # each block's lower triangle by rows, as little-endian doubles in Base64


@dataclass(frozen=True, eq=False)
class JointCovariance:
    """Known within blocks: for i ≥ j in one block, the entry is values[row[i] + column[j]]."""

    block: Ints
    row: Ints
    column: Ints
    values: Floats

    @classmethod
    def packed(cls, block: Ints, lower: Floats) -> Self:
        """From each block's lower triangle in turn."""
        order, rank, row = np.argsort(block, kind="stable"), *np.empty((2, len(block)), int)
        rank[order] = np.arange(len(block)) - np.searchsorted(block[order], block[order])
        row[order] = np.cumsum(rank[order] + 1) - rank[order] - 1
        return cls(block, row, rank, lower)

    @classmethod
    def opened(cls, saved: SavedCovariance, count: int) -> Self:
        """Raises ValueError unless it is that of `count` parameters."""
        lower = np.frombuffer(b64decode(saved.lower, validate=True), "<f8")
        found = cls.packed(np.unique(saved.blocks, return_inverse=True)[1], lower)
        if len(found.block) != count or len(lower) != (found.column + 1).sum():
            raise ValueError("the covariance does not match the parameters")
        return found

    def entries(self, one: Ints, other: Ints) -> Floats:
        """NaN where it is not known."""
        known = self.block[one] == self.block[other]
        at = self.row[np.maximum(one, other)] + self.column[np.minimum(one, other)]
        return np.where(known, self.values[at * known], np.nan)

    def within(self, block: Ints) -> Self:
        """What it has within these blocks, packed."""
        layout, order = self.packed(block, self.values), np.argsort(block, kind="stable")
        rank = layout.column[order]
        later = np.arange(len(order)).repeat(rank + 1)
        earlier = later - rank[later] + np.arange(len(later)) - layout.row[order[later]]
        return self.packed(block, self.entries(order[later], order[earlier]))

    @property
    def extent(self) -> str:
        blocks = len(np.unique(self.block))
        return "whole" if blocks < 2 else "blocks" if blocks < len(self.block) else "variances"

    @property
    def whole(self) -> Self:
        return self

    @property
    def bounded(self) -> Self:
        return self

    def saved(self) -> SavedCovariance:
        """It must be packed."""
        lower = b64encode(self.values.astype("<f8").tobytes()).decode()
        return SavedCovariance(tuple(self.block.tolist()), lower)


@dataclass(frozen=True, eq=False)
class LazyCovariance:
    """That of a fit just made, which is put in the order of the parameters on first use."""

    sampling: SamplingCovariance
    population: PopulationTables
    parameter_rows: Callable[[], pl.DataFrame]

    @cached_property
    def _free(self) -> pl.DataFrame:
        return self.parameter_rows().filter("free")

    @cached_property
    def whole(self) -> JointCovariance:
        """All that is known."""
        return self._arranged(self.sampling.whole)

    @cached_property
    def bounded(self) -> JointCovariance:
        """Packed, with no block above MOST_SAVED: whole, or else within each item and among the
        populations, or else within each group, or else the variances."""
        by_group = (self._free["kind"] != "item").sum() > MOST_SAVED
        found = self.whole if len(self._free) <= MOST_SAVED else self._arranged(None, by_group)
        block, group = found.block, self._free["group"].rank("dense").fill_null(0).to_numpy()
        for finer in (group.astype(int), np.arange(len(block))):
            is_large = np.bincount(block)[block] > MOST_SAVED
            block = np.where(is_large, block.max(initial=0) + 1 + finer, block)
        return found.within(np.unique(block, return_inverse=True)[1])

    def _arranged(
        self, whole: Callable[[], Floats] | None, by_group: bool = False
    ) -> JointCovariance:
        items, free = self.sampling.items, self._free
        names = [(at, name) for k in items for at in k.items.tolist() for name in k.names]
        first, quantities = len(names), self.population.parameters()
        covariance = _carried(
            whole() if whole else self.sampling.groups, first * bool(whole), quantities
        )
        place = np.arange(len(covariance))  # of each quantity among the groups' rows below
        if by_group:
            own = free.filter(pl.col("kind") != "item").group_by("group", maintain_order=True)
            runs = [each["position"].to_numpy() for _, each in own]
            place[np.concatenate(runs)] = np.arange(sum(map(len, runs)))
            matrices = [covariance[np.ix_(run, run)][None] for run in runs]
        else:
            matrices = [np.asarray(covariance)[None]]
        matrices = matrices if whole else [*(k.values for k in items), *matrices]
        # For each row of those matrices: its block, where it begins, and its place in the block.
        sizes = np.concatenate([np.full(len(m), m.shape[1]) for m in matrices])
        block = np.arange(len(sizes)).repeat(sizes)
        row, column = np.cumsum(sizes[block]) - sizes[block], np.arange(len(block))
        column -= (np.cumsum(sizes) - sizes)[block]

        row_of = {name: row for row, name in enumerate(names)}
        rows = [
            row_of[at, "b1" if name == "b" else name] if kind == "item" else first + place[at]
            for kind, name, at in free.select("kind", "name", "position").rows()
        ]
        values = np.concatenate(matrices, axis=None)
        return JointCovariance(block[rows], row[rows], column[rows], values)


def _carried(matrix: Covariance, first: int, quantities: list[Linearised]) -> Covariance:
    """The covariance with the groups' rows, from `first` on, turned into those quantities."""
    entries, count = [np.broadcast_arrays(1.0, np.arange(first), np.arange(first))], first
    for each in quantities:
        rows = np.arange(count, count := count + len(each.values))
        entries += [np.broadcast_arrays(slope, rows, first + at) for at, slope in each.terms]
    slopes, *places = map(np.concatenate, zip(*entries, strict=True))
    return carried(matrix, sparse.csr_array((slopes, tuple(places)), (count, len(matrix))))


def covariance_table(
    parameters: pl.DataFrame, joint: JointCovariance, names: str | Sequence[str] | None
) -> pl.DataFrame:
    """A square table over the free parameters, or over those that `names` name or own."""
    free = parameters.filter("free").with_row_index()
    if names is not None:
        wanted = [names] if isinstance(names, str) else list(names)
        if unknown := sorted(set(wanted) - {*free["parameter"], *free["owner"]}):
            raise InputError(
                f"No free parameter, or owner of one, is called {listing(unknown)}. "
                "fit.parameters lists them."
            )
        free = free.filter(pl.col("parameter").is_in(wanted) | pl.col("owner").is_in(wanted))
    if len(free) > MOST_FOR_WHOLE:
        raise InputError(
            f"A table of covariances takes at most {MOST_FOR_WHOLE:,} parameters, and there are "
            f"{len(free):,}. Name some, or their items, in fit.covariance_of([...])."
        )
    rows = free["index"].to_numpy().astype(int)
    blank = np.where(free["value_se"].is_null(), np.nan, 0.0)  # at a boundary
    return pl.DataFrame(
        pl.Series(name, joint.entries(rows, row) + blank + own, nan_to_null=True)
        for name, row, own in zip(free["parameter"], rows, blank, strict=True)
    )
