"""The error variance of scores on any set of items, as a share of the population's variance.

At each θ it is 1 / T + S / T², where T is 1 plus the items' information. S is the variance that
shared effects add to the score equation: a person's own on a cluster, and those of other scales.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.sparse import csr_array, hstack

from ogive.arrays import Floats, Ints
from ogive.model.item_distribution import MOST_STRETCH, MOST_VARIANCE
from ogive.model.item_uncertainty import ItemUncertainty
from ogive.results.fitted_model import FittedModel
from ogive.scoring.bank import Bank
from ogive.scoring.margins import Margins

_LEAST_SPREAD = 0.2  # of true slopes, as a share of their median


@dataclass(frozen=True, eq=False)
class Precision:
    """Of one scale, with θ in SDs of the population."""

    information: Floats  # (items, nodes)
    weights: Floats  # (nodes,)
    effects: csr_array  # (items, effects) the shift of θ that acts on an item as one SD of each
    # (items,) the part of an item's squared shifts that its own curves have been averaged over
    averaged: Floats

    @classmethod
    def of(
        cls, margins: Margins, on_scale: Ints, count: int, theta: Floats, weights: Floats,
        sd: float, cluster: Ints, cluster_sd: float,
    ) -> "Precision":  # fmt: skip
        """`margins` are those of the items `on_scale`, among `count`. Cluster 0 is none."""
        information = np.zeros((count, len(theta)))
        information[on_scale] = margins.bank.information(margins.row, theta) * sd**2
        shared = margins.drift(np.arange(len(on_scale))) / sd
        drift = np.zeros((count, shared.shape[1]))
        drift[on_scale] = shared
        clusters = csr_array(((cluster > 0) * cluster_sd / sd, (np.arange(count), cluster)))
        effects = csr_array(hstack([clusters, csr_array(drift)]))
        effects.eliminate_zeros()
        return cls(information, weights, effects, (drift**2).sum(axis=1))

    def among(self, items: Ints) -> "Precision":
        effects = self.effects[items]
        effects = csr_array(effects[:, np.unique(effects.indices)])
        return Precision(self.information[items], self.weights, effects, self.averaged[items])

    def _totals(self, amounts: Floats) -> tuple[Floats, Floats, Floats]:
        """T and S, and the information that each effect acts on (effects, nodes)."""
        used = np.flatnonzero(amounts)
        own, amounts = self.information[used], amounts[used]
        moved = self.effects[used].T @ (amounts[:, None] * own)
        added = (moved**2).sum(axis=0) - (amounts * self.averaged[used]) @ own**2
        return 1 + amounts @ own, added, moved

    def loss(self, amounts: Floats) -> float:
        """The mean variance, where each item counts by an amount from 0 to 1."""
        total, added, _ = self._totals(amounts)
        return float((1 / total + added / total**2) @ self.weights)

    def gradient(self, amounts: Floats) -> Floats:
        (total, added, moved), own = self._totals(amounts), self.information
        by_added = own * (2 * (self.effects @ moved) - self.averaged[:, None] * own)
        scaled = self.weights / total**2
        return np.asarray(by_added @ scaled - own @ (scaled * (1 + 2 * added / total)))

    def curvature(self, amounts: Floats) -> csr_array:
        """R (rows, items), where a step s adds about |R s|² to what the gradient foretells."""
        total = self._totals(amounts)[0]
        shares = self.information / total
        by_effect = self.effects * np.sqrt(shares**2 @ self.weights)[:, None]
        return csr_array(hstack([csr_array(shares * np.sqrt(self.weights / total)), by_effect]).T)

    def with_each(self, amounts: Floats) -> Floats:
        """(items,) the loss with one more of each."""
        (total, added, moved), own = self._totals(amounts), self.information
        alone = (self.effects**2).sum(axis=1) - self.averaged
        added = added + own * (2 * (self.effects @ moved) + alone[:, None] * own)
        return np.asarray(((total + own + added) / (total + own) ** 2) @ self.weights)

    def running(self, order: Ints) -> Floats:
        """(items, nodes) the variance with the first of these items, the first two, and so on."""
        own, effects = self.information[order], self.effects[order].tocsc()
        moved = effects.data[:, None] * own[effects.indices]  # by effect, and then in order
        before = moved.cumsum(axis=0) - moved
        before -= before[effects.indptr[:-1].repeat(np.diff(effects.indptr))]
        added = -self.averaged[order, None] * own**2
        np.add.at(added, effects.indices, moved * (2 * before + moved))
        total = 1 + own.cumsum(axis=0)
        return np.asarray(1 / total + added.cumsum(axis=0) / total**2)


def predictive_bank(fit: FittedModel) -> Bank:
    """The items as they can be expected to work on new persons.

    The steepest estimates are steep partly by chance. A fit that drew its items from a distribution
    has allowed for that. Other slopes are shrunk here by their errors, as in empirical Bayes.
    """
    known, table = fit.calibration, fit.tables["items"]
    random, items = known.random_items, list(known.items)
    values = random.uncertainty().values.copy() if random else np.zeros((6, len(items)))
    slope = np.array([item.fixed.get("a", np.nan) for item in items])
    errors = table.select("a_se", b_se=pl.min_horizontal(pl.col(r"^b\d*_se$")))
    slope_se, location_se = np.nan_to_num(errors.cast(pl.Float64).to_numpy().T)
    plain = ~values[1:].any(axis=0) & ~np.isnan(slope)
    # Any loading of an item on several scales may rightly be near 0.
    scale = np.array([item.dimensions[0] if len(item.dimensions) == 1 else -1 for item in items])
    estimated, shrunk = plain & (slope_se > 0) & (scale >= 0), np.abs(slope)
    for number in np.unique(scale[estimated]):
        own = estimated & (scale == number)
        centre, noise = np.median(shrunk[own]), slope_se[own] ** 2
        spread = (1.4826 * np.median(np.abs(shrunk[own] - centre))) ** 2 - np.median(noise)
        spread = max(spread, (_LEAST_SPREAD * centre) ** 2)
        kept = spread / (spread + noise)
        shrunk[own] = centre + kept * (shrunk[own] - centre)
        slope_se[own] *= np.sqrt(kept)
    for at in np.flatnonzero(estimated):
        fixed = {**items[at].fixed, "a": float(np.copysign(shrunk[at], slope[at]))}
        items[at] = replace(items[at], fixed=fixed)
    values[1, plain] = ((shrunk * location_se)[plain] ** 2).clip(0, MOST_VARIANCE)
    values[2, plain] = ((slope_se / shrunk.clip(1e-6))[plain] ** 2).clip(0, MOST_STRETCH)
    return Bank(items, ItemUncertainty(values, predictive=True))


def total_loss(scales: Sequence[Precision], amounts: Floats) -> float:
    return sum(scale.loss(amounts) for scale in scales)
