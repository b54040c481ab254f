"""Read new answers against a saved fit, and line their groups and waves up with its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ogive.arrays import Ints
from ogive.compute.threads import Workers
from ogive.data.coding.missing_codes import MissingCodes
from ogive.data.coding.release import originals, release_as
from ogive.data.design_columns import design_options, present_design
from ogive.data.labels import label_text
from ogive.data.read import read_table
from ogive.data.responses import Responses
from ogive.data.tables.sources import load_answers
from ogive.data.tallies import item_coverage
from ogive.errors import InputError, listing
from ogive.model.answer_scales import with_answer_scales
from ogive.model.design import build_design
from ogive.model.schools import clustered_by_school
from ogive.results.calibration import Axis, Calibration, GroupCalibration
from ogive.scoring.options import ScoreOptions
from ogive.scoring.posteriors import Sample, sample_under
from ogive.scoring.raters import check_rater_column, with_known_raters
from ogive.scoring.reading import options_for, reading_options
from ogive.scoring.stray_codes import refuse_stray_codes

_WITHOUT_POPULATION = "or use --method wle, which needs no population if each item has one scale"


def new_sample(
    calibration: Calibration,
    fitted: Mapping[str, Any],
    data: Any,
    options: ScoreOptions,
    workers: Workers,
    needs_population: bool,
    pooled: bool = False,
) -> Sample:
    """`fitted` holds the options of the fit. Draws carry the columns of its sampling design, which
    is read and checked only if they are to be `pooled`."""
    if hasattr(data, "iloc") and data.ndim == 1:  # a row of a pandas frame
        data = data.dropna().to_dict()
    if isinstance(data, Mapping) and all(np.isscalar(v) or v is None for v in data.values()):
        data = pl.DataFrame([dict(data)])  # one person
    items = tuple(
        item if item.fixed else replace(item, categories=(), answer_scale=())
        for item in with_answer_scales(calibration.items)
    )
    covariates = calibration.coding.columns if calibration.coding else ()
    by_forms = len(calibration.groups) > 1 and not fitted.get("group")
    reading = replace(
        reading_options(fitted, options, data, covariates), one_population=not by_forms
    )
    if options.nested and not calibration.nested:
        raise InputError("The fit has no effects of schools. Leave --nested out, or fit with it.")
    reading = reading if needs_population else replace(reading, nested=None)
    carried = covariates if needs_population else ()
    sampling = design_options(fitted, options) if options.plausible else {}
    table = load_answers(
        data, replace(reading, **sampling), workers, carried, fitted.keys() - options.stated
    )
    absent = [name for name in carried if name.casefold() not in table.folded]
    if absent and fitted.get("persons_table") and options.persons_table is None:
        raise table.error(
            f"there is no column {listing(absent)}. The fit joined a persons table, so pass "
            "--persons-table here too."
        )
    reading = options_for(table, reading, options, [item.source for item in items])
    check_rater_column(calibration, reading, fitted.get("rater"))
    time = calibration.real_time if str(calibration.real_time).casefold() in table.folded else None
    if pooled:
        reading = replace(reading, **present_design(sampling, options, table.columns))
    named = {**fitted, **sampling} if sampling else None
    responses = read_table(
        table, reading, carried, originals(items), calibration.dimensions, time, named
    )
    refuse_stray_codes(responses, calibration, MissingCodes.parse(reading.missing), workers)
    responses = clustered_by_school(_labelled(responses, options))
    if needs_population:
        if by_forms and options.as_group is None and options.group is None:
            responses = _on_their_forms(responses, calibration, workers)
        responses, calibration = _aligned(responses, calibration, fitted.get("group"))
    responses = release_as(responses, items)
    if not responses.answer_count:
        raise InputError("The data hold no answer to any calibrated item, so nobody can be scored.")
    if not needs_population:
        calibration = _without_population(responses, calibration)

    scored = np.zeros((len(responses.groups), len(responses.waves), len(items)), bool)
    for number, group in enumerate(calibration.groups):
        for axis in group.axes:
            scored[number, axis.wave, axis.items[0]] = True
    design = build_design(responses, "2pl", scored, workers)  # each item names its own model
    if len(design.axis_group) > sum(len(group.axes) for group in calibration.groups):
        pairs = zip(design.axis_group, design.axis_dimension, design.axis_wave, strict=True)
        extra = (
            design.axis_name(axis)
            for axis, (group, *place) in enumerate(pairs)
            if place not in [[a.dimension, a.wave] for a in calibration.groups[group].axes]
        )
        raise InputError(
            f"The fit has no population for {listing(extra)}. Leave those answers out, "
            f"{_WITHOUT_POPULATION}."
        )
    # The values come from the calibration. As constraints they would only cost time.
    # Loadings on several scales stay, since they decide which items share a site.
    unfixed = tuple(
        replace(item, fixed=item.fixed if len(item.dimensions) > 1 else {}, ties={})
        for item in responses.items
    )
    design = replace(design, responses=replace(responses, items=unfixed))
    return with_known_raters(
        sample_under(calibration, design, workers, fitted["method"] == "exact")
    )


def _labelled(responses: Responses, options: ScoreOptions) -> Responses:
    """Apply --as-group and --as-wave."""
    if options.as_group is not None:
        groups = pl.Series([options.as_group])
        responses = replace(responses, groups=groups, group=np.zeros_like(responses.group))
    if options.as_wave is not None:
        if len(responses.waves) > 1:
            raise InputError("--as-wave is for data from one wave, and these have several.")
        responses = replace(responses, waves=pl.Series([options.as_wave]))
    return responses


def _on_their_forms(responses: Responses, known: Calibration, workers: Workers) -> Responses:
    """Tell which of the fit's forms each file is, by the items that were answered in it."""
    sources = {item.name: at for at, item in enumerate(responses.items)}
    forms = [
        {sources[known.items[at].source] for axis in group.axes for at in axis.items}
        for group in known.groups
    ]
    group = responses.group[responses.record_person]
    chosen = []
    for row in item_coverage(responses, group, len(responses.groups), workers).answered:
        own = set(np.flatnonzero(row).tolist()) & set().union(*forms)
        equal = [at for at, form in enumerate(forms) if form == own]
        fitting = equal or [at for at, form in enumerate(forms) if form >= own]
        if len(fitting) != 1:
            raise InputError(
                f"The fit has a population for each of the forms {listing(known.group_labels)}, "
                "and the items answered do not say which applies. Give a file for each form, "
                f"pass --as-group {known.group_labels[0]}, {_WITHOUT_POPULATION}."
            )
        chosen += fitting
    used, codes = np.unique(chosen, return_inverse=True)
    groups = pl.Series("group", [known.group_labels[at] for at in used])
    return replace(responses, groups=groups, group=codes.astype(np.int32)[responses.group])


