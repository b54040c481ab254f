"""The short account of a fit that print, the terminal and notebooks show."""

import re
import textwrap
from collections.abc import Sequence

import polars as pl

from ogive.errors import printable
from ogive.findings import Finding
from ogive.results.fitted_model import FittedModel
from ogive.results.loading_table import loading_matrix
from ogive.results.notebook import Account, as_html
from ogive.results.overall_fit import in_figures, overall_fit
from ogive.results.regression_tables import path_rows
from ogive.results.reporting_scale import as_reported, change_words, level_names, scale_words
from ogive.results.verdict import verdict
from ogive.results.wording import main_rows, places_for, rotation_of, table_of

_MOST_ROWS = 14
_BULLET = textwrap.TextWrapper(100, "  - ", "    ", break_on_hyphens=False, break_long_words=False)
Cells = list[list[str]]  # headings first


def summary_text(fit: FittedModel, findings: Sequence[Finding]) -> str:
    lists = (_bullets(title, notes) for title, notes in _by_severity(findings).items())
    opening = headlines(fit)
    if answers := _answers(fit, findings):
        opening.append(_bullets("Verdict", answers)[1:])
    return account(opening, _sections(fit), ()) + "".join(lists)


def _answers(fit: FittedModel, findings: Sequence[Finding]) -> list[str]:
    if fit.is_bank:
        return []
    said = verdict(fit, findings)
    trust = " ".join([said.headline, *said.reasons])
    return [*said.found, f"Can it be trusted? {trust}", f"Next step: {said.next_step}"]


def _by_severity(findings: Sequence[Finding]) -> dict[str, list[str]]:
    titles = {"serious": "Serious", "warning": "Warnings", "note": "Notes"}
    return {
        titles[f.severity]: [g.text for g in findings if g.severity == f.severity] for f in findings
    }


def _bullets(title: str, notes: Sequence[str]) -> str:
    """An option stays on one line with its value, to be copied."""
    tied = (re.sub(r"(--[a-z-]+) ", "\\1\xa0", note) for note in notes)
    lines = [line.replace("\xa0", " ") for note in tied for line in _BULLET.wrap(note)]
    return printable("\n".join([f"\n\n{title}", *lines])) if lines else ""


def account(headlines: list[str], sections: list[tuple[str, Cells]], notes: tuple[str, ...]) -> str:
    lines = list(headlines)
    for title, cells in sections:
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        rows = ("  ".join(map(str.rjust, row, widths)) for row in cells)
        lines += ["", title, *(f"  {row}".rstrip() for row in rows)]
    text = printable("\n".join(lines)) + _bullets("Notes", notes)
    return Account.of(text, as_html(headlines, sections, {"Notes": notes}))


def summary_html(fit: FittedModel, findings: Sequence[Finding]) -> str:
    return as_html(headlines(fit), _sections(fit), _by_severity(findings), _answers(fit, findings))


def findings_table(findings: Sequence[Finding]) -> pl.DataFrame:
    """findings.csv: a row for each."""
    rows = [(f.kind, f.severity, ", ".join(f.subject) or None, f.text) for f in findings]
    columns = dict.fromkeys(("kind", "severity", "subject", "text"), pl.String)
    return pl.DataFrame(rows, columns, orient="row")


