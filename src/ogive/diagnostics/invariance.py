"""drift.csv and dif.csv. A layer is a wave for drift, a group for DIF.

To decide which anchors to release, a layer is a form: one wave in one group. Its tests are those of
drift in all groups alike, and of drift within groups, given any lasting difference between them.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import polars as pl

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.threads import pooling_property
from ogive.diagnostics.dif_sizes import Departure, DifSizes
from ogive.diagnostics.discoveries import LEVEL, q_values
from ogive.diagnostics.efficient_scores import (
    EfficientScore,
    Moves,
    efficient_scores,
    moves_on_release,
    own_products,
)
from ogive.diagnostics.item_contrasts import ItemContrasts, item_contrasts
from ogive.diagnostics.link import AnchorLink
from ogive.diagnostics.majority import Majority
from ogive.diagnostics.option_shifts import NOTABLE_OPTIONS, OPTIONS, option_shift_test
from ogive.diagnostics.remarks import NotApplicable
from ogive.diagnostics.score_test import ScoreTest, score_test
from ogive.diagnostics.slot_scores import TOO_LARGE, SlotScores
from ogive.model.design import Design
from ogive.model.identification import Identification
from ogive.model.model import Point
from ogive.results.columns import item_names, numbers, plain, with_error
from ogive.scoring.posteriors import Sample

NOTABLE_SHIFT, NOTABLE_SLOPE = 0.2, 0.25  # in logits, and as a share of the slope
CLEAR = 0.01  # a q-value that is enough to release an anchor unasked
_MOST_ROUNDS, _MOST_TESTS, _FEW_ITEMS = 8, 10_000, 10
MOST_FORMS = 100  # beyond which the groups are pooled: a test costs their cube


@dataclass(frozen=True, eq=False)
class ItemTests:
    contrasts: ItemContrasts
    efficient: EfficientScore
    # For each hypothesis: the shifts, and then the slopes given the shifts.
    tests: list[ScoreTest | None]

    @property
    def is_only_link(self) -> bool:
        return any(test.blind.any() for test in self.tests[::2] if test)

    @property
    def evidence(self) -> float:
        """The largest joint χ² of shifts and slopes, as Wilson and Hilferty's normal deviate."""
        own = np.nan_to_num([(test.statistic, test.df) if test else (0, 0) for test in self.tests])
        statistic, df = (own[::2] + own[1::2]).T.clip(1e-9)
        return float(
            (((statistic / df) ** (1 / 3) - 1) * np.sqrt(4.5 * df))[df >= 1].max(initial=0)
        )


@dataclass(frozen=True, eq=False)
class Round:
    """The verdicts under one link. Arrays are (tests, items)."""

    verdicts: list[ItemTests]
    gaps: Floats  # (tests, items, 4) see ScoreTest.largest_gap
    p: Floats
    q: Floats
    flags: Flags
    released: frozenset[int]  # from that link

    def flagged(self, level: float = LEVEL) -> list[ItemContrasts]:
        """Those with a notable move and a q-value below the level, the clearest first."""
        own = compress(self.verdicts, (self.flags & (self.q < level)).sum(axis=0))
        return [each.contrasts for each in sorted(own, key=lambda each: -each.evidence)]


def _axis_layers(design: Design, role: str) -> Ints:
    """See item_contrasts. Thin forms are pooled by wave, as if they were of one more group."""
    if role != "form":
        return np.array([design.axis_wave if role == "wave" else design.axis_group] * 2)
    waves, groups = len(design.responses.waves), len(design.responses.groups)
    if not 1 < groups <= MOST_FORMS // waves:
        return np.array([design.axis_wave] * 2)
    return (
        np.array([design.axis_group * waves, groups * waves + 0 * design.axis_group])
        + design.axis_wave
    )


