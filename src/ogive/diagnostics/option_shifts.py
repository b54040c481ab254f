"""Whether a nominal item's options differ between layers, beyond a move of the whole item.

Given each layer's own shift and slope, the score hardly depends on the link, so it needs no anchors.
"""

import numpy as np

from ogive.arrays import Floats
from ogive.diagnostics.item_contrasts import ItemContrasts, whitener
from ogive.diagnostics.score_test import ScoreTest, score_test
from ogive.diagnostics.slot_scores import SlotScores

OPTIONS = "options"  # the flag
NOTABLE_OPTIONS = 0.1  # Cohen's w


def option_shift_test(item: ItemContrasts, steps: int, scores: SlotScores) -> ScoreTest:
    """The score test of each layer's own intercepts."""
    member = 1.0 * (item.slot_layers[:, None] == item.layers[1:])
    moves = np.kron(member, np.eye(len(item.contrasts) // len(member))[:, 1 : 1 + steps])
    blocks, rows, _ = item.weighting

    def weighted(directions: Floats) -> Floats:
        stacked = directions.reshape(*rows.shape, directions.shape[1])
        return np.asarray(blocks @ stacked).reshape(directions.shape)

    scale, nuisance = (moves.T @ weighted(moves)).max(), np.c_[item.common, item.contrasts]
    nuisance = nuisance @ whitener(nuisance.T @ weighted(nuisance))
    moves = moves - nuisance @ (weighted(nuisance).T @ moves)
    score, units = scores.total[item.columns] @ moves, scores.units[:, item.columns]
    variance = scores.over_units(moves.T @ (units.T @ units @ moves))
    variance -= np.outer(score, score) * (not scores.centred) / max(scores.degrees_of_freedom, 1)
    # Some option is nearly always rare, so no variance is taken to be below the model's.
    information = moves.T @ weighted(moves)
    return score_test(score, information, variance, scale, 0.0, scores.degrees_of_freedom)
