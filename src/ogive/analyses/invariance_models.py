"""The models of an invariance analysis. They differ only in what --free releases.

Where that leaves a group or wave without a link, it has mean 0, and SD 1 unless slopes link it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ogive.compute.threads import Workers
from ogive.data.coding.release import known_values
from ogive.data.labels import split_option
from ogive.diagnostics.refits import settled_options
from ogive.errors import InputError, listing
from ogive.estimation.setup import check_options
from ogive.front import Fit
from ogive.inference.standard_errors import needs_sandwich
from ogive.model.design import Design
from ogive.options import Options
from ogive.pipeline import fit_data
from ogive.results.comparison import SAMPLING_UNITS, RatioTest, ratio_test
from ogive.results.fitted_model import Analysis
from ogive.results.nesting import Nesting

FEWEST_ANSWERS = 30  # to a typical item, in each group or wave
_ROLES = {"groups": ("group",), "waves": ("wave",), "both": ("wave", "group")}
_ANYWAY = "Test invariance without it, and add it to the fit that follows."
_REFUSED = {
    "scheduler": "The search needs the answers on one machine. Use a sample of the persons.",
    "factors": "Give the scales in an --item-table, such as the one that ogive explore writes.",
    "equal_baselines": _ANYWAY,
}
# These relate the waves' means or SDs, which have no common scale in the larger models.
_REFUSED_ACROSS_WAVES = {
    "time": "Name fixed waves with --wave, or use --across groups.",
    "structure": _ANYWAY,
    "common": _ANYWAY,
}


@dataclass(frozen=True)
class Entry:
    """One entry of --free."""

    item: str
    by: str  # wave, group or wave+group
    kinds: str  # b or a+b
    copy: str = field(default="", compare=False)  # the item's name in the fit that showed the need

    def __str__(self) -> str:
        return f"{self.item}:{self.by}:{self.kinds}"


def analysis_of(fit: Fit) -> Analysis:
    assert fit.analysis is not None
    return fit.analysis


class Models:
    def __init__(
        self,
        data: Any,
        options: Options,
        across: str | None,
        workers: Workers,
        progress: Callable[[str], None],
    ) -> None:
        """Fits the scalar model, which settles the treatment of repeats for all."""
        self._data, self.workers, self._progress = data, workers, progress
        if across not in (None, *_ROLES):
            raise InputError(f"--across cannot be {across!r}. Use groups, waves or both.")
        if options.method not in ("ml", "exact"):
            raise InputError(
                f"ogive invariance cannot use --method {options.method}: use --method ml."
            )
        _refuse_options(options, _REFUSED)
        _refuse_options(options, _REFUSED_ACROSS_WAVES if across != "groups" else {})
        # Drawing items with few answers towards their average would void the ratio tests.
        options = replace(options, drift="keep", prior=options.prior or "none")
        is_sampled = any(getattr(options, name) for name in ("weight", *SAMPLING_UNITS))
        options = replace(options, se=options.se or is_sampled)  # a scaled test needs the sandwich
        check_options(options)
        self.stated = split_option(options.free)
        self.scalar = self._fit("scalar", options)
        analysis = analysis_of(self.scalar)
        self._design = analysis.design
        self._options = replace(options, repeats=settled_options(analysis).repeats)
        self.roles = _roles(self._design, across)
        self.across = " and ".join(f"{role}s" for role in reversed(self.roles))
        _refuse_known_items(self._design)
        self._shared = _shared_items(self._design, self.roles)

    def _fit(self, name: str, options: Options, apart: bool = False) -> Fit:
        def progress(text: str) -> None:
            self._progress(f"The {name} model: {text}")

        return Fit._of(fit_data(self._data, options, self.workers, progress, apart))

    def partial(self, entries: Iterable[Entry]) -> Fit:
        return self._fit("partial", replace(self._options, free=[*self.stated, *map(str, entries)]))

    def _apart(self, name: str, with_slopes: Iterable[str]) -> Fit:
        by, sloped = "+".join(self.roles), set(with_slopes)
        entries = (Entry(item, by, "a+b" if item in sloped else "b") for item in self._shared)
        options = replace(
            self._options,
            free=[*self.stated, *map(str, entries)],
            se=needs_sandwich(self._design.responses),
            reference_group=self._options.reference_group
            if not analysis_of(self.scalar).identification.all_groups
            else None,
            meaningful=None,
        )
        return self._fit(name, options, apart=True)

    @cached_property
    def with_own_slopes(self) -> set[str]:
        pairs = zip(self._design.responses.items, self._design.models, strict=True)
        return {item.source for item, own in pairs if not (own.unit_slope or own.common_slope)}

    @cached_property
    def metric(self) -> Fit:
        return self._apart("metric", ())

    @cached_property
    def configural(self) -> Fit:
        if self.with_own_slopes.isdisjoint(self._shared):
            return self.metric
        return self._apart("configural", self.with_own_slopes)

    def test(self, small: Fit, large: Fit) -> tuple[RatioTest | None, list[str]]:
        """That of one of these models against a larger one, and any remarks on it."""
        if small is large:
            return None, []
        if not (small.converged and large.converged):
            return None, ["No test: a fit did not converge."]
        rough = ["Under --prior the likelihood is not at its maximum, so the test is rough."]
        nesting = Nesting(["items"], rough * (self._options.prior != "none"))
        return ratio_test(_counted(small), _counted(large), nesting)


def _counted(fit: Fit) -> Fit:
    """A copy whose answers all agree is set aside. That equals a threshold at infinity, which
    fits them perfectly, and so counts as a parameter."""
    aside = sum(bool(item.release) and not item.fixed for item in fit.calibration.items)
    facts = replace(fit.facts, free_parameters=fit.facts.free_parameters + aside)
    return replace(fit, facts=facts)


def _refuse_options(options: Options, cures: dict[str, str]) -> None:
    for name, cure in cures.items():
        if getattr(options, name, None) != getattr(Options, name, None):
            raise InputError(f"ogive invariance cannot use --{name.replace('_', '-')}. {cure}")


def _roles(design: Design, across: str | None) -> tuple[str, ...]:
    counts = {"wave": len(design.responses.waves), "group": len(design.responses.groups)}
    roles = _ROLES[across] if across else tuple(role for role in counts if counts[role] > 1)
    if not roles:
        raise InputError(
            "There is one group and one wave, so nothing to compare. Name the column of groups "
            "with --group, or that of waves with --wave."
        )
    for role in roles:
        if counts[role] == 1:
            raise InputError(
                f"--across {across} needs several {role}s, and the data have one. "
                f"Name their column with --{role}."
            )
    return roles


def _refuse_known_items(design: Design) -> None:
    """Ties that --free made are named after the item, as in 'a of q3'."""
    known = {
        item.source: None
        for item in design.responses.items
        if any(name[0] in "ab" for name in known_values(item))
        or any(
            name[0] in "ab" and not tie.startswith(f"{name} of {item.source}")
            for name, tie in item.ties.items()
        )
    }
    if known:
        raise InputError(
            f"The item table fixes or ties slopes or thresholds of {listing(known)}, "
            "which ogive invariance must estimate. Empty those cells. To test the items against "
            "fixed values, use ogive fit and read drift.csv."
        )


def _shared_items(design: Design, roles: tuple[str, ...]) -> list[str]:
    """Those asked in several of the groups or waves. Refuses any that has too few answers."""
    layer = design.axis_wave * ("wave" in roles)
    layer = layer + design.axis_group * len(design.responses.waves) * ("group" in roles)
    slots = design.first_slots
    answers = np.zeros((layer.max() + 1, len(design.used)))
    place = layer[design.slot_axis[slots]], design.item_source[design.slot_item[slots]]
    np.add.at(answers, place, design.slot_answers[slots])
    shared = np.count_nonzero(answers, axis=0) > 1
    for own in np.flatnonzero(answers[:, shared].any(axis=1)).tolist():
        if (typical := np.median(answers[own, shared & (answers[own] > 0)])) < FEWEST_ANSWERS:
            group, wave = divmod(own, len(design.responses.waves))
            labels = {"wave": design.responses.waves[wave], "group": design.responses.groups[group]}
            name = " of ".join(f"{role} {labels[role]}" for role in roles)
            raise InputError(
                f"A typical item has {typical:g} answers in {name}, and needs {FEWEST_ANSWERS} to "
                "be estimated there alone. Merge small groups or leave them out, choose waves "
                "with --waves, or read dif.csv and drift.csv from ogive fit."
            )
    return [design.responses.items[at].source for at in np.flatnonzero(shared).tolist()]
