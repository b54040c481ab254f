"""The difference between two persons' scores. It takes only the fit's tables, not the answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtr, stdtrit

from ogive.arrays import Floats, Ints
from ogive.data.labels import label_text
from ogive.errors import InputError, listing
from ogive.inference.heterogeneity import FEWEST_DF, ClusterEffects, Heterogeneity, inflation
from ogive.results.columns import numbers, with_error
from ogive.results.fitted_model import FittedModel

_MOST_PERSONS = 20_000  # beyond which a table of each one's clusters would dwarf the other results
_NORMAL_DF = 1e9
# The weight of taking two persons' effects as unrelated. It is small, since on a leaderboard some
# pairs are close kin, whatever the other pairs are.
_PRIOR_DF = 3.0


@dataclass(frozen=True, eq=False)
class PersonDifferences:
    """Each person less each other, (n, n). The error is the SD of a scaled Student's t."""

    difference: Floats
    error: Floats
    df: Floats

    @property
    def _scale(self) -> Floats:
        return np.asarray(self.error * np.sqrt(1 - 2 / self.df))

    @property
    def margin(self) -> Floats:
        """Half the width of the 95% interval."""
        return np.asarray(stdtrit(self.df, 0.975) * self._scale)

    @property
    def p(self) -> Floats:
        return np.asarray(2 * stdtr(self.df, -np.abs(self.difference) / self._scale.clip(1e-100)))


def difference_table(fit: FittedModel, first: Any, second: Any) -> pl.DataFrame:
    """A row for each scale and wave on which both persons have a score."""
    scores = persons_table(fit, "scores")
    one, other = (_person(scores["person"], label) for label in (first, second))
    if one == other:
        raise InputError(f"A difference needs two persons, and both are {one}.")
    found = []
    for pair in boards(pl.concat(scores.filter(person=each) for each in (one, other))):
        if len(pair) < 2:
            continue
        every = differences(fit, pair)
        values = every.difference, every.error, every.margin, every.p
        difference, error, margin, p = (each[0, 1:2] for each in values)
        keys = pair.select(
            first=pl.col("person").first(), second=pl.col("person").last(),
            dimension=pl.col("dimension").first(), wave=pl.col("wave").first(),
        )  # fmt: skip
        ends = numbers("low", difference - margin), numbers("high", difference + margin)
        found.append(
            keys.hstack([*with_error("difference", difference, error), *ends, numbers("p", p)])
        )
    if not found:
        raise InputError(f"{one} and {other} have no scale and wave in common.")
    return pl.concat(found)


def has_cluster_scores(fit: FittedModel) -> bool:
    """Without them, two persons' errors are taken as independent."""
    return bool(fit.calibration.cluster_effects) and fit.facts.persons <= _MOST_PERSONS


def boards(scores: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The rows of each scale and wave. Groups are on one scale, so they stay together."""
    yield from scores.partition_by("dimension", "wave", maintain_order=True)


def persons_table(fit: FittedModel, name: str) -> pl.DataFrame:
    if name not in fit.tables:
        raise InputError(f"This needs {name}.csv, which is not beside fit.json. Restore it.")
    return fit.tables[name]


def _person(persons: pl.Series, label: Any) -> Any:
    """The fit's own label, of which 7, 7.0 and "7" are all spellings."""
    texts = persons.cast(pl.String)
    for text in (str(label), label_text(label), f"{label_text(label)}.0"):
        if (row := texts.index_of(text)) is not None:
            return persons[row]
    known = listing(persons.unique(maintain_order=True).to_list())
    raise InputError(f"The fit has no person {label}; its persons are {known}.")


def differences(fit: FittedModel, rows: pl.DataFrame) -> PersonDifferences:
    """Between all of a few rows of scores, on one scale and in one wave."""
    theta, variance = rows["theta"].to_numpy(), rows["theta_se"].to_numpy() ** 2
    variance, df = variance[:, None] + variance, np.full((len(rows), len(rows)), _NORMAL_DF)
    if has_cluster_scores(fit) and len(rows) > 1:
        known = fit.calibration
        effects = known.cluster_effects[known.dimensions.index(rows["dimension"][0])]
        keys = rows.select("person", "dimension", "wave").with_row_index()
        parts = persons_table(fit, "cluster_scores").join(keys, keys.columns[1:], nulls_equal=True)
        first, second = np.triu_indices(len(rows), 1)
        apart, together, own_df = _cluster_variances(parts, len(rows), effects)
        total = variance[first, second] - apart + together
        share = (together / total.clip(1e-100)).clip(_NORMAL_DF**-0.5)
        for matrix, values in ((variance, total), (df, (own_df / share**2).clip(FEWEST_DF))):
            matrix[first, second] = matrix[second, first] = values
    return PersonDifferences(theta[:, None] - theta, np.sqrt(variance.clip(0)), df)


def _cluster_variances(
    parts: pl.DataFrame, persons: int, effects: ClusterEffects
) -> tuple[Floats, Floats, Floats]:
    """For each pair: what effects add to the two scores and to their difference, and its df.

    Two persons who are strong on the same clusters, as models of one family are, have differences
    that vary little between clusters. That gives the covariance of their effects.
    """
    row = parts["index"].to_numpy()
    cluster: Ints = parts["cluster"].rank("dense").fill_null(0).to_numpy().astype(int)
    table = np.zeros((3, persons, cluster.max(initial=0) + 1))
    table[:, row, cluster] = parts.select("weight", "deviation", "deviation_se").to_numpy().T
    weight, deviation, noise = table[0, :, 1:], table[1], table[2] ** 2
    own = np.zeros(persons)
    np.maximum.at(own, row, parts["effect_sd"].to_numpy() ** 2)

    def with_later(one: int) -> Heterogeneity:
        later, shared = np.nonzero(noise[one] * noise[one + 1 :])
        other = one + 1 + later
        gap = deviation[one, shared] - deviation[other, shared]
        precision = 1 / (noise[one, shared] + noise[other, shared])
        exposure = np.where(shared > 0, 1 - effects.leverage, 0.0)
        return Heterogeneity.of(later, persons - one - 1, gap, precision, exposure)

    pairs = Heterogeneity.joined([with_later(one) for one in range(persons - 1)])
    first, second = np.triu_indices(persons, 1)
    unrelated = (own[first] + own[second]) / inflation(effects.df)
    gap, trust = pairs.moderated(unrelated, _PRIOR_DF), pairs.credibility(unrelated, _PRIOR_DF)
    doubt = trust / np.sqrt(pairs.df_of_q(unrelated).clip(1)) + (1 - trust) / np.sqrt(effects.df)
    df, overlap = (doubt**-2).clip(FEWEST_DF), weight @ weight.T
    added = own * overlap.diagonal()
    apart = added[first] + added[second]
    together = apart / inflation(effects.df) + overlap[first, second] * (gap - unrelated)
    return apart, together.clip(0) * inflation(df), df