def headlines(fit: FittedModel) -> list[str]:
    facts, calibration = fit.facts, fit.calibration
    # The copies of a released item count once.
    items = pl.Series("model", [*{item.source: item.model for item in calibration.items}.values()])
    models = items.value_counts().sort("count", "model", descending=True)
    sizes = [
        f"{facts.persons:,} persons",
        f"{len(items):,} items ({', '.join(f'{n:,} {m}' for m, n in models.rows())})",
    ]
    scale = [f"Reporting scale: {scale_words(calibration)}"] if calibration.reporting else []
    if fit.is_bank:
        return [f"{sizes[1]} with known parameters, from {facts.options['bank']}", *scale]
    roles = {
        "visits at most" if calibration.real_time else "waves": calibration.waves,
        "scales": calibration.dimensions,
        "groups": calibration.groups,
        "raters": calibration.raters.labels if calibration.raters else (),
    }
    sizes += [f"{len(labels):,} {role}" for role, labels in roles.items() if len(labels) > 1]
    outcome = "converged" if fit.converged else "DID NOT CONVERGE"
    form = "composite " if facts.composite else ""
    loglik = "" if fit.loglik is None else f"; {form}log-likelihood {fit.loglik:,.2f}"
    if facts.options["method"] == "cadem":
        loglik += " (Laplace's approximation)"
    criteria, overall = [], facts.options.get("report", True) and overall_fit(fit)
    if facts.aic is not None:
        effective = f" ({facts.effective_parameters:,.1f} effective)" if facts.composite else ""
        criteria = [
            f"{facts.free_parameters:,} parameters{effective}; "
            f"{form}AIC {facts.aic:,.1f}, {form}BIC {facts.bic:,.1f}"
        ]
    return [
        ", ".join([*sizes, f"{facts.answers:,} answers"]),
        f"Method {facts.options['method']} {outcome} "
        f"in {facts.convergence.iterations} iterations{loglik}",
        *criteria,
        *([f"Overall fit: {in_figures(overall)}"] if overall else []),
        f"Standard errors: {facts.standard_errors or 'not computed'}",
        *(
            [f"{'Ratings' if calibration.raters else 'Repeated items'}: {facts.repeats}"]
            if facts.repeats
            else []
        ),
        *scale,
    ]


def _sections(fit: FittedModel) -> list[tuple[str, Cells]]:
    end, _ = fit.calibration.end_class(0)
    rest = f" (θ describes those outside the {end} class)" if end else ""
    tables = {f"Population{rest}": fit.tables["population"].drop(["n"] * fit.is_bank)}
    if (growth := main_rows(fit, "growth")) is not None:
        tables["Growth"] = growth
    if rotation := rotation_of(fit):
        tables[f"Standardised loadings, rotated by {rotation}"] = loading_matrix(fit)
    elif growth is None:
        items = fit.tables["items"].filter(pl.col("a").is_not_null())  # the notes list the rest
        unshown = "categories", "key", "missing", "released_by", "note"
        if (slopes := _option_slopes(fit)) is not None:
            items = items.filter(~pl.col("item").is_in(slopes["item"].implode()))
        tables["Items"] = items.drop(unshown, strict=False)
        tables |= {} if slopes is None else {"Options of nominal items": slopes}
    if fit.calibration.raters:
        tables["Raters, the harshest first"] = fit.tables["raters"].sort("severity").reverse()
        tables["Spread of severities and of effects, in θ"] = fit.tables["rater_effects"]
    if (contrasts := main_rows(fit, "contrasts")) is not None:
        tables |= _contrasts(contrasts)
    if (responders := main_rows(fit, "responders")) is not None:
        tables[f"Responders: {change_words(fit)}"] = responders
    if (levels := main_rows(fit, "proficiency")) is not None:
        tables["Share at each level"] = _levels_across(levels, level_names(fit.calibration.cuts))
    if (decisions := main_rows(fit, "classification")) is not None:
        cut = pl.col("cut").map_elements("{:g}".format, pl.String).fill_null("all")
        decisions = decisions.with_columns(cut)
        raw = ", and the raw score that reaches each cut" * bool(decisions["raw"].count())
        tables[f"Classification{raw}"] = decisions
    if (pairs := main_rows(fit, "correlations")) is not None:
        same_wave = pl.col("wave").eq_missing(pl.col("other_wave"))
        tables["Correlations between scales"] = pairs.filter(same_wave).drop("other_wave")
    if fit.calibration.real_time:  # visit numbers mean little there
        tables = {"Mean paths": path_rows(fit.tables["paths"])} | _over_all_visits(tables)
        if end:
            shares = fit.tables["population"].drop_nulls(f"{end}_share")
            tables[f"Share at the {end}{rest}"] = shares.select("group", f"^{end}_share.*$")
    if fit.calibration.coding:
        shown = [term.name for term in fit.calibration.coding.terms if not term.background]
        if shown:
            tables["Regression"] = fit.tables["regression"].filter(pl.col("term").is_in(shown))
    if (tests := fit.tables.get("term_tests")) is not None and (tests["df"] > 1).any():
        tables["Joint tests of terms"] = tests
    if fit.calibration.item_regression:
        tables |= _item_features(fit)
    if nested := fit.calibration.nested:
        unsaid = "low", "high", "change_low", "change_high", "change_share"
        title = "Variance at each level" + ", given the covariates" * bool(fit.calibration.coding)
        tables[title] = fit.tables["variance"].drop(unsaid, strict=False)
    if "structure" in fit.tables and not (
        nested and fit.facts.options["structure"] == "unstructured"
    ):
        tables["Covariance structure"] = fit.tables["structure"]
    return [(title, table_cells(table)) for title, table in tables.items() if len(table)]


