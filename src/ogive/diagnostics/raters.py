"""The tables of a fit with raters, and what they show.

Infit and outfit compare each answer with what all other answers predict of it, so they average 1
however few criteria there are.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import polars as pl
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import chdtrc

from ogive.arrays import Flags, Floats, Ints
from ogive.diagnostics.discoveries import LEVEL, q_values
from ogive.diagnostics.item_fit import HIGH_INFIT
from ogive.diagnostics.rater_agreement import rater_agreement
from ogive.errors import listing
from ogive.findings import Finding
from ogive.model.rater_links import ratings_of
from ogive.model.raters import EFFECTS
from ogive.results.columns import item_names, numbers, plain
from ogive.results.fitted_model import Analysis, FittedModel
from ogive.results.lazy_tables import LazyTables
from ogive.results.wording import table_of
from ogive.scoring.bank import Bank

_NODES, _MASSES = hermegauss(7)
_CHUNK = 1 << 14  # answers
_LEAST_VARIANCE = 0.003  # so that one freak answer cannot swamp an outfit
_LARGE_MOVE = 0.2  # of a severity between waves or groups, in SDs of θ
_OF_CURVES = ("rmsd", "s_x2", "s_x2_df", "s_x2_p", "s_x2_q")
LOW_INFIT, HIGH_DISCORD, _MOST_NAMED = 0.7, 1.5, 5
_CRITERIA = 1.5  # in the average rating. With fewer, the infit says it all
_FLAGS = {
    "reversed": ("agreement", "fall as the other raters' rise"),
    "constant": ("n", "hardly vary, though the other raters' do on the same work"),
    "noisy": ("infit", "depart from the other ratings more than the model expects"),
    "discordant": ("discord", "disagree with the other raters' about who did well"),
    "muted": ("infit", "vary less than the model expects, as from keeping to the middle"),
}


def with_rater_tables(fit: FittedModel) -> FittedModel:
    if fit.analysis is None or fit.calibration.raters is None:
        return fit
    own, responses = RaterTables(fit, fit.analysis), fit.analysis.design.responses
    makers = {"raters": own.raters, "rater_effects": own.effects}
    if len(responses.waves) > 1:
        makers["rater_drift"] = partial(own.by_layer, "wave")
    if len(responses.groups) > 1:
        makers["rater_dif"] = partial(own.by_layer, "group")
    return replace(fit, tables=LazyTables.over(fit.tables, **makers))


def rated_outcome(
    fit: FittedModel, analysis: Analysis, name: str
) -> tuple[pl.DataFrame | None, str]:
    """One of the diagnostics, or the reason why there is none."""
    if name == "item_fit":
        return RaterTables(fit, analysis).criteria(), "With --rater there is no RMSD or S-X²."
    return None, "This is not available with --rater."


def _mean_square(squares: Floats, expected: Floats, spread: Floats) -> tuple[Floats, Flags]:
    """From sums of squares with their means and variances. With whether it is beyond chance."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio, freedom = squares / expected, 2 * expected**2 / spread
        above = chdtrc(freedom, ratio * freedom)
    return ratio, q_values(2 * np.minimum(above, 1 - above)) < LEVEL


