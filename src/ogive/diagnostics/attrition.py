"""Those who left a panel: attrition.csv, and the effects if they were worse than predicted.

A leaver answered in some wave, and in none after it. The fit takes their later θ to be what their
earlier answers predict. If it is δ SDs lower, a wave's mean falls by δ times the share who are
gone. That is the delta adjustment of a pattern-mixture model, and needs no refit.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import stdtr

from ogive.arrays import Flags, Floats
from ogive.diagnostics.discoveries import q_values
from ogive.diagnostics.effects import Effects, EffectValues
from ogive.diagnostics.remarks import NotApplicable
from ogive.engine.person_scores import ScoreEntries
from ogive.inference.unit_scores import UnitScores
from ogive.model.population.latent import end_of
from ogive.results.columns import axis_labels, numbers, with_error
from ogive.results.fitted_model import Analysis
from ogive.scoring.person_probabilities import PersonProbabilities
from ogive.scoring.posteriors import Sample

_FEWEST = 5  # leavers, and stayers, for a standard error


@dataclass(frozen=True, eq=False)
class DeltaAdjustment:
    """For one group's leavers. Each effect moves by −δ × `fall`. Arrays are (effects,)."""

    group: int
    fitted: EffectValues
    fall: Floats
    variance: Floats  # of `fall`, since the share who are gone is estimated
    covariance: Floats  # of `fall` with the estimate

    def at(self, delta: Floats | float) -> EffectValues:
        variance = self.fitted.error**2 - 2 * delta * self.covariance + delta**2 * self.variance
        return EffectValues(self.fitted.estimate - delta * self.fall, np.sqrt(variance.clip(0)))

    def tipping_point(self, critical: Floats) -> Floats:
        """The δ nearest 0 at which an end of the interval is 0, a root of a quadratic; or NaN."""
        estimate, squared = self.fitted.estimate, critical**2
        first = self.fall**2 - squared * self.variance
        middle = estimate * self.fall - squared * self.covariance
        last = estimate**2 - squared * self.fitted.error**2
        with np.errstate(invalid="ignore", divide="ignore"):
            delta = last / (middle + np.copysign(np.sqrt(middle**2 - first * last), middle))
        return np.where(np.isfinite(delta), delta, np.nan)


class Attrition:
    def __init__(self, analysis: Analysis, everyone: Sample) -> None:
        design = self._design = analysis.design
        self._estimates = analysis.estimates
        responses = design.responses
        if len(responses.waves) == 1:
            raise NotApplicable("There is one wave.")
        if design.has_real_time:
            raise NotApplicable("Under --time, visits are no common occasions that one could miss.")
        self._weight = responses.weight_or_ones.copy()
        if end_of(analysis.options.latent):  # the means are those of the persons outside the class
            posteriors = PersonProbabilities(everyone, None).posteriors
            for persons, (outside, _) in zip(design.group_persons, posteriors, strict=True):
                self._weight[persons] *= outside
        present = np.append(np.diff(responses.start) > 0, False)[design.record_of]
        self._last = (present * np.arange(1, len(responses.waves) + 1)).max(axis=1) - 1
        self._groups = [
            (persons, axes, own.theta)
            for persons, axes, own in zip(
                design.group_persons, design.group_axes, self._estimates.groups, strict=True
            )
        ]

    def _mean(self, group: int, values: Floats, among: Flags) -> tuple[Floats, Floats]:
        """The weighted means of columns (n, T), and each person's influence on them."""
        weight = self._weight[self._groups[group][0], None] * among
        weight /= weight.sum(axis=0).clip(1e-300)
        mean = (weight * values).sum(axis=0)
        return mean, weight * (values - mean)

    def _covariance(self, group: int, influence: Floats) -> Floats:
        """Over the sampling units."""
        persons, columns = self._groups[group][0], influence.shape[1]
        units = UnitScores(self._design.responses, columns)
        places = persons.repeat(columns), np.tile(np.arange(columns), len(persons))
        units.add([ScoreEntries(*places, influence.ravel())])
        return units.cross_product()

    def adjustments(self, effects: Effects) -> Iterator[DeltaAdjustment]:
        """For each group that has leavers."""
        fitted = effects.under(self._estimates)
        for group, (persons, axes, theta) in enumerate(self._groups):
            last = self._last[persons, None]
            gone = (last >= 0) & (last < self._design.axis_wave[axes])
            if gone.any():
                share, influence = self._mean(group, np.c_[gone, theta], last >= 0)
                covariance, count = self._covariance(group, influence), gone.shape[1]
                weights = effects.weights[:, axes].toarray()
                falls = weights * effects.unit[:, None]
                by_share, by_theta = np.hsplit(falls @ covariance[:count], 2)
                moments = (by_share * falls).sum(axis=1), (by_theta * weights).sum(axis=1)
                yield DeltaAdjustment(group, fitted, falls @ share[:count], *moments)

    def table(self) -> pl.DataFrame:
        """For each wave, the mean score of those last seen in it against that of the others."""
        design, by_group = self._design, []
        for group, answered in enumerate(design.answer_counts()):
            persons, axes, theta = self._groups[group]
            if not answered.size:
                continue
            wave = design.axis_wave[axes]
            leaves = self._last[persons, None] == wave
            sides = [(answered > 0) & own & (wave < wave.max()) for own in (leaves, ~leaves)]
            (left, pull), (stayed, other) = (self._mean(group, theta, own) for own in sides)
            error = np.sqrt(self._covariance(group, pull - other).diagonal())
            by_group.append([*(own.sum(axis=0) for own in sides), left, stayed, error])
        rows = np.hstack(by_group)
        if not len(axes_shown := np.flatnonzero(rows[:2].min(axis=0) > 0)):
            raise NotApplicable(
                "No wave has both persons who left after it and persons who stayed."
            )
        leavers, stayers, left, stayed, error = rows[:, axes_shown]
        error[(np.minimum(leavers, stayers) < _FEWEST) | (error == 0)] = np.nan
        p = 2 * stdtr(
            UnitScores(design.responses, 0).degrees_of_freedom, -np.abs(left - stayed) / error
        )
        return pl.DataFrame(
            [
                *axis_labels(design, axes_shown),
                pl.Series("leavers", leavers.astype(int)),
                pl.Series("stayers", stayers.astype(int)),
                numbers("leavers_mean", left),
                numbers("stayers_mean", stayed),
                *with_error("difference", left - stayed, error),
                numbers("p", p),
                numbers("q", q_values(p)),
            ]
        )
