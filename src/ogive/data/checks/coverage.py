"""Which items each wave and group took, and what that says about columns and links."""

import numpy as np

from ogive.arrays import Flags, Floats
from ogive.compute.threads import Workers
from ogive.data.responses import Responses
from ogive.data.tallies import Coverage, repeats_and_changes
from ogive.errors import listing
from ogive.findings import Finding

_ENOUGH = 30  # answers, before an absence means anything
_FIRST_PERSONS = 500
_SOUND_LINK = 3  # anchors


def panel_impostors(
    responses: Responses, waves: Coverage, counts: Floats, workers: Workers
) -> dict[int, str]:
    """Return the columns that describe the person or the wave, each with the reason."""
    share = counts / counts.sum(axis=1, keepdims=True).clip(1)
    chance_of_change = 1 - (share**2).sum(axis=1)
    # The first persons nearly always show that every item varies; all are read only if not.
    for persons in (_FIRST_PERSONS, len(responses.persons)):
        repeats, changes = repeats_and_changes(responses, persons, workers)
        unchanged = (changes == 0) & (np.count_nonzero(waves.answered, axis=0) > 1)
        if not unchanged.any():
            break
    constant = unchanged & (repeats * chance_of_change >= _ENOUGH)

    uniform = (np.bitwise_count(waves.chosen) <= 1).all(axis=0)
    well_seen = np.bitwise_or.reduce(np.where(waves.answered >= _ENOUGH, waves.chosen, 0), axis=0)
    determined = uniform & (np.bitwise_count(well_seen) > 1)
    reasons = dict.fromkeys(np.flatnonzero(constant).tolist(), "never varies within a person")
    return reasons | dict.fromkeys(np.flatnonzero(determined).tolist(), "set by the wave")


def shifted_coding(responses: Responses, waves: Coverage, inferred: Flags) -> str:
    """Describe anchors that are all coded from 0 in one wave and from 1 in another, if any."""
    sizes = np.array([len(item.categories) for item in responses.items])
    top = np.uint64(1) << (sizes.clip(1, 63) - 1).astype(np.uint64)
    seen = (waves.answered >= _ENOUGH) & inferred
    several = np.bitwise_count(waves.chosen) > 1
    no_top = seen & several & (waves.chosen & top == 0) & (waves.chosen & np.uint64(1) > 0)
    no_bottom = seen & several & (waves.chosen & top > 0) & (waves.chosen & np.uint64(1) == 0)
    if not (no_top.any() and no_bottom.any()):
        return ""
    shifted = no_top.astype(float) @ no_bottom.T  # (waves, waves) anchors
    shared = seen.astype(float) @ seen.T
    for low, high in np.argwhere((shifted >= 2) & (shifted >= 0.8 * shared)).tolist():
        items = [responses.items[at] for at in np.flatnonzero(no_top[low] & no_bottom[high])]
        return (
            f"{listing(item.name for item in items)} seem to be coded differently in two waves: "
            f"{items[0].name} is never {items[0].categories[-1]} in wave {responses.waves[low]} "
            f"and never {items[0].categories[0]} in wave {responses.waves[high]}, which would pass "
            "for growth. Code the waves alike or, if they are, list the answers with --categories."
        )
    return ""


def unused_in_a_wave(responses: Responses, waves: Coverage) -> list[Finding]:
    overall = np.bitwise_or.reduce(waves.chosen, axis=0)
    lacking = (waves.answered >= _ENOUGH) & (waves.chosen != overall)
    lacking &= np.bitwise_count(overall) > 2
    if not lacking.any():
        return []
    item, wave = np.argwhere(lacking.T)[0].tolist()
    absent = int(overall[item] & ~waves.chosen[wave, item])
    labels = [c for at, c in enumerate(responses.items[item].categories) if absent >> at % 64 & 1]
    names = [responses.items[at].name for at in np.flatnonzero(lacking.any(axis=0))]
    return [
        Finding.note(
            "unused_category",
            f"{listing(names)}: a category is unused in some wave ({names[0]} has no "
            f"{listing(labels)} in wave {responses.waves[wave]}). The categories stay the same in "
            "every wave.",
            names,
        )
    ]


def untaken_by_a_group(responses: Responses, groups: Coverage) -> list[Finding]:
    untaken = (groups.answered == 0) & groups.answered.any(axis=0)
    parts = [
        f"group {responses.groups[group]} never took "
        + listing((responses.items[at].name for at in np.flatnonzero(untaken[group])), 4)
        for group in np.flatnonzero(untaken.any(axis=1)).tolist()
    ]
    more = f"; and so on for {len(parts) - 3} more groups" if len(parts) > 3 else ""
    text = f"Not every group took every item: {'; '.join(parts[:3])}{more}."
    return [Finding.note("untaken_items", text)] if parts else []


def weak_links(responses: Responses, layers: Coverage, role: str) -> list[Finding]:
    """Name the waves or groups that hang on one or two anchors."""
    labels = responses.waves if role == "wave" else responses.groups
    usable = np.bitwise_count(np.bitwise_or.reduce(layers.chosen, axis=0)) > 1
    findings = []
    for dimension, scale in enumerate(responses.dimensions):
        on_scale = np.array([dimension in item.dimensions for item in responses.items])
        takes = (layers.answered > 0) & usable & on_scale  # (layers, items)
        # A specific factor has mean 0 everywhere, and so no link to judge.
        if not takes.any() or all(item.dimensions[0] != dimension for item in responses.items):
            continue
        waiting = takes.any(axis=1)
        reached = np.zeros(takes.shape[1], bool)  # the items that the linked layers took
        joining = np.flatnonzero(waiting)[:1]
        while len(joining):
            waiting[joining] = False
            reached |= takes[joining].any(axis=0)
            anchors = np.where(waiting, takes[:, reached].sum(axis=1), 0)
            joining = np.flatnonzero(anchors >= _SOUND_LINK)
            if not len(joining) and anchors.any():
                joining = np.array([anchors.argmax()])
                names = [
                    responses.items[at].name for at in np.flatnonzero(takes[joining[0]] & reached)
                ]
                findings.append(
                    Finding.warning(
                        "thin_link",
                        f"The link to {role} {labels[int(joining[0])]}"
                        f"{'' if scale is None else f' on scale {scale}'} rests on "
                        f"{' and '.join(names)} alone: any drift there passes for a real "
                        "difference.",
                        names,
                    )
                )
    return findings
