"""The columns of --condition as numbers, in a coding that a saved fit can repeat.

A column gives an indicator for each of its categories but the first, one for its blanks and, if it
has many different numbers, their value. Too many of those give way to their principal components.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ogive.arrays import Floats
from ogive.compute.statistics import row_count
from ogive.compute.threads import Workers
from ogive.data.covariates.columns import holds_numbers, level_texts
from ogive.data.responses import Responses
from ogive.data.shards import anywhere, distinct
from ogive.data.tables.persons import earliest
from ogive.errors import InputError, listing

_MOST_CODES = 10  # different numbers that are taken as categories
_MOST_LEVELS, _MOST_INDICATORS = 500, 5000
_CHUNK = 1 << 22  # values
_NEGLIGIBLE = 1e-8  # a component's variance, where an indicator has 1


@dataclass(frozen=True)
class BackgroundColumn:
    name: str
    is_quantity: bool
    levels: tuple[str, ...]  # of a quantity, the words among its numbers
    has_blanks: bool

    @property
    def indicators(self) -> list[str]:
        levels = self.levels if self.is_quantity else self.levels[1:]
        marks = [
            *levels,
            *["(blank)"] * (self.has_blanks and bool(self.is_quantity or self.levels)),
        ]
        return [*[self.name] * self.is_quantity, *(f"{self.name}[{mark}]" for mark in marks)]

    def coded(self, column: pl.Series) -> Floats:
        """(n, indicators). NaN stands for the mean of those who have a value."""
        if not (count := len(self.indicators)):
            return np.zeros((len(column), 0))
        values, blank = np.zeros((len(column), count)), column.is_null().to_numpy()
        if self.is_quantity:
            numbers = _numbers(column)
            values[:, 0], column = numbers.to_numpy(), column.filter(numbers.is_null())
        rows = np.flatnonzero(np.isnan(values[:, 0]) if self.is_quantity else np.ones(len(values)))
        texts = level_texts(column)
        level = texts.cast(pl.Enum(self.levels), strict=False).to_physical()
        if len(new := texts.filter(level.is_null()).drop_nulls().unique().sort()):
            raise InputError(
                f"The fit has no level {listing(new)} of {self.name}. Code it as it was for the "
                f"fit, or take it as blank with --missing '{self.name}={new[0]}'."
            )
        place = level.cast(pl.Int64).fill_null(-2).to_numpy() + (1 if self.is_quantity else -1)
        values[rows[place >= 0], place[place >= 0]] = 1.0
        if self.has_blanks:
            values[blank, -1] = 1.0
        else:
            values[blank] = np.nan
        return values


@dataclass(frozen=True)
class Background:
    columns: tuple[BackgroundColumn, ...]
    mean: tuple[float, ...]  # (indicators,)
    # (components, indicators) from the centred indicators. Without any, those are the terms.
    components: tuple[tuple[float, ...], ...] = ()

    @property
    def names(self) -> list[str]:
        """Of its terms."""
        components = [f"component[{number}]" for number in range(1, len(self.components) + 1)]
        return components or [name for column in self.columns for name in column.indicators]

    @property
    def size(self) -> int:
        return len(self.components or self.mean)

    @property
    def is_coherent(self) -> bool:
        count = sum(len(column.indicators) for column in self.columns)
        rows = (self.mean, *self.components)
        return all(len(row) == count and np.isfinite(row).all() for row in rows) and all(
            len(set(column.levels)) == len(column.levels) for column in self.columns
        )

    def values(self, responses: Responses) -> Floats:
        """(persons, terms)"""
        mean, weights, parts = np.array(self.mean), np.array(self.components).T, []
        for _, coded in _chunks(self.columns, responses):
            filled = np.where(np.isnan(coded), mean, coded)
            parts.append((filled - mean) @ weights if self.components else filled)
        return np.concatenate(parts)


def learn_background(names: Sequence[str], responses: Responses, workers: Workers) -> Background:
    """With a term for each indicator."""
    columns = tuple(_learn(own, responses, workers) for own in of_persons(names, responses))
    if (count := sum(len(column.indicators) for column in columns)) > _MOST_INDICATORS:
        widest = max(columns, key=lambda column: len(column.indicators)).name
        raise InputError(
            f"--condition gives {count:,} indicators; the limit is {_MOST_INDICATORS:,}. Name "
            f"fewer columns, or leave out those with many levels, as with --ignore {widest}."
        )
    sums, weight = np.zeros((2, count)), responses.weight_or_ones
    for rows, coded in _chunks(columns, responses):
        sums += weight[rows] @ np.nan_to_num(coded), weight[rows] @ ~np.isnan(coded)
    total, known = workers.pooled(sums)
    return Background(columns, tuple((total / known.clip(1e-300)).tolist()))


def reduced(
    whole: Background, most: int, responses: Responses, workers: Workers
) -> tuple[Background, float]:
    """The first principal components of the weighted correlations, each with variance 1, and their
    share of the variance."""
    mean, weight = np.array(whole.mean), responses.weight_or_ones
    products = np.zeros((len(mean),) * 2)
    for rows, coded in _chunks(whole.columns, responses):
        rooted = np.nan_to_num(coded - mean) * np.sqrt(weight[rows])[:, None]
        products += rooted.T @ rooted
    products, total = workers.pooled((products, weight.sum()))
    sd = np.sqrt(products.diagonal() / total)
    scale = np.divide(1, sd, out=np.zeros(len(sd)), where=sd > 1e-12 * np.abs(mean))
    variances, vectors = np.linalg.eigh(products / total * np.outer(scale, scale))
    kept = np.flatnonzero(variances > _NEGLIGIBLE)[::-1][:most]
    weights = vectors.T[kept]
    weights *= np.sign(weights[np.arange(len(kept)), np.abs(weights).round(8).argmax(axis=1), None])
    weights *= scale / np.sqrt(variances[kept, None])
    share = float(variances[kept].sum() / variances.sum())
    return replace(whole, components=tuple(map(tuple, weights.tolist()))), share


def of_persons(names: Sequence[str], responses: Responses) -> Iterator[pl.Series]:
    """Each person's first value that is not blank."""
    person, wave = responses.record_person, responses.record_wave
    in_order = np.array_equal(person, np.arange(len(responses.persons)))
    for name in names:
        column = responses.covariates[name]
        column = column.to_physical() if column.dtype.is_temporal() else column
        yield (
            column
            if in_order
            else column.gather(earliest(person, wave, column.is_null().to_numpy()))
        )


