"""The options --structure and --wave-times."""

from collections.abc import Iterator

import numpy as np

from ogive.arrays import Flags, Floats
from ogive.data.labels import is_number, split_labels
from ogive.data.tables.wave_order import times_of_labels
from ogive.errors import InputError, listing
from ogive.findings import Finding
from ogive.model.design import Design
from ogive.model.identification import Identification
from ogive.model.population.growth_terms import FEWEST_FOR_SLOPE
from ogive.model.population.own_times import OwnTimes
from ogive.model.population.patterned import PATTERNS, BesideSpecific
from ogive.model.population.population import Structure
from ogive.model.population.unstructured import Unstructured


def wave_times(design: Design, stated: object, matter: bool = False) -> Floats:
    """(waves,): as stated, or the labels if they are rising numbers, or else 0, 1, 2 ...

    Where the times `matter`, labels that leave them in doubt are refused.
    """
    waves, texts = design.responses.waves, split_labels(stated)
    if stated is None:
        try:
            return times_of_labels(waves) if len(waves) > 1 else np.zeros(1)
        except InputError:
            if matter:
                raise
            return np.arange(len(waves), dtype=float)
    times = np.array([float(text) if is_number(text) else np.nan for text in texts])
    if not (len(times) == len(waves) and np.isfinite(times).all() and (np.diff(times) > 0).all()):
        raise InputError(
            f"--wave-times has {listing(texts)}. Give {len(waves)} rising numbers, one for each "
            f"wave ({listing(waves)})."
        )
    return times


def check_structure(name: str, design: Design) -> None:
    if name == "unstructured":
        return
    if name not in PATTERNS:
        raise InputError(f"No structure is called {name!r}. Use unstructured, {listing(PATTERNS)}.")
    waves = max(max(design.waves_of_traits(axes)) for axes in design.group_axes)
    if waves < (least := _fewest_waves(name)):
        holder = "the data have" if waves == len(design.responses.waves) else "a scale has only"
        if design.has_real_time:
            raise InputError(
                f"--time needs some persons with {least} visits, and the most is {waves}. "
                "Number the visits in a column for --wave, and leave out --time."
            )
        raise InputError(
            f"--structure {name} needs {least} waves, and {holder} {waves}. "
            "Use --structure unstructured."
        )


def short_scales(name: str, design: Design) -> Iterator[Finding]:
    """Say which scales have too few waves in a group for all of the pattern."""
    if name not in PATTERNS:
        return
    noun, least = "visit" if design.has_real_time else "wave", _fewest_waves(name)
    for axes in design.scale_axes:
        if len(axes) >= least or design.specific_axes[axes[0]]:
            continue
        longest = max(design.waves_of_traits(design.group_axes[design.axis_group[axes[0]]]))
        outcome = "no random slope" + " and no residual" * (len(axes) == 1)
        if longest < least and not design.has_real_time:
            outcome = "an unstructured covariance"
        elif name != "growth":
            continue
        yield Finding.note(
            "short_scale",
            f"With only {len(axes)} {noun}{'s' * (len(axes) > 1)}, "
            f"{design.scale_name(axes[0])} has {outcome}.",
        )


def own_times(design: Design, group: int, fixed: Identification) -> OwnTimes | None:
    """The group's growth, in a saved fit that has a mean for each visit number."""
    covariates, axes = design.covariates(group), design.group_axes[group]
    if covariates is None or covariates.time is None:
        return None
    traits = ~design.specific_axes[axes]
    return OwnTimes(covariates, traits, fixed.unit_sd[axes][traits], _labels(design, axes, traits))


def covariance_structure(
    name: str,
    design: Design,
    axes: slice,
    times: Floats,
    fixed: Identification,
    observed: Flags,
) -> Structure:
    """For one group's axes. `observed` (T, T) marks the pairs that the likelihood reaches.

    A group with too few waves for the pattern to restrict anything is unstructured.
    """
    unit_sd, block = fixed.unit_sd[axes], None if fixed.block is None else fixed.block[axes]
    times = times[design.axis_wave[axes]]
    over_waves = observed & (times[:, None] != times)
    if (
        name not in PATTERNS
        or max(design.waves_of_traits(axes)) < _fewest_waves(name)
        or not over_waves.any()
    ):
        return Unstructured(unit_sd, ~observed, block)
    specific = np.zeros(len(times), bool) if block is None else block > 0
    labels = _labels(design, axes, ~specific)
    refuse_scales_apart(name, design, axes, observed, ~specific)
    traits = PATTERNS[name](times[~specific], unit_sd[~specific], labels)
    if block is None or not specific.any():
        return traits
    others = Unstructured(unit_sd[specific], ~observed[specific][:, specific], block[specific])
    return BesideSpecific(traits, others, specific)


def refuse_scales_apart(
    name: str, design: Design, axes: slice, observed: Flags, traits: Flags
) -> None:
    labels, observed = _labels(design, axes, traits), observed[traits][:, traits]
    scales = list(dict.fromkeys(labels))
    member = np.array([[label == scale for label in labels] for scale in scales])
    if len(apart := np.argwhere(np.triu(~(member @ observed @ member.T), 1))):
        one, other = (scales[at] for at in apart[0])
        raise InputError(
            f"--structure {name} correlates the scales {one} and {other}, but nobody in a group "
            "that has both answered both. Fit each scale on its own with --items, or leave out "
            "--structure and --time."
        )


def _labels(design: Design, axes: slice, traits: Flags) -> list[object]:
    return [design.responses.dimensions[scale] for scale in design.axis_dimension[axes][traits]]


def _fewest_waves(name: str) -> int:
    return FEWEST_FOR_SLOPE if name == "growth" else 2
