"""Items that do not go with the others: backgrounds, reversed wording and raw options."""

import re
import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ogive.arrays import Flags, Floats
from ogive.compute.threads import Workers
from ogive.data.coding.option_order import category_scores
from ogive.data.responses import NOMINAL, Responses
from ogive.data.tallies import (
    RestCorrelations,
    moments,
    rest_correlations,
    scale_members,
)
from ogive.errors import listing
from ogive.findings import Finding

_BACKGROUND = re.compile(
    r"(fe)?male|sex|gender|girl|boy|age(_?(group|years|months|days))?|(birth_?)?year|date|time|"
    r"grade|class|school|country|region|urban|rural|race|ethnicity|degree|educ(ation)?|income|ses|"
    r"treat(ed|ment)?|condition|arm|cohort|panel|form|booklet|version|site|rater|visit|occasion|"
    r"subject|student|respondent|participant|total|sum|score|cov_.*|.*_id",
    re.IGNORECASE,
)
# Answers to look at: a glance costs little beside the fit, and any doubt gets a closer look.
_GLANCE_PER_ITEM, _GLANCE_FEWEST, _GLANCE_MOST, _CLOSER_LOOK = 300, 20_000, 600_000, 2_000_000
_FEWEST_RECORDS = 20
_WEAK = 0.1
UNRELATED = "hardly related to the other items"
_CHECK_IT = "Check the key and the coding, and whether it belongs on this scale."


@dataclass
class Remarks:
    findings: list[Finding] = field(default_factory=list)
    notes: dict[str, list[int]] = field(default_factory=dict)  # each with its items
    unordered: bool = False  # the answers look like raw options


