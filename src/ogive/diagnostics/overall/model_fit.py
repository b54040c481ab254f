"""model_fit.csv: the test of overall fit, its indices, and what any misfit looks like."""

from collections.abc import Callable

import numpy as np
import polars as pl
from scipy.special import chdtrc, chndtr, chndtrinc

from ogive.arrays import Floats
from ogive.diagnostics.overall.margins import GroupMargins
from ogive.diagnostics.overall.nodes import Integration, with_effects
from ogive.diagnostics.overall.selection import select
from ogive.diagnostics.overall.statistic import QuadraticForm
from ogive.diagnostics.q3 import FEWEST_PERSONS
from ogive.diagnostics.remarks import NotApplicable
from ogive.diagnostics.subsample import subsample
from ogive.model.design import Design
from ogive.results.fitted_model import Analysis
from ogive.scoring.plausible import draw_plausible
from ogive.scoring.posteriors import Sample

_MOST_PERSONS = 25_000  # where each needs a plausible value, or is weighted
_NOTABLE_EIGENVALUE = 0.2
_SCHEMA = {
    "statistic": pl.String,
    "value": pl.Float64,
    "df": pl.Int64,
    **dict.fromkeys(("p", "rmsea", "rmsea_low", "rmsea_high", "cfi", "tli", "srmsr"), pl.Float64),
    "form": pl.String,
    "groups": pl.Int64,
    "pairs": pl.Int64,
    "further_traits": pl.Int64,
    "constraint_share": pl.Float64,
    "repair_item": pl.String,
    "repair_other_item": pl.String,
    **dict.fromkeys(("repair_gain", "repair_p", "repair_rmsea"), pl.Float64),
}


def model_fit(sample: Sample, analysis: Analysis, remark: Callable[[str], None]) -> pl.DataFrame:
    options = analysis.options
    if options.method == "concurrent" and len(sample.design.responses.waves) > 1:
        raise NotApplicable("It needs the correlations between waves. Use --method ml.")
    sample = _affordable(sample, analysis, remark)
    groups, is_reduced = _margins(sample, options.seed)
    form = QuadraticForm(groups, analysis)
    if (df := form.df) < 1:
        raise NotApplicable(
            "The model has a parameter for every margin. A test needs more pairs of items."
        )
    # Under a sampling design the form is shifted and scaled to the mean and variance of a χ².
    mean, scale, is_scaled = float(df), 1.0, _has_design(sample.design)
    if is_scaled:
        mean, spread = form.moments_under_design(options.seed)
        scale = (spread / df) ** 0.5
    value = max(df + (form.value - mean) / scale, 0.0)

    correlations = [own.correlations() for own in groups]
    persons, observed, expected = np.hstack([
        [own.together[*own.pairs], *(each[*own.pairs] for each in both)]
        for own, both in zip(groups, correlations, strict=True)
    ])  # fmt: skip
    # A group's size, not the total, or the same misfit would shrink in more groups (Steiger 1998).
    pairs, effective = len(persons), (persons.mean() - 1) / scale

    def rmsea(excess: float, df: int) -> float:
        return float(np.sqrt(max(excess, 0.0) / (df * effective)))

    # For independent items the same form is the sum of n r².
    excess, at_worst = value - df, (persons @ observed**2 - pairs * mean / df) / scale
    is_binary = all(block.steps == 1 for own in groups for block in own.variables.blocks)
    row = {
        "statistic": "M2" if is_binary else "C2",
        "value": value,
        "df": df,
        "p": chdtrc(df, value),
        "rmsea": rmsea(excess, df),
        "rmsea_low": rmsea(_noncentrality(value, df, 0.95), df),
        "rmsea_high": rmsea(_noncentrality(value, df, 0.05), df),
        "cfi": 1 - max(excess, 0) / max(at_worst, excess, 1e-9),
        "tli": 1 - (excess / df) / (at_worst / pairs) if at_worst > 0 else None,
        "srmsr": np.sqrt(np.average((observed - expected) ** 2, weights=persons)),
        "form": ("reduced" if is_reduced else "full") + ", scaled" * is_scaled,
        "groups": len(groups),
        "pairs": pairs,
        "further_traits": max(
            _further_traits(own, *both, scale)
            for own, both in zip(groups, correlations, strict=True)
        ),
    }
    if is_reduced:
        remark(
            f"To bound the time, the test uses {pairs:,} random pairs of answers, set by --seed."
        )
    if row["p"] < 0.05:
        least, fewer = form.without_constraints()
        # Among a few chosen pairs, free slopes would take up part of any misfit.
        left = (least - fewer * mean / df) / scale * (df / max(fewer, 1) if is_reduced else 1)
        row["constraint_share"] = np.clip(1 - left / excess, 0, 1)
    if row["p"] < 0.05 and df > 1 and (gains := form.gains()):
        pair = max(gains, key=gains.__getitem__)
        if (gain := min(gains[pair] / scale, value)) > 0:
            one, other = (sample.design.responses.items[item].source for item in pair)
            row |= {"repair_item": one, "repair_other_item": other, "repair_gain": gain}
            row["repair_p"] = min(chdtrc(1, gain) * len(gains), 1.0)  # it is the best of these
            row["repair_rmsea"] = rmsea(excess - gain + 1, df - 1)
    return pl.DataFrame([row], _SCHEMA)


