"""loadings.csv"""

from functools import cache

import numpy as np
import polars as pl

from ogive.arrays import Flags, Floats, Ints
from ogive.data.responses import REPEAT_SD
from ogive.inference.delta_method import SamplingCovariance, root
from ogive.results.calibration import Calibration
from ogive.results.columns import item_names, numbers, with_error
from ogive.results.fitted_model import Analysis, FittedModel
from ogive.results.loadings import Loadings, standardised_loadings

SALIENT = 0.3  # the least standardised loading that is usually read


def is_salient(loadings: Floats | float) -> Flags:
    """As they are printed, so that no 0.30 is said to fall short."""
    return np.asarray(np.abs(loadings).round(2) >= SALIENT)


def loading_table(analysis: Analysis, known: Calibration) -> pl.DataFrame:
    """An item is standardised in its first wave in the reference group, or else in the first
    group that had it."""
    design, sampling = analysis.design, analysis.estimates.covariance
    reference = design.axis_group[analysis.identification.reference.max()]
    groups, waves = design.axis_group, design.axis_wave
    order = np.lexsort((waves, groups, groups != reference))
    errors = sampling and _Errors(sampling, analysis, known)
    left, rows = design.used.copy(), []
    for group, wave in dict.fromkeys(zip(groups[order], waves[order], strict=True)):
        here = (groups == group) & (waves == wave)
        if not left[design.slot_item[here[design.slot_axis]]].any():
            continue
        own = standardised_loadings(known, group, wave)
        scales = own.dimensions.tolist()
        named = [[at in known.items[item].dimensions for at in scales] for item in own.items]
        row, column = np.nonzero(np.array(named) & left[own.items, None])
        left[own.items] = False
        values = np.array([own.slopes, own.standardised])
        values = np.r_[values, errors.of(own, group) if errors else np.nan * values]
        values[1::2, [known.items[at].is_nominal for at in own.items]] = np.nan  # no one response
        rows.append(np.vstack([own.items[row], own.dimensions[column], values[:, row, column]]))
    table = np.hstack(rows)
    item, scale, slope, standardised, slope_se, standardised_se = table[:, np.lexsort(table[1::-1])]
    return pl.DataFrame(
        [
            item_names(design, item.astype(int)),
            pl.Series("dimension", known.dimensions, pl.String).gather(scale.astype(int)),
            *with_error("loading", slope, slope_se),
            *with_error("standardised", standardised, standardised_se),
        ]
    )


class _Errors:
    """The delta method, over each item's parameters and the moments of its scales."""

    def __init__(
        self, sampling: SamplingCovariance, analysis: Analysis, known: Calibration
    ) -> None:
        self._sampling, self._known, self._estimates = sampling, known, analysis.estimates
        self._whole = sampling.whole and cache(sampling.whole)

    def of(self, own: Loadings, group: int) -> Floats:
        """(2, n, k) of the slopes, and of the standardised loadings."""
        count, sd, loadings = len(own.axes), own.sd, own.standardised
        each, (row, column, rows) = np.arange(count), self._moments(own.axes, group)
        # A loading moves with its slope and its scale's SD, and against the response's variance.
        pull = -(loadings / own.response_sd[:, None] ** 2 / 2)[..., None]
        gain, by_level = 1 + own.noise_moves[:, :1], own.noise_moves[:, 1:]
        by_shift = by_level.sum(axis=1, keepdims=True)
        by_pair = gain * own.slopes[:, row] * own.slopes[:, column] * (1 + (row != column))
        by_moment = pull * np.c_[by_pair, by_shift * own.slopes][:, None]
        by_moment[:, each, np.flatnonzero(row == column)] += loadings / (2 * sd**2).clip(1e-12)
        among = np.nan_to_num(self._sampling.groups[np.ix_(rows, rows)])
        variance = np.array([0 * loadings, (by_moment @ among * by_moment).sum(axis=2)])

        # In the slopes, then the SD of any repeat effect, and then anything else.
        by_slope = 2 * gain * own.slopes @ own.covariance + by_shift * own.mean
        by_item = pull * np.c_[by_slope, 2 * gain[:, 0] * own.effect_sd, 0 * gain][:, None]
        by_item[:, each, each] += sd / own.response_sd[:, None]
        first, values = 0, self._estimates.items
        for block in self._sampling.items:
            size, width = block.values.shape[:2]
            items, rank, at = np.intersect1d(block.items, own.items, return_indices=True)
            index, first = first + width * rank[:, None] + np.arange(width), first + size * width
            if not len(at):
                continue
            role = np.eye(count + 2)[[self._roles(own, item, block.names) for item in items]].mT
            jacobians = np.array([role[:, :count], by_item[at] @ role])
            if (levels := by_level[at, : sum(name[0] == "b" for name in block.names)]).any():
                a, b = values.a[items, None], values.b[items, : levels.shape[1]]
                falls = np.c_[(levels * b).sum(axis=1), levels * a]  # each level is less a × b
                jacobians[1, ..., : falls.shape[1]] -= pull[at] * falls[:, None]
            variance[:, at] += (jacobians @ np.nan_to_num(block.values[rank]) * jacobians).sum(3)
            if self._whole and np.abs(among).max() > 1e-20:
                whole, last = self._whole(), len(self._sampling.groups)
                between = np.nan_to_num(whole[index[..., None], rows - last])
                variance[1, at] += 2 * (jacobians[1] @ between * by_moment[at]).sum(axis=2)
        return root(variance)

    def _roles(self, own: Loadings, item: int, names: tuple[str, ...]) -> list[int]:
        known, scales = self._known.items[item], own.dimensions.tolist()
        roles = dict(zip(known.loading_names, map(scales.index, known.dimensions), strict=True))
        return [roles.get(name, len(scales) + (name != REPEAT_SD)) for name in names]

    def _moments(self, axes: Ints, group: int) -> tuple[Ints, Ints, Ints]:
        """Pairs of the axes, and the groups' rows of their covariances and then of the means."""
        groups = self._estimates.groups
        first = sum(sum(each.rows.values()) for each in groups[:group])
        row, column = np.tril_indices(len(axes))
        pairs = axes[row] * (axes[row] + 1) // 2 + axes[column]
        if groups[group].visits:  # which has only the variances
            row, column, pairs = np.arange(len(axes)), np.arange(len(axes)), axes
        return row, column, first + np.r_[groups[group].rows["mean"] + pairs, axes]


def loading_matrix(fit: FittedModel, by_factor: bool = False) -> pl.DataFrame:
    """Standardised, with a column for each scale. `by_factor` sorts by the largest loading."""
    table, scales = fit.tables["loadings"], fit.calibration.dimensions
    names = table["item"].unique(maintain_order=True)
    values = np.full((len(names), len(scales)), np.nan)
    row = table["item"].rle_id().to_numpy()
    values[row, [scales.index(scale) for scale in table["dimension"]]] = table["standardised"]
    size = np.nan_to_num(np.abs(values))
    if fit.facts.options.get("rotation") == "bifactor":  # every item is on the general factor
        size[:, 0] = 0.0
    order = np.lexsort((-size.max(axis=1), size.argmax(axis=1))) if by_factor else slice(None)
    labels = ("F1" if scale is None else scale + " " * (scale == "item") for scale in scales)
    return pl.DataFrame([names, *map(numbers, labels, values.T)])[order]
