"""Wald tests that all the coefficients of a term are 0."""

import math
from collections.abc import Container, Hashable, Mapping, Sequence

import numpy as np
import polars as pl
from scipy.special import chdtrc, fdtrc

from ogive.data.covariates.selection import by_source, named_terms
from ogive.data.covariates.terms import TermCoding
from ogive.data.labels import split_option
from ogive.errors import InputError
from ogive.results.fitted_model import FittedModel
from ogive.results.joint_covariance import JointCovariance, LazyCovariance

NAME = "term_tests"
_COLUMNS = {"term": pl.String, "chi2": pl.Float64, "df": pl.Int64, "denominator_df": pl.Float64,
            "p": pl.Float64}  # fmt: skip


def term_tests(
    tables: Mapping[str, pl.DataFrame],
    sampling: JointCovariance | LazyCovariance,
    coding: TermCoding,
    freedom: float,
) -> pl.DataFrame:
    """term_tests.csv: each term of the formula, in each group and scale."""
    return _tests(tables, sampling.bounded, by_source(coding.terms), freedom)


def joint_test(fit: FittedModel, terms: str | Sequence[str]) -> pl.DataFrame:
    """One test of all these terms together, for each group and scale."""
    if (coding := fit.calibration.coding) is None:
        raise InputError("This fit has no terms to test. Fit with --regress or --time.")
    if fit.sampling is None:
        raise InputError("This fit has no standard errors. Fit the data again without --no-se.")
    columns, freedom = named_terms(terms, coding.terms, "The test"), math.inf
    if NAME in fit.tables:
        known = fit.tables[NAME].select(pl.col("denominator_df") + pl.col("df") - 1).drop_nulls()
        freedom = known.max().item() if len(known) else freedom
    label = terms if isinstance(terms, str) else " + ".join(terms)
    table = _tests(fit.tables, fit.sampling.whole, {label: columns}, freedom)
    if table.is_empty():
        raise InputError(f"{label} has no coefficient in this fit, so there is nothing to test.")
    return table


def held_equal(fit: FittedModel, among: Container[Hashable]) -> set[Hashable]:
    """What --common and --equal-baselines impose on the groups, and on terms with these factors."""
    coding, options = fit.calibration.coding, fit.facts.options
    arms, groups = (
        map(str.casefold, split_option(options.get(n))) for n in ("equal_baselines", "group")
    )
    found = set[Hashable](arms).intersection(groups)
    if coding:
        common = () if fit.calibration.real_time else coding.common
        for kind, names in (("common", common), ("later", coding.after_baseline)):
            terms = (frozenset(term.factors) for term in coding.terms if term.name in names)
            found |= {(kind, term) for term in terms if term in among}
    return found


def _tests(
    tables: Mapping[str, pl.DataFrame],
    joint: JointCovariance,
    terms: Mapping[str, Sequence[str]],
    freedom: float,
) -> pl.DataFrame:
    """With few clusters or replicates, χ² is referred to Hotelling's T², as an F. Its
    denominator has no more degrees of freedom than the coefficients have on average."""
    listed = tables["parameters"].with_columns(row=pl.col("free").cum_sum() - 1)
    own = listed.filter(kind="coefficient").select("row", "free")
    coefficients = tables["regression"].drop_nulls("coefficient").hstack(own).filter("free")
    keys, rows = [], []
    for part in coefficients.partition_by("group", "dimension", maintain_order=True):
        for label, columns in terms.items():
            if (tested := part.filter(pl.col("term").is_in(columns))).is_empty():
                continue
            at, count = tested["row"].to_numpy().astype(int), len(tested)
            covariance, chi2 = joint.entries(at[:, None], at), math.nan
            if np.isfinite(covariance).all() and count <= freedom:
                sd = np.sqrt(covariance.diagonal())
                z = tested["coefficient"].to_numpy() / sd
                chi2 = float(z @ np.linalg.lstsq(covariance / np.outer(sd, sd), z)[0])
            p, left = chdtrc(count, chi2), freedom - count + 1
            if "df" in tested and len(own_df := tested["df"].drop_nulls()):
                left = min(left, own_df.to_numpy().mean())
            if math.isfinite(freedom) and count <= freedom:
                p = fdtrc(count, left, chi2 * left / ((left + count - 1) * count))
            keys.append(part[:1].select("group", "dimension"))
            rows.append((label, chi2, count, left if math.isfinite(left) else None, float(p)))
    labels = pl.concat([coefficients[:0].select("group", "dimension"), *keys])
    return labels.hstack(pl.DataFrame(rows, _COLUMNS, orient="row").fill_nan(None))