class Invariance:
    def __init__(
        self, point: Point, scores: SlotScores, identification: Identification, role: str
    ) -> None:
        """`role` is wave, group or form."""
        if role == "group" and scores.is_large:  # a test costs the cube of its layers
            raise NotApplicable(TOO_LARGE)
        self._point, self._scores, self._role = point, scores, role
        self._reference = identification.reference
        design = self._design = point.model.design
        self._layers = _axis_layers(design, role)
        free = ~np.c_[identification.zero_mean, identification.unit_sd].ravel()
        ranks = len(free) + point.model.items.shared.shape[1]
        self._items = [
            item_contrasts(point, scores, item, self._layers, free)
            for item in np.flatnonzero(design.used).tolist()
        ]
        self._hypotheses = {
            e.item: self._compared(e.layers) for e in self._items if e.contrasts.size
        }
        self._tested = [
            each
            for each in self._items
            if any(len(rows) for rows, _ in self._hypotheses.get(each.item, ()))
        ]
        if not self._tested:
            layers = "groups" if role == "group" else "waves"
            raise NotApplicable(f"No item has enough varied answers in two {layers}.")
        self._link = AnchorLink(scores, self._items, len(design.axis_group), ranks)
        self._products = own_products(scores, self._tested)
        # A nominal item's logits are those of its highest option against its lowest.
        items = (design.responses.items[each.item] for each in self._tested)
        self._span = np.array([len(i.categories) - 1.0 if i.is_nominal else 1.0 for i in items])

    @property
    def released_by(self) -> tuple[str, ...]:
        if self._role != "form":
            return (self._role,)
        return ("wave", "group") if len(self._design.responses.groups) > 1 else ("wave",)

    def _compared(self, layers: list[int]) -> list[tuple[Floats, Floats]]:
        """For each hypothesis, the contrasts that are tested and those that are a nuisance, as
        rows over the layers after the base."""
        if self._role != "form":
            return [(np.eye(len(layers) - 1), np.zeros((0, len(layers) - 1)))]
        real = np.array(layers) >= 0
        group, wave = np.divmod(layers, len(self._design.responses.waves))

        def rows(members: Flags) -> Floats:
            contrasts = 1.0 * (members & real)[:, 1:] - (members & real)[:, :1]
            return np.asarray(contrasts[contrasts.any(axis=1)])

        found = [(rows(np.unique(wave[real])[1:, None] == wave), rows(real[None]))]
        if (self._layers[0] != self._design.axis_wave).any():
            later = np.r_[False, np.diff(group) == 0]
            each_form = np.eye(len(layers), dtype=bool)[later]
            found.append((rows(each_form), rows(np.unique(group[real])[:, None] == group)))
        return found

    def _round(self, released: frozenset[int]) -> Round:
        found = efficient_scores(self._link, released, self._tested, self._products)
        verdicts = list(map(self._verdict, self._tested, found))
        tests = list(zip(*(verdict.tests for verdict in verdicts), strict=True))
        p = np.array([[t.p if t else np.nan for t in row] for row in tests])
        gaps = np.array([[t.largest_gap() if t else [np.nan] * 4 for t in row] for row in tests])
        slopes = np.abs(self._point.slopes[[each.item for each in self._tested]])
        least = [NOTABLE_SHIFT / self._span, NOTABLE_SLOPE * slopes] * (len(tests) // 2)
        q = q_values(p)
        return Round(verdicts, gaps, p, q, (q < LEVEL) & (np.abs(gaps[..., 2]) >= least), released)

    def _verdict(self, item: ItemContrasts, efficient: EfficientScore) -> ItemTests:
        def test(rows: Floats, nuisance: Floats) -> ScoreTest | None:
            if not len(rows):
                return None
            if given := test(nuisance, nuisance[:0]):
                rows = rows - rows @ efficient.information @ nuisance.T @ given.inverse @ nuisance
            matrices = (rows @ m @ rows.T for m in (efficient.information, efficient.variance))
            scale = (rows @ item.own @ rows.T).max()
            return score_test(rows @ efficient.score, next(matrices), next(matrices), scale,
                              item.least_information, self._scores.degrees_of_freedom)  # fmt: skip

        shifts, slopes = np.split(np.eye(len(item.own)), [len(item.layers) - 1])
        tests = []
        for rows, nuisance in self._hypotheses[item.item]:
            tests += [test(rows @ shifts, nuisance @ shifts), None]
            if len(slopes):
                given = np.vstack([rows @ shifts, nuisance @ shifts, nuisance @ slopes])
                tests[-1] = test(rows @ slopes, given)
        return ItemTests(item, efficient, tests)

    @pooling_property
    def as_fitted(self) -> Round:
        return self._round(frozenset())

    @cached_property
    def _majority(self) -> Majority:
        design, layer = self._design, self._layers[0]
        numbered = design.axis_dimension * (layer.max() + 1) + layer
        slots = {each.item: self._scores.slots[each.item] for each in self._items}
        joined = {item: np.unique(numbered[design.slot_axis[own]]) for item, own in slots.items()}
        return Majority(self._link, joined)

    def leaves_majority(self, items: Collection[int]) -> bool:
        return self._majority.bears([each.item for each in self._tested if each.item in items])

    @pooling_property
    def purified(self) -> Round:
        """An item that moves drags the link, and makes sound ones seem to move the other way.
        So the clearest cases leave the link, a few at a time, and all are tested again.

        Among few items, two that move alike can make a sound one the clearest. So if that leaves
        no majority, each of the others leaves first in turn.
        """
        found = [self._purify(None)]
        if len(self._tested) <= _FEW_ITEMS and not self._is_settled(found[0]):
            found += filter(self._is_settled, map(self._purify, self.as_fitted.flagged()[1:]))
        return min(found[1:] or found, key=lambda each: len(each.flagged()))

    def _is_settled(self, found: Round) -> bool:
        return self.leaves_majority([each.item for each in found.flagged()])

    def _purify(self, first: ItemContrasts | None) -> Round:
        latest, released = self.as_fitted, set[int]()
        for _ in range(min(_MOST_ROUNDS, _MOST_TESTS // len(self._tested))):
            for each in [first] if first and not released else latest.flagged():
                if each.item not in released and self._majority.bears([*released, each.item]):
                    released.add(each.item)
                if len(released - latest.released) > len(self._tested) // 25:
                    break
            if released == latest.released:
                break
            latest = self._round(frozenset(released))
        return latest

    def flagged(self, level: float = LEVEL) -> list[int]:
        return [each.item for each in self.purified.flagged(level)]

    def flagged_slopes(self) -> set[int]:
        flags = self.purified.flags[1::2].sum(axis=0)
        return {each.item for each in compress(self._tested, flags)}

    def moves(self, released: Collection[int]) -> Moves:
        return moves_on_release(self._link, released, len(self._design.axis_group))

    def sizes(self, sample: Sample) -> DifSizes:
        """Like the two tables below, it is for the roles wave and group."""
        departures = []
        for verdict in self.purified.verdicts:
            item, own = verdict.contrasts, verdict.efficient
            limits = item.own.max(), item.least_information, self._scores.degrees_of_freedom
            joint = score_test(own.score, own.information, own.variance, *limits)
            place = {layer: at for at, layer in enumerate(item.layers)}
            layer = np.array([place.get(each, -1) for each in item.slot_layers.tolist()])
            slots = self._scores.slots[item.item]
            departures.append(Departure(item.item, slots, layer, len(place), joint))
        return DifSizes(sample, departures)

    def test_table(self, sizes: DifSizes) -> pl.DataFrame:
        """An item is compared with its fixed values, or the reference, or else its first layer."""
        reference = self._layers[0, self._reference[self._reference >= 0][0]]
        bases = [
            each.layers.index(reference) if reference in each.layers and each.layers[0] >= 0 else 0
            for each in self._tested
        ]
        return sizes.of_test(self.purified.flags.sum(axis=0) > 0, bases)

    def _option_shifts(self) -> tuple[list[pl.Series], Flags]:
        """Further columns if any item is nominal, and which items they flag."""
        p, size = np.full((2, len(self._tested)), np.nan)
        for at, each in enumerate(self._tested):
            if self._span[at] > 1 and len(each.layers) <= MOST_FORMS:
                test = option_shift_test(each, int(self._span[at]), self._scores)
                p[at], excess = test.p, max(test.statistic - test.df, 0.0)
                size[at] = np.sqrt(excess / self._design.answered[each.item])
        q = q_values(p)
        columns = [numbers("options_p", p), numbers("options_q", q)]
        return columns * bool(self._span.max() > 1), (q < CLEAR) & (size >= NOTABLE_OPTIONS)

    def table(self, sizes: DifSizes) -> pl.DataFrame:
        found, released = self.purified, self.purified.released
        responses, items = self._design.responses, np.array([each.item for each in self._tested])
        labels = plain(responses.waves if self._role == "wave" else responses.groups)
        labels = labels.extend_constant(None, 1)  # layer −1: the fixed values
        ends = [
            labels.gather(
                [each.layers[int(at)] for each, at in zip(self._tested, column, strict=True)]
            )
            for column in found.gaps[0, :, :2].T
        ]
        (shift, error), slope = found.gaps[0, :, 2:].T, found.gaps[1, :, 2]
        tests = [test for each in found.verdicts if (test := each.tests[0])]
        kinds = np.array([None, "difficulty", "slope", "difficulty, slope"])[[1, 2] @ found.flags]
        of_options, is_notable = self._option_shifts()
        kinds[is_notable] = OPTIONS  # which can pass for a shift or a slope, and so comes first
        notes = [
            "the only link, which cannot be tested" if not test.df
            else "left out of the link while the others were tested" if item in released else None
            for item, test in zip(items.tolist(), tests, strict=True)
        ]  # fmt: skip
        return pl.DataFrame(
            [
                item_names(self._design, items),
                ends[0].alias(f"from_{self._role}"),
                ends[1].alias(f"to_{self._role}"),
                *with_error("shift", -shift * self._span, error * self._span),
                numbers("b_shift", -shift / self._point.slopes[items]),
                numbers("chi2", np.array([test.statistic for test in tests])),
                pl.Series("df", [test.df for test in tests]),
                numbers("p", found.p[0]),
                numbers("q", found.q[0]),
                numbers("slope_change", slope * self._span),
                numbers("slope_p", found.p[1]),
                numbers("slope_q", found.q[1]),
                *of_options,
                *sizes.of_items(found.gaps[0, :, :2].astype(int), found.p[0]),
                pl.Series("flag", kinds.tolist(), pl.String),
                pl.Series("note", notes, pl.String),
            ]
        )
