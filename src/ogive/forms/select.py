"""`ogive.select`"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from ogive.arrays import Flags, Floats, Ints
from ogive.data.numbers import cut_scores
from ogive.data.tables.roles import matching
from ogive.data.tables.sources import load_side_table
from ogive.errors import InputError, listing
from ogive.findings import Finding, texts
from ogive.forms.assembly import Limits, assemble
from ogive.forms.content import Content, Limit, matrix_of
from ogive.forms.options import SelectOptions, check_length
from ogive.forms.precision import Precision, predictive_bank
from ogive.forms.sittings import Sitting, handed_over, opened, scales_of, sittings
from ogive.results.calibration import Calibration
from ogive.results.fitted_model import FittedModel
from ogive.results.item_bank import bank_in
from ogive.results.reporting_scale import ALL_FAR
from ogive.results.summary import account
from ogive.scoring.clustered_errors import item_clusters
from ogive.scoring.margins import Margins
from ogive.scoring.prior import prior_of

_STANDARD = np.linspace(-3.6, 3.6, 25)
_RANDOM_FORMS = 200
_TYPICAL_CLUSTER_SD = 0.3  # in SDs of θ, where no fit has estimated it


@dataclass(frozen=True, eq=False)
class Selection:
    items: pl.DataFrame
    summary: str
    notes: Sequence[Finding]


@dataclass(frozen=True, eq=False)
class _Target:
    """One scale's population, of all the groups and waves that are meant."""

    scale: int
    axis: int  # the first of them, among those of all groups
    mean: float
    sd: float
    weights: Floats  # at mean + sd × _STANDARD
    usable: Flags  # (items,)


def select(source: Any, length: int, **options: Any) -> Any:
    """The item table of the most precise form of this length, with its most useful items first.

    `source` is a fit, or anything that `ogive.load` opens. Each row has the `reliability` of the
    form that far, beside that of random forms. The keywords are those of `ogive select --help`.
    """
    chosen = selection(source, length, SelectOptions(**options))
    return handed_over(chosen.items, chosen.notes, source)


def selection(source: Any, length: int, options: SelectOptions) -> Selection:
    """With the summary that the command prints."""
    check_length(length)
    cuts, fit = cut_scores(options.cuts), opened(source, population=options.population)
    known, meant = fit.calibration, sittings(fit.calibration, options.group, options.wave)
    targets = list(_targets(known, meant, scales_of(known, options.dimension)))
    if not targets:
        raise InputError(f"Nobody there answered on {options.dimension}. Name another --dimension.")
    usable = np.any([target.usable for target in targets], axis=0)
    offered, included = _on_offer(known, usable, length, options)
    content, unlisted = _content(source, fit, offered, options)
    rows = [
        Limit("length", np.arange(len(offered)), np.ones(len(offered)), length, length),
        *content,
    ]
    low, high = np.array([(row.low, row.high) for row in rows], float).T
    limits = Limits(matrix_of(rows, len(offered)), low, high, included)

    whole, at_cuts = _precisions(fit, targets, offered, cuts)
    if (chosen := assemble(at_cuts or whole, limits)) is None:
        raise InputError(
            f"No form of {length} items was found that meets --limits"
            f"{' and --include' * bool(included.any())}. "
            "Widen a limit, or change --length."
        )
    columns, sections = _comparison(known, targets, whole, at_cuts, cuts, chosen, options.seed)
    if content:
        totals = limits.matrix[1:, chosen].sum(axis=1)
        shown = {row.name: f"{n:g}" for row, n in zip(content, totals, strict=True) if n or row.low}
        cells = [list(pair) for pair in shown.items()]
        sections.append(("Content", [["limit", "total"], *cells[:40]]))
    table = _item_table(fit, offered[chosen]).hstack(columns)
    heading = f"{length:,} of {len(offered):,} items: {listing(table['item'], 20)}"
    notes = _notes(fit, targets, usable, offered[chosen]) + unlisted
    return Selection(table, account([heading], sections, texts(notes)), notes)


