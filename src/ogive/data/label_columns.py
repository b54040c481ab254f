"""Read the columns that name persons, waves, groups, clusters and items."""

import polars as pl

from ogive.compute.threads import Workers
from ogive.data.factorise import ABSENT, Factor, factorise
from ogive.data.labels import BLANKS, composed, unescape_formulas
from ogive.data.shards import anywhere
from ogive.data.table import Table

_CURES = {
    "wave": "Fill it in, delete the row, or list the waves to use with --waves.",
    "group": "Give such persons a group of their own, or delete their rows.",
    "cluster": "Give such persons a cluster of their own, or delete their rows.",
}


def tidy_labels(table: Table, column: str, shared: bool = True) -> Factor:
    """Stray spaces go, and blanks become null. Labels that are `shared` are those of all shards."""
    factor = factorise(table.scalars(column), table.workers)
    labels = table.unpacked(factor.labels)
    if labels.dtype == pl.Categorical:
        labels = labels.cast(pl.String)
    factor = Factor(labels, factor.codes, factor.first)
    factor = factor.over_all_shards(table.workers) if shared else factor
    labels = factor.labels
    if labels.dtype.is_float():
        labels = labels.fill_nan(None)
    elif labels.dtype == pl.String:
        labels = tidy_text(labels, table.workers)
    if table.is_untyped(column):
        labels = _as_whole_numbers(labels, table.workers)
    return factor.renamed(labels)


def tidy_text(labels: pl.Series, workers: Workers) -> pl.Series:
    labels = unescape_formulas(labels.str.strip_chars()).replace("", None)
    # An accent may be typed in two ways. The user's spelling is kept unless both occur.
    uniform = composed(labels)
    both = uniform is not labels and uniform.n_unique() < labels.n_unique()
    return uniform if anywhere(workers, both) else labels


def _as_whole_numbers(labels: pl.Series, workers: Workers) -> pl.Series:
    """Make integers of labels such as 7 and 7.0, unless that would lose the zeros of 007."""
    if not (labels.dtype == pl.String or labels.dtype.is_numeric()):
        return labels
    text = labels.cast(pl.String).str.strip_suffix(".0")
    numbers = text.cast(pl.Int64, strict=False)
    return labels if anywhere(workers, not numbers.cast(pl.String).equals(text)) else numbers


def read_labels(table: Table, column: str, role: str) -> Factor:
    """Read a column in which no row may be blank. Only persons' labels stay on their shard."""
    factor = tidy_labels(table, column, shared=role != "person")
    labels = factor.labels
    if labels.dtype != pl.String and not labels.has_nulls():
        return factor
    blank = labels.is_null()
    # NA may be North America among names, but among numbers it is a blank.
    if labels.dtype == pl.String and (marked := labels.is_in(BLANKS)).any():
        rest = labels.filter(~marked.fill_null(True))
        if role in ("person", "wave") or not rest.cast(pl.Float64, strict=False).null_count():
            blank |= marked
    if (row := int(factor.first[blank.to_numpy()].min(initial=ABSENT))) != ABSENT:
        cure = _CURES.get(role, "Fill it in or delete the row.")
        raise table.error(f"the {role}, in column '{column}', is blank. {cure}", row)
    return factor


def check_spelling(table: Table, factor: Factor, role: str) -> None:
    """Refuse labels that differ only as typing slips do."""
    if factor.labels.dtype != pl.String:
        return
    bare = factor.labels.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    if role == "group":
        bare = bare.str.strip_chars_start("0")
    if bare.n_unique() < len(bare):
        one, other = first_twins(bare)
        raise table.shared_error(
            f"{role}s {factor.labels[one]} and {factor.labels[other]} may be one {role} spelled in "
            "two ways. Spell them alike if so, and clearly apart if not.",
            factor.first[other],
        )


def first_twins(values: pl.Series) -> list[int]:
    """Return the positions of the first two values that are equal."""
    return list(values.eq(values.filter(values.is_duplicated())[0]).arg_true().head(2))
