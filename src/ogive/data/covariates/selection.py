"""Which columns of a regression belong to the terms that a user names."""

from collections.abc import Sequence

from ogive.data.covariates.formula import Variable, parse_formula
from ogive.data.covariates.terms import Term
from ogive.errors import InputError, listing


def named_terms(text: str | Sequence[str], terms: Sequence[Term], asker: str) -> list[str]:
    """The names of the columns of some terms, which are written as in a formula or a list.

    A bare column also names a term that wraps it, as `age` does `bs(age, 3)`, if no term is just
    that. The name of one column, as regression.csv has it, names itself.
    """
    parts = _split(text) if isinstance(text, str) else list(map(str, text))
    names, found = [term.name for term in terms], []
    for part in parts:
        if part in names:
            found.append(part)
            continue
        for wanted in parse_formula(part, flag=asker):
            own = [t.name for t in terms if _labels(t.source) == _labels([v.label for v in wanted])]
            own = own or [t.name for t in terms if _has_columns(t, wanted)]
            if not own:
                raise InputError(
                    f"{asker} names {':'.join(each.label for each in wanted)}, which is no term of "
                    f"the regression. Its terms are {listing(by_source(terms), 12)}."
                )
            found += own
    if not found:
        raise InputError(f"{asker} names no term. The terms are {listing(by_source(terms), 12)}.")
    return [name for name in names if name in found]


def by_source(terms: Sequence[Term]) -> dict[str, list[str]]:
    """The names of the columns of each term of the formula."""
    columns: dict[str, list[str]] = {}
    for term in terms:
        columns.setdefault(":".join(term.source) or term.name, []).append(term.name)
    return columns


def _labels(labels: Sequence[str]) -> set[str]:
    return {label.replace(" ", "").casefold() for label in labels}


def _has_columns(term: Term, wanted: Sequence[Variable]) -> bool:
    bare = all(not (each.steps or each.spline) for each in wanted)
    own = sorted(factor.column.casefold() for factor in term.factors)
    return bare and own == sorted(each.column.casefold() for each in wanted)


def _split(text: str) -> list[str]:
    """At the commas that lie outside brackets and backticks."""
    parts, depth, quoted = [""], 0, False
    for letter in text:
        quoted ^= letter == "`"
        depth += 0 if quoted else (letter in "([") - (letter in ")]")
        if letter == "," and not (depth or quoted):
            parts.append("")
        else:
            parts[-1] += letter
    return [part.strip() for part in parts if part.strip()]
