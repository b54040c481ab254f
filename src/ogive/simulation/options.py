"""The options of `ogive.simulate` and `ogive simulate`."""

from dataclasses import dataclass, fields

from ogive.data.options import model_name, option
from ogive.errors import InputError
from ogive.keywords import Keywords

_RANGES = {
    "persons": (1, 10**8),
    "items": (1, 10**5),
    "categories": (2, 50),
    "waves": (1, 60),
    "scales": (1, 60),
    "groups": (1, 1000),
    "clusters": (0, 10**6),
    "intraclass": (0, 1),
    "anchors": (0, 1),
    "growth": (-10, 10),
    "correlation": (0, 1),
    "repeat_sd": (0, 10),
    "dropout": (0, 1),
    "seed": (0, 2**63),
}


@dataclass(frozen=True, kw_only=True)
class SimulationOptions(Keywords):
    persons: int | None = option(None, "Persons in all. Default: 1,000, or as in the fit.", "N")
    items: int = option(20, "Items on each scale in each wave.", "N")
    model: str = option("2pl", "The item model, as in ogive fit.", "NAME")
    categories: int = option(2, "Categories of each item.", "N")
    waves: int = option(1, "Waves.", "N")
    scales: int = option(1, "Scales, which correlate at 0.5.", "N")
    groups: int = option(1, "Groups. The last starts 0.3 higher and grows half as fast again.", "N")
    clusters: int = option(0, "Clusters, such as schools, in each group.", "N")
    intraclass: float = option(
        0.15, "The share of the variance that lies between clusters.", "SHARE"
    )
    anchors: float = option(0.5, "The share of a wave's items that the next wave repeats.", "SHARE")
    growth: float = option(0.3, "The first group's mean change from wave to wave.", "SD")
    correlation: float = option(0.8, "Between adjacent waves; it decays with the lag.", "R")
    repeat_sd: float = option(0.0, "The SD of a person-by-item effect on repeated items.", "SD")
    dropout: float = option(0.0, "The chance of leaving for good before each later wave.", "SHARE")
    seed: int = option(0, "Seed for the random numbers.", "N")

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", model_name(self.model))
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} is {value}. It must lie between {low:,} and {high:,}.")
        if self.repeat_sd and (self.waves == 1 or not round(self.anchors * self.items)):
            raise InputError("--repeat-sd needs repeated items. Raise --waves or --anchors.")
        if self.intraclass != SimulationOptions.intraclass and not self.clusters:
            raise InputError("--intraclass needs clusters. Add --clusters.")

    def stated_design(self) -> list[str]:
        """The options in use that a saved fit would settle instead."""
        changed = (f.name for f in fields(self) if getattr(self, f.name) != f.default)
        free = ("persons", "dropout", "seed")
        return [name.replace("_", "-") for name in changed if name not in free]
