"""What plausible values were conditioned on, and so which analyses of them are unbiased.

A draw keeps θ's relation to any linear function of the terms of its prior. Its relation to
anything else is biased towards zero (Mislevy 1991).
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from ogive.arrays import Flags, Floats, Ints
from ogive.data.covariates.formula import Formula, Variable, formula_columns, parse_formula
from ogive.data.covariates.terms import Term, learn_coding, term_values
from ogive.data.design_columns import named_columns
from ogive.data.labels import split_option
from ogive.errors import InputError, listing
from ogive.results.columns import plain
from ogive.scoring.draw_rows import DrawRows, first_values

_SPANNED = 1e-10  # the share of a column's variance that the terms may leave


def conditioning_terms(rows: DrawRows) -> Floats:
    """(rows, terms) the columns on which each prior mean was regressed, within its group, scale and
    wave, or over all visits under real time. NaN where one is unknown."""
    if (regressors := rows.design.regressors) is None:
        return np.zeros((len(rows.person), 0))
    terms, design = regressors.coding.terms, rows.design
    values = term_values(regressors.coding, rows.responses)[rows.person, rows.wave, : len(terms)]
    if regressors.coding.background:  # a small wave or group has only its first terms
        kept = np.ones((len(design.axis_group), len(terms)), bool)
        for group, axes in enumerate(design.group_axes):
            if own := design.covariates(group):
                kept[axes] = own.kept
            elif visits := design.visits(group):
                kept[axes] = visits.kept[visits.scale, 1:]
        values[~kept[rows.axis] & np.array([term.background > 0 for term in terms])] = 0.0
    return values


class Conditioning:
    def __init__(self, rows: DrawRows, options: Mapping[str, Any], grouped: bool) -> None:
        """`options` are the fit's, which is `grouped` if it has several populations."""
        self._rows, responses = rows, rows.responses
        self._cluster = split_option(options.get("cluster"))
        # Schools may be analysed only where the population model had an effect for each.
        self._nested = named_columns(
            responses.design_columns.columns, "nested", options.get("nested")
        )
        self._group = [",".join(split_option(options["group"])) or "form"] * grouped
        group = plain(responses.groups).gather(responses.group[responses.record_person])
        self._by_record = [
            *(responses.covariates if rows.design.regressors else ()),
            *(group.alias(name) for name in self._group),
            *(
                first_values(responses, responses.design_columns[name], responses.record_person)
                for name in self._nested
            ),
        ]

    @cached_property
    def columns(self) -> pl.DataFrame:
        """By row of draws. A covariate that changes is blank in a missed wave."""
        rows, regressors = self._rows, self._rows.design.regressors
        fixed = {*self._group, *self._nested, *(regressors.coding.fixed if regressors else ())}
        return pl.DataFrame(
            {
                c.name: rows.of_persons(c) if c.name in fixed else rows.of_waves(c)
                for c in self._by_record
            }
        )

    @property
    def covariates(self) -> list[pl.Series]:
        """The columns that a table of draws lacks: it has its group."""
        has = {"person", "wave", *{"group"}.intersection(self._group)}
        return [own for own in self.columns if own.name not in has]

    @cached_property
    def _terms(self) -> Floats:
        return conditioning_terms(self._rows)

    @cached_property
    def _common(self) -> dict[int, str]:
        """The terms whose one coefficient serves several waves, and so does not span any one."""
        rows, regressors = self._rows, self._rows.design.regressors
        if not regressors or rows.real_time or len(rows.responses.waves) == 1:
            return {}
        names = enumerate(term.name for term in regressors.coding.terms)
        return {at: name for at, name in names if name in regressors.coding.common}

    def names(self, asked: str | Sequence[str]) -> list[str]:
        """The columns asked for, each of which the population model must have held."""
        names = [asked] if isinstance(asked, str) and asked in self.columns else split_option(asked)
        spelled = {name.casefold(): name for name in self.columns.columns}
        names = [n if n in self.columns else spelled.get(n.casefold(), n) for n in names]
        if not (foreign := [name for name in names if name not in self.columns]):
            return names
        cure = f"Add {' + '.join(foreign)} to --regress (or for units such as schools, to --nested)"
        if units := [name for name in foreign if name in (*self._cluster, "cluster")]:
            cure = f"Add --nested {','.join(self._cluster or units)}"
        raise InputError(
            f"The draws were not conditioned on {listing(foreign)}, so their relation to it is "
            f"biased towards zero. They were conditioned on "
            f"{listing(self.columns.columns) or 'no covariate'}. {cure}, fit again and draw again."
        )

    def refuse_unspanned_cells(self, names: list[str]) -> None:
        """A mean for each combination of these columns' values."""
        names = [name for name in names if name not in self._group]
        if set(names) <= set(self._nested):
            return
        cell, known = self._cells(names)
        for at in self._by_axis(known):
            cells, own = np.unique(cell[at], return_inverse=True)
            too_many = len(cells) > 1 + self._terms.shape[1]
            if too_many or self._is_beyond(at, np.eye(len(cells))[own]).any():
                wanted = [f"C({name})" for name in names if name not in self._nested]
                raise _refusal(f"each level of {' by '.join(names)}", " * ".join(wanted))

    def regressors(self, text: str, by: list[str]) -> tuple[list[str], Floats]:
        """The names and values (rows, terms) of a formula's terms, which must be spanned."""
        formula, rows = parse_formula(text), self._rows
        written, held = formula_columns(formula, None), {c.name: c for c in self._by_record}
        covariates = pl.DataFrame({name: held[self.names([name])[0]] for name in written})
        responses = replace(rows.responses, covariates=covariates)
        coding = learn_coding(formula, None, responses)
        values = term_values(coding, responses)[rows.person, rows.wave]
        self._refuse_unspanned_terms(values, coding.terms, formula, by)
        return [term.name for term in coding.terms], values

    def _refuse_unspanned_terms(
        self, values: Floats, terms: Sequence[Term], formula: Formula, by: list[str]
    ) -> None:
        """A regression in each cell of `by` needs each term's product with that cell."""
        by = [name for name in by if name not in self._group]
        cell, known = self._cells(by)
        beyond = np.zeros(len(terms), bool)
        for at in self._by_axis(known & ~np.isnan(values).any(axis=1)):
            for own in np.unique(cell[at]):
                beyond |= self._is_beyond(at, values[at] * (cell[at, None] == own))
        modelled = {*self._nested, *self._group}
        lacking = [
            term.name
            for term in compress(terms, beyond)
            if not modelled.issuperset([*by, *(factor.column for factor in term.factors)])
        ]
        written = [
            ":".join(
                [
                    *(f"C({name})" for name in by),
                    *(v.label for v in own if v.column not in self._group),
                ]
            )
            for own in formula
            if any(_is_from(name, own) for name in lacking)
        ]
        if lacking:
            raise _refusal(listing(lacking), " + ".join(dict.fromkeys(written)))

    def _cells(self, names: list[str]) -> tuple[Ints, Flags]:
        """A number for each combination of these columns' values, and the rows that have one."""
        if not names:
            return np.zeros(len(self._rows.axis), int), np.ones(len(self._rows.axis), bool)
        cell, known = self.columns.select(
            cell=pl.struct(names).rank("dense"),
            known=pl.all_horizontal(pl.col(names).is_not_null()),
        )
        return cell.to_numpy(), known.to_numpy()

    def _by_axis(self, known: Flags) -> list[Ints]:
        """The rows of each axis in which both the analysis's columns and the terms are known."""
        at = np.flatnonzero(known & ~np.isnan(self._terms).any(axis=1))
        design, axis = self._rows.design, self._rows.axis
        if self._rows.real_time:  # a scale's visits are one regression
            axis = (design.axis_group * len(design.responses.dimensions) + design.axis_dimension)[
                axis
            ]
        at = at[np.argsort(axis[at], kind="stable")]
        return [own for own in np.split(at, np.flatnonzero(np.diff(axis[at])) + 1) if len(own)]

    def _is_beyond(self, at: Ints, values: Floats) -> Flags:
        """(columns,) whether the terms and a constant fail to span each, in these rows.

        Refuses columns that are spanned only with the help of a common term.
        """
        terms, values = _standard(self._terms[at]), _standard(values)

        def beyond(own: Floats) -> Flags:
            left = values - own @ np.linalg.lstsq(own, values)[0]
            return np.asarray((left**2).mean(axis=0) > _SPANNED)

        found = beyond(terms)
        if self._common and not found.any() and beyond(np.delete(terms, [*self._common], 1)).any():
            raise InputError(
                f"The draws took one coefficient of {listing(self._common.values())} for all "
                "waves, so each wave's own would be biased towards that. Read it from the fit's "
                "regression, or leave out --common, fit again and draw again."
            )
        return found


def _is_from(name: str, term: tuple[Variable, ...]) -> bool:
    """Whether a column such as C(x)[T.2]:z is one of this term's."""
    return bool(re.fullmatch(":".join(re.escape(own.label) + r"(\[.*\])?" for own in term), name))


def _standard(values: Floats) -> Floats:
    """Centred, with an SD of 1, or 0 for a constant."""
    centred = values - values[:1]
    centred -= centred.mean(axis=0)
    return np.asarray(centred / centred.std(axis=0).clip(1e-300))


def _refusal(what: str, term: str) -> InputError:
    return InputError(
        f"The terms that the draws were conditioned on do not span {what}, so its relation to θ "
        f"would be biased towards zero. Add {term} to --regress, fit again and draw again."
    )