def _option_slopes(fit: FittedModel) -> pl.DataFrame | None:
    """They say more than the a, b and s in which a nominal item is held."""
    is_checked = fit.facts.options.get("report", True) and not fit.is_bank
    if not (is_checked and any(item.is_nominal for item in fit.calibration.items)):
        return None
    if (table := table_of(fit, "options")) is None or "slope" not in table:
        return None
    return table.drop_nulls("slope").select("item", "option", "key", "n", "^(slope|intercept).*$")


def _item_features(fit: FittedModel) -> dict[str, pl.DataFrame]:
    tests, items = fit.tables["item_term_tests"], fit.tables["item_predictions"]
    return {
        "Difficulty by item features (positive is harder)": fit.tables["item_regression"].drop(
            "df"
        ),
        "Joint tests of features": tests.filter((pl.col("df") > 1).any()),
        "SD of the difficulties, and of their residuals (95% interval)": fit.tables[
            "item_variance"
        ],
        "Predicted difficulty of items without answers": items.filter(n=0).drop("n"),
    }


def _levels_across(table: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """A row for each group, scale and wave."""
    wide = table.filter(level=1).select("group", "dimension", "wave")
    for level, name in enumerate(names, start=1):
        wide = wide.hstack(
            table.filter(level=level).select(**{name: "share", f"{name}_se": "share_se"})
        )
    return wide


def _over_all_visits(tables: dict[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    """Of the contrasts and the responders under real time, the rows up to the latest time."""
    latest = pl.col("to_time").max().over(pl.struct("^(group|other_group|dimension)$"))
    return {
        title: table.filter(pl.col("to_time") == latest).drop("from_wave", "to_wave")
        for title, table in tables.items()
        if "from_wave" in table and title != "Growth"
    }


def _contrasts(table: pl.DataFrame) -> dict[str, pl.DataFrame]:
    changes = table.filter(pl.col("contrast") == "change")
    unshown = "contrast", "effect_size", "effect_size_se", "p"
    if len(changes):
        return {"Differences between groups, in change": changes.drop(unshown)}
    levels = table.drop("from_wave", *unshown).rename({"to_wave": "wave"})
    return {"Differences between groups": levels}


def table_cells(table: pl.DataFrame, most: int = _MOST_ROWS) -> Cells:
    """The first rows as text, with each standard error in brackets after its estimate."""
    table = as_reported(table)
    shown = table.head(most if len(table) <= most else most - 2)
    columns = []
    for column in shown:
        if column.name.endswith("_se") or column.null_count() == len(column):
            continue
        errors = shown.get_column(f"{column.name}_se", default=None)
        places = places_for(shown, column.name)
        cells = list(map(_cell, column, places))
        if errors is not None and errors.null_count() < len(errors):
            brackets = [text and f"({text})" for text in map(_cell, errors, places)]
            width = max(map(len, brackets))
            cells = [f"{a} {b.ljust(width)}" for a, b in zip(cells, brackets, strict=True)]
            columns.append([f"{column.name} {'(SE)'.ljust(width)}", *cells])
        else:
            columns.append([column.name, *cells])
    rows = [list(row) for row in zip(*columns, strict=True)]
    if len(shown) < len(table):
        rows.append([f"{len(table) - len(shown):,} more", *[""] * (len(columns) - 1)])
    return rows


def _cell(value: object, places: int) -> str:
    return (
        "" if value is None else f"{value:z.{places}f}" if isinstance(value, float) else str(value)
    )
