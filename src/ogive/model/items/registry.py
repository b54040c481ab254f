"""The names that users give to item models."""

from collections.abc import Mapping
from dataclasses import dataclass

from ogive.data.responses import NOMINAL
from ogive.errors import InputError
from ogive.model.items.family import Family
from ogive.model.items.graded import Graded
from ogive.model.items.guessing import Guessing
from ogive.model.items.logistic import Logistic
from ogive.model.items.nominal import Nominal
from ogive.model.items.partial_credit import PartialCredit
from ogive.model.items.probit import Probit
from ogive.model.items.rating_scale import RatingScale
from ogive.model.items.slipping import Slipping


@dataclass(frozen=True, eq=False)
class ItemModel:
    name: str
    title: str
    family: Family
    unit_slope: bool = False
    common_slope: bool = False  # one for each scale


_RASCH = ItemModel("rasch", "the Rasch model", Logistic(), unit_slope=True)
_PROBIT = ItemModel("probit", "the one-parameter normal ogive model", Probit(), unit_slope=True)
_TWO_PL = ItemModel("2pl", "the two-parameter logistic model", Logistic())
_THREE_PL = ItemModel("3pl", "the three-parameter logistic model", Guessing())
_FOUR_PL = ItemModel("4pl", "the four-parameter logistic model", Slipping())
_PCM = ItemModel("pcm", "the partial credit model", PartialCredit(), unit_slope=True)
_GPCM = ItemModel("gpcm", "the generalised partial credit model", PartialCredit())
_RSM = ItemModel("rsm", "the rating scale model", RatingScale(), unit_slope=True)
_ONE_PL, _ONE_PL_RATING = (
    ItemModel("1pl", "the model with one slope", family, common_slope=True)
    for family in (Logistic(), PartialCredit())
)
_GRADED = ItemModel("graded", "the graded response model", Graded())
_NOMINAL = ItemModel(NOMINAL, "the nominal response model", Nominal())

# name: (for binary items, for items with more categories)
MODELS: dict[str, tuple[ItemModel, ItemModel | None]] = {
    "rasch": (_RASCH, _PCM),
    "pcm": (_RASCH, _PCM),
    "rsm": (_RASCH, _RSM),
    "probit": (_PROBIT, None),
    "1pl": (_ONE_PL, _ONE_PL_RATING),
    "2pl": (_TWO_PL, _GPCM),
    "gpcm": (_TWO_PL, _GPCM),
    "3pl": (_THREE_PL, _GPCM),
    "4pl": (_FOUR_PL, _GPCM),
    "graded": (_TWO_PL, _GRADED),
    NOMINAL: (_TWO_PL, _NOMINAL),
}
BY_NAME = {model.name: model for pair in MODELS.values() for model in pair if model}
ASYMPTOTES = {name: own for m in BY_NAME.values() for name, own in m.family.asymptotes.items()}
_BY_ASYMPTOTES = (_TWO_PL, _THREE_PL, _FOUR_PL)


def present_extras(values: Mapping[str, float]) -> dict[str, float]:
    """These values, less any asymptote that changes no curve."""
    return {n: v for n, v in values.items() if n not in ASYMPTOTES or v != ASYMPTOTES[n].absent}


def logistic_model(values: Mapping[str, float]) -> str:
    """The simplest model of a binary item that has the asymptotes among these values."""
    needed = present_extras(values).keys() & ASYMPTOTES.keys()
    return next(m.name for m in _BY_ASYMPTOTES if needed <= m.family.asymptotes.keys())


def with_absent_asymptotes(model: ItemModel, values: Mapping[str, float]) -> dict[str, float]:
    """These values, and the asymptotes of the model that they lack."""
    return {name: own.absent for name, own in model.family.asymptotes.items()} | dict(values)


def item_model(name: str, item: str, categories: int) -> ItemModel:
    """The model that `name` stands for on an item with this many categories."""
    if name not in MODELS:
        raise InputError(f"Item {item}: no model is called {name!r}. Use {', '.join(MODELS)}.")
    model = MODELS[name][categories > 2]
    if model is None:
        raise InputError(
            f"Item {item} has {categories} categories, and the {name} model takes only two. "
            "Use --model rasch, or give this item its own model with --item-table."
        )
    return model