def _targets(
    known: Calibration, meant: Sequence[Sitting], scales: Sequence[int]
) -> Iterator[_Target]:
    usable = {sitting: sitting.usable(known) for sitting in meant}
    for scale in scales:
        own = {s: s.axes(known)[scale] for s in meant if scale in s.axes(known)}
        if not own:
            continue
        grids = [prior_of(known, sitting.group).marginal(at, 801) for sitting, at in own.items()]
        sizes = np.array([known.groups[sitting.group].persons or 1 for sitting in own])
        theta, mass = np.array(grids).swapaxes(0, 1)
        mass *= sizes[:, None] / sizes.sum()
        mean = float((mass * theta).sum())
        sd = max(float(np.sqrt((mass * (theta - mean) ** 2).sum())), 1e-3)
        edges = mean + sd * (_STANDARD[1:] + _STANDARD[:-1]) / 2
        below = sum(
            np.interp(edges, t, m.cumsum() - m / 2) for t, m in zip(theta, mass, strict=True)
        )
        items = np.array([scale in item.dimensions for item in known.items])
        items &= np.all([usable[sitting] for sitting in own], axis=0)
        first, at = next(iter(own.items()))
        weights = np.diff(np.r_[0, below, 1]).clip(0)
        yield _Target(scale, first.first_axis(known) + at, mean, sd, weights, items)


def _on_offer(
    known: Calibration, usable: Flags, length: int, options: SelectOptions
) -> tuple[Ints, Flags]:
    """The items to choose from, and which of those must be chosen."""
    names = list(dict.fromkeys(name for item in known.items for name in (item.source, item.name)))
    chosen = []
    for flag, patterns in (("--include", options.include), ("--exclude", options.exclude)):
        matched, idle = matching(names, patterns)
        if idle:
            raise InputError(f"{flag} {listing(idle)} matches none of the items: {listing(names)}.")
        chosen.append(np.array([i.name in matched or i.source in matched for i in known.items]))
    (included, excluded), sources = chosen, np.array([item.source for item in known.items])
    if (both := included & excluded).any():
        raise InputError(f"{listing(sources[both])}: in --include and --exclude. List it in one.")
    if lacking := sorted(set(sources[included]) - set(sources[included & usable])):
        raise InputError(
            f"--include {listing(lacking)}: no one set of parameters holds for this scale, group "
            "and wave. Leave that out, or name the --dimension, --group or --wave."
        )
    offered = np.flatnonzero(usable & ~excluded)
    if length > len(offered):
        raise InputError(
            f"--length is {length}, and only {len(offered)} items are on offer. Lower it."
        )
    if (count := included[offered].sum()) > length:
        raise InputError(f"--include has {count} items, and --length is {length}. Raise it.")
    return offered, included[offered]


def _content(
    source: Any, fit: FittedModel, offered: Ints, options: SelectOptions
) -> tuple[list[Limit], list[Finding]]:
    if options.limits is None:
        return [], []
    own = bank_in(source) if fit.is_bank else None  # with any columns that scoring has no use for
    given = (each for each in (fit.tables["items"], own, options.item_table) if each is not None)
    tables = [load_side_table(each, "item table") for each in given]
    items = [fit.calibration.items[at] for at in offered]
    content = Content(items, tables)
    return list(content.limits(options.limits)), content.findings


def _precisions(
    fit: FittedModel, targets: Sequence[_Target], offered: Ints, cuts: Sequence[float]
) -> tuple[list[Precision], list[Precision]]:
    """For each scale, over the population and at any cuts."""
    known, bank = fit.calibration, predictive_bank(fit)
    cluster, whole, at_cuts = item_clusters(known.items)[1][offered], [], []
    for target in targets:
        on_scale = np.flatnonzero(target.usable[offered])
        margins = Margins(known, bank, np.full(len(on_scale), target.axis), offered[on_scale])
        cluster_sd = _TYPICAL_CLUSTER_SD * target.sd * _assumes_effects(fit)
        if known.cluster_effects:
            cluster_sd = known.cluster_effects[target.scale].variance ** 0.5
        theta = np.r_[target.mean + target.sd * _STANDARD, _in_theta(known, target, cuts)]
        both = Precision.of(
            margins, on_scale, len(offered), theta, target.weights, target.sd, cluster, cluster_sd
        )
        over, at = map(np.ascontiguousarray, np.split(both.information, [len(_STANDARD)], axis=1))
        whole.append(replace(both, information=over))
        if cuts:
            at_cuts.append(replace(both, information=at, weights=np.full(len(cuts), 1 / len(cuts))))
    return whole, at_cuts


def _assumes_effects(fit: FittedModel) -> bool:
    known = fit.calibration
    return not known.cluster_effects and len({i.cluster for i in known.items if i.fixed}) > 1


def _in_theta(known: Calibration, target: _Target, cuts: Sequence[float]) -> Floats:
    origin, unit = _reporting(known, target.scale)
    theta = (np.array(cuts) - origin) / unit
    sds = np.abs(theta - target.mean) / max(target.sd, 0.5)
    if cuts and (sds.max() > 8 or sds.min() > ALL_FAR):
        raise InputError(
            f"--cuts {listing(f'{cut:g}' for cut in cuts)} lie far from the scores, whose mean is "
            f"{origin + unit * target.mean:z.4g} and SD {unit * target.sd:.4g}. "
            "Give them in those units."
        )
    return np.asarray(theta)


