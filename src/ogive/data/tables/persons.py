"""Who the persons are: their ids, and the values of which each has one."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive.arrays import Flags, Ints
from ogive.compute.statistics import row_count
from ogive.data.coding.missing_codes import MissingCodes
from ogive.data.labels import composed
from ogive.data.limits import FEWER_PERSONS, check_limit
from ogive.data.shards import anywhere, count_before, distinct, first_of, on_other_shards
from ogive.data.tables.factorise import ABSENT, Factor, number_pairs, pieces
from ogive.data.tables.label_columns import first_twins, read_joined
from ogive.data.tables.roles import Roles
from ogive.data.tables.table import Table
from ogive.errors import InputError
from ogive.findings import Finding

ROUNDING = 1e-6  # of a weight, which two files may round differently
_NOT_A_PERSON = re.compile(r"((grand )?totals?|sum|mean|average|(answer )?key):?", re.IGNORECASE)


def row_numbers(table: Table) -> pl.Series:
    """Name persons who have no ids: from 1, through all shards."""
    first = count_before(table.workers, table.frame.height) + 1
    return pl.Series("person", np.arange(first, first + table.frame.height))


def read_persons(table: Table, roles: Roles, missing: MissingCodes) -> Factor:
    if not roles.person:
        if roles.wave or roles.item:
            raise table.error(
                f"column '{roles.wave or roles.item}' means that a person has several rows, "
                "but no column is called person or id. Name the persons' column with --person."
            )
        rows = np.arange(table.frame.height, dtype=np.int32)
        return Factor(row_numbers(table), rows, rows)
    persons = read_joined(table, roles.person, "person", missing)
    check_limit("persons", len(persons.labels), table.name, FEWER_PERSONS)
    if persons.labels.dtype == pl.String:
        _refuse_summary_rows(table, persons)
    _refuse_split_persons(table, persons)
    return persons


def _refuse_summary_rows(table: Table, persons: Factor) -> None:
    def problem(row: int) -> str:
        label = persons.labels[int(persons.codes[row])]
        if not _NOT_A_PERSON.fullmatch(label):
            return ""
        return (
            f"{table.place(row)}: '{label}' looks like a summary or a key, not a person. "
            "Delete the row (a key goes in --key), or give the person another id."
        )

    workers, rows = table.workers, table.frame.height
    before, last = count_before(workers, rows), row_count(workers, table.frame) - 1
    problems = (problem(end - before) for end in (0, last) if before <= end < before + rows)
    if found := first_of(workers, next(filter(None, problems), "")):
        raise InputError(found)


def _refuse_split_persons(table: Table, persons: Factor) -> None:
    labels = persons.labels
    labels = composed(labels) if labels.dtype == pl.String else labels
    split = np.flatnonzero(on_other_shards(table.workers, labels))
    if name := first_of(table.workers, str(labels[int(split[0])]) if len(split) else ""):
        own = persons.first[(labels.cast(pl.String) == name).to_numpy()]
        places = distinct(table.workers, pl.Series(map(table.place, own.tolist()), dtype=pl.String))
        raise InputError(
            f"Person {name} is in {' and in '.join(places[:2])}, which different workers read. "
            "Keep each person's rows in one file, by partitioning the files by person and not by "
            "wave or item. If ids restart in each file, name two columns, as in --person school,id."
        )


def check_leading_zeros(table: Table, persons: Factor, waves: Factor) -> tuple[Finding, ...]:
    """Ids such as 007 and 7 are two persons if they meet in a wave, and otherwise in doubt."""
    if persons.labels.dtype != pl.String:
        return ()
    bare = persons.labels.str.to_lowercase().str.replace(r"^0*(\d+?)(\.0+)?$", "${1}")
    twin = on_other_shards(table.workers, bare)
    if bare.n_unique() < len(bare):
        twin = twin | bare.is_duplicated().to_numpy()
    if not anywhere(table.workers, twin.any()):
        return ()
    rows = np.flatnonzero(twin[persons.codes])
    rows = rows[number_pairs(persons.codes[rows], waves.codes[rows])[1]]
    code = persons.codes[rows]
    own = {"id": persons.labels.gather(code), "bare": bare.gather(code), "wave": waves.codes[rows]}
    seen = distinct(table.workers, pl.DataFrame(own))
    ids = seen.unique("id", keep="first", maintain_order=True)
    one, other = ids["id"].gather(first_twins(ids["bare"]))
    row = persons.first[(persons.labels == other).to_numpy()].min(initial=ABSENT)
    if seen.select("bare", "wave").is_duplicated().any():
        return (
            Finding.warning(
                "similar_ids",
                "Ids that differ only in letter case or in zeros occur in the same wave, and "
                f"count as different persons (first at {table.first_place(row)}).",
            ),
        )
    raise table.shared_error(
        f"ids {one} and {other} may be one person spelled in two ways, as when a spreadsheet drops "
        "zeros. Spell each person's id the same way throughout, or give the two clearly different "
        "ids.",
        row,
    )


def earliest(person: Ints, wave: Ints, passed_over: Flags | Ints) -> Ints:
    """Return each person's first record, among those that are least `passed_over`."""
    if len(person) == person.max(initial=-1) + 1:  # one each
        return np.argsort(person, kind="stable")
    order = np.lexsort((wave, passed_over, person))
    return np.asarray(order[np.flatnonzero(np.diff(person[order], prepend=-1))])


def of_persons(
    table: Table,
    role: str,
    columns: Sequence[str],
    values: NDArray[Any],
    persons: Factor,
    records: Factor | None = None,
) -> NDArray[Any]:
    """Return the value in each person's first row, and refuse another in a later row. With
    `records`, it is the value of each of those, and may change from wave to wave."""
    owners = records or persons
    own = values[owners.first]
    if len(own) == len(values):
        return own
    for piece in pieces(len(values)):
        expected = own[owners.codes[piece]]
        allowed = ROUNDING * expected if role == "weight" else 0
        if len(changed := np.flatnonzero(np.abs(values[piece] - expected) > allowed)):
            row = piece.start + int(changed[0])
            person = int(persons.codes[row])
            first, column = int(owners.first[owners.codes[row]]), ",".join(columns)
            here, there = (
                "/".join(str(table.frame[c][at]) for c in columns) for at in (row, first)
            )
            restart = (
                f"If ids restart in each {role}, pass --person {column},{persons.labels.name}. "
            )
            cure = (
                " in a wave"
                if records
                else ": use the same in every wave, such as the first wave's"
            )
            raise table.error(
                f"person {persons.labels[person]} has {role} {here} here, but {there} at "
                f"{table.place(first)}. {'' if role == 'weight' else restart}"
                f"A person has one {role}{cure}.",
                row,
            )
    return own
