"""Which of a calibration's groups, waves and scales are meant, and which items apply there."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ogive.arrays import Flags
from ogive.data.coding.release import Place, narrowest_copy
from ogive.data.labels import label_text
from ogive.data.tables.frames import is_pandas, like_input
from ogive.errors import InputError, listing
from ogive.findings import Finding, ranked
from ogive.model.design import specific_scales
from ogive.results.calibration import Calibration
from ogive.results.fitted_model import FittedModel
from ogive.results.item_bank import bank_in, load_bank
from ogive.results.saved_fit import load_fit


class Sitting(NamedTuple):
    """One group in one wave."""

    group: int
    wave: int
    place: Place  # its labels, which say what copy of a released item applies

    def axes(self, known: Calibration) -> dict[int, int]:
        """By dimension, the position among the group's axes."""
        own = enumerate(known.groups[self.group].axes)
        return {axis.dimension: at for at, axis in own if axis.wave == self.wave}

    def first_axis(self, known: Calibration) -> int:
        """Where the group's axes begin among those of all groups."""
        return sum(len(group.axes) for group in known.groups[: self.group])

    def usable(self, known: Calibration) -> Flags:
        """(items,) those that are calibrated, on its scales, and no copy for another sitting."""
        scales, copies = self.axes(known).keys(), dict[str, dict[Place, int]]()
        usable = np.array([bool(i.fixed) and scales >= set(i.dimensions) for i in known.items])
        for at, item in enumerate(known.items):
            if item.release:
                copies.setdefault(item.source, {})[item.release.wave, item.release.group] = at
        for own in copies.values():
            applies = narrowest_copy(own, self.place)
            usable[[at for place, at in own.items() if place != applies]] = False
        return usable


def opened(source: Any, population: object = None) -> FittedModel:
    """A fit, or anything that `ogive.load` opens."""
    if not isinstance(source, FittedModel) and (table := bank_in(source)) is not None:
        return load_bank(table, False, population, categories=None, scale=None, cuts=None)
    if population is not None:
        raise InputError("--population is for an item table, and a fit has its own. Leave it out.")
    fit = source if isinstance(source, FittedModel) else load_fit(source)
    fit.calibration.refuse_raters("a form or an equating")
    return fit


def handed_over(
    table: pl.DataFrame, notes: Iterable[Finding], source: Any, wrappers: int = 0
) -> Any:
    """As the kind of frame that came in. A plain table has no place for warnings: raise those."""
    for note in (note for note in ranked(notes) if note.severity != "note"):
        warnings.warn(note.text, stacklevel=3 + wrappers)
    return like_input(table, is_pandas(source) or getattr(source, "pandas", False) is True)


def sittings(known: Calibration, group: object = None, wave: object = None) -> list[Sitting]:
    """All that have these labels, of which None is any."""
    releases = [item.release for item in known.items if item.release]
    waves = _labelled(known.waves, wave, "wave", [each.wave for each in releases])
    groups = _labelled(known.group_labels, group, "group", [each.group for each in releases])
    found = [
        Sitting(number, at, (waves[at], groups[number]))
        for number in groups
        for at in sorted({axis.wave for axis in known.groups[number].axes} & waves.keys())
    ]
    if not found:
        raise InputError(f"Nobody of group {group} answered in wave {wave}. Name another.")
    return found


def _labelled(
    labels: Sequence[str | None], asked: object, role: str, of_copies: Sequence[str | None]
) -> dict[int, str | None]:
    """The labels that are meant, by position. In an item table, only released items have any."""
    texts = [label and label_text(label) for label in labels]
    if asked is None:
        return dict(enumerate(texts))
    text = label_text(asked)
    if texts == [None] and any(of_copies):
        return {0: text}
    if found := {at: own for at, own in enumerate(texts) if own and own.lower() == text.lower()}:
        return dict(found)
    cure = "Leave it out" if texts == [None] else f"Use {listing(texts)}"
    raise InputError(f"There is no {role} called {text}. {cure}.")


def scales_of(known: Calibration, dimension: object) -> list[int]:
    """The one that is named, or else all but specific factors."""
    if dimension is None:
        every = [item.dimensions for item in known.items if item.fixed]
        specific = specific_scales(every, len(known.dimensions))
        return sorted({scale for row in every for scale in row if not specific[scale]})
    if str(dimension) not in known.dimensions:
        cure = f"Use {listing(known.dimensions)}" if any(known.dimensions) else "Leave it out"
        raise InputError(f"There is no dimension called {dimension}. {cure}.")
    return [known.dimensions.index(str(dimension))]
