"""Whether one fit's model is a special case of another's.

Each parameter of each item, in each wave and group, is a number if it is fixed and a label if it is
estimated. The smaller model must repeat the larger one's numbers, and be constant on its labels.
What cannot be shown to be nested counts as not nested.
"""

import math
from collections import defaultdict
from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ogive.data.coding.parameter_names import EXTRA
from ogive.data.responses import REPEAT_SD, Item
from ogive.model.design import specific_scales
from ogive.model.items.registry import ASYMPTOTES, item_model
from ogive.model.population.end_class import ENDS
from ogive.results.fitted_model import FittedModel
from ogive.results.term_tests import held_equal

Symbol = Hashable  # a float, or a label


class _NotNested(Exception):
    pass


@dataclass
class Nesting:
    names: list[str] = field(default_factory=list)  # of the restrictions, as in Facts.ratio_weights
    cautions: list[str] = field(default_factory=list)
    on_boundary: bool = False  # the smaller model has a variance of 0
    prior_cost: float = 0.0  # the most log-likelihood that the larger model's priors can cost


def restrictions(small: FittedModel, large: FittedModel) -> Nesting | None:
    """What the smaller model adds to the larger one, or None if it is no special case of it."""
    nesting, less, more = Nesting(), _Measurement(small), _Measurement(large)
    try:
        _restrict_groups(small, large, nesting)
        _restrict_items(less, more, nesting)
        _restrict_covariates(small, large, nesting)
        _restrict_distribution(small, large, nesting)
        _restrict_schools(small, large, nesting)
    except _NotNested:
        return None
    if less.options["prior"] or more.options["prior"]:
        nesting.cautions.append(
            "Under --prior the likelihood is not at its maximum, so the test is rough."
        )
    return nesting


def _require(condition: object) -> None:
    if not condition:
        raise _NotNested


class _Measurement:
    """A fit's item parameters, as symbols."""

    def __init__(self, fit: FittedModel) -> None:
        self.known, self.options = fit.calibration, fit.facts.options
        self.items = [item for item in self.known.items if item.fixed]
        self.pinned = {  # the scales on which the item table fixes a slope or a threshold
            scale
            for item in self.items
            if any(name[0] in "ab" for name in item.given or ())
            for scale in item.dimensions
        }
        self.members: dict[int, set[str]] = {}
        for item in self.items:
            for scale in item.dimensions:
                self.members.setdefault(scale, set()).add(item.source)
        rows = [item.dimensions for item in self.items]
        self.specific = specific_scales(rows, len(self.known.dimensions))

    @cached_property
    def copies(self) -> dict[tuple[int, int, str], Item]:
        """By group, wave and the item's name in the data."""
        return {
            (number, axis.wave, self.known.items[at].source): self.known.items[at]
            for number, group in enumerate(self.known.groups)
            for axis in group.axes
            for at in axis.items
        }

    def symbol(self, item: Item, name: str) -> Symbol:
        """For a, a2 ..., b1, b2 ..., a family's extra or repeat_sd."""
        aliases = (name, "b") if name == "b1" else (name,)
        if not any(alias in item.fixed for alias in aliases):
            if name in ASYMPTOTES:
                return ASYMPTOTES[name].absent
            return float(name[1:]) if name[0] == "s" else 0.0  # ordered categories score 1, 2 ...
        for cells in (item.given or {}, item.ties):
            if stated := [cells[alias] for alias in aliases if alias in cells]:
                return stated[0]
        model = item_model(item.model or "", item.name, len(item.categories))
        if name[0] == "a" and (model.unit_slope or model.common_slope):
            scale = item.dimensions[item.loading_names.index(name)]
            # Unit slopes and a free SD are one free slope in another unit.
            is_held = model.unit_slope and (scale in self.pinned or self.options["unit_variance"])
            return 1.0 if is_held else ("slope", scale, model.unit_slope)
        return name, item.source if name == REPEAT_SD else item.name

    def gap(self, item: Item, step: int) -> Symbol:
        """Between a threshold and the next."""
        placed = any(name[0] == "b" for name in (*(item.given or ()), *item.ties))
        if item.model == "rsm" and not placed:
            return "gap", len(item.categories), step
        below, above = (self.symbol(item, f"b{at}") for at in (step, step + 1))
        if isinstance(below, float) and isinstance(above, float):
            return above - below
        return "gap", below, above

    def is_averaged(self, item: Item) -> bool:
        """Whether a fixed slope describes its curve averaged over a free repeat effect."""
        has_free_effect = not isinstance(self.symbol(item, REPEAT_SD), float)
        return has_free_effect and item.dimensions[0] in self.pinned

    @cached_property
    def units(self) -> tuple[set[tuple[tuple[int, ...], str]], bool]:
        """What sets the origin and the unit of each scale."""
        fixed = {
            (item.dimensions, name[0])
            for item in self.items
            for name in ("a", "b1")
            if isinstance(own := self.symbol(item, name), float)
            or own == ("slope", item.dimensions[0], True)
        }
        return fixed, self.options["unit_variance"]

    def holds_sd(self, scale: int) -> bool:
        """Whether the reference population's SD is fixed at 1."""
        fixed, is_asked = self.units
        return is_asked or not any(row[0] == scale and kind == "a" for row, kind in fixed)