@dataclass(frozen=True)
class _Sample:
    responses: Responses
    counts: Floats  # (items, categories)
    answers: int
    workers: Workers

    def correlate(self, score: Floats, weight: Floats | float = 1.0) -> RestCorrelations:
        _, sd = moments(score, self.counts)
        stride = (self.responses.answer_count // self.answers) | 1  # odd, to meet both of two waves
        weight = weight / np.where(sd, sd, np.inf)
        return rest_correlations(self.responses, score, weight, self.workers, stride)

    def directions(self, score: Floats) -> Floats:
        """Weight items by power iteration, so that reversed ones do not cancel the others."""
        weight = np.ones(len(score))
        weight[1::3] = 0.5  # equal weights would stay balanced on a scale that is half reversed
        for _ in range(10):
            weight = np.nan_to_num(self.correlate(score, weight).correlation) + 0.1 * weight
            weight /= max(np.abs(weight).max(), 1e-12)
        for own in scale_members(self.responses):
            weight[own] *= -1 if np.sign(weight[own]).sum() < 0 else 1
        return weight


def _judged(found: RestCorrelations) -> tuple[Flags, Floats]:
    """Return the items with enough data, and how far chance moves the most extreme of them."""
    judged = np.isfinite(found.correlation) & (found.count >= _FEWEST_RECORDS)
    return judged, (1.5 + np.sqrt(2 * np.log(judged.sum() + 1))) / np.sqrt(found.count.clip(1))


def judge_behaviour(
    responses: Responses,
    counts: Floats,
    vouched: Flags,
    inferred: Flags,
    ignore: Callable[[Sequence[str]], str],
    workers: Workers,
) -> Remarks:
    remarks = Remarks()

    def remark(kind: str, items: Flags, note: str, advice: Callable[[list[str]], str]) -> None:
        if concerned := np.flatnonzero(items).tolist():
            names = [responses.items[at].name for at in concerned]
            text = f"{listing(names)}: {note}. {advice(names)}"
            remarks.findings.append(Finding.warning(kind, text, names))
            remarks.notes[note] = concerned

    named = np.array([_BACKGROUND.fullmatch(item.name) is not None for item in responses.items])
    background = named & ~vouched
    remark(
        "not_an_item",
        background,
        "fitted as an item, but named like something else",
        lambda names: f"If not an item, pass {ignore(names)}.",
    )

    rank = category_scores(responses.items, counts.shape[1])
    budget = min(max(_GLANCE_FEWEST, _GLANCE_PER_ITEM * len(counts)), _GLANCE_MOST)
    glance = _Sample(responses, counts, budget, workers)
    found = glance.correlate(rank)
    judged, margin = _judged(found)
    if judged.sum() < 3:
        return remarks
    typical = float(np.median(found.correlation[judged]))
    doubtful = found.correlation < np.minimum(_WEAK, typical - margin / 2)
    if typical > 2 * _WEAK and not np.any(judged & doubtful & (margin < 4 * _WEAK)):
        return remarks

    closer = _Sample(responses, counts, _CLOSER_LOOK, workers)
    opposed = typical <= 2 * _WEAK or np.any(found.correlation < -margin)
    found = closer.correlate(rank, glance.directions(rank) if opposed else 1.0)
    judged, margin = _judged(found)
    if judged.sum() < 3:
        return remarks
    typical = float(np.median(np.abs(found.correlation[judged])))
    if _look_like_options(closer, rank, judged & inferred, typical):
        remarks.unordered = True
        remarks.findings.append(
            Finding.serious(
                "raw_options",
                "The answers look like raw options, not ratings: their numbers hardly correlate "
                f"(median {typical:.2f}), while choosing the commonest option does. They are "
                "fitted as ordered categories. To score them right or wrong, pass --key. To fit "
                "them without an order, pass --model nominal.",
            )
        )
    elif typical < _WEAK and np.median(margin[judged]) < 3 * _WEAK:
        remarks.findings.append(
            Finding.serious(
                "no_common_trait",
                f"The items hardly correlate (median {typical:.2f} with the rest), so they may "
                "not measure one trait. If the answers are raw options, pass --key.",
            )
        )
    else:
        # The correlation is with one scale, which says little of an item on several.
        judged &= ~background & [len(item.dimensions) == 1 for item in responses.items]
        against = judged & (found.correlation < -np.maximum(max(_WEAK, typical / 3), margin))
        against &= [item.model != NOMINAL for item in responses.items]
        remark(
            "reversed_item",
            against,
            "runs against the other items",
            lambda names: (
                f"Check the key, or pass --reverse {shlex.quote(','.join(names[:50]))} "
                "if the wording is reversed."
            ),
        )
        # At a given slope, the correlation falls with the root of how often two answers differ.
        shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
        reach = np.sqrt((shares * (1 - shares)).sum(axis=1))
        usual = typical * np.minimum(reach / np.median(reach[np.isfinite(found.correlation)]), 1)
        low = np.minimum(np.minimum(_WEAK, usual / 3), usual - margin)
        weak = judged & ~against & (found.correlation < low)
        remark("weak_item", weak, UNRELATED, lambda _: _CHECK_IT)
    return remarks


def cleared(responses: Responses, names: Collection[str]) -> Responses:
    """The responses without any remark that these items are unrelated to the others."""
    findings = [finding for finding in responses.findings if finding.kind != "weak_item"]
    weak = (name for own in responses.findings if own.kind == "weak_item" for name in own.subject)
    if left := [name for name in weak if name not in names]:
        text = f"{listing(left)}: {UNRELATED}. {_CHECK_IT}"
        findings.append(Finding.warning("weak_item", text, left))
    items = (
        replace(item, note="; ".join(own for own in item.note.split("; ") if own != UNRELATED))
        if item.source in names
        else item
        for item in responses.items
    )
    return replace(responses, items=tuple(items), findings=tuple(findings))


def _look_like_options(sample: _Sample, rank: Floats, candidates: Flags, typical: float) -> bool:
    candidates = candidates & (np.count_nonzero(sample.counts, axis=1) > 2)
    if candidates.mean() < 0.5 or typical > 3 * _WEAK:
        return False
    commonest = (rank == sample.counts.argmax(axis=1)[:, None]).astype(float)
    agreement = np.nan_to_num(sample.correlate(commonest).correlation[candidates])
    return bool(np.median(agreement) > max(1.25 * typical, _WEAK))
