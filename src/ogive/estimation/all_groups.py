"""--reference-group all: the scale on which all groups together, equally weighted, have mean 0 and
SD 1 in their first waves.

The fit is made on the first group's scale and then moved, as θ → (θ − origin) / unit. Both are
estimates, so the delta method hands the first group its own error and takes it from the others.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import coo_array

from ogive.arrays import Floats, Ints
from ogive.data.responses import Item
from ogive.errors import InputError
from ogive.estimation.estimates import Estimates, GroupEstimates
from ogive.estimation.job import Job
from ogive.findings import Finding
from ogive.inference.delta_method import SamplingCovariance
from ogive.model.design import Design
from ogive.model.identification import Identification, fixed_items
from ogive.model.item_values import ItemValues
from ogive.model.stated_prior import parse_prior
from ogive.options import Options

ALL = "all"
_NOTE = Finding.note(
    "all_groups",
    "The scale is that of all groups together, equally weighted, so each mean has its own error.",
)


def names_all_groups(options: Options, design: Design) -> bool:
    """A group that is itself called `all` keeps its name."""
    labels = design.responses.groups
    return options.reference_group == ALL and labels[0] is not None and ALL not in map(str, labels)


def for_all_groups(fixed: Identification, design: Design, options: Options) -> Identification:
    """Refuse a model in which the first group is more than a choice of origin and unit."""
    stated, scales = parse_prior(options.prior), dict[str, set[tuple[int, ...]]]()
    for item in design.responses.items:
        for tie in (tie for name, tie in item.ties.items() if name[0] in "ab"):
            scales.setdefault(tie, set()).add(item.dimensions)
    clashes = {
        "fixed difficulties, which give each group its own error already": (
            fixed_items(design)[0] & design.used
        ).any(),
        "--unit-variance": options.unit_variance,
        "a --prior on a or b, other than weak": stated.a or stated.b,
        "ties between scales": any(len(own) > 1 or len(min(own)) > 1 for own in scales.values()),
    }
    for name in (name for name, found in clashes.items() if found):
        raise InputError(f"--reference-group all cannot be used with {name}. Leave one out.")
    return replace(fixed, all_groups=len(design.responses.groups) > 1)


def equal_shares(design: Design) -> Floats:
    """(scales, axes) the weight of each group's first wave in the reference population."""
    scales = len(design.responses.dimensions)
    first = np.unique(design.axis_group * scales + design.axis_dimension, return_index=True)[1]
    share = np.zeros((scales, len(design.axis_group)))
    share[design.axis_dimension[first], first] = 1.0
    return np.asarray(share / share.sum(axis=1, keepdims=True).clip(1))


@dataclass(frozen=True, eq=False)
class _Frame:
    origin: Floats  # (scales,)
    unit: Floats
    jacobian: Floats  # (2 × scales, the groups' rows) of the origins, and of the units' logarithms


def on_all_groups(job: Job, estimates: Estimates) -> Estimates:
    """The estimates as they are, unless all groups are the reference."""
    if not job.identification.all_groups:
        return estimates
    design = estimates.design or job.design
    frame = _frame(design, job.identification, estimates.groups)
    groups = tuple(
        _moved_group(group, design.axis_dimension[axes], design, frame)
        for group, axes in zip(estimates.groups, design.group_axes, strict=True)
    )
    moved = replace(estimates, items=_moved_items(estimates.items, design, frame), groups=groups)
    moved = replace(moved, findings=(_NOTE, *moved.findings))
    if estimates.covariance is None:
        return moved
    return replace(moved, covariance=_moved_covariance(estimates.covariance, moved, design, frame))


