"""What a reader should know about the estimates, whatever method made them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ogive.errors import listing
from ogive.estimation.estimates import Estimates
from ogive.findings import Finding
from ogive.inference.standard_errors import needs_sandwich, sandwich_units
from ogive.model.design import Design
from ogive.model.item_strata import ENOUGH_ANSWERS

_FEW_CLUSTERS = 30


def notes_on(design: Design, estimates: Estimates) -> Iterator[Finding]:
    names = np.array([item.name for item in design.responses.items], object)
    if not estimates.convergence.converged and estimates.draws is None:  # a sampler says why
        yield Finding.serious(
            "not_converged",
            f"The fit did not converge in {estimates.convergence.iterations} iterations, so do not "
            "rely on it. Try --prior weak, a simpler --model or a larger --max-iterations.",
        )
    dropped = [
        n for own in estimates.findings if own.kind == "dropped_anchors" for n in own.subject
    ]
    if constant := [name for name in names[~design.used] if name not in dropped]:
        yield Finding.warning(
            "set_aside",
            f"Set aside, since their answers do not vary: {listing(constant)}.",
            constant,
        )
    if estimates.random_items:
        drawn = int(estimates.random_items.drawn.sum())
        copies = " and their copies" * any(item.release for item in design.responses.items)
        some = f"{drawn:,} of the items{copies} have"
        some = "The items have" if drawn == design.used.sum() else some
        is_long = design.answered[estimates.random_items.drawn].max(initial=0) >= ENOUGH_ANSWERS
        few = (
            "few answers for the test's length"
            if is_long
            else f"fewer than {ENOUGH_ANSWERS} answers"
        )
        goal = "what the features predict" if design.responses.features else "the items' average"
        yield Finding.note(
            "random_items",
            f"{some if drawn > 1 else 'One item has'} {few}"
            f"{', so they are' if drawn > 1 else ', so it is'} drawn towards {goal}"
            ", as far as the data call for. The scores' errors allow for the error in the "
            "items. --prior none gives plain maximum likelihood.",
        )
    for note in dict.fromkeys(estimates.item_notes.values()):
        noted = [item for item, own in estimates.item_notes.items() if own == note]
        subject = "Each of the items" if len(noted) > 1 else "Item"
        text = f"{subject} {listing(names[noted])}: {note.text}."
        yield replace(note, subject=tuple(names[noted]), text=text)
    if (negative := estimates.items.a < 0).any():
        yield Finding.warning(
            "reversed_item",
            "Negative slopes, which suggest a wrong key or reversed wording: "
            f"{listing(names[negative])}.",
            names[negative],
        )
    if estimates.degrees_of_freedom + 1 < _FEW_CLUSTERS and needs_sandwich(design.responses):
        units = sandwich_units(design.responses)[0].removeprefix("sandwich over ")
        yield Finding.warning(
            "few_clusters",
            f"With only {units} the standard errors are themselves uncertain. "
            "Intervals use the t distribution.",
        )
    if (own := estimates.covariance) and own.freedom and own.freedom.has_lone_cluster:
        yield Finding.warning(
            "lone_cluster",
            "One cluster holds a whole group, wave or level of a covariate, so nothing shows how "
            "clusters vary there. What rests on it has no standard error. Name smaller units in "
            "--cluster, or merge that group or level with another.",
        )
    for group, axes in zip(estimates.groups, design.group_axes, strict=True):
        if group.undetermined is not None and group.undetermined.any():
            pairs = np.argwhere(np.triu(group.undetermined)) + axes.start
            yield Finding.note(
                "unpaired",
                f"Not estimated, for want of persons counted in both: the correlation of "
                f"{_pairs(design, pairs)}. Scores take such a pair as independent given the rest.",
            )
        variance = group.covariance.diagonal()
        if (flat := np.flatnonzero(variance < 1e-5)).size:
            where = listing(design.axis_name(axes.start + axis) for axis in flat.tolist())
            yield Finding.warning(
                "boundary",
                f"The SD is at its boundary of 0, and has no standard error, in {where}.",
            )
        elif len(variance) > 1:
            correlation = group.covariance / np.sqrt(np.outer(variance, variance))
            pairs = np.argwhere(np.triu(np.abs(correlation), 1) > 1 - 1e-5) + axes.start
            if len(pairs):
                yield Finding.warning(
                    "boundary",
                    f"The correlation is at its boundary, and has no standard error, for "
                    f"{_pairs(design, pairs)}: the fit finds them perfectly related.",
                )
            elif np.linalg.eigvalsh(correlation)[0] < 1e-5:
                label = design.responses.groups[int(design.axis_group[axes.start])]
                yield Finding.warning(
                    "boundary",
                    f"The correlation matrix{'' if label is None else f' of group {label}'} is "
                    "singular, a boundary at which its standard errors are approximate.",
                )


def _pairs(design: Design, pairs: np.ndarray) -> str:
    return listing((" with ".join(map(design.axis_name, pair)) for pair in pairs.tolist()), 4)