def _positions(labels: pl.Series, known: Sequence[str | None], role: str, column: str) -> Ints:
    if labels[0] is None:
        if len(known) == 1:
            return np.zeros(1, int)
        raise InputError(
            f"The fit has the {role}s {listing(known)}, and the data do not say which applies. "
            f"Give a column {column}, pass --as-{role} {known[0]}, {_WITHOUT_POPULATION}."
        )
    spelled = {label_text(label).casefold(): at for at, label in enumerate(known)}
    texts = [label_text(label) for label in labels]
    if unknown := [text for text in texts if text.casefold() not in spelled]:
        choose = "choose rows with --waves, " * (role == "wave")
        raise InputError(
            f"The fit has no {role} {listing(unknown)}; it has {listing(known)}. Correct the "
            f"labels, {choose}borrow a population with --as-{role} {known[-1]}, "
            f"{_WITHOUT_POPULATION}."
        )
    return np.array([spelled[text.casefold()] for text in texts])


def _aligned(
    responses: Responses, known: Calibration, group_column: str | None
) -> tuple[Responses, Calibration]:
    """Give the answers the fit's waves, and the calibration the answers' groups."""
    if known.group_labels == (None,):
        groups = known.groups * len(responses.groups)
    else:
        positions = _positions(responses.groups, known.group_labels, "group", str(group_column))
        groups = tuple(known.groups[position] for position in positions)
    if known.real_time:  # the data may have any number of visits
        groups = tuple(_at_every_visit(group, len(responses.waves)) for group in groups)
    elif known.waves == (None,):
        groups = tuple(_in_every_wave(group, len(responses.waves)) for group in groups)
    else:
        wave = _positions(responses.waves, known.waves, "wave", "wave").astype(np.int32)
        waves = pl.Series(known.waves, dtype=pl.String)
        if len(wave) == len(waves):
            waves = responses.waves.gather(np.argsort(wave))
        elif responses.waves.dtype.is_numeric():
            typed = waves.cast(responses.waves.dtype, strict=False)
            waves = waves if typed.null_count() else typed
        responses = replace(responses, waves=waves, record_wave=wave[responses.record_wave])
    return responses, replace(known, groups=groups)


def _in_every_wave(group: GroupCalibration, waves: int) -> GroupCalibration:
    """A single test's population, for each wave on its own."""
    axes = tuple(replace(axis, wave=wave) for axis in group.axes for wave in range(waves))
    size = len(group.axes)
    covariance = np.kron(np.reshape(group.covariance, (size, size)), np.eye(waves))
    mean = tuple(np.repeat(group.mean, waves).tolist())
    if group.regression:
        group = replace(group, regression=group.regression.in_every_wave(waves))
    if group.schools:
        loadings = tuple(map(tuple, np.kron(group.schools.loadings, np.eye(waves)).tolist()))
        group = replace(group, schools=replace(group.schools, loadings=loadings))
    return replace(group, axes=axes, mean=mean, covariance=tuple(map(tuple, covariance.tolist())))


def _at_every_visit(group: GroupCalibration, waves: int) -> GroupCalibration:
    """Each scale's first axis stands for all. Persons' priors come from the regression."""
    first = np.unique([axis.dimension for axis in group.axes], return_index=True)[1].tolist()
    mean, rows = tuple(group.mean[at] for at in first), [group.covariance[at] for at in first]
    covariance = tuple(tuple(row[at] for at in first) for row in rows)
    one = GroupCalibration(group.persons, tuple(group.axes[at] for at in first), mean, covariance)
    return replace(_in_every_wave(one, waves), shape=group.shape, regression=group.regression)


def _without_population(responses: Responses, known: Calibration) -> Calibration:
    """An axis for every scale, in each of the data's own waves and groups."""
    example = {item.dimensions[0]: at for at, item in enumerate(known.items) if item.fixed}
    axes = tuple(Axis(scale, 0, (example[scale],)) for scale in sorted(example))
    unit = tuple(map(tuple, np.eye(len(axes)).tolist()))
    group = _in_every_wave(
        GroupCalibration(0, axes, (0.0,) * len(axes), unit), len(responses.waves)
    )
    groups = (group,) * len(responses.groups)
    return replace(known, groups=groups, latent="normal", coding=None, nested=None)
