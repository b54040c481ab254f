"""What was found, whether to trust it, and the one next step that would change the answer."""

import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from ogive.errors import listing
from ogive.findings import MENDED, Finding
from ogive.results.doubts import as_judged, doubt_of, reason, step, urgency
from ogive.results.effect_sentences import estimate_of, far_estimates, in_units, other_estimates
from ogive.results.estimates_shown import is_benchmark
from ogive.results.fitted_model import FittedModel
from ogive.results.main_results import CHANGE, FEATURES, SCALE, SCORES, MainResults, main_results
from ogive.results.overall_fit import overall_fit
from ogive.results.wording import counted, main_rows

_MOST_REASONS = 2
_GOOD_RELIABILITY = 0.8
ENOUGH_PERSONS = 100  # below this, the checks seldom find what is there
_OF_THE_LINK = ("disputed_link", "drift")
_TRIED = {
    "anchors_released": "the drifting anchors released",
    "dif_released": "the items with DIF released",
    "latent": "another shape of the population",
}
Trust = Literal["sound", "caution", "unsound", "unknown"]
_HEADLINES: dict[Trust, str] = {
    "sound": "Yes, as far as the checks can tell.",
    "caution": "With caution.",
    "unsound": "No, not yet.",
    "unknown": "That is not known.",
}


@dataclass(frozen=True)
class Verdict:
    found: list[str]
    trust: Trust
    headline: str  # the answer to "can it be trusted?"
    reasons: list[str]
    next_step: str
    cause: Finding | None  # the finding that the next step settles
    further: list[str]  # results that are not the point of this design


def verdict(fit: FittedModel, findings: Sequence[Finding]) -> Verdict:
    if not fit.converged:
        cause = next((each for each in findings if each.kind == "not_converged"), None)
        return Verdict(
            ["There is no result, since the fit did not converge."],
            "unsound",
            "No.",
            ["The tables show where the fit stopped, and are not estimates to report."],
            step(fit, cause) if cause else "Fit again with a larger --max-iterations.",
            cause,
            [],
        )
    results = main_results(fit, {finding.kind for finding in findings})
    findings = [as_judged(fit, each) for each in findings]
    raised = sorted((each for each in findings if each.severity != "note"), key=urgency)
    harmless = [each for each in raised if _moves_nothing(fit, results, each)]
    doubts = [each for each in raised if _bears(each, results) and each not in harmless]
    if doubts and doubts[0].severity != "serious" and doubt_of(doubts[0]).assumption:
        doubts.sort(key=lambda each: -_measured_move(fit, results, each))
    gaps = list(_gaps(fit, findings))
    trust = _trust(results, doubts, bool(gaps))
    named = doubts[:_MOST_REASONS]
    reasons = [*dict.fromkeys(reason(fit, each) for each in named), *(gap for gap, _ in gaps)]
    reasons += _asides(fit, results, raised, harmless, trust)
    unsaid = [each for each in raised if each not in named + harmless]
    if rest := sum(each.kind not in (*MENDED, "unchecked") for each in unsaid):
        others = (
            counted(rest, "more warning")
            if doubts
            else f"{counted(rest, 'warning')} on other matters"
        )
        reasons.append(f"The findings hold {others}.")
    cause = None
    if doubts:
        cause = next(
            (each for each in raised if each.kind in doubt_of(doubts[0]).causes), doubts[0]
        )
        next_step = _decisive_anchor(fit, results, cause, findings) or step(fit, cause)
    else:
        next_step = gaps[0][1] if gaps else _more_data(fit, results, findings)
    headline = _headline(fit, results, doubts, trust)
    return Verdict(results.sentences, trust, headline, reasons, next_step, cause, results.further)


def _headline(
    fit: FittedModel, results: MainResults, doubts: Sequence[Finding], trust: Trust
) -> str:
    if trust == "unsound" and SCALE in results.topics:
        return "The scores cannot, as yet."
    if trust == "unsound" and _direction_holds(fit, results, doubts):
        return "The direction, but not the size."
    return _HEADLINES[trust]


def _bears(finding: Finding, results: MainResults) -> bool:
    return finding.severity == "serious" or bool(doubt_of(finding).bears_on & results.topics)


def _moves_nothing(fit: FittedModel, results: MainResults, finding: Finding) -> bool:
    """Whether every main estimate was tried with its cure, and moved by under a standard error."""
    assumption = doubt_of(finding).assumption
    if (
        finding.severity == "serious"
        or not (assumption and results.rows)
        or SCORES in results.topics
    ):
        return False
    for row in results.rows:
        name, tried = estimate_of(row), other_estimates(fit, row)
        if tried.is_empty() or row["low"] is None:
            return False
        tried = tried.filter(assumption=assumption)
        is_near = (tried["estimate"] - row[name]).abs() < row[f"{name}_se"]
        agrees = (tried["low"] * tried["high"] > 0) == (row["low"] * row["high"] > 0)
        if tried.is_empty() or not (is_near & agrees).all(ignore_nulls=False):
            return False
    return True


def _measured_move(fit: FittedModel, results: MainResults, finding: Finding) -> float:
    """The most standard errors by which its cure was seen to move a main estimate. 0 if untried."""
    moves = [0.0]
    for row in results.rows:
        name, tried = estimate_of(row), other_estimates(fit, row)
        if len(tried) and row[f"{name}_se"]:
            own = tried.filter(assumption=doubt_of(finding).assumption)["estimate"].drop_nulls()
            moves += list((own - row[name]).abs() / row[f"{name}_se"])
    return max(moves)


