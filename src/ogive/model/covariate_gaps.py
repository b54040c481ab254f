"""Which blank covariates the likelihood needs, and refusal of those that the data cannot bear."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from ogive.arrays import Flags, Floats
from ogive.compute.statistics import column_sums, cross_products
from ogive.compute.threads import Workers
from ogive.data.covariates.terms import TermCoding, answered_visits
from ogive.data.responses import Responses
from ogive.data.tables.table import TEXT
from ogive.errors import InputError, listing
from ogive.findings import Finding
from ogive.model.population.gaps import DEPENDENT, GapModel
from ogive.model.population.normal_gaps import standardised

MOST_MOMENTS = 1500  # in one group; each costs the standard errors a pass
_CURE = "or name it in --condition instead, which takes any gaps"


def fitted_gaps(
    values: Floats,
    moments: tuple[Floats, Floats],
    blank: Flags,
    weight: Floats,
    together: Sequence[tuple[Sequence[int], Sequence[str]]],
    workers: Workers,
) -> GapModel | None:
    """The model of variables (n, D), if any is `blank` (D,) where somebody answered.

    `together` lists the variables, and their terms, that have coefficients side by side.
    """
    if not blank.any():
        return None
    known = 1.0 * ~np.isnan(values)
    pairs, correlation = cross_products(workers, known, known), standardised(moments[1])[1]
    for variables, names in together:
        among = np.ix_(variables, variables)
        _refuse_unidentified(pairs[among], correlation[among], names)
    [total] = column_sums(workers, weight)
    model = GapModel(values, *moments, blank, float(total), workers)
    if model.size > MOST_MOMENTS:
        raise InputError(
            f"The terms of --regress that have gaps need {model.size:,} means and covariances; the "
            f"limit is {MOST_MOMENTS:,}. Move the covariates that only serve to condition the "
            "scores to --condition, which takes any gaps."
        )
    return model


def _refuse_unidentified(pairs: Floats, correlation: Floats, names: Sequence[str]) -> None:
    for one, other in np.argwhere(pairs == 0)[:1].tolist():
        raise InputError(
            f"Nobody in some wave or group has {' with '.join({names[one]: 0, names[other]: 0})}, "
            f"so the gaps cannot be filled. Leave a covariate out of --regress, {_CURE}."
        )
    if len(names) > 1 and (spectrum := np.linalg.eigh(correlation))[0][0] < DEPENDENT:
        involved = np.array(names)[np.abs(spectrum[1][:, 0]) > 1e-3].tolist()
        raise InputError(
            f"Among those who have them, {listing(involved)} are collinear, so their effects "
            f"cannot be told apart. Leave a covariate out of --regress, {_CURE}."
        )


def _blank_cells(coding: TermCoding, responses: Responses) -> dict[str, Flags]:
    """For each column of the formula, (persons, waves) with answers in which it is blank."""
    answered, cells = answered_visits(responses), {}
    for name in dict.fromkeys(factor.column for term in coding.terms for factor in term.factors):
        known = np.zeros(answered.shape, bool)
        known[responses.record_person, responses.record_wave] = responses.covariates[
            name
        ].is_not_null()
        cells[name] = answered & ~(
            known.any(axis=1, keepdims=True) if name in coding.fixed else known
        )
    return cells


def blank_counts(coding: TermCoding, responses: Responses, workers: Workers) -> dict[str, int]:
    """For each covariate of the formula that has gaps, the persons who answered without it."""
    cells = _blank_cells(coding, responses)
    counts = column_sums(workers, *(own.sum(axis=1).clip(0, 1) for own in cells.values()))
    return {name: int(count) for name, count in zip(cells, counts, strict=True) if count}


def refuse_gaps_of_schools(names: Iterable[str], responses: Responses) -> None:
    """A gap is taken as each person's own, so one that a school shares would shrink its effect."""
    if responses.schools is None:
        return
    school = responses.schools.of_person[responses.record_person]
    keys = pl.DataFrame({"school": school, "wave": responses.record_wave})
    for name in names:
        known = keys.with_columns(value=responses.covariates[name]).drop_nulls()
        if known.n_unique() == known.n_unique(keys.columns) < len(known):
            raise InputError(
                f"{name} has gaps, and is the same for everybody in each unit of --nested. Fill it "
                "in for the whole unit, write a level such as 'unknown' in the blanks, or name it "
                "in --condition instead, which takes any gaps."
            )


def gap_notes(counts: dict[str, int], responses: Responses) -> Iterator[Finding]:
    words = [name for name in counts if responses.covariates[name].dtype in TEXT]
    real = f" NA counts as blank: if it is a level, pass --missing '{words[0]}='." if words else ""
    if counts:
        yield Finding.note(
            "covariate_gaps",
            f"Persons who lack a covariate are kept: "
            f"{listing((f'{count:,} lack {name}' for name, count in counts.items()), 12)}. The "
            "terms are taken as jointly normal, and the gaps as random given the answers and the "
            f"other covariates.{real}",
            list(counts),
        )