def _reporting(known: Calibration, scale: int) -> tuple[float, float]:
    return known.reporting[scale] if known.reporting else (0.0, 1.0)


def _comparison(
    known: Calibration,
    targets: Sequence[_Target],
    whole: Sequence[Precision],
    at_cuts: Sequence[Precision],
    cuts: Sequence[float],
    chosen: Ints,
    seed: int,
) -> tuple[list[pl.Series], list[tuple[str, list[list[str]]]]]:
    """The figures of the form and of random ones: columns by length, and a summary of the last."""
    rng, count = np.random.default_rng(seed), len(whole[0].averaged)
    forms = [chosen, *(rng.choice(count, len(chosen), replace=False) for _ in range(_RANDOM_FORMS))]
    columns, rows = [], []

    def add(name: str, label: str, values: Floats, better: float, everything: float) -> None:
        """`values` (forms, length), of which the `better` quantile is the best tenth's limit."""
        columns.append(pl.Series(name, values[0]))
        columns.append(pl.Series(f"random_{name}", np.median(values[1:], axis=0)))
        figures = values[0, -1], *np.quantile(values[1:, -1], [0.5, better]), everything
        rows.append([label, *(f"{figure:.3f}" for figure in figures)])

    for at, (target, scale) in enumerate(zip(targets, whole, strict=True)):
        name = known.dimensions[target.scale] if len(targets) > 1 else None
        ending, where = (f"_{name}", f" of {name}") if name else ("", "")
        shares = 1 - np.array([scale.running(form) @ scale.weights for form in forms])
        add(
            f"reliability{ending}",
            f"reliability{where}",
            shares,
            0.9,
            1 - scale.loss(np.ones(count)),
        )
        if at_cuts:
            unit = _reporting(known, target.scale)[1] * target.sd
            errors = unit * np.sqrt([at_cuts[at].running(form) for form in forms])
            least = unit * np.sqrt(at_cuts[at].running(np.arange(count))[-1])
            for number, cut in enumerate(cuts):
                label = f"SE{where} at {cut:g}"
                add(f"cut{number + 1}{ending}_se", label, errors[..., number], 0.1, least[number])
    headings = ["", "this form", "random: median", "best tenth", "all on offer"]
    return columns, [("Precision", [headings, *rows])]


def _item_table(fit: FittedModel, chosen: Ints) -> pl.DataFrame:
    """A released item's one copy takes the name that data know."""
    names = pl.Series("item", [fit.calibration.items[at].source for at in chosen])
    table = fit.tables["items"][chosen].drop("released_by", strict=False).with_columns(names)
    return table.select(column for column in table if column.count())


def _notes(
    fit: FittedModel, targets: Sequence[_Target], usable: Flags, chosen: Ints
) -> list[Finding]:
    known, notes = fit.calibration, []
    if not fit.converged:
        text = "The fit did not converge, so do not rely on this form."
        notes.append(Finding.serious("not_converged", text))
    if negative := [known.items[at].name for at in chosen if known.items[at].fixed["a"] < 0]:
        text = f"{listing(negative)} have negative slopes. Check their keys, or --exclude them."
        notes.append(Finding.warning("reversed_item", text, negative))
    released = {item.source for item in known.items if item.release and item.fixed}
    if released := released - {known.items[at].source for at in np.flatnonzero(usable)}:
        text = (
            f"{listing(sorted(released))} work differently by group or wave, and are not on offer. "
            "Name a --group or --wave to use them."
        )
        notes.append(Finding.note("released", text, sorted(released)))
    has_errors = any(c.count() for c in fit.tables["items"] if c.name.endswith("_se"))
    if not (has_errors or known.random_items):
        text = "The items have no standard errors, so their parameters are taken as exact."
        notes.append(Finding.note("no_errors", text))
    if _assumes_effects(fit):
        text = (
            f"A person's effect on a cluster is taken to have {_TYPICAL_CLUSTER_SD} of θ's SD. "
            "Select from the fit, which has estimated it."
        )
        notes.append(Finding.note("clusters", text))
    moments = {f"{target.mean:z.2f},{target.sd:.2f}" for target in targets}
    if len(moments) == 1 and moments != {"0.00,1.00"}:
        text = f"To score the form in this population, pass --population {moments.pop()}."
        notes.append(Finding.note("population", text))
    if len(known.dimensions) > 1 and not fit.is_bank:
        text = (
            "As a bank, the form takes its scales as uncorrelated and equally spread. Score its "
            "answers with the fit to use the fit's population."
        )
        notes.append(Finding.note("population", text))
    return notes
