"""From covariates to the numeric terms of a regression, in a coding that a saved fit can repeat."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress, product

import numpy as np
import polars as pl

from ogive.arrays import Flags, Floats
from ogive.compute.statistics import mean_and_sd, row_count
from ogive.compute.threads import ALONE, Workers
from ogive.data.covariates.background import Background
from ogive.data.covariates.columns import holds_numbers, level_texts
from ogive.data.covariates.formula import (
    Formula,
    Operation,
    Steps,
    Variable,
    formula_columns,
)
from ogive.data.covariates.splines import knots_for, spline_column
from ogive.data.labels import is_number
from ogive.data.responses import Responses
from ogive.data.shards import anywhere, distinct
from ogive.errors import InputError, listing

MOST_TERMS = 500
_ARITHMETIC = {"+": np.add, "*": np.multiply, "**": np.power}
_FUNCTIONS = {"log": np.log, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs}


@dataclass(frozen=True)
class TermFactor:
    column: str
    steps: Steps = ()  # with centring and scaling written out as arithmetic
    level: str | None = None  # makes it 1 at that level and 0 at the others
    knots: tuple[float, ...] = ()  # of B-splines, which follow the steps
    spline: int = 0  # which of those it is, from 1

    def of(self, values: Floats, levels: Mapping[str, tuple[str, ...]]) -> Floats:
        """Its values, from the column's numbers or its positions among the levels."""
        if self.level is not None:
            return np.asarray(1.0 * (values == levels[self.column].index(self.level)))
        with np.errstate(all="ignore"):
            values = _apply(self.steps, values)
            return spline_column(self.knots, self.spline, values) if self.knots else values


@dataclass(frozen=True)
class Term:
    name: str
    factors: tuple[TermFactor, ...]
    source: tuple[str, ...] = ()  # the variables of its term, as the formula has them
    background: int = 0  # which of the Background's terms it is, from 1; it then has no factors


@dataclass(frozen=True)
class TermCoding:
    terms: tuple[Term, ...]
    columns: tuple[str, ...]
    levels: dict[str, tuple[str, ...]]  # of the categorical columns
    fixed: tuple[str, ...]  # the columns that keep one value per person
    time: str | None = None
    common: tuple[str, ...] = ()  # the terms that have one coefficient in all waves
    after_baseline: tuple[str, ...] = ()  # those that have no effect at the start
    # Under real time: the time at which the scale is set, and the least-squares slope on time of
    # each term's factors in time. A fit with a mean for each visit number has neither.
    start: float | None = None
    trends: tuple[float, ...] = ()
    blank: tuple[str, ...] = ()  # the formula's columns that some who answered lacked
    background: Background | None = None

    @property
    def changing(self) -> Flags:
        """(terms,) it can change within a person, other than with real time."""
        steady = {name.casefold() for name in (*self.fixed, self.time) if name}
        columns = ({factor.column.casefold() for factor in term.factors} for term in self.terms)
        return np.array([not own <= steady for own in columns], bool)

    @property
    def quantities(self) -> set[str]:
        """The columns whose numbers count as amounts, and not as categories."""
        factors = (factor for term in self.terms for factor in term.factors)
        background = self.background.columns if self.background else ()
        return {
            *(factor.column for factor in factors if factor.level is None),
            *(column.name for column in background if column.is_quantity),
        }

    @property
    def static_count(self) -> int:
        """How many variables predict a gap under real time."""
        return 2 + len(self.terms) + int(self.changing.sum())


def learn_coding(
    formula: Formula, time: str | None, responses: Responses, workers: Workers = ALONE
) -> TermCoding:
    frame, columns = responses.covariates, formula_columns(formula, time)
    for name in columns:
        if not anywhere(workers, frame[name].count()):
            raise InputError(f"The covariate {name} is blank for everybody. Leave it out.")
    for name in (each.column for term in formula for each in term if not each.categorical):
        if name in responses.covariate_doubts:
            raise InputError(responses.covariate_doubts[name])
    terms, levels = formula_terms(formula, frame, workers)
    fixed = tuple(name for name in columns if _is_fixed(frame[name], responses, workers))
    return TermCoding(terms, tuple(columns), levels, fixed, time)