def _restrict_items(less: _Measurement, more: _Measurement, nesting: Nesting) -> None:
    for fit in (less, more):  # format 1 does not record what an item table fixed
        _require(not fit.options["item_table"] or all(i.given is not None for i in fit.items))
    is_pooled = len(less.known.groups) == 1
    places = {(0 if is_pooled else group, wave, name) for group, wave, name in more.copies}
    # A copy that was set aside takes its answers out of one likelihood.
    aside = [{i.name for i in own.known.items if i.release and not i.fixed} for own in (less, more)]
    _require(aside[0] == aside[1])
    _require(places == less.copies.keys() and less.known.waves == more.known.waves)
    pairs = {
        (narrow.name, wide.name): (narrow, wide)
        for (group, wave, name), wide in more.copies.items()
        for narrow in [less.copies[0 if is_pooled else group, wave, name]]
    }
    becomes: dict[Symbol, Symbol] = {}
    scales: dict[Symbol, set[int]] = {}  # on which a slope or a threshold has each label
    kinds: dict[str, dict[Symbol, Symbol]] = {}
    loaded: dict[int, int] = {}  # each of the larger model's scales that the smaller one uses
    for narrow, wide in pairs.values():
        for kind, scale, own, other in _cells(less, narrow, more, wide, loaded):
            if isinstance(other, float):
                _require(_same(own, other))
                continue
            _require(_same(own, becomes.setdefault(other, own)))
            kinds.setdefault(kind, {})[other] = own
            if kind in ("a", "b"):
                scales.setdefault(other, set()).add(scale)

    # A tie across scales, or an SD of 1 beside fixed values, makes the reference a restriction.
    same_reference = is_pooled or less.options["reference_group"] == more.options["reference_group"]
    if any(len(own) > 1 for own in scales.values()):
        _require(same_reference and less.units == more.units)
    for scale, narrow_scale in loaded.items():
        if more.holds_sd(scale) and any(scale in row for row, _ in more.units[0]):
            _require(same_reference and less.holds_sd(narrow_scale))

    narrowed = {
        kind
        for kind, own in kinds.items()
        if len({label for label in own.values() if not isinstance(label, float)}) < len(own)
    }
    if narrowed:
        is_rasch = narrowed == {"a"} and len(set(kinds["a"].values())) == 1
        nesting.names.append("model rasch" if is_rasch else "items")
    nesting.on_boundary = 0.0 in kinds.get(REPEAT_SD, {}).values()
    for name, (_, absent, _) in ASYMPTOTES.items():
        if absent in kinds.get(name, {}).values():
            nesting.cautions.append(
                f"{name} = {absent:g} is a boundary, and {name} has a prior, so the p-value is "
                "too large."
            )
    if less.options["latent"] != "normal":  # the shape belongs to the first scale
        _require(loaded.get(0) == 0)
    if len(more.members) > len(less.members):
        _require(more.known.latent == "normal" and more.options["structure"] == "unstructured")
        nesting.names.append("scales")
        nesting.cautions.append(
            "The smaller model lacks a scale. That is a boundary, so the p-value is rough."
        )


def _cells(
    less: _Measurement, narrow: Item, more: _Measurement, wide: Item, loaded: dict[int, int]
) -> Iterator[tuple[str, int, Symbol, Symbol]]:
    """For each parameter of the wide item: its kind, its scale, and its symbol in both models."""
    # A nominal item holds any order of its options, unless values are stated for one.
    order = sorted if wide.is_nominal and not wide.given else list
    _require(order(narrow.categories) == order(wide.categories) and _curve(narrow) == _curve(wide))
    loadings = dict(zip(narrow.dimensions, narrow.loading_names, strict=True))
    # Scales correspond by their items, whatever they are called.
    matches = sorted(
        (-len(x & y) / len(x | y), own, scale)
        for scale in wide.dimensions
        for own in narrow.dimensions
        for x, y in [(less.members[own], more.members[scale])]
    )
    partner: dict[int, int] = {}
    for _, own, scale in matches:
        if scale not in partner and own not in partner.values():
            partner[scale] = own
            # Free loadings on every factor hold any model that has no more scales.
            holds_any = wide.pattern and len(less.members) <= len(more.members)
            _require(loaded.setdefault(scale, own) == own or holds_any)
            _require(less.specific[own] or not more.specific[scale])
    _require(len(partner) == len(loadings))
    for scale, name in zip(wide.dimensions, wide.loading_names, strict=True):
        slope = less.symbol(narrow, loadings[partner[scale]]) if scale in partner else 0.0
        other = more.symbol(wide, name)
        if less.symbol(narrow, REPEAT_SD) != 0.0 and isinstance(slope, float) and slope:
            if isinstance(other, float):
                _require(less.is_averaged(narrow) == more.is_averaged(wide))
            elif less.is_averaged(narrow):  # then its slope given the effect is its own
                slope = "averaged", slope, narrow.source
        yield "a", scale, slope, other
    steps, scale = range(1, len(wide.categories)), wide.dimensions[0]
    extras = sorted(filter(EXTRA.fullmatch, {*narrow.fixed, *wide.fixed}))
    for name in (*(f"b{step}" for step in steps), *extras, REPEAT_SD):
        kind = "b" if name[0] == "b" else name
        yield kind, scale, less.symbol(narrow, name), more.symbol(wide, name)
    for step in steps[:-1] if "rsm" in (narrow.model, wide.model) else ():
        yield "gap", scale, less.gap(narrow, step), more.gap(wide, step)