def _frame(design: Design, fixed: Identification, groups: tuple[GroupEstimates, ...]) -> _Frame:
    share, scale = equal_shares(design), design.axis_dimension
    mean = np.concatenate([group.mean for group in groups])
    variance = np.concatenate([group.covariance.diagonal() for group in groups])
    # Fixed slopes keep the unit, and a specific factor has mean 0 in every group.
    stretches = np.isin(np.arange(len(share)), scale[fixed.unit_sd])
    origin = share @ mean
    away = mean - origin[scale]
    square = np.where(stretches, share @ (variance + away**2), 1.0)

    first = np.cumsum([0, *(sum(group.rows.values()) for group in groups)])
    within = np.concatenate([np.arange(len(group.mean)) for group in groups])
    mean_row = first[design.axis_group] + within
    axes = np.bincount(design.axis_group)[design.axis_group]
    by_square = share * (stretches / square / 2)[:, None]
    jacobian = np.zeros((2 * len(share), first[-1]))
    jacobian[:, mean_row] = np.r_[share, 2 * by_square * away]
    jacobian[len(share) :, mean_row + axes + within * (within + 1) // 2] = by_square
    return _Frame(origin, np.sqrt(square), jacobian)


def _slopes(values: ItemValues) -> dict[str, Floats]:
    return {"a": values.a, **{name: own for name, own in values.extras.items() if name[0] == "a"}}


def _loaded(item: Item) -> dict[str, int]:
    """The scale of each of its loadings."""
    return dict(zip(item.loading_names, item.dimensions, strict=True))


def _moved_items(values: ItemValues, design: Design, frame: _Frame) -> ItemValues:
    """An item's predictor is Σ a_k θ_k − a b."""
    slopes, shift = {}, np.zeros(len(values.a))
    for name, slope in _slopes(values).items():
        scale = np.array([_loaded(item).get(name, -1) for item in design.responses.items])
        slopes[name] = slope * frame.unit[scale]
        shift += np.where(scale < 0, 0.0, slope * frame.origin[scale])
    a = slopes.pop("a")
    b = ((values.a * values.b.T - shift) / a).T
    return replace(values, a=a, b=b, extras={**values.extras, **slopes})


def _structure_scales(group: GroupEstimates, scale: Ints, design: Design) -> Ints:
    """For each value of a pattern of covariances, the scale in whose units it is, or −1."""
    labels, scales = list(map(str, design.responses.dimensions)), []
    for name in group.structure:
        label, _, own = name.rpartition(": ")
        in_units = own.endswith("_sd") or own == "mean_slope"
        trait = next(at for at in scale if not design.specific_axes[design.axis_dimension == at][0])
        scales.append(-1 if not in_units else labels.index(label) if label else trait)
    return np.array(scales, int)


def _moved_group(
    group: GroupEstimates, scale: Ints, design: Design, frame: _Frame
) -> GroupEstimates:
    origin, unit = frame.origin[scale], frame.unit[scale]
    units = np.append(frame.unit, 1.0)[_structure_scales(group, scale, design)].tolist()
    regression = group.regression and replace(
        group.regression,
        coefficients=_tuples(np.array(group.regression.coefficients) / unit[:, None]),
        residual_covariance=_tuples(group.regression.residual_covariance / np.outer(unit, unit)),
    )
    schools = group.schools and replace(
        group.schools,
        loadings=group.schools.loadings / unit[:, None],
        within=group.schools.within / np.outer(unit, unit),
    )
    return replace(
        group,
        schools=schools,
        mean=(group.mean - origin) / unit,
        covariance=group.covariance / np.outer(unit, unit),
        theta=(group.theta - origin) / unit,
        theta_se=group.theta_se / unit,
        change_se=group.change_se / unit,
        structure={n: v / by for (n, v), by in zip(group.structure.items(), units, strict=True)},
        regression=regression,
    )


def _tuples(matrix: Floats) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, matrix.tolist()))


def _group_rows(group: GroupEstimates, scale: Ints, design: Design) -> Floats:
    """For each row of the group: its value, then for each scale the multiple of the origin that was
    taken from it, and then for each scale the power of the unit that it was divided by."""
    on = np.eye(len(design.responses.dimensions) + 1)[:, :-1]  # row −1 is for no scale
    row, column = np.tril_indices(len(scale))
    own = on[_structure_scales(group, scale, design)]
    kinds = {
        "mean": np.c_[group.mean, on[scale], on[scale]],
        "covariance": np.c_[
            group.covariance[row, column], 0 * on[row * 0], on[scale[row]] + on[scale[column]]
        ],
        "structure": np.c_[[*group.structure.values()], 0 * own, own],
    }
    if group.regression:
        values = group.regression.with_intercepts(group.mean)
        own = on[scale.repeat(values.shape[1])]
        is_intercept = np.arange(values.size) % values.shape[1] == 0
        kinds["coefficient"] = np.c_[values.ravel(), own * is_intercept[:, None], own]
    if schools := group.schools:
        levels = np.array([schools.loadings @ schools.loadings.T, schools.within])
        kinds["levels"] = np.tile(kinds["covariance"], (2, 1))
        kinds["levels"][:, 0] = levels[:, row, column].ravel()
    width = 1 + 2 * on.shape[1]
    return np.vstack([kinds.get(kind, np.zeros((n, width))) for kind, n in group.rows.items()])


