"""The options of `Fit.score` and `ogive score`. Imports nothing heavy: --help uses it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from typing import Any

from ogive.data.numbers import cut_scores, mean_and_sd
from ogive.data.options import ReadOptions, option
from ogive.errors import InputError
from ogive.options import ClusterOptions, check_meaningful

# A fit settles how answers are scored, and scores use no sampling design.
SETTLED = ("key", "item_table", "categories", "reverse", "testlet", "free", "one_population",
           "replicate_weights", "replicate_method", "replicate_multiplier",
           "jackknife_zone", "jackknife_half", "item_regress")  # fmt: skip


def _is_default(value: object, default: object) -> bool:
    return value is None if default is None else value == default


def _unstated(name: str) -> Any:
    return option(None, ReadOptions.__dataclass_fields__[name].metadata["help"])


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(ClusterOptions, ReadOptions):
    method: str = option("eap", "The estimate: eap, map, ml or wle.", "NAME")
    plausible: int = option(0, "Add this many plausible values, as pv1, pv2 ...", "N")
    wide: bool = option(False, "Give each person one row, with columns for each scale and wave.")
    meaningful: float | None = option(
        None, "Add the probabilities of a change of at least this. Default: the fit's.", "SIZE"
    )
    scale: str | Sequence[float] | None = option(
        None, "A reporting scale's mean and SD, unless the items carry one.", "MEAN,SD"
    )
    cuts: str | float | Sequence[float] | None = option(
        None, "Add each person's level, and its probability. Default: the fit's.", "SCORES"
    )
    as_group: object = option(None, "Score everybody as members of this group of the fit.", "LABEL")
    as_wave: object = option(None, "The wave of the fit that the data belong to.", "LABEL")
    seed: int = option(0, "Seed for the plausible values.", "N")
    threads: int | None = option(None, "Threads to use. Default: one for each core.", "N")
    # None follows the fit, so that False can overrule it.
    not_reached: bool = _unstated("not_reached")
    transpose: bool = _unstated("transpose")

    @property
    def stated(self) -> list[str]:
        """The options that were given."""
        return [f.name for f in fields(self) if not _is_default(getattr(self, f.name), f.default)]

    def __post_init__(self) -> None:
        for name, least in {"plausible": 0, "seed": 0, "threads": 1}.items():
            if (value := getattr(self, name)) is not None and value < least:
                raise InputError(f"--{name} is {value}. The least is {least}.")
        if self.plausible > 1000:
            raise InputError(f"--plausible is {self.plausible}. The most is 1,000.")
        check_meaningful(self.meaningful)
        mean_and_sd(self.scale, "--scale")
        cut_scores(self.cuts)
        self.refuse(SETTLED, "The fit settles {}. Leave it out.")
        if not self.plausible:
            self.refuse(["seed"], "{} is for plausible values. Add --plausible 5, or leave it out.")

    def refuse(self, names: Collection[str], message: str) -> None:
        """Refuse the first of these options that was given, with its flag in the message."""
        if given := [name for name in self.stated if name in names]:
            raise InputError(message.format(f"--{given[0].replace('_', '-')}"))
