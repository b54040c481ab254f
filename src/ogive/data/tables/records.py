"""Who answered when: persons, waves and groups, checked against each other."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ogive.data.coding.missing_codes import MissingCodes
from ogive.data.labels import label_text
from ogive.data.limits import check_limit
from ogive.data.tables.factorise import Codes, Factor, number_pairs
from ogive.data.tables.label_columns import check_spelling, read_joined, read_labels
from ogive.data.tables.persons import check_leading_zeros, of_persons, read_persons
from ogive.data.tables.roles import Roles
from ogive.data.tables.schools import Schools, read_schools
from ogive.data.tables.table import Table
from ogive.data.tables.wave_order import natural_order
from ogive.findings import Finding


@dataclass(frozen=True)
class Records:
    persons: Factor
    waves: pl.Series
    groups: pl.Series
    group: Codes  # (persons,)
    person: Codes  # (records,)
    wave: Codes  # (records,)
    first_row: Codes  # (records,)
    of_row: Codes  # (rows,)
    findings: tuple[Finding, ...]
    schools: Schools | None = None
    are_ratings: bool = False  # each rater's rows are a record apart

    @property
    def rows(self) -> Factor:
        """The rows by record. Its labels are the persons'."""
        return Factor(self.persons.labels, self.of_row, self.first_row)


def _absent(role: str) -> pl.Series:
    return pl.Series(role, [None], pl.String)


def _read_waves(
    table: Table, column: str | None, listed: pl.Series | None, missing: MissingCodes
) -> Factor:
    if column is None:
        zero = np.zeros(1, np.int32)
        return Factor(_absent("wave"), np.broadcast_to(zero, table.frame.height), zero)
    waves = read_labels(table, column, "wave", missing)
    cure = "Number the occasions 1, 2, 3 in a column, and name that with --wave."
    check_limit("waves", len(waves.labels), f"{table.name}, column '{column}'", cure)
    if listed is None:
        return waves.reordered(natural_order(table, waves.labels))
    labels, wanted = (list(map(label_text, each)) for each in (waves.labels, listed))
    return waves.reordered([labels.index(label) for label in wanted if label in labels])


def _read_groups(
    table: Table, columns: tuple[str, ...], persons: Factor, missing: MissingCodes
) -> tuple[pl.Series, Codes]:
    if not columns:
        return _absent("group"), np.zeros(len(persons.labels), np.int32)
    groups = read_joined(table, columns, "group", missing)
    cure = "For many small units such as schools, use --cluster instead of --group."
    check_limit("groups", len(groups.labels), f"{table.name}, column '{','.join(columns)}'", cure)
    groups = groups.in_natural_order()
    check_spelling(table, groups, "group")
    return groups.labels.alias("group"), of_persons(table, "group", columns, groups.codes, persons)


def read_records(
    table: Table, roles: Roles, listed_waves: pl.Series | None, missing: MissingCodes
) -> Records:
    persons = read_persons(table, roles, missing)
    waves = _read_waves(table, roles.wave, listed_waves, missing)
    findings = check_leading_zeros(table, persons, waves)
    of_row, first_row = persons.codes, persons.first
    person, wave = np.arange(len(first_row), dtype=np.int32), np.zeros_like(first_row)
    if len(waves.labels) > 1:
        of_row, first_row = number_pairs(persons.codes, waves.codes)
        person, wave = persons.codes[first_row], waves.codes[first_row]

    groups, group = _read_groups(table, roles.group, persons, missing)
    schools = read_schools(table, roles.nested, persons, waves, missing) if roles.nested else None
    return Records(
        persons=persons,
        waves=waves.labels.alias("wave"),
        groups=groups,
        group=group,
        person=person,
        wave=wave,
        first_row=first_row,
        of_row=of_row,
        findings=findings,
        schools=schools,
    )