def formula_terms(
    formula: Formula, frame: pl.DataFrame, workers: Workers = ALONE
) -> tuple[tuple[Term, ...], dict[str, tuple[str, ...]]]:
    """With the levels of the categorical columns."""
    levels = {
        variable.column: _levels(frame[variable.column], workers)
        for term in formula
        for variable in term
        if _is_categorical(variable, frame[variable.column], workers)
    }
    present = {frozenset(), *map(frozenset, formula)}
    terms: list[Term] = []
    for term in formula:
        # As in R: a factor drops its reference level where the model has the term without it.
        choices = [
            _indicators(each, levels[each.column], frozenset(term) - {each} in present)
            if _is_categorical(each, frame[each.column], workers)
            else _quantities(each, frame[each.column], workers)
            for each in term
        ]
        if len(terms) + math.prod(map(len, choices)) > MOST_TERMS:
            raise InputError(
                f"With {':'.join(each.label for each in term)} the regression has more than "
                f"{MOST_TERMS} terms. Merge levels; for schools or classes, --cluster may serve."
            )
        for chosen in product(*choices):
            names, factors = zip(*chosen, strict=True)
            terms.append(Term(":".join(names), factors, tuple(each.label for each in term)))
    return tuple(terms), levels


def term_values(coding: TermCoding, responses: Responses) -> Floats:
    """(persons, waves, terms), and then the times, if any. NaN where a covariate is unknown."""
    every = [
        *coding.terms,
        *([Term(coding.time, (TermFactor(coding.time),))] if coding.time else []),
    ]
    answering = answered_visits(responses)
    laid_out: dict[tuple[str, bool], Floats] = {}
    values = np.ones((*answering.shape, len(every)))
    if coding.background and (places := [at for at, own in enumerate(every) if own.background]):
        values[..., places] = coding.background.values(responses)[:, None]
    for position, term in enumerate(every):
        known = np.ones(answering.shape, bool)
        for factor in term.factors:
            key = factor.column, factor.level is not None
            if key not in laid_out:
                laid_out[key] = _lay_out(coding, *key, responses, answering)
            own = laid_out[key]
            known &= ~np.isnan(own)
            with np.errstate(all="ignore"):
                values[..., position] *= factor.of(own, coding.levels)
        if (wild := known & ~(np.abs(values[..., position]) < 1e100)).any():
            raise InputError(
                f"{term.name} is not a finite number for {_who(wild, responses)}. "
                "Correct the covariate, or change the term."
            )
        values[~known, position] = np.nan
    return values


def answered_visits(responses: Responses) -> Flags:
    """(persons, waves)"""
    answered = np.zeros((len(responses.persons), len(responses.waves)), bool)
    answered[responses.record_person, responses.record_wave] = np.diff(responses.start) > 0
    return answered


def _is_categorical(variable: Variable, column: pl.Series, workers: Workers) -> bool:
    if variable.categorical or variable.steps or variable.spline or holds_numbers(column):
        return variable.categorical
    if column.dtype.is_temporal():
        return False
    # Numbers with a stray word among them are a fault in the data, not a level for each number.
    if column.dtype != pl.String:
        return True
    return not anywhere(workers, any(map(is_number, column.drop_nulls().unique())))


def _levels(column: pl.Series, workers: Workers) -> tuple[str, ...]:
    levels = distinct(workers, column.drop_nulls()).sort()
    if len(levels) < 2:
        raise InputError(f"The covariate {column.name} is the same for everybody. Leave it out.")
    return tuple(level_texts(levels))


def _indicators(
    variable: Variable, levels: tuple[str, ...], contrasts: bool
) -> list[tuple[str, TermFactor]]:
    reference = levels[0] if variable.reference is None else variable.reference
    if reference not in levels:
        raise InputError(
            f"{variable.column} has no level {reference}. Choose among {listing(levels)}."
        )
    return [
        (f"{variable.label}[{'T.' * contrasts}{level}]", TermFactor(variable.column, level=level))
        for level in levels
        if level != reference or not contrasts
    ]


def _quantities(
    variable: Variable, column: pl.Series, workers: Workers
) -> list[tuple[str, TermFactor]]:
    plain = TermFactor(variable.column, _settled(variable, column, workers))
    if not variable.spline:
        return [(variable.label, plain)]
    values = plain.of(numbers_in(column.drop_nulls()), {})
    knots = knots_for(variable.label, values, variable.spline, workers)
    return [
        (f"{variable.label}[{number}]", replace(plain, knots=knots, spline=number))
        for number in range(1, variable.spline + 1)
    ]


