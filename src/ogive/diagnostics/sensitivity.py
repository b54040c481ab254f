"""Growth and treatment effects with some items released, and anchor_sensitivity.csv."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ogive.arrays import Floats
from ogive.compute.threads import Workers, pooling_property
from ogive.diagnostics.effects import Effects, EffectValues
from ogive.diagnostics.efficient_scores import inverse
from ogive.diagnostics.invariance import Invariance, ItemTests
from ogive.diagnostics.refits import affordable_refits, refit, settled_options
from ogive.diagnostics.remarks import NotApplicable
from ogive.results.columns import item_names, numbers
from ogive.results.fitted_model import Analysis

# One Newton step is close while the move is small. Larger ones compound along a chain of anchors,
# so the largest few are found by fitting again, where that is quick.
_LARGE_MOVE = 0.1  # SDs
_LARGE_SHIFT = 1.0  # logits, beyond which one step can miss a move
_MOST_REFITS = 4
_VAGUE = 4.0  # times the fit's standard error


class Sensitivity:
    """Releases items in each of the layers that `test` compares."""

    def __init__(
        self, analysis: Analysis, effects: Effects, test: Invariance, workers: Workers
    ) -> None:
        self.analysis, self.effects, self.test, self._workers = analysis, effects, test, workers
        self.fitted = effects.under(analysis.estimates)
        self._options = settled_options(analysis)
        self._affordable = min(_MOST_REFITS, affordable_refits(analysis, self._options))
        # A step moves each wave's mean freely, and real time holds the means to a path.
        self.needs_refits = analysis.design.has_real_time

    def names(self, items: Sequence[int]) -> list[str]:
        return [self.analysis.design.responses.items[item].name for item in items]

    def scale_of(self, item: int) -> int:
        return self.analysis.design.responses.items[item].dimensions[0]

    @pooling_property
    def steps(self) -> dict[int, EffectValues]:
        """For each item released alone, by one Newton step. NaN if it is the only link."""
        return {each.contrasts.item: self._step(each) for each in self.test.as_fitted.verdicts}

    def _step(self, verdict: ItemTests) -> EffectValues:
        efficient, axes = verdict.efficient, self.effects.weights.shape[1]
        by_score = efficient.pull[: 2 * axes : 2] @ inverse(efficient.information)
        by_score = self.effects.weights @ by_score * (np.nan if verdict.is_only_link else 1.0)
        return self._moved(by_score @ efficient.score, by_score, efficient.variance)

    def _moved(self, move: Floats, factor: Floats, covariance: Floats) -> EffectValues:
        """The fit is efficient if nothing drifts, so the move's variance adds to its (Hausman)."""
        added = ((factor @ covariance) * factor).sum(axis=1).clip(0)
        return EffectValues(self.fitted.estimate + move, np.sqrt(self.fitted.error**2 + added))

    def _size(self, values: EffectValues) -> float:
        moves = np.abs(values.estimate - self.fitted.estimate) / self.effects.unit
        return float(np.nan_to_num(moves).max())

    def _refitted(self, items: Sequence[int]) -> EffectValues | None:
        again = refit(self.analysis, self._options, self._workers, items, self.test.released_by)
        return self.effects.under(again.estimates, refitted=True) if again else None

    @pooling_property
    def alone(self) -> dict[int, EffectValues]:
        """`steps`, with the largest moves refitted."""
        if self.needs_refits:
            return {}
        found = dict(self.steps)
        for item in sorted(found, key=lambda item: -self._size(found[item]))[: self._affordable]:
            if self._size(found[item]) > _LARGE_MOVE:
                found[item] = self._refitted([item]) or found[item]
        return found

    def moves_in_errors(self, items: Sequence[int], enough: float) -> Floats:
        """(items, effects) how far each moves the purified link, where no other can mask it.

        One step is checked by a refit only if it may wrongly fall short of `enough`.
        """
        if self.needs_refits:  # they go together, and a refit that fails must be reported
            estimate = self.together(items).estimate
            move = np.where(np.isnan(estimate).all(), np.inf, self.in_errors(estimate))
            return np.tile(move / len(items), (len(items), 1))
        found, spare, moves = self.test.purified, self._affordable, []
        place = {verdict.contrasts.item: at for at, verdict in enumerate(found.verdicts)}
        for item in items:
            values = self._step(found.verdicts[place[item]])
            is_rough = (np.abs(found.gaps[::2, place[item], 2]) > _LARGE_SHIFT).any()
            if is_rough and spare and np.abs(self.in_errors(values.estimate)).max() < enough:
                values, spare = self._refitted([item]) or values, spare - 1
            moves.append(self.in_errors(values.estimate))
        return np.array(moves)

    def in_errors(self, estimates: Floats) -> Floats:
        """How far other estimates (..., effects) lie from the fit's, in its standard errors."""
        moves = (estimates - self.fitted.estimate) / self.fitted.error.clip(1e-9)
        return np.asarray(np.nan_to_num(moves))

    def together(self, items: Sequence[int]) -> EffectValues:
        """NaN for an effect that the remaining link leaves undetermined, or nearly so."""
        unknown = EffectValues(self.fitted.estimate * np.nan, self.fitted.error * np.nan)
        if self.needs_refits:
            return self._determined(self._refitted(items) or unknown)
        if len(items) == 1:
            return self.alone[items[0]]
        moves, weights = self.test.moves(items), self.effects.weights
        after, before = (((weights @ own) ** 2).sum(axis=1) for own in moves.unseen)
        factor = weights @ moves.factor * np.where(after - before > 1e-6, np.nan, 1.0)[:, None]
        found = self._determined(self._moved(factor @ moves.sums, factor, moves.covariance))
        if self._affordable and self._size(found) > _LARGE_MOVE:
            return self._determined(self._refitted(items) or unknown)
        return found

    def _determined(self, values: EffectValues) -> EffectValues:
        is_vague = values.error > _VAGUE * self.fitted.error
        return replace(values, estimate=np.where(is_vague, np.nan, values.estimate))

    def camps(self, scale: int) -> list[list[int]]:
        """A scale's items that pull its most affected effect up, and those that pull it down."""
        items = [item for item in self.steps if self.scale_of(item) == scale]
        moves = np.nan_to_num([self.steps[item].estimate - self.fitted.estimate for item in items])
        pull = moves[:, (np.abs(moves).sum(axis=0) / self.effects.unit).argmax()]
        camps = [np.array(items)[side].tolist() for side in (pull < 0, pull > 0)]
        return [camp for camp in camps if camp]


def anchor_sensitivity(sensitivity: Sensitivity) -> pl.DataFrame:
    """Growth from the first wave to the last, with each anchor released in turn."""
    effects, items = sensitivity.effects, np.array([*sensitivity.alone])
    scale = np.array([*map(sensitivity.scale_of, items)])
    wanted = effects.is_headline & ~effects.is_contrast
    row, effect = np.nonzero((scale[:, None] == effects.scale) & wanted)
    if not len(row):
        raise NotApplicable("No group has two waves on a scale with anchors.")
    change = sensitivity.fitted.estimate[effect]
    released = np.array([each.estimate for each in sensitivity.alone.values()])[row, effect]
    return pl.DataFrame(
        [
            item_names(sensitivity.analysis.design, items[row]),
            *effects.keys.drop("other_group")[effect],
            numbers("change", change),
            numbers("change_if_released", released),
            numbers("moved", released - change),
            pl.Series("refitted", [each.refitted for each in sensitivity.alone.values()])[row],
        ]
    )