def _curve(item: Item) -> str:
    """Its family, once asymptotes, scores and shared steps count as parameters."""
    return item.model if item.model in ("probit", "graded") else "logistic"


def _same(one: Symbol, other: Symbol) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, abs_tol=1e-9)
    return one == other


def _restrict_groups(small: FittedModel, large: FittedModel, nesting: Nesting) -> None:
    less, more = (
        (fit.facts.options["group"], known.group_labels, [group.persons for group in known.groups])
        for fit in (small, large)
        for known in [fit.calibration]
    )
    if less != more:
        _require(len(small.calibration.groups) == 1)
        nesting.names.append("one group")


def _restrict_schools(small: FittedModel, large: FittedModel, nesting: Nesting) -> None:
    less, more = small.calibration, large.calibration
    if less.nested != more.nested:
        _require(less.nested is None)
        nesting.names.append("schools")
        nesting.on_boundary = True


def _restrict_covariates(small: FittedModel, large: FittedModel, nesting: Nesting) -> None:
    less, more = _terms(small), _terms(large)
    _require(small.facts.options.get("time") == large.facts.options.get("time"))
    recounted = _counted_from_start(small, more)
    _require(all(t in more and (t in recounted or np.allclose(less[t], more[t])) for t in less))
    _require(bool(small.calibration.real_time) == bool(large.calibration.real_time))
    # Another term would also predict the gaps, and so raise the likelihood even with no effect.
    _require(
        len(less) == len(more) or not (small.calibration.coding and small.calibration.coding.blank)
    )
    tight, loose = (held_equal(fit, less) for fit in (small, large))
    _require(tight >= loose)
    if len(less) < len(more) or tight > loose:
        nesting.names.append("covariates")


def _counted_from_start(fit: FittedModel, among: Container[Hashable]) -> set[Hashable]:
    """Under real time, the terms with equal baselines whose shift in time `among` takes up."""
    if not (fit.calibration.real_time and (coding := fit.calibration.coding)):
        return set()
    return {
        frozenset(term.factors)
        for term in coding.terms
        if term.name in coding.after_baseline
        and frozenset(f for f in term.factors if f.column in coding.fixed) in among
    }


def _terms(fit: FittedModel) -> dict[Hashable, float]:
    """Each term's mean, which tells apart covariates that share only their name."""
    known, means = fit.calibration, defaultdict[Hashable, float](float)
    for group in known.groups:
        if known.coding and (own := group.regression):
            for term, variable in zip(known.coding.terms, own.variable[0], strict=False):
                # With gaps a mean is an estimate, which differs from one model to the next.
                is_known = not any(f.column in known.coding.blank for f in term.factors)
                key: Hashable = frozenset(term.factors)
                if term.background and (background := known.coding.background):
                    key = term.name, background.columns * bool(background.components)
                means[key] += own.variable_mean[variable] * group.persons * is_known
    return {term: total / fit.facts.persons for term, total in means.items()}


def _restrict_distribution(small: FittedModel, large: FittedModel, nesting: Nesting) -> None:
    less, more = small.facts.options, large.facts.options
    timed = more["structure"] in ("ar1", "growth") and less["wave_times"] != more["wave_times"]
    if less["structure"] != more["structure"] or timed:
        _require(more["structure"] == "unstructured")
        nesting.names.append(f"structure {less['structure']}")
    if less["latent"] != more["latent"]:
        narrow, wide = (str(own["latent"]).partition(":") for own in (less, more))
        if wide[0] == "mixture" and "," not in wide[2]:
            stated = narrow[2].count(",") // 3 + 2 if "," in narrow[2] else narrow[2] or 2
            count = 1 if narrow[0] == "normal" else float(stated)
            _require(narrow[0] in ("normal", "mixture") and count <= float(wide[2] or 2))
        else:
            _require(not wide[1] and narrow[0] in ("normal", wide[0]))
        nesting.names.append("latent")
        if narrow[0] == "normal" and wide[0] in ("t", *ENDS):
            # The prior holds each group short of the normal: by up to 1 for t, and ½ for a class.
            nesting.prior_cost = len(large.calibration.groups)
        if narrow[0] == "normal" or wide[0] == "mixture":
            nesting.cautions.append(
                "The simpler population is a limit of the other, so the p-value is rough."
            )
