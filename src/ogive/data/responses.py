"""The one form that every input takes before it is fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive.arrays import Floats
from ogive.data.tables.frame_rows import FrameRows
from ogive.data.tables.ratings import Ratings
from ogive.data.tables.schools import Schools
from ogive.findings import Finding

REPEAT_SD = "repeat_sd"  # the name of the SD of an item's person-by-item effect
NOMINAL = "nominal"  # the model whose categories are options, and no scores
LEAST_FACTOR = 1e-6  # stands in for a wave's weight of 0, so that its answers are still scored


@dataclass(frozen=True)
class Release:
    """The item that this one is a copy of, and where the copy applies.

    None is any wave or group for which no other copy is named.
    """

    item: str
    wave: str | None = None
    group: str | None = None
    # For each of a, b and c, a label. Copies with one label share the parameters of that kind.
    shares: Mapping[str, str] = field(default_factory=dict, compare=False)
    named: tuple[str, ...] = field(default=(), compare=False)  # the kinds that --free spelled out
    # The item table's values that --free estimates anew.
    unfixed: Mapping[str, float] = field(default_factory=dict, compare=False)

    @property
    def by(self) -> str:
        """As in an item table's `released_by`: wave, group, wave+group or nothing."""
        return "+".join(["wave"] * bool(self.wave) + ["group"] * bool(self.group))


@dataclass(frozen=True)
class Replicates:
    """A sampling design, given as other sets of weights."""

    # Sparse (persons, replicates): replicate weight / weight − 1, times the root of the factor by
    # which the method multiplies its sum of squares.
    changes: Any
    name: str
    degrees_of_freedom: int
    multiplier: float  # that factor


@dataclass(frozen=True)
class Choices:
    """The options behind keyed and nominal answers."""

    options: Mapping[str, tuple[str, ...]]  # of each such item, by its name in the data
    chosen: NDArray[np.uint8]  # (answers,) positions in those


@dataclass(frozen=True)
class Item:
    """What is known of an item before fitting."""

    name: str
    # The user's labels, lowest score first; ("0", "1") once keyed. Fewer than two: nothing to fit.
    categories: tuple[str, ...]
    dimensions: tuple[int, ...] = (0,)  # positions in Responses.dimensions
    model: str | None = None  # from the item table; None leaves it to --model
    fixed: Mapping[str, float] = field(default_factory=dict)  # any of a, b, c, b1, b2, ...
    key: tuple[str, ...] = ()  # the raw options that count as right
    missing: tuple[str, ...] = ()  # the raw codes that mean no answer
    note: str = ""
    release: Release | None = None  # set by --free
    # All the answers on offer, lowest score first. Empty: the categories. None: nobody said.
    answer_scale: tuple[str, ...] | None = None
    # By parameter, a label. All parameters with one label have one value.
    ties: Mapping[str, str] = field(default_factory=dict)
    # What was fixed before the fit, whose estimates then join `fixed`. None: not recorded.
    given: Mapping[str, float] | None = field(default_factory=dict)
    cluster: str | None = None  # such as a task or a passage, on which a person may be uneven
    # Under --factors, a loading for each. A refit gives its factors the order and the directions of
    # these, and a target rotation aims at the zeros.
    pattern: tuple[float, ...] = ()

    @property
    def is_placed(self) -> bool:
        """Whether a threshold is fixed."""
        return bool(self.fixed) and any(name[0] == "b" for name in self.fixed)

    @property
    def is_nominal(self) -> bool:
        """Whether its categories are options, whose numbers mean nothing in a sum."""
        return self.model == NOMINAL and len(self.categories) > 2

    def is_right(self, options: Sequence[str]) -> list[bool]:
        key = {label.casefold() for label in self.key}
        return [option.casefold() in key for option in options]

    @property
    def loading_names(self) -> tuple[str, ...]:
        """For each of its dimensions: a, a2, a3 ..."""
        return ("a", *(f"a{term + 1}" for term in range(1, len(self.dimensions))))

    @property
    def source(self) -> str:
        """Its name in the data."""
        return self.release.item if self.release else self.name


