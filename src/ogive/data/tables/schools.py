"""The option --nested: the school, clinic or family to which each person belongs."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ogive.data.coding.missing_codes import MissingCodes
from ogive.data.tables.factorise import Codes, Factor
from ogive.data.tables.label_columns import check_spelling, read_joined, tidy_labels
from ogive.data.tables.persons import earliest
from ogive.data.tables.table import Table


@dataclass(frozen=True, eq=False)
class Schools:
    name: str  # of the column
    labels: pl.Series  # in natural order
    of_person: Codes  # (persons,)
    movers: int  # persons who were in another school later
    stand_for_clusters: bool = False  # the user named no sampling units, so these are they


def read_schools(
    table: Table, columns: tuple[str, ...], persons: Factor, waves: Factor, missing: MissingCodes
) -> Schools:
    """Return each person's school in the earliest wave that gives one."""
    if table.workers.shard:
        raise table.error(
            "--nested cannot run on a Dask cluster, where a school's persons may lie on different "
            "workers. Leave out --scheduler, or use --cluster in a fit without --nested."
        )
    labels = (tidy_labels(table, column) for column in columns)
    blank = np.any([own.labels.is_null().to_numpy()[own.codes] for own in labels], axis=0)
    if blank.any():
        first = earliest(persons.codes, waves.codes, blank)[persons.codes]
        narrow = replace(table, frame=table.frame.select(columns))
        table = narrow.take(np.where(blank, first, np.arange(len(blank))))
    schools = read_joined(table, columns, "cluster", missing).in_natural_order()
    check_spelling(table, schools, "cluster")
    first_wave = np.full(len(persons.labels), len(waves.labels), np.int32)
    np.minimum.at(first_wave, persons.codes, waves.codes)
    at_first = waves.codes == first_wave[persons.codes]
    own = np.empty_like(first_wave)
    own[persons.codes[at_first]] = schools.codes[at_first]
    elsewhere, name = schools.codes != own[persons.codes], ",".join(columns)
    if len(twice := np.flatnonzero(elsewhere & at_first)):
        raise table.error(
            f"person {persons.labels[int(persons.codes[twice[0]])]} has two values of {name} in "
            f"one wave. If ids restart in each, pass --person {name},{persons.labels.name}.",
            twice[0],
        )
    kept, of_person = np.unique(own, return_inverse=True)
    movers = len(np.unique(persons.codes[elsewhere]))
    return Schools(name, schools.labels.gather(kept), of_person.astype(np.int32), movers)
