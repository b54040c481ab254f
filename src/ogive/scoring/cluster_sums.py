"""What each cluster of items says about each score, and how far it moves the score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import bsr_array, csr_array

from ogive.arrays import Flags, Floats, Ints
from ogive.inference.heterogeneity import Heterogeneity
from ogive.scoring.answers import Answers, Run

_LEAST_INFORMATION = 1e-9


@dataclass(frozen=True, eq=False)
class ClusterSums:
    """For a chunk of persons. A cell is person × T + axis, and a part is a cell's one cluster."""

    scale: Ints  # (T,) each axis's dimension
    rows: Ints  # (cells,) in the table of scores
    cell: Ints  # (parts,)
    cluster: Ints  # 0 holds the items that have none, and so no effect
    answered: Ints
    information: Floats
    deviation: Floats  # of the cluster's own θ from the score, by one step of Fisher scoring
    exposure: Floats  # the share of an effect's variance that shows in the deviation
    influence: csr_array  # (cells, parts) the derivatives of the scores in the effects

    @cached_property
    def heterogeneity(self) -> Heterogeneity:
        return Heterogeneity.of(
            self.cell, len(self.rows), self.deviation, self.information, self.exposure
        )

    @property
    def cell_scale(self) -> Ints:
        return np.resize(self.scale, len(self.rows))

    @cached_property
    def first_wave(self) -> Ints:
        """(cells,) the person's first cell on the same scale."""
        starts = np.arange(0, len(self.rows), len(self.scale))
        return (starts[:, None] + np.searchsorted(self.scale, self.scale)).ravel()

    @cached_property
    def _series(self) -> Ints:
        """(parts,) equal for one person, scale and cluster in all waves."""
        keys = self.first_wave[self.cell] * (self.cluster.max(initial=0) + 1) + self.cluster
        return np.asarray(np.unique(keys, return_inverse=True)[1])

    def changes(self) -> tuple[Heterogeneity, Ints]:
        """That of the changes between successive waves, with each one's scale."""
        order, axes = np.argsort(self._series, kind="stable"), len(self.scale)
        follows = np.diff(self._series[order]) == 0
        before, after = order[:-1][follows], order[1:][follows]
        keys = self.cell[before] * axes + self.cell[after] % axes
        pairs, pair = np.unique(keys, return_inverse=True)
        change = self.deviation[after] - self.deviation[before]
        precision = 1 / (1 / self.information[after] + 1 / self.information[before])
        found = Heterogeneity.of(pair, len(pairs), change, precision, self.exposure[after])
        return found, self.scale[pairs % axes]

    def added_variances(self, variance: Floats, persistence: Floats) -> Floats:
        """What effects add to each score and to its change, (2, cells), given each cell's τ²."""
        parts, lasting = np.arange(len(self.cell)), persistence[self.cell]
        shares = np.sqrt([1 - lasting, lasting]) * np.sqrt(variance[self.cell]) * (self.cluster > 0)
        # An effect is the sum of one that is the wave's own and one that all waves share.
        places = np.tile(parts, 2), np.concatenate([parts, len(parts) + self._series])
        moves = self.influence @ csr_array((shares.ravel(), places), (len(parts), 2 * len(parts)))
        return np.array(
            [m.multiply(m).sum(axis=1) for m in (moves, moves - moves[self.first_wave])]
        )


def cluster_sums(
    answers: Answers,
    theta: Floats,
    prior: Floats | None,
    item_cluster: Ints,
    leverage: Floats,
    scale: Ints,
    rows: Ints,
) -> ClusterSums | None:
    """None without usable answers.

    `prior` is the covariance that the scores were drawn in by, and `leverage` is by dimension.
    """
    finite: Flags = np.isfinite(theta)
    runs = [run for run in answers.only(finite).runs if len(run.item)]
    if not runs:
        return None
    item, cells, loadings, score, information = (
        np.concatenate(each, axis=-1)
        for each in zip(*(_terms(run, np.where(finite, theta, 0)) for run in runs), strict=True)
    )
    count, each = item_cluster.max() + 1, np.arange(len(item))
    keys, part = np.unique(cells[0] * count + item_cluster[item], return_inverse=True)
    total = np.bincount(part, information).astype(float)

    places = cells.ravel(), np.tile(each, len(cells))
    design = csr_array((loadings.ravel(), places), (theta.size, len(item)))
    weighted = csr_array(((loadings * information).ravel(), places), design.shape)
    members = csr_array((np.ones(len(item)), (each, part)))
    covariance = _covariances(weighted @ design.T, answers.shape, prior)
    cell, cluster = np.divmod(keys, count)
    exposure = (cluster > 0) * (1 - leverage[scale[cell % len(scale)]])
    return ClusterSums(
        scale, rows, cell, cluster, np.bincount(part), total, np.bincount(part, score) / total,
        exposure, csr_array(covariance @ (weighted @ members)),
    )  # fmt: skip


def _terms(run: Run, theta: Floats) -> tuple[Ints, Ints, Floats, Floats, Floats]:
    """Each answer's item, cells and loadings, and its score and information on the first cell."""
    log, slope = run.curves(theta)
    loadings = np.vstack([np.ones(len(run.item)), run.block.further[:, run.rank]])
    information = (np.exp(log) * slope**2).sum(axis=0) + _LEAST_INFORMATION
    return run.item, run.cells, loadings, run.given(slope), information


def _covariances(information: csr_array, shape: tuple[int, int], prior: Floats | None) -> csr_array:
    """The inverse of each person's information and prior precision, as diagonal blocks."""
    (persons, axes), entries = shape, information.tocoo()
    blocks = np.zeros((persons, axes, axes))
    blocks[entries.row // axes, entries.row % axes, entries.col % axes] = entries.data
    if prior is None:  # each axis was scored alone
        blocks = np.eye(axes) / blocks.clip(_LEAST_INFORMATION)
    else:
        blocks = prior @ np.linalg.inv(np.eye(axes) + blocks @ prior)
    return bsr_array((blocks, np.arange(persons), np.arange(persons + 1))).tocsr()
