"""The sampling units: clusters, and the strata within which they were drawn."""

from dataclasses import dataclass, replace

import numpy as np

from ogive.arrays import Flags
from ogive.compute.statistics import count_true, group_maxima, group_sums
from ogive.data.coding.missing_codes import MissingCodes
from ogive.data.tables.factorise import Codes, Factor
from ogive.data.tables.label_columns import read_joined, tidy_labels
from ogive.data.tables.persons import earliest, of_persons
from ogive.data.tables.records import Records
from ogive.data.tables.roles import Roles
from ogive.data.tables.table import Table
from ogive.errors import listing
from ogive.findings import Finding


@dataclass(frozen=True)
class Units:
    cluster: Codes | None = None  # (persons,)
    cluster_count: int = 0
    stratum: Codes | None = None  # (persons,)
    stratum_count: int = 0
    findings: tuple[Finding, ...] = ()


def read_units(table: Table, roles: Roles, records: Records, missing: MissingCodes) -> Units:
    """A cluster lies in one stratum, so its label may recur in another."""
    columns = tuple(dict.fromkeys([*roles.strata, *roles.cluster]))
    if not columns:
        return Units()
    workers, role, findings = table.workers, "cluster" if roles.cluster else "stratum", []
    table, movers = first_rows(table, columns, role, records)
    if movers:
        text = (
            f"The {role} changes between waves for {movers:,} person{'s' * (movers > 1)}. "
            f"The first one counts, since that is where a person was sampled."
        )
        findings.append(Finding.note("changed_cluster", text))
    strata = read_joined(table, roles.strata, "stratum", missing) if roles.strata else None
    clusters = read_joined(table, roles.cluster, "cluster", missing) if roles.cluster else None
    if strata is None:
        assert clusters is not None
        return Units(clusters.codes, len(clusters.labels), findings=tuple(findings))

    count = len(strata.labels)
    if clusters is None:
        sizes = group_sums(workers, strata.codes, count, np.ones(len(strata.codes)))
    else:
        named, clusters = len(clusters.labels), read_joined(table, columns, "cluster", missing)
        stratum = strata.codes.astype(float)
        of_cluster = group_maxima(workers, clusters.codes, len(clusters.labels), stratum)
        sizes = np.bincount(of_cluster.astype(int)).astype(float)
        if len(clusters.labels) > named:
            text = (
                f"Labels of {','.join(roles.cluster)} recur in several strata, and name another "
                f"cluster in each: there are {len(clusters.labels):,}."
            )
            findings.append(Finding.note("clusters_in_strata", text))
    findings += _lone_units(table, strata, sizes == 1, "cluster" if clusters else "person")
    if clusters is None:
        return Units(None, 0, strata.codes, count, tuple(findings))
    return Units(clusters.codes, len(clusters.labels), strata.codes, count, tuple(findings))


def first_rows(
    table: Table, columns: tuple[str, ...], role: str, records: Records
) -> tuple[Table, int]:
    """Return a row for each person, from the first wave that has these labels, and the number of
    persons whose labels differ in a later wave."""
    codes, blank = [], np.zeros(len(records.person), bool)
    for column in columns:
        labels = tidy_labels(table, column)
        of_persons(table, role, [column], labels.codes, records.persons, records.rows)
        codes.append(labels.codes[records.first_row])
        blank |= labels.labels.is_null().to_numpy()[codes[-1]]
    first = earliest(records.person, records.wave, blank)
    moved = np.any([own != own[first][records.person] for own in codes], axis=0) & ~blank
    movers = count_true(table.workers, np.bincount(records.person[moved]) > 0)
    narrow = replace(table, frame=table.frame.select(columns))
    return narrow.take(records.first_row[first]), movers


def _lone_units(table: Table, strata: Factor, alone: Flags, unit: str) -> list[Finding]:
    if alone.all():
        raise table.error(
            f"every stratum has one {unit}, so no variance can be found within strata. "
            "Join similar strata in pairs, or leave out --strata."
        )
    text = (
        f"Strata with one {unit}: {listing(strata.labels.filter(alone))}. Each is compared with "
        "the whole sample, which overstates its share of the standard errors. Join it to a "
        "similar stratum for smaller ones."
    )
    return [Finding.warning("lone_units", text)] if alone.any() else []
