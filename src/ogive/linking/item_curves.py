"""The curves of calibrated items, and whether two calibrations' curves can be matched."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from ogive.arrays import Floats
from ogive.data.labels import split_labels
from ogive.data.responses import REPEAT_SD, Item
from ogive.linking.exchange.parameters import Parameters
from ogive.model.averaging import with_other_effect
from ogive.model.items.registry import ItemModel, item_model
from ogive.scoring.bank import Bank

_WITH_FREE_SLOPE = {"rasch": "2pl", "pcm": "gpcm", "rsm": "gpcm"}


def bank_of(items: Sequence[Parameters]) -> Bank:
    def as_item(item: Parameters) -> Item:
        effect = np.hypot(item.repeat_sd, item.specific_sd)
        values = {"a": item.a, REPEAT_SD: effect, **item.thresholds, **item.extras}
        return Item(item.item, ("",) * (len(item.b) + 1), model=item.model, fixed=values)

    return Bank(list(map(as_item, items)))


def without_effect(item: Parameters) -> Parameters:
    """The item with no repeat effect whose curves lie nearest to this one's averaged curves."""
    if not item.repeat_sd:
        return item
    (block,), steps = bank_of([item]).blocks, len(item.b)
    values, slope = block.values.T.copy(), np.linalg.norm([item.a, *item.further.values()])
    # Matched among persons at most two SDs from the item, wherever that lies on its scale.
    centre = values[0, 1 : 1 + steps].mean()
    offset = centre - centre.clip(-2 * slope, 2 * slope)
    values[0, 0], values[0, 1 : 1 + steps] = slope, values[0, 1 : 1 + steps] - offset
    (found,) = with_other_effect(block.family, steps, values, block.effect_sd, np.zeros(1))
    factor = float(found[0] / slope)
    return replace(
        item,
        model=_WITH_FREE_SLOPE.get(item.model, item.model),
        a=item.a * factor,
        b=(-(found[1 : 1 + steps] / factor + offset) / item.a).tolist(),
        further={scale: loading * factor for scale, loading in item.further.items()},
        repeat_sd=0.0,
    )


def moved_further(item: Parameters, lines: Mapping[str | None, Floats]) -> Parameters:
    """The item after its further scales have moved along their lines."""
    further, shift = dict(item.further), 0.0
    for scale in (scale for scale in item.further if scale in lines):
        slope, intercept = lines[scale].tolist()
        further[scale] /= slope
        shift += further[scale] * intercept / item.a
    return replace(item, further=further, b=[b + shift for b in item.b])


def moved(item: Parameters, line: Floats) -> Parameters:
    slope, intercept = line.tolist()
    return replace(item, a=item.a / slope, b=[slope * b + intercept for b in item.b])


def are_alike(one: Parameters, other: Parameters) -> bool:
    labels = {_categories(item) for item in (one, other)} - {()}
    steps = len(one.b)
    return (
        steps == len(other.b)
        and _model(one).family.ordered  # links match expected scores
        and _model(other).family.ordered
        and len(labels) < 2
        and one.a * other.a > 0
        and _shape(_model(one), steps) == _shape(_model(other), steps)
    )


def shares_unit(one: Parameters, other: Parameters) -> bool:
    """The model fixes the slope, which gives both calibrations the same unit already."""
    # An effect left out flattens curves.
    same_effects = len({(not item.repeat_sd, not item.specific_sd) for item in (one, other)}) == 1
    return _model(one).unit_slope and (one.model, one.a) == (other.model, other.a) and same_effects


def _categories(item: Parameters) -> tuple[str, ...]:
    """From the lowest score to the highest, however the table spells them."""
    labels = split_labels(item.carried.get("categories", "").casefold())
    backwards = item.carried.get("reverse", "").casefold() in ("1", "true", "yes", "y", "x")
    return labels[::-1] if backwards else labels


def _model(item: Parameters) -> ItemModel:
    return item_model(item.model, item.item, len(item.b) + 1)


@cache
def _shape(model: ItemModel, steps: int) -> list[float]:
    """Equal for models that, but for asymptotes, give the same parameters the same meaning."""
    absent = np.array([own.absent for own in model.family.asymptotes.values()])
    predictors = [*np.linspace(1, -1, steps), *model.family.raw_extras(absent)]
    return list(model.family.curves(np.array(predictors)[:, None])[0].ravel().round(6))
