"""Read the columns that name persons, waves, groups, clusters and items."""

from collections.abc import Sequence

import polars as pl

from ogive.compute.threads import ALONE, Workers
from ogive.data.coding.missing_codes import (
    NO_CODES,
    MissingCodes,
    codes_outside,
    count_ends,
    stray_nines,
)
from ogive.data.labels import BLANKS, bare_labels, composed, is_number, unescape_formulas
from ogive.data.shards import anywhere
from ogive.data.tables.factorise import ABSENT, Factor, factorise, number_pairs
from ogive.data.tables.table import Table
from ogive.errors import listing

# As programs write a blank. Letter case counts, since Nan is a name.
_NO_LABEL = (*BLANKS, "n/a", "NaN", "nan", "NaT", "null", "None", "-", "?")
_CURES = {
    "wave": "Fill it in, delete the row, or list the waves to use with --waves.",
    "group": "Give such persons a group of their own, or delete their rows.",
    "cluster": "Give such persons a cluster of their own, or delete their rows.",
    "stratum": "Give such persons a stratum of their own, or delete their rows.",
}


def tidy_labels(table: Table, column: str, shared: bool = True) -> Factor:
    """Return the labels, trimmed and with blanks null. `shared` ones are those of all shards."""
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
    # A character may be typed in two ways. The user's spelling is kept unless both occur.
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


def read_labels(table: Table, column: str, role: str, missing: MissingCodes = NO_CODES) -> Factor:
    """Read a column in which no row may be blank. Only persons' labels stay on their shard."""
    factor = tidy_labels(table, column, shared=role != "person")
    labels = factor.labels
    if (
        role == "person"
        and labels.dtype.is_integer()
        and not (labels.has_nulls() or missing.of(column))
    ):
        return factor
    blank = labels.is_null()
    if missing.of(column):
        blank |= missing.marks(labels, column)
    real = ""
    if labels.dtype in (pl.String, pl.Enum) and not missing.cleared(column) and not blank.any():
        blank = labels.cast(pl.String).is_in(_NO_LABEL)
        real = f" If it is a real {role}, pass {missing.flag((), [column])}."
    if (row := int(factor.first[blank.to_numpy()].min(initial=ABSENT))) != ABSENT:
        label = labels[int(factor.codes[row])]
        what = "blank" if label is None else f"blank ({label})"
        cure = _CURES.get(role, "Fill it in or delete the row.")
        raise table.error(f"the {role}, in column '{column}', is {what}. {cure}{real}", row)
    if role in ("group", "cluster") and not missing.cleared(column):
        _refuse_codes(table, factor, column, role, missing)
    return factor


def _refuse_codes(
    table: Table, factor: Factor, column: str, role: str, missing: MissingCodes
) -> None:
    bare = () if missing.entries(column) else missing.bare
    texts = factor.labels.cast(pl.String)
    words = set(texts.str.to_lowercase()) if bare and factor.labels.dtype == pl.String else ()
    codes = [code for code in bare if not is_number(code) and code.lower() in words]
    # The labels are everyone's already. Each counts as common, since one row makes a group.
    counts = dict.fromkeys(count_ends(texts, bare, ALONE), table.frame.height + len(texts))
    if codes := codes or codes_outside(counts, bare, 1) or stray_nines(counts):
        raise table.error(
            f"{column} has {listing(codes)}, which may mean that the {role} is unknown. If so, "
            f"delete those rows; to keep it as a {role}, pass {missing.flag((), [column])}."
        )


def read_joined(table: Table, columns: Sequence[str], role: str, missing: MissingCodes) -> Factor:
    """Read labels such as 12/a from one column or several."""
    joined, *others = (read_labels(table, column, role, missing) for column in columns)
    for other in others:
        codes, first = number_pairs(joined.codes, other.codes)
        left, right = (f.labels.gather(f.codes[first]).cast(pl.String) for f in (joined, other))
        joined = Factor(left + "/" + right, codes, first)
        if anywhere(table.workers, joined.labels.n_unique() < len(first)):
            raise table.error(
                f"joined by /, the labels in {listing(columns)} give two {role}s one name. "
                "Take the / out of them."
            )
    return joined.over_all_shards(table.workers) if others and role != "person" else joined


def check_spelling(table: Table, factor: Factor, role: str) -> None:
    """Refuse labels that differ only as typing slips do."""
    if factor.labels.dtype != pl.String:
        return
    bare = bare_labels(factor.labels)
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
