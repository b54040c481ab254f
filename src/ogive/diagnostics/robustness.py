"""robustness.csv: each headline growth or treatment effect, under other assumptions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.special import stdtrit

from ogive.arrays import Flags, Floats
from ogive.compute.threads import Workers
from ogive.diagnostics.arm_drift import arm_column
from ogive.diagnostics.attrition import Attrition
from ogive.diagnostics.effects import EffectValues, effects_of
from ogive.diagnostics.invariance import Invariance
from ogive.diagnostics.refits import (
    affordable_refits,
    has_dependent_repeats,
    refit,
    settled_options,
)
from ogive.diagnostics.remarks import NotApplicable
from ogive.diagnostics.sensitivity import Sensitivity
from ogive.errors import listing
from ogive.estimation.repeats import choose_repeats, repeated_items
from ogive.findings import MENDED
from ogive.options import Options
from ogive.results.columns import numbers, plain, with_error
from ogive.results.fitted_model import Analysis
from ogive.scoring.posteriors import Sample

DELTAS = (-1.0, -0.5, -0.25, 0.25, 0.5, 1.0)  # SDs below the prediction


@dataclass(frozen=True, eq=False)
class Rows:
    """One for each headline effect that is `shown` and has an estimate."""

    assumption: str
    values: EffectValues
    detail: str | None = None
    shown: Flags | bool = True
    value: Floats | float = np.nan
    leavers: int | None = None  # a group


class Robustness:
    def __init__(self, analysis: Analysis, workers: Workers, remark: Callable[[str], None]) -> None:
        self._analysis, self._workers, self._remark = analysis, workers, remark
        self._effects = effects_of(analysis)
        self._fitted = self._effects.under(analysis.estimates)
        self._critical = np.asarray(stdtrit(self._effects.degrees, 0.975), float)

    def table(
        self,
        anchors: Callable[[], Sensitivity],
        drift: Callable[[], Invariance],
        dif: Callable[[], Invariance],
        sample: Sample,
        attrition: Callable[[], Attrition],
        shape: str | None = None,
    ) -> pl.DataFrame:
        """`shape` is a --latent to try. The tests are made only here, as they may not apply."""
        rows = [Rows("as_fitted", self._fitted), *self._anchors_kept()]
        with suppress(NotApplicable):  # their own tables say why
            rows += self._anchors_released(anchors(), drift().flagged())
        with suppress(NotApplicable):
            tested = Sensitivity(self._analysis, self._effects, dif(), self._workers)
            rows += self._flagged_released("dif_released", tested, tested.test.flagged())
        rows += [*self._repeats(sample), *self.under_shape(shape)]
        if self._analysis.design.has_real_time:
            self._remark("Under --time there are no rows for leavers, or for single anchors.")
        else:
            rows += self._dropout(attrition())
        if arms := arm_column(self._analysis, self._workers):
            self._remark(f"The effect of {arms} has no rows. A fit with --group {arms} gives them.")
        table = pl.concat(map(self._frame, rows)).sort("effect", maintain_order=True)
        return table.drop("effect")

    def _frame(self, rows: Rows) -> pl.DataFrame:
        effects, estimate, error = self._effects, rows.values.estimate, rows.values.error
        groups = plain(self._analysis.design.responses.groups)
        growth, contrast = (np.where(effects.is_contrast == own, 1.0, np.nan) for own in (0, 1))
        columns = [
            pl.Series("assumption", [rows.assumption] * len(estimate)),
            numbers("value", np.broadcast_to(rows.value, estimate.shape)),
            *effects.keys,
            *with_error("change", estimate * growth, error * growth),
            *with_error("difference", estimate * contrast, error * contrast),
            numbers("low", estimate - self._critical * error),
            numbers("high", estimate + self._critical * error),
            groups.gather(pl.Series([rows.leavers] * len(estimate), dtype=pl.Int64)).alias(
                "leavers_of"
            ),
            pl.Series("detail", [rows.detail] * len(estimate), pl.String),
            pl.Series("refitted", [rows.values.refitted] * len(estimate)),
        ]
        shown = effects.is_headline & np.isfinite(estimate) & rows.shown
        return pl.DataFrame(columns).with_row_index("effect").filter(shown)

    def _anchors_kept(self) -> Iterator[Rows]:
        estimates = self._analysis.estimates
        if kept := estimates.with_all_anchors:
            names = [n for each in estimates.findings if each.kind in MENDED for n in each.subject]
            yield Rows("anchors_kept", self._effects.under(kept, True), listing(names))

    def _anchors_released(self, anchors: Sensitivity, drifting: list[int]) -> Iterator[Rows]:
        """Those flagged by form or in drift.csv, and then the two that take an effect furthest."""
        flagged = dict.fromkeys([*anchors.test.flagged(), *filter(anchors.steps.get, drifting)])
        yield from self._flagged_released("anchors_released", anchors, [*flagged])
        if not (items := [*anchors.alone]):
            return
        on_scale = np.array([*map(anchors.scale_of, items)])[:, None] == self._effects.scale
        estimates = np.where(on_scale, [own.estimate for own in anchors.alone.values()], np.nan)
        lowest, highest = (np.nan_to_num(s * estimates, nan=np.inf).argmin(0) for s in (1, -1))
        for extreme, is_new in ((lowest, True), (highest, highest != lowest)):
            for at in np.unique(extreme).tolist():
                [name], shown = anchors.names([items[at]]), (extreme == at) & on_scale[at] & is_new
                yield Rows("one_anchor_released", anchors.alone[items[at]], name, shown)

    def _flagged_released(
        self, assumption: str, tested: Sensitivity, flagged: list[int]
    ) -> Iterator[Rows]:
        """Where too many are flagged to release them all, each of the two camps in turn."""
        for scale in np.unique(self._effects.scale).tolist():
            if own := [item for item in flagged if tested.scale_of(item) == scale]:
                choices: Sequence[list[int]] = (
                    [own] if tested.test.leaves_majority(own) else tested.camps(scale)
                )
                for items in choices:
                    detail = listing(tested.names(items))
                    yield Rows(
                        assumption, tested.together(items), detail, self._effects.scale == scale
                    )

    def _repeats(self, sample: Sample) -> Iterator[Rows]:
        analysis, options = self._analysis, self._analysis.options
        if not (repeated := repeated_items(analysis.design)).any():
            return
        if has_dependent_repeats(analysis):
            yield from self._refitted("repeats", replace(options, repeats="independent"))
        elif options.method != "ml":
            self._remark("Only --method ml models dependent repeats, so they have no row.")
        elif any(each.kind == "ignored_repeats" for each in analysis.estimates.findings):
            self._remark("Dependent repeats could not be fitted, so they have no row.")
        elif (
            options.repeats == "independent"
            and choose_repeats(
                replace(options, repeats="auto"), sample.expectation, repeated
            ).dependent
        ):
            yield from self._refitted("repeats", replace(options, repeats="dependent"))
        else:
            # The effects' SDs are then near 0, where they move no mean to first order. A refit
            # would take twenty times as long as the fit, to say so.
            yield Rows("repeats", self._fitted, "dependent: none found, so as fitted")

    def under_shape(self, latent: str | None) -> Iterator[Rows]:
        """With this --latent, if one is named."""
        if latent is not None:
            options = replace(settled_options(self._analysis), latent=latent)
            yield from self._refitted("latent", options)

    def _refitted(self, option: str, options: Options) -> Iterator[Rows]:
        choice = getattr(options, option)
        if not affordable_refits(self._analysis, options):
            self._remark(f"To bound the time, there is no row for --{option} {choice}.")
            return
        # Unlike a forced fit, auto soon gives up on effects that do not suit the data.
        wants_effects = (option, choice) == ("repeats", "dependent")
        tried = replace(options, repeats="auto") if wants_effects else options
        again = refit(self._analysis, tried, self._workers)
        if again and (has_dependent_repeats(again) or not wants_effects):
            yield Rows(option, self._effects.under(again.estimates, True), choice)
        else:
            self._remark(f"The fit with --{option} {choice} was refused or did not converge.")

    def _dropout(self, attrition: Attrition) -> Iterator[Rows]:
        for own in attrition.adjustments(self._effects):
            shown, tipping = own.fall != 0, own.tipping_point(self._critical)
            for delta in DELTAS:
                yield Rows("dropout", own.at(delta), None, shown, delta, own.group)
            yield Rows("tipping_point", own.at(tipping), None, shown, tipping, own.group)