def numbers_in(column: pl.Series) -> Floats:
    if column.dtype.is_temporal() or column.dtype.is_nested():
        raise InputError(f"The covariate {column.name} must hold numbers, such as ages in days.")
    text = column if holds_numbers(column) else column.cast(pl.String)
    numbers = text.cast(pl.Float64, strict=False)
    if len(words := text.filter(numbers.is_null()).drop_nulls()):
        raise InputError(
            f"The covariate {column.name} holds {words[0]!r} where a number is needed. "
            f"Correct it or, if these are categories, write C({column.name})."
        )
    return np.asarray(numbers.to_numpy())


def _settled(variable: Variable, column: pl.Series, workers: Workers) -> Steps:
    values = numbers_in(column.drop_nulls())
    steps: list[tuple[Operation, float]] = []
    for operation, number in variable.steps:
        if operation not in ("center", "scale"):
            steps.append((operation, number))
            continue
        with np.errstate(all="ignore"):
            so_far = _apply(tuple(steps), values)
            so_far = so_far[np.isfinite(so_far)]  # the rest are refused later, by name
            count, (mean, sd) = row_count(workers, so_far), mean_and_sd(workers, so_far)
            steps.append(("+", -float(mean) if count else 0.0))
            if operation == "scale" and count > 1:
                steps.append(("*", 1 / (float(sd) * math.sqrt(count / (count - 1)) or 1)))
    return tuple(steps)


def _apply(steps: Steps, values: Floats) -> Floats:
    for operation, number in steps:
        if operation in _ARITHMETIC:
            values = _ARITHMETIC[operation](values, number)
        else:
            values = _FUNCTIONS[operation](values)
    return values


def _is_fixed(column: pl.Series, responses: Responses, workers: Workers) -> bool:
    """Say whether it never changes within a person, in data where it could have."""
    if len(responses.waves) > 1:
        frame = pl.DataFrame({"person": responses.record_person, "value": column}).drop_nulls()
        persons = row_count(workers, frame["person"].unique())
        if persons < row_count(workers, frame):
            return row_count(workers, frame.unique()) == persons
    # With one value each, it was either asked once for all waves, or everybody came once.
    return responses.person_count < row_count(workers, column)


def _lay_out(
    coding: TermCoding, name: str, as_level: bool, responses: Responses, answering: Flags
) -> Floats:
    """One covariate as (persons, waves) numbers, or positions among its levels."""
    column = responses.covariates[name]
    if as_level:
        texts, levels = level_texts(column), coding.levels[name]
        if unknown := sorted(set(texts.drop_nulls().unique()) - set(levels)):
            raise InputError(
                f"The fit has no level {listing(unknown)} of {name}; it has {listing(levels)}. "
                "Code it as it was for the fit."
            )
        column = texts.cast(pl.Enum(levels)).to_physical()
    values = np.full(answering.shape, np.nan)
    values[responses.record_person, responses.record_wave] = numbers_in(column)
    if name in coding.fixed:
        own = np.fmax.reduce(values, axis=1, keepdims=True)
        if (changed := values < own).any():
            raise InputError(
                f"{name} changes over waves for {_who(changed, responses)}, and in the fit it had "
                "one value per person. Give it one value per person."
            )
        values[:] = own
    if coding.time and (blank := answering & np.isnan(values)).any():
        problem = (
            f"The covariate {name} is blank for {_who(blank, responses)}, counting any code that "
            "--missing gives it."
        )
        if name.casefold() == coding.time.casefold():
            raise InputError(f"{problem} A visit needs its time: fill it in, or delete the row.")
        changing = compress(coding.terms, coding.changing)
        if any(factor.column == name for term in changing for factor in term.factors):
            raise InputError(
                f"{problem} Under --time, a term that changes between visits can have no gaps. "
                "Delete those visits, or fit by waves with --structure growth and no --time."
            )
    return values


def _who(cells: Flags, responses: Responses) -> str:
    """Name the first of the marked (persons, waves), and count the rest."""
    person, wave = np.argwhere(cells)[0].tolist()
    label, others = responses.waves[wave], int(cells.any(axis=1).sum()) - 1
    first = f"person {responses.persons[person]}" + f" in wave {label}" * (label is not None)
    return first + f" and {others:,} more" * (others > 0)