@dataclass(frozen=True, eq=False)
class ItemFeatures:
    """The terms of --item-regress, for the items of the data and any others of the item table."""

    coding: Any  # a TermCoding
    items: tuple[str, ...]
    scales: tuple[str | None, ...]  # the first of each
    values: Floats  # (items, terms) NaN where it is not known, for an item without answers

    def of(self, items: Sequence[Item]) -> Floats:
        row = {name: at for at, name in enumerate(self.items)}
        return self.values[[row[item.source] for item in items]]


@dataclass(frozen=True)
class Responses:
    """Scored answers, stored sparsely.

    A record is one person in one wave. Record r's answers lie at start[r]:start[r + 1] in `item`
    and `category`, in any order, each item at most once. A record may be empty.

    Labels keep the user's values and types. A role that the data lack has one null label.

    On a shard of a cluster, the persons, records and answers are the shard's own. The items,
    dimensions, waves, groups, counts, the weights' scale and the clusters' numbers are everyone's.
    """

    items: tuple[Item, ...]
    dimensions: tuple[str | None, ...]
    waves: pl.Series  # in time order
    groups: pl.Series  # in natural order
    persons: pl.Series  # in order of first appearance

    group: NDArray[np.int32]  # (persons,)
    weight: Floats | None  # (persons,) positive, with mean 1; the first, if it changes by wave
    cluster: NDArray[np.int32] | None  # (persons,) numbered from 0

    record_person: NDArray[np.int32]  # (records,)
    record_wave: NDArray[np.int32]  # (records,)
    start: NDArray[np.int64]  # (records + 1,)
    item: NDArray[np.int32]  # (answers,)
    category: NDArray[np.uint8]  # (answers,) positions in Item.categories

    person_count: int  # over all shards, like the next two
    answer_count: int
    cluster_count: int  # 0 without clusters

    covariates: pl.DataFrame = field(default_factory=pl.DataFrame)  # a row per record
    frame_rows: FrameRows | None = None  # each record's first, if pandas came in
    # Why a covariate cannot be taken as a quantity, for those that seem to hold codes.
    covariate_doubts: Mapping[str, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    replicates: Replicates | None = None
    schools: Schools | None = None
    ratings: Ratings | None = None  # with them, a record has an item once for each rating
    stratum: NDArray[np.int32] | None = None  # (persons,) numbered from 0, like the clusters
    stratum_count: int = 0
    wave_factor: Floats | None = None  # (records,) its weight over its person's, if any differ
    design_columns: pl.DataFrame = field(default_factory=pl.DataFrame)  # as given; a row per record
    inferred_items: frozenset[str] = frozenset()  # whose categories are the numbers that occur
    reversed_items: frozenset[str] = frozenset()
    features: ItemFeatures | None = None
    usage: tuple[Finding, ...] = ()  # on the columns that were not used, and on the weights
    choices: Choices | None = None

    def ratings_as_persons(self) -> "Responses":
        """Each rating as a person in one wave, in the cluster of whoever was rated."""
        assert self.ratings is not None
        record = self.ratings.record
        rated, own = self.record_person[record], np.arange(len(record), dtype=np.int32)
        present, cluster = np.unique(rated, return_inverse=True)
        return Responses(
            self.items, self.dimensions, self.waves, self.groups, pl.Series("person", own),
            self.group[rated], None, cluster.astype(np.int32), own, self.record_wave[record],
            self.ratings.start, self.item, self.category, len(own), self.answer_count,
            len(present), inferred_items=self.inferred_items, reversed_items=self.reversed_items,
        )  # fmt: skip

    @property
    def weight_or_ones(self) -> Floats:
        return np.ones(len(self.persons)) if self.weight is None else self.weight
