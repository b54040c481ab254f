"""Do a person's residuals on one item agree from wave to wave? A score test of independence.

The score for the variance of a person-by-item effect is the posterior mean of the product of the
item's residuals in two waves. A residual here is the slope of the log probability in its predictor.
"""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.compute.jit import kernel
from ogive.compute.lanes import LANES, load, splat, total
from ogive.engine.likelihood import Tables
from ogive.engine.part import Part, PatternTable, PersonBlock

FEWEST_PAIRS = 20  # of answers by one person, for an item to count as repeated


@dataclass(frozen=True)
class RepeatResiduals:
    pairs: Floats  # (items,)
    by_item: Floats  # (items,) the residual correlation between repeats
    correlation: float  # over all items
    z: float


def repeat_residuals(tables: Tables) -> RepeatResiduals:
    likelihood, layout = tables.likelihood, tables.layout
    design = likelihood.model.sites.design
    slopes = np.empty(len(tables.items))
    for chunk, (derivatives, _) in zip(layout.chunks, tables.curves, strict=True):
        slopes[chunk.span] = derivatives[: chunk.block.steps].sum(axis=0).ravel()
    item = design.item_source[design.slot_item[likelihood.slots]]
    recurs = np.bincount(item, minlength=len(design.used)) > 1
    row_item = np.where(recurs[item], item, -1).repeat(np.diff(layout.first_row))
    first_row = dict(zip(likelihood.parts, layout.first_row[likelihood.first_slot], strict=False))

    def visit(part: Part, block: PersonBlock, table: PatternTable) -> tuple[Floats, Floats]:
        sums, moments, first = np.zeros((len(recurs), 4)), np.zeros(2), first_row[part]
        earlier = np.empty((len(recurs), len(design.responses.waves), 3))
        for batch in part.batches(block, table, precise=False) if part.last_wave is None else ():
            by_person = np.zeros(len(batch.weight))
            sizes, weights = batch.grid.plan.table_sizes, batch.table_weights()
            _add_products(sizes.cumsum() - sizes, batch.grid.table_points, batch.start,
                          batch.pattern, part.patterns.start, part.patterns.row, row_item[first:],
                          layout.row_offset[first:], slopes, weights.place, weights.low,
                          weights.high, weights.values, batch.weight, *batch.site_moments(),
                          np.full((2, len(recurs)), -1), earlier, sums, by_person)  # fmt: skip
            moments += by_person.sum(), by_person @ by_person
        return sums, moments

    sums, (score, square) = tables.sum_over_persons(visit)
    pairs, products, later, before = sums.T
    scale, z = np.sqrt(later * before), score / np.sqrt(square + 1e-300)
    by_item = np.divide(products, scale, out=np.full(len(scale), np.nan), where=scale > 0)
    return RepeatResiduals(
        pairs, by_item, float(np.nansum(by_item * pairs) / max(pairs.sum(), 1)), float(z)
    )


@kernel
def _add_products(
    axis_start: Ints,
    nodes: Floats,
    start: Ints,
    pattern: Ints,
    pattern_start: Ints,
    pattern_row: Ints,
    row_item: Ints,
    row_offset: Ints,
    slopes: Floats,
    place: Ints,
    low: Ints,
    high: Ints,
    weights: Floats,
    weight: Floats,
    mean: Floats,
    covariance: Floats,
    seen: Ints,
    earlier: Floats,
    sums: Floats,
    by_person: Floats,
) -> None:
    """Each residual is taken as its posterior mean plus its regression on its axis."""
    axes = len(axis_start)
    for person in range(len(weight)):
        for axis in range(axes):
            cell, first = person * axes + axis, axis_start[axis]
            for each in pattern[start[cell] : start[cell + 1]]:
                for row in pattern_row[pattern_start[each] : pattern_start[each + 1]]:
                    item = row_item[row]
                    if item < 0:
                        continue
                    levels = trends = splat(0.0)
                    for node in range(low[cell], high[cell], LANES):
                        term = load(slopes, row_offset[row] + node) * load(
                            weights, place[cell] + node
                        )
                        levels = levels + term
                        trends = trends + term * (load(nodes, first + node) - mean[person, axis])
                    level, trend = total(levels), total(trends) / covariance[person, axis, axis]
                    count = seen[1, item] if seen[0, item] == person else 0
                    for before in range(count):
                        other, other_level, other_trend = earlier[item, before]
                        linked = covariance[person, axis, int(other)]
                        product = level * other_level + trend * other_trend * linked
                        by_person[person] += weight[person] * product
                        sums[item, 0] += 1
                        sums[item, 1] += weight[person] * product
                        sums[item, 2] += weight[person] * level**2
                        sums[item, 3] += weight[person] * other_level**2
                    own = earlier[item, count]
                    own[0], own[1], own[2] = axis, level, trend
                    seen[0, item], seen[1, item] = person, count + 1
