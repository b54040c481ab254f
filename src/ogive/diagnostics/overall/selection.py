"""Which margins the test uses: all of them, or a random choice whose cost is bounded."""

from dataclasses import replace

import numpy as np

from ogive.arrays import Ints
from ogive.diagnostics.overall.variables import Variables, answered_slots
from ogive.diagnostics.q3 import FEWEST_PERSONS
from ogive.model.model import Point

MOST_MARGINS, _REDUCED_MARGINS = 2000, 1200  # in one group; the time is cubic in them
_MOST_VARIABLES, _MOST_PARAMETERS, _LEAST_SPARE = 200, 1500, 600


def select(point: Point, group: int, seed: int) -> tuple[Variables, Ints, bool]:
    """A group's variables, their pairs (2, P), and whether any were left out to bound the time.

    The choice follows the items' names in the data, so that fits of one file can be compared.
    """
    design, rng = point.model.design, np.random.default_rng(seed)
    room = 1 / max(len(design.group_axes) / 2, 1) ** (1 / 3)
    every = Variables(point, group, answered_slots(design, group))
    names = [item.source for item in design.responses.items]
    source = np.unique(names, return_inverse=True)[1][every.item]
    # The most answered come first, and else whole items in a random order that all groups share.
    answers = design.slot_answers[every.slots]
    rarity = np.floor(np.log2(answers.max() / answers) / 2)
    order = np.lexsort((every.wave, rng.permutation(len(set(names)))[source], rarity))
    widths = np.array([every.blocks[at].width for at in order[:_MOST_VARIABLES]])
    most = min(int((widths.cumsum() <= _MOST_PARAMETERS * room).sum()), int(_MOST_VARIABLES * room))
    variables = replace(every, slots=every.slots[order[: max(most, 4)]])

    given = variables.answers >= 0
    together = np.full((len(given),) * 2, given.shape[1])
    if not given.all():
        together = given.astype(np.float32) @ given.T.astype(np.float32)
    pairs = np.array(np.nonzero(np.triu(together >= FEWEST_PERSONS, 1)))
    if (paired := np.unique(pairs)).size < len(variables):
        pairs, variables = (
            np.searchsorted(paired, pairs),
            replace(every, slots=variables.slots[paired]),
        )
    single = sum(block.steps for block in variables.blocks)
    further = sum(
        {
            i: k.width - k.steps for i, k in zip(variables.item, variables.blocks, strict=True)
        }.values()
    )
    count = int(max(_REDUCED_MARGINS * room - single, further + _LEAST_SPARE * room))
    if pairs.shape[1] <= max(count, MOST_MARGINS * room - single):
        return variables, pairs, most < len(every)
    return variables, pairs[:, np.sort(rng.permutation(pairs.shape[1])[:count])], True