class RaterTables:
    def __init__(self, fit: FittedModel, analysis: Analysis) -> None:
        assert analysis.estimates.raters is not None
        self._items, self._design = fit.calibration.items, analysis.design
        self._found, self._ratings = analysis.estimates.raters, ratings_of(analysis.design)
        self._error = 1.0 if analysis.options.se else np.nan

    @cached_property
    def _residuals(self) -> Floats:
        """(4, answers) 1, the squared residual, its mean and its variance; 0 if set aside."""
        responses, bank = self._design.responses, Bank(self._items)
        found = np.zeros((4, len(responses.item)))
        for number, block in enumerate(bank.blocks):
            answers = np.flatnonzero(bank.block_of[responses.item] == number)
            score = np.arange(block.steps + 1.0)[:, None]
            for own in np.split(answers, range(_CHUNK, len(answers), _CHUNK)):
                mean, variance = self._found.cavities[:, own, None]
                rank = bank.rank[responses.item[own]].repeat(len(_NODES))
                log, _ = block.given_effect(rank, (mean + np.sqrt(variance) * _NODES).ravel())
                chance = np.exp(log).reshape(len(score), -1, len(_NODES)) @ _MASSES / _MASSES.sum()
                squares = (score - (score * chance).sum(axis=0)) ** 2
                expected, fourth = ((squares**power * chance).sum(axis=0) for power in (1, 2))
                given = squares[responses.category[own], np.arange(len(own))]
                found[:, own] = np.ones(len(own)), given, expected, fourth - expected**2
        return found

    def _mean_squares(self, owner: Ints, size: int) -> list[pl.Series]:
        """With a flag where the infit is far from 1, and beyond chance."""
        counted, squares, expected, spread = self._residuals
        terms = counted, squares, expected, spread, squares / expected.clip(_LEAST_VARIANCE)
        sums = np.array([np.bincount(owner, each, size) for each in terms])
        count, squares, expected, spread, ratios = sums
        infit, is_clear = _mean_square(squares, expected, spread)
        outfit = ratios / np.where(count > 0, count, np.nan)
        flag = np.select([infit > HIGH_INFIT, infit < LOW_INFIT], ["noisy", "muted"], "")
        words = [word or None for word in np.where(is_clear, flag, "").tolist()]
        return [
            numbers("infit", infit),
            numbers("outfit", outfit),
            pl.Series("flag", words, pl.String),
        ]

    def raters(self) -> pl.DataFrame:
        ratings, found = self._ratings, self._found
        infit, outfit, flag = self._mean_squares(
            ratings.rater[ratings.of_answer], len(ratings.labels)
        )
        # A rating that is far out on all criteria alike passes for a halo, and escapes the infit.
        slope, curvature = self._found.given_others
        terms = slope**2, curvature, 2 * curvature**2
        discord, is_clear = _mean_square(*np.array([np.bincount(ratings.rater, t) for t in terms]))
        has_criteria = len(self._design.responses.item) > _CRITERIA * len(ratings.rater)
        is_apart = (
            is_clear & (discord > HIGH_DISCORD) & has_criteria & flag.ne_missing("noisy").to_numpy()
        )
        agreement, is_reversed, is_constant = rater_agreement(self._design)
        apart = {"discordant": is_apart, "reversed": is_reversed, "constant": is_constant}
        for word, own in apart.items():
            flag = flag.scatter(np.flatnonzero(own), word)
        return pl.DataFrame(
            [
                plain(ratings.labels).alias("rater"),
                pl.Series("n", ratings.counts),
                numbers("severity", np.array(found.known.severity)),
                numbers("severity_se", found.severity_se * self._error),
                infit,
                outfit,
                numbers("discord", discord),
                numbers("agreement", agreement),
                flag,
            ]
        )

    def criteria(self) -> pl.DataFrame:
        """In place of the usual item_fit."""
        design, count = self._design, len(self._design.used)
        squares = self._mean_squares(design.responses.item, count)
        columns = [item_names(design, np.arange(count)), pl.Series("n", design.answered), *squares]
        blank = (pl.lit(None, pl.Float64).alias(name) for name in _OF_CURVES)
        return pl.DataFrame(columns).filter(design.used).select(pl.exclude("flag"), *blank, "flag")

    def effects(self) -> pl.DataFrame:
        found, none = self._found, np.array([np.nan])
        sd = np.array([found.known.sd, *found.known.effect_sd])
        table = pl.DataFrame(
            [
                pl.Series("effect", ["severity", *EFFECTS]),
                numbers("sd", np.where(sd > 0, sd, np.nan)),
                numbers("sd_se", np.r_[none, found.effect_se]),
                numbers("z", np.r_[none, found.effect_z]),
            ]
        )
        return table.filter(pl.col("sd").is_not_null() | pl.col("z").is_not_null())

    def by_layer(self, role: str) -> pl.DataFrame:
        """Each rater's severity in each wave or group, by one step from the fit."""
        responses, ratings = self._design.responses, self._ratings
        labels, layer = responses.waves, responses.record_wave
        if role == "group":
            labels, layer = responses.groups, responses.group[responses.record_person]
        keys = ratings.rater * len(labels) + layer[ratings.record]
        cells, cell = np.unique(keys, return_inverse=True)
        rater, place = np.divmod(cells, len(labels))
        slope, curvature = (np.bincount(cell, own) for own in self._found.by_rating)
        curvature = curvature.clip(1e-9)
        common = np.bincount(rater, slope) / np.bincount(rater, curvature)
        move, freedom = slope / curvature - common[rater], np.bincount(rater) - 1.0
        p = chdtrc(np.where(freedom > 0, freedom, np.nan), np.bincount(rater, curvature * move**2))
        return pl.DataFrame(
            [
                plain(ratings.labels).gather(rater).alias("rater"),
                plain(labels).gather(place).alias(role),
                pl.Series("n", np.bincount(cell)),
                numbers("severity", np.array(self._found.known.severity)[rater] + move),
                numbers("severity_se", np.asarray(curvature**-0.5, float)),
                numbers("p", p[rater]),
                numbers("q", q_values(p)[rater]),
            ]
        )


def rater_findings(fit: FittedModel) -> Iterator[Finding]:
    if (raters := table_of(fit, "raters")) is None:
        return
    for flag, (column, what) in _FLAGS.items():
        own = raters.filter(flag=flag).sort(column, descending=flag not in ("muted", "reversed"))
        if rows := own["rater", column].rows():
            form = "," if column == "n" else ".2f"
            named = listing((f"{name} ({column} {x:{form}})" for name, x in rows), _MOST_NAMED)
            make = Finding.note if flag == "muted" else Finding.warning
            text = f"Raters whose ratings {what}: {named}."
            yield make(f"{flag}_rater", text, map(str, own["rater"]))
    unit, severity = fit.tables["population"]["sd"].to_numpy().mean(), pl.col("severity")
    for name, role in (("rater_drift", "wave"), ("rater_dif", "group")):
        if (table := table_of(fit, name)) is None:
            continue
        ends = (
            table.filter(pl.col("q") < LEVEL)
            .group_by("rater", maintain_order=True)
            .agg(
                size=severity.max() - severity.min(),
                harsh=pl.col(role).get(severity.arg_max()),
                mild=pl.col(role).get(severity.arg_min()),
            )
        )
        if rows := ends.filter(pl.col("size") > _LARGE_MOVE * unit).sort("size").reverse().rows():
            words = (
                f"rater {r} is {d:.2f} harsher in {role} {h} than in {m}" for r, d, h, m in rows
            )
            yield Finding.warning(
                name,
                f"Compared with the others, {listing(words, _MOST_NAMED)}. Scores use one severity "
                f"for each rater. To allow for this, give such a rater a label for each {role}.",
            )