def _item_rows(
    covariance: SamplingCovariance, moved: ItemValues, design: Design, frame: _Frame
) -> tuple[Floats, list[tuple[int, int, float]]]:
    """As `_group_rows`, and the derivatives of thresholds in the slopes: (row, row, value)."""
    count, slopes, rows, crossed = len(frame.unit), _slopes(moved), list[Floats](), []
    for block in covariance.items:
        for at in block.items.tolist():
            loaded, first = _loaded(design.responses.items[at]), len(rows)
            own = np.zeros((len(block.names), 1 + 2 * count))
            for place, name in enumerate(block.names):
                if name in loaded:
                    own[place, [0, 1 + count + loaded[name]]] = slopes[name][at], -1
                elif name[0] == "b":
                    own[place, [0, 1 + count + loaded["a"]]] = moved.b[at, int(name[1:]) - 1], 1
                    for slope, scale in loaded.items():  # b loses Σ (a_k / a) origin_k
                        per_a = frame.unit[loaded["a"]] / moved.a[at]
                        own[place, 1 + scale] = ratio = (
                            slopes[slope][at] / frame.unit[scale] * per_a
                        )
                        pull = frame.origin[scale] / moved.a[at]
                        crossed += [(first + place, first + block.names.index(slope), -pull)]
                        crossed += [(first + place, first, pull * ratio)]
            rows += list(own)
    return np.array(rows), crossed


def _moved_covariance(
    covariance: SamplingCovariance, moved: Estimates, design: Design, frame: _Frame
) -> SamplingCovariance:
    if covariance.whole is None:
        raise InputError(
            "--reference-group all needs the covariance of all parameters, which a fit this large "
            "does not keep. Leave it out, or add --no-se."
        )
    items, crossed = _item_rows(covariance, moved.items, design, frame)
    pairs = zip(moved.groups, design.group_axes, strict=True)
    rows = np.vstack([items, *(_group_rows(g, design.axis_dimension[a], design) for g, a in pairs)])
    value, shifts, powers = np.split(np.nan_to_num(rows), [1, 1 + len(frame.unit)], axis=1)
    factor, size = np.exp(-powers @ np.log(frame.unit))[:, None], len(items)
    by_frame = -np.c_[shifts * factor, powers * value]
    row, column, slope = np.array(crossed).T
    among_items = coo_array((slope, (row.astype(int), column.astype(int))), (len(rows),) * 2)

    def carried(matrix: Floats, own: slice = slice(None)) -> Floats:
        """The Jacobian's rows and columns `own`, times a matrix."""
        of_frame = frame.jacobian @ np.nan_to_num(matrix[-frame.jacobian.shape[1] :])
        return np.asarray(factor[own] * matrix + by_frame[own] @ of_frame)

    whole = covariance.whole()
    at_boundary = np.isnan(whole.diagonal())
    whole = np.nan_to_num(whole)
    for _ in range(2):
        whole = (carried(whole) + among_items @ whole).T
    whole[at_boundary] = whole[:, at_boundary] = np.nan

    blocks, first = [], 0
    for block in covariance.items:
        count, width = block.values.shape[:2]
        index = np.arange(first, first := first + count * width).reshape(count, width)
        blocks.append(replace(block, values=whole[index[:, :, None], index[:, None, :]]))
    freedom = covariance.freedom and covariance.freedom.carried(
        partial(carried, own=slice(size, None))
    )
    return replace(
        covariance, items=blocks, groups=whole[size:, size:], whole=whole.copy, freedom=freedom
    )
