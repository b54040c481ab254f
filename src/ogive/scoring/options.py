"""The options of `Fit.score` and `ogive score`. Imports nothing heavy: --help uses it."""

from dataclasses import dataclass

from ogive.data.options import ReadOptions, option
from ogive.errors import InputError
from ogive.options import ClusterOptions

# A fit settles how answers are scored, and scores use no sampling design.
SETTLED = ("key", "item_table", "categories", "reverse", "free",
           "replicate_weights", "replicate_method",
           "jackknife_zone", "jackknife_half")  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(ClusterOptions, ReadOptions):
    method: str = option("eap", "The estimate: eap, map, ml or wle.", "NAME")
    plausible: int = option(0, "Add this many plausible values, as pv1, pv2 ...", "N")
    as_group: object = option(None, "Score everybody as members of this group of the fit.", "LABEL")
    as_wave: object = option(None, "The wave of the fit that the data belong to.", "LABEL")
    seed: int = option(0, "Seed for the plausible values.", "N")
    threads: int | None = option(None, "Threads to use. Default: one for each core.", "N")

    def __post_init__(self) -> None:
        for name, least in {"plausible": 0, "seed": 0, "threads": 1}.items():
            if (value := getattr(self, name)) is not None and value < least:
                raise InputError(f"--{name} is {value}. The least is {least}.")
        if self.plausible > 1000:
            raise InputError(f"--plausible is {self.plausible}. The most is 1,000.")
        if given := [name for name in SETTLED if getattr(self, name) is not None]:
            raise InputError(f"The fit settles --{given[0].replace('_', '-')}. Leave it out.")