def _chunks(
    columns: Sequence[BackgroundColumn], responses: Responses
) -> Iterator[tuple[slice, Floats]]:
    values = list(of_persons([column.name for column in columns], responses))
    size = _CHUNK // max(sum(len(column.indicators) for column in columns), 1)
    for first in range(0, max(len(responses.persons), 1), size):
        rows = slice(first, first + size)
        yield rows, np.hstack([k.coded(own[rows]) for k, own in zip(columns, values, strict=True)])


def _numbers(column: pl.Series) -> pl.Series:
    """Null for a word."""
    numbers = (column if holds_numbers(column) else column.cast(pl.String)).cast(
        float, strict=False
    )
    if (wild := numbers.filter(~(numbers.abs() < 1e100))).len():
        raise InputError(
            f"{column.name}, in --condition, holds {wild[0]}. Correct it, or take it as blank with "
            f"--missing '{column.name}={wild[0]}'."
        )
    return numbers


def _learn(column: pl.Series, responses: Responses, workers: Workers) -> BackgroundColumn:
    name, known = column.name, column.drop_nulls()
    numbers = _numbers(known)
    codes = distinct(workers, numbers.drop_nulls().unique().head(_MOST_CODES + 1))
    if is_quantity := len(codes) > _MOST_CODES:
        if name in responses.covariate_doubts:
            raise InputError(responses.covariate_doubts[name])
        known = known.filter(numbers.is_null())
    levels = distinct(workers, known.unique().head(_MOST_LEVELS + 1)).sort()
    if len(levels) > min(_MOST_LEVELS, max(row_count(workers, column) // 2, _MOST_CODES)):
        raise InputError(
            f"{name}, in --condition, has too many different words to be categories, such as "
            f"{listing(levels[:3])}. Merge them, or leave it out with --ignore {name}."
        )
    has_blanks = anywhere(workers, column.has_nulls())
    return BackgroundColumn(name, is_quantity, tuple(level_texts(levels)), has_blanks)
