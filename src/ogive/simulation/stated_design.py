"""A plausible model for a design given by its sizes."""

from dataclasses import replace

import numpy as np

from ogive.data.responses import REPEAT_SD, Item
from ogive.model.items.registry import item_model
from ogive.results.calibration import Axis, Calibration, GroupCalibration
from ogive.simulation.options import SimulationOptions

_BETWEEN_SCALES = 0.5


def stated_calibration(design: SimulationOptions, rng: np.random.Generator) -> Calibration:
    fresh = design.items - round(design.anchors * design.items)  # new items in each later wave
    bank = design.items + fresh * (design.waves - 1)
    time = np.arange(design.waves)
    items, axes = [], []
    for scale in range(design.scales):
        for number in range(bank):
            asked = time[(fresh * time <= number) & (number < fresh * time + design.items)]
            prefix = f"scale{scale + 1}_" if design.scales > 1 else "item"
            name = f"{prefix}{number + 1:0{len(str(bank))}}"
            item = _draw_item(name, scale, design.growth * asked.mean(), design, rng)
            if design.repeat_sd and len(asked) > 1:
                item = replace(item, fixed={**item.fixed, REPEAT_SD: design.repeat_sd})
            items.append(item)
        for wave in range(design.waves):
            first = scale * bank + fresh * wave
            axes.append(Axis(scale, wave, tuple(range(first, first + design.items))))

    between_waves = design.correlation ** np.abs(time[:, None] - time)
    between_scales = _BETWEEN_SCALES + (1 - _BETWEEN_SCALES) * np.eye(design.scales)
    covariance = tuple(map(tuple, np.kron(between_scales, between_waves).tolist()))
    groups = []
    for lead in np.linspace(0, 1, design.groups):
        mean = np.tile(0.3 * lead + design.growth * (1 + lead / 2) * time, design.scales)
        groups.append(GroupCalibration(1, tuple(axes), tuple(mean.tolist()), covariance))

    def labels(count: int, prefix: str = "") -> tuple[str | None, ...]:
        return tuple(f"{prefix}{number + 1}" for number in range(count)) if count > 1 else (None,)

    scales = labels(design.scales, "scale")
    return Calibration(
        tuple(items), scales, labels(design.waves), labels(design.groups), tuple(groups)
    )


def _draw_item(
    name: str, scale: int, centre: float, design: SimulationOptions, rng: np.random.Generator
) -> Item:
    model, steps = item_model(design.model, name, design.categories), design.categories - 1
    values = {"a": 1.0 if model.unit_slope else rng.lognormal(0.2, 0.25)}
    if steps == 1:
        values["b"] = centre + rng.uniform(-1.8, 1.8)
    else:
        own, shared = rng.uniform(-1, 1, steps) / (steps + 1), model.family.shared_directions(steps)
        spaced = np.linspace(-1.5, 1.5, steps + 2)[1:-1] + own - shared @ (own @ shared)
        thresholds = (centre + rng.uniform(-1, 1) + spaced).tolist()
        values |= {f"b{step + 1}": value for step, value in enumerate(thresholds)}
    values |= {name: rng.uniform(*own.usual) for name, own in model.family.asymptotes.items()}
    if not model.family.ordered:
        values["a"] *= model.family.typical_slope(steps)
        scores = np.sort(rng.uniform(0, steps, steps - 1)).tolist()
        values |= dict(zip(model.family.extras(steps), scores, strict=True))
    return Item(name, tuple(map(str, range(design.categories))), (scale,), model.name, values)
