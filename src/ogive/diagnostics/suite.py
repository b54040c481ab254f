"""Every diagnostic of one fit, each computed when it is first asked for."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from ogive.compute.threads import Workers, start_workers
from ogive.diagnostics.attrition import Attrition
from ogive.diagnostics.averaged_bands import averaged_bands
from ogive.diagnostics.dependent_scores import any_slot_scores
from ogive.diagnostics.dif_sizes import DifSizes
from ogive.diagnostics.effects import effects_of
from ogive.diagnostics.implied_repeats import repeats_beyond_model
from ogive.diagnostics.invariance import Invariance
from ogive.diagnostics.item_fit import item_fit
from ogive.diagnostics.item_pairs import item_pairs
from ogive.diagnostics.observed_curves import Bands, curve_table, slot_bands, slot_table
from ogive.diagnostics.option_slopes import with_option_slopes
from ogive.diagnostics.options import AnswerOptions
from ogive.diagnostics.overall.model_fit import model_fit
from ogive.diagnostics.population_shape import flagged_shape, shape_tests
from ogive.diagnostics.precision import reliability, typical_information
from ogive.diagnostics.raters import rated_outcome
from ogive.diagnostics.refits import sample_of, without_raters
from ogive.diagnostics.remarks import NotApplicable
from ogive.diagnostics.repeat_pairs import repeat_sums, repeat_table
from ogive.diagnostics.residuals import Residuals, find_residuals, person_fit
from ogive.diagnostics.robustness import Robustness
from ogive.diagnostics.sensitivity import Sensitivity, anchor_sensitivity
from ogive.diagnostics.slot_scores import SlotScores
from ogive.diagnostics.subsample import subsample
from ogive.diagnostics.sum_score_fit import sum_score_fit
from ogive.errors import InputError
from ogive.model.design import Design
from ogive.results.fitted_model import Analysis, FittedModel
from ogive.scoring.posteriors import Sample
from ogive.scoring.score import own_sample
from ogive.scoring.sum_scores import conversion_table, lacks_whole_forms

Outcome = tuple[pl.DataFrame | None, str]  # the table if it applies, and any remark
_OF_EVERYONE = ("person_fit", "reliability", "test_information", "sum_scores", "population_shape")
_BY_RATING = "The criteria are compared within each rating, with persons as clusters."
_WITH_RATERS = ("reliability", "drift", "test_drift", "dif", "test_dif")


def diagnose(fit: FittedModel, analysis: Analysis, names: Iterable[str]) -> dict[str, Outcome]:
    with start_workers(analysis.options.threads) as workers:
        suite = _Suite(fit, analysis, workers)
        return {name: suite.outcome(name) for name in names}


class _Suite:
    """Has a method for each name in DIAGNOSTICS."""

    def __init__(self, fit: FittedModel, analysis: Analysis, workers: Workers) -> None:
        self._fit, self._analysis, self._workers = fit, analysis, workers
        self._remarks: list[str] = []

    def outcome(self, name: str) -> Outcome:
        if self._fit.calibration.raters and name not in _WITH_RATERS:
            return rated_outcome(self._fit, self._analysis, name)
        self._remarks.clear()
        compute: Callable[[], pl.DataFrame] = getattr(self, name)
        try:
            table = compute()
            if self._fit.calibration.raters:
                self._remarks += [_BY_RATING] * (name != "reliability")
            elif name not in _OF_EVERYONE and self._sample is not self._everyone:
                some, everyone = self._design.responses.person_count, self._fit.facts.persons
                end, _ = self._fit.calibration.end_class(0)
                reason = f"To leave out the {end} class" if end else "To bound the time"
                self._remarks.append(
                    f"{reason}, the checks of items use a random sample "
                    f"of {some:,} of the {everyone:,} persons, set by --seed."
                )
            return table, " ".join(self._remarks)
        except (NotApplicable, InputError) as reason:
            return None, str(reason)
        except (MemoryError, np.linalg.LinAlgError) as reason:  # the fit itself must still be saved
            return None, f"It could not be computed: {str(reason) or 'too little memory'}."

    @cached_property
    def _everyone(self) -> Sample:
        sample, options = own_sample(self._fit, self._workers), self._analysis.options
        if options.method not in ("ml", "exact") or options.scores == "map":
            return sample
        groups = self._analysis.estimates.groups
        scores = [np.array([own.theta, own.theta_se, own.change_se]) for own in groups]
        return replace(sample, known_scores=scores)

    @cached_property
    def _sample(self) -> Sample:
        """The persons behind the statistics of items."""
        if self._fit.calibration.raters:
            return sample_of(self._of_items, self._workers)
        return subsample(self._everyone, self._analysis.options)

    @cached_property
    def _of_items(self) -> Analysis:
        return without_raters(self._analysis, self._workers)

    @property
    def _design(self) -> Design:
        return self._sample.design

    @cached_property
    def _residuals(self) -> Residuals:
        return find_residuals(self._sample)

    @cached_property
    def _slot_bands(self) -> Bands:
        if not self._sample.expectation.point.model.sites.are_axes:
            return averaged_bands(self._sample)
        return slot_bands(self._sample.expectation)

    @cached_property
    def _slot_scores(self) -> SlotScores:
        return any_slot_scores(self._sample.expectation)

    @cached_property
    def _over_waves(self) -> Invariance:
        responses = self._analysis.design.responses
        placed = any(name[0] == "b" for item in responses.items for name in item.fixed)
        if len(responses.waves) == 1 and not placed:
            raise NotApplicable("There is one wave, and no item has a fixed difficulty.")
        return self._invariance("wave")

    @cached_property
    def _over_groups(self) -> Invariance:
        if len(self._analysis.design.responses.groups) == 1:
            raise NotApplicable("There is one group. Name the groups' column with --group.")
        return self._invariance("group")

    @cached_property
    def _drift_sizes(self) -> DifSizes:
        return self._over_waves.sizes(self._sample)

    @cached_property
    def _dif_sizes(self) -> DifSizes:
        return self._over_groups.sizes(self._sample)

    @cached_property
    def _anchors(self) -> Sensitivity:
        effects, grouped = effects_of(self._analysis), len(self._design.responses.groups) > 1
        test = self._invariance("form") if grouped else self._over_waves
        return Sensitivity(self._analysis, effects, test, self._workers)

    @cached_property
    def _shape(self) -> tuple[pl.DataFrame, list[str]]:
        """The tests, and the remarks on them."""
        remarks: list[str] = []
        return shape_tests(self._everyone, self._analysis, remarks.append), remarks

    @cached_property
    def _overall(self) -> tuple[pl.DataFrame, list[str]]:
        remarks: list[str] = []
        return model_fit(self._sample, self._analysis, remarks.append), remarks

    @cached_property
    def _attrition(self) -> Attrition:
        return Attrition(self._analysis, self._everyone)

    def _invariance(self, role: str) -> Invariance:
        point = self._sample.expectation.point
        return Invariance(point, self._slot_scores, self._of_items.identification, role)

    def model_fit(self) -> pl.DataFrame:
        self._remarks += self._overall[1]
        return self._overall[0]

    def item_fit(self) -> pl.DataFrame:
        sample, by_sum = self._sample, np.zeros((3, len(self._design.used)))
        try:
            by_sum = sum_score_fit(self._sample, self._residuals)
        except NotApplicable as reason:
            self._remarks.append(str(reason))
        if 0 < (share := by_sum[2].sum() / self._design.answered[self._design.used].sum()) < 0.95:
            self._remarks.append(
                f"S-X² rests on the {share:.0%} of answers that belong to common, complete forms."
            )
        return item_fit(
            sample, self._residuals, self._slot_bands.by_item(self._design).rmsd(), by_sum
        )

    def item_fit_by_form(self) -> pl.DataFrame:
        if len(self._design.slot_item) == self._design.used.sum():
            raise NotApplicable("Each item occurs in one wave and group.")
        return slot_table(self._design, self._slot_bands)

    def item_curves(self) -> pl.DataFrame:
        return curve_table(self._design, self._slot_bands.by_item(self._design))

    @cached_property
    def _options(self) -> AnswerOptions:
        return AnswerOptions(self._sample)

    def options(self) -> pl.DataFrame:
        covariance = self._analysis.estimates.covariance
        return with_option_slopes(self._options.table(), self._fit.calibration, covariance)

    def option_curves(self) -> pl.DataFrame:
        return self._options.curves()

    def person_fit(self) -> pl.DataFrame:
        whole = self._sample is self._everyone
        residuals = self._residuals if whole else find_residuals(self._everyone, by_answer=False)
        return person_fit(self._everyone.design, residuals)

    def residual_correlations(self) -> pl.DataFrame:
        overall = None
        with suppress(NotApplicable, np.linalg.LinAlgError):  # its own table says why
            overall = self._overall[0].row(0, named=True)
        return item_pairs(self._sample, self._residuals, overall, self._remarks.append)

    def repeat_correlations(self) -> pl.DataFrame:
        if not self._sample.bank.effect_sd.any():
            return repeat_table(self._design, repeat_sums(self._design, self._residuals))
        self._remarks.append(
            "The model has dependent repeats, so Q3 is the observed value less the one it implies."
        )
        return repeats_beyond_model(self._sample, self._residuals)

    def reliability(self) -> pl.DataFrame:
        return reliability(self._everyone)

    def test_information(self) -> pl.DataFrame:
        return typical_information(self._everyone)

    def sum_scores(self) -> pl.DataFrame:
        if lacks_whole_forms(self._everyone):
            raise NotApplicable(
                "Nobody answered all of a wave's items, as with booklets. "
                "fit.sum_scores(items=...) gives the table for any one form."
            )
        return conversion_table(self._fit.calibration, self._fit.axis_keys)

    def population_shape(self) -> pl.DataFrame:
        self._remarks += self._shape[1]
        return self._shape[0]

    def drift(self) -> pl.DataFrame:
        return self._over_waves.table(self._drift_sizes)

    def test_drift(self) -> pl.DataFrame:
        return self._over_waves.test_table(self._drift_sizes)

    def dif(self) -> pl.DataFrame:
        return self._over_groups.table(self._dif_sizes)

    def test_dif(self) -> pl.DataFrame:
        return self._over_groups.test_table(self._dif_sizes)

    def anchor_sensitivity(self) -> pl.DataFrame:
        if self._design.has_real_time:  # its one-step moves are those of free means
            raise NotApplicable("Under --time, fit again with --free ITEM:wave to see the change.")
        return anchor_sensitivity(self._anchors)

    def robustness(self) -> pl.DataFrame:
        robustness = Robustness(self._analysis, self._workers, self._remarks.append)
        shape = None
        with suppress(NotApplicable):  # its own table says why
            shape = flagged_shape(self._fit, self._shape[0])
        return robustness.table(
            lambda: self._anchors,
            lambda: self._over_waves,
            lambda: self._over_groups,
            self._sample,
            lambda: self._attrition,
            shape,
        )

    def attrition(self) -> pl.DataFrame:
        return self._attrition.table()
