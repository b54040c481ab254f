"""The --repeats option: whether an item's repeats get a person-by-item effect, and why."""

from dataclasses import dataclass, replace

import numpy as np

from ogive.arrays import Flags
from ogive.compute.threads import ALONE, Workers
from ogive.data.responses import REPEAT_SD
from ogive.engine.likelihood import Expectation, excess
from ogive.engine.repeat_residuals import FEWEST_PAIRS, repeat_residuals
from ogive.estimation.estimates import Estimates
from ogive.findings import Finding
from ogive.model.build import with_repeat_effects
from ogive.model.design import Design
from ogive.model.tally import count_repeats
from ogive.options import Options

CHOICES = ("auto", "independent", "dependent")
SIGNIFICANT = 2.33  # one-sided, at 1%
_MATTERS = 0.015  # residual correlation; about an effect SD of 0.35 on binary items


@dataclass(frozen=True)
class RepeatChoice:
    dependent: bool
    words: str | None
    findings: tuple[Finding, ...] = ()
    evidence: str = ""

    def withdrawn(self, reason: str) -> "RepeatChoice":
        finding = Finding.warning(
            "ignored_repeats",
            "People repeat their answers beyond what the trait explains. This fit ignores that, "
            "which inflates the correlations between waves and shrinks individual change. "
            f"{reason}",
        )
        return RepeatChoice(False, f"independent, although {self.evidence}", (finding,))

    def told(self, estimates: Estimates) -> Estimates:
        return replace(
            estimates, repeats=self.words, findings=(*self.findings, *estimates.findings)
        )


def repeated_items(design: Design, workers: Workers = ALONE) -> Flags:
    """(items,) that could have an effect."""
    if len(design.responses.waves) < 2:
        return np.zeros(len(design.used), bool)
    free = [REPEAT_SD not in item.fixed for item in design.responses.items]
    pairs = count_repeats(design.responses, design.record_of, design.item_source, workers)
    return np.asarray((pairs >= FEWEST_PAIRS) & design.used & free)


def choose_repeats(options: Options, independent: Expectation, repeated: Flags) -> RepeatChoice:
    """Decide from the fit that takes repeats as independent."""
    if not repeated.any():
        note = Finding.note(
            "idle_option", "--repeats dependent changes nothing: no item is repeated."
        )
        stated = any(
            item.fixed.get(REPEAT_SD) for item in independent.point.model.design.responses.items
        )
        words = "dependent, as the item table states" if stated else None
        return RepeatChoice(False, words, (note,) * (options.repeats == "dependent" and not stated))
    if options.repeats != "auto":
        return RepeatChoice(options.repeats == "dependent", f"{options.repeats}, as asked")

    residuals = repeat_residuals(independent.tables)
    evidence = (
        f"their residuals correlate at {residuals.correlation:z.3f} between waves "
        f"(z = {residuals.z:z.1f})"
    )
    if residuals.z < SIGNIFICANT or residuals.correlation < _MATTERS:
        return RepeatChoice(False, f"independent, since {evidence}")
    found = RepeatChoice(True, f"dependent, since otherwise {evidence}", evidence=evidence)
    if options.method != "ml":
        return found.withdrawn("Use --method ml, which models it.")
    if too_many := excess(with_repeat_effects(independent.point.model, repeated)):
        return found.withdrawn(f"Modelling it would need {too_many}.")
    return found