def _gaps(fit: FittedModel, findings: Sequence[Finding]) -> Iterator[tuple[str, str]]:
    """What was not looked at, and how to look."""
    for finding in (each for each in findings if each.kind == "unchecked"):
        if "item_fit" in finding.subject and not fit.facts.options.get("report", True):
            yield "The checks of the model were skipped.", "Fit again without --no-report."
            break
        if finding.severity == "warning":
            yield (
                "Some of the main checks could not be run.",
                "The findings say why. Mend that if you can, and fit again.",
            )
            break
    if fit.facts.standard_errors is None:
        cure = (
            "Fit again without --no-se."
            if not fit.facts.options.get("se", True)
            else ("Fit again with --method ml, which gives standard errors.")
        )
        yield "There are no standard errors, so chance has not been ruled out.", cure


def _trust(results: MainResults, doubts: Sequence[Finding], has_gaps: bool) -> Trust:
    if any(each.severity == "serious" for each in doubts):
        return "unsound"
    if SCALE in results.topics and any(each.kind == "several_traits" for each in doubts):
        return "unsound"  # the scale itself is the result
    return "caution" if doubts else "unknown" if has_gaps else "sound"


def _asides(
    fit: FittedModel,
    results: MainResults,
    raised: Sequence[Finding],
    harmless: Sequence[Finding],
    trust: Trust,
) -> Iterator[str]:
    if CHANGE in results.topics:
        for finding in (each for each in raised if each.kind in MENDED):
            yield f"The result already allows for drift in {listing(finding.subject, 3)}."
    if tried := dict.fromkeys(_TRIED[doubt_of(each).assumption] for each in harmless):
        yield f"It hardly changes with {', or with '.join(tried)}."
    if trust != "sound":
        return
    if fit.facts.persons < ENOUGH_PERSONS and not is_benchmark(fit):
        yield "With so few persons, though, the checks can miss a fault."
    elif overall_fit(fit) is None:
        yield "The model's overall fit was not tested, though."
    elif not raised:
        yield "No check raised a warning."


def _direction_holds(fit: FittedModel, results: MainResults, doubts: Sequence[Finding]) -> bool:
    """Whether only the link is in serious doubt, and every link gives a clear change one way."""
    if any(each.severity == "serious" and each.kind not in _OF_THE_LINK for each in doubts):
        return False
    for row in results.rows:
        if not row["clear"] or (tried := other_estimates(fit, row)).is_empty():
            return False
        agrees = tried["low"] > 0 if row[estimate_of(row)] > 0 else tried["high"] < 0
        if not agrees.all(ignore_nulls=False):
            return False
    return any(len(far_estimates(fit, row)) for row in results.rows)


def _decisive_anchor(
    fit: FittedModel, results: MainResults, doubt: Finding, findings: Sequence[Finding]
) -> str | None:
    """Where the anchors disagree, the one that moves a main estimate most need not drift most."""
    if doubt.kind != "disputed_link":
        return None
    items = {item.name: item for item in fit.calibration.items if not (item.given or item.ties)}
    for row in results.rows:
        if (far := far_estimates(fit, row)).is_empty():
            continue
        far = far.filter(pl.col("detail").is_in(list(items)), assumption="one_anchor_released")
        for name, estimate in far["detail", "estimate"].head(1).rows():
            cure = shlex.quote(f"{items[name].source}:wave")
            cure = f"{cure} added to --free" if fit.facts.options.get("free") else f"--free {cure}"
            if any(finding.kind == "ignored_repeats" for finding in findings):
                cure += " and --repeats independent"  # or the next fit could differ in that too
            return (
                f"Decide from its content whether {name} means the same in each wave. If not, fit "
                f"again with {cure}, which takes {in_units(row, row[estimate_of(row)])} to about "
                f"{in_units(row, estimate)}."
            )
    return None


def _more_data(fit: FittedModel, results: MainResults, findings: Sequence[Finding]) -> str:
    """With no fault to mend, only more data could change an answer that is vague."""
    if results.rows and not results.rows[0]["clear"]:  # the surest answer to the first question
        units = "the items" if results.topics == {FEATURES} else "the persons"
        if column := fit.calibration.nested or fit.facts.options.get("cluster"):
            units += f", in four times the units of {column},"
        return (
            "No clear effect is not the same as none. If the intervals hold sizes that would "
            f"matter, collect more data: four times {units} would halve them."
        )
    if is_benchmark(fit) and (ranks := main_rows(fit, "ranks")) is not None:
        if (ranks.filter(rank=1)["high"] > 1).any():
            return "Add items to separate the leaders: four times as many would halve the errors."
    elif SCORES in results.topics and any(each.kind == "low_reliability" for each in findings):
        table = main_rows(fit, "reliability")
        assert table is not None
        worst = table.drop_nulls("reliability").sort("reliability").row(0, named=True)
        odds = _GOOD_RELIABILITY / (1 - _GOOD_RELIABILITY)  # Spearman and Brown's formula
        if fit.calibration.raters:  # more criteria would share each rating's halo
            return "To judge individuals, let more raters rate each."
        needed = worst["answered"] * odds * (1 / max(worst["reliability"], 0.01) - 1)
        return (
            f"To judge individuals, lengthen the test: a reliability of {_GOOD_RELIABILITY} would "
            f"take about {math.ceil(needed):,} such items in place of {worst['answered']:,.0f}."
        )
    return "No step is needed: no check points to anything that would change this answer."