def _has_design(design: Design) -> bool:
    own = design.responses
    return any(each is not None for each in (own.weight, own.cluster, own.replicates))


def _affordable(sample: Sample, analysis: Analysis, remark: Callable[[str], None]) -> Sample:
    design = sample.design
    everyone = design.group_sizes[design.axis_group[design.slot_axis]]
    if (design.slot_answers == everyone).all() and not _has_design(design):
        return sample
    fewer = subsample(sample, analysis.options, _MOST_PERSONS)
    if fewer is not sample:
        persons = fewer.design.responses.person_count
        remark(f"To bound the time, the test uses {persons:,} persons, drawn at random by --seed.")
    return fewer


def _margins(sample: Sample, seed: int) -> tuple[list[GroupMargins], bool]:
    """Those of each group that has any, and whether some were left out to bound the time."""
    design, rng = sample.design, np.random.default_rng(seed)
    large = np.unique(design.axis_group[design.slot_axis[design.slot_answers >= FEWEST_PERSONS]])
    chosen = [select(sample.expectation.point, group, seed) for group in large.tolist()]
    if not (chosen := [each for each in chosen if each[1].size]):
        raise NotApplicable(
            f"The test needs pairs of items that {FEWEST_PERSONS} persons of a group answered "
            f"together, among at most {_MOST_PERSONS:,} persons."
        )
    groups, draws = [], None
    for variables, pairs, _ in chosen:
        plausible, group = None, variables.group
        if variables.answers.min() < 0:
            draws = draws or draw_plausible(sample, 1, seed)
            weight = design.responses.weight_or_ones[design.group_persons[group]]
            plausible = with_effects(variables, draws[group][0].T, weight / weight.sum(), rng)
        groups.append(GroupMargins(variables, pairs, Integration(sample, group), plausible))
    return groups, any(each[2] for each in chosen)


def _noncentrality(value: float, df: int, below: float) -> float:
    """That at which a χ² lies below the value with this probability, or else 0."""
    return float(chndtrinc(value, df, below)) if chndtr(value, df, 0) > below else 0.0


def _further_traits(margins: GroupMargins, observed: Floats, expected: Floats, scale: float) -> int:
    """How many more eigenvalues than the model has scales stand out in some wave's correlations.

    Reversing an item changes no eigenvalue, so wrong keys do not pass for traits.
    """
    variables, counts = margins.variables, [0]
    for wave in np.unique(variables.wave):
        at = np.flatnonzero(variables.wave == wave)
        own, scales = np.ix_(at, at), int(variables.loadings[at].any(axis=0).sum())
        seen = margins.together[own] >= FEWEST_PERSONS
        both = np.array([np.where(seen, observed[own], expected[own]), expected[own]])
        both[:, np.eye(len(at), dtype=bool)] = 1.0
        found, due = np.linalg.eigvalsh(both)[:, ::-1][:, scales:]
        noise = np.sqrt(scale * (1 / margins.together[own][seen]).sum() / len(at))
        counts.append(int((found > due.clip(1) * (1 + noise) ** 2 + _NOTABLE_EIGENVALUE).sum()))
    return max(counts)
