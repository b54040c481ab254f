"""Turn one item's raw answers into ordered categories."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ogive.data.labels import is_number, natural_key
from ogive.data.responses import NOMINAL, Item
from ogive.errors import InputError, listing

DROPPED = 255  # in place of a category
RIGHT_OR_WRONG = ("0", "1")
OMITTED = "omitted"  # the option of those who skipped an item


@dataclass(frozen=True)
class Coding:
    """What the user says of an item's raw answers."""

    key: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()  # binding, where given
    reverse: bool = False
    steps: int = 0  # at least this many, since the item table fixes or ties their thresholds
    answer_scale: tuple[str, ...] = ()  # with further answers, which score as the nearest category
    nominal: bool = False  # each option is a category of its own


def known_coding(item: Item, missing: Sequence[str] = ()) -> Coding:
    """That of a calibrated item, with these further codes for no answer."""
    nominal = item.model == NOMINAL
    steps = (len(item.categories) - 1) * nominal  # which binds the order of its options
    codes, scale = (*item.missing, *missing), item.answer_scale or ()
    return Coding(item.key, codes, item.categories, False, steps, scale, nominal)


@dataclass(frozen=True, eq=False)
class Scheme:
    """How the labels that an item has are scored. Items that are alike share one."""

    categories: tuple[str, ...]
    scores: tuple[int, ...]  # the category of each raw label, or DROPPED
    answers: tuple[str, ...] = ()  # the raw labels that are neither missing nor omitted
    key: tuple[str, ...] = ()
    offered: tuple[str, ...] = ()  # the raw labels that the user declared possible
    undeclared: tuple[str, ...] = ()  # answers outside those
    unordered: tuple[str, ...] = ()  # text answers whose order nobody gave
    crowded: bool = False  # too many labels to list
    answer_scale: tuple[str, ...] = ()  # as stated, lowest score first
    stand_ins: tuple[tuple[str, str], ...] = ()  # answers with no category, and what they score as
    nominal: bool = False
    options: tuple[str, ...] = ()  # of a keyed or nominal item, in natural order
    choices: tuple[int, ...] = ()  # the place of each raw label among those

    @property
    def declared(self) -> bool:
        return bool(self.offered)

    @property
    def inferred(self) -> bool:
        """Whether the categories are simply the numbers that occur."""
        return not (self.key or self.offered or self.unordered or self.crowded or self.nominal)


def work_out(labels: Sequence[str], coding: Coding, omitted: Sequence[str]) -> Scheme:
    """Decide the category of each raw label that an item has. Letter case is ignored."""
    missing = {label.casefold() for label in coding.missing}
    skipped = {label.casefold() for label in omitted} - missing
    absent = {"", *missing} - skipped
    answers = tuple(label for label in labels if label.casefold() not in absent | skipped)
    offered = coding.categories
    skips = (OMITTED,) * any(label.casefold() in skipped for label in labels)

    # With two options, the wrong one says no more than that it is wrong.
    options = offered if offered and coding.steps else _distinct((*(offered or answers), *skips))
    if nominal := coding.nominal and (len(options) > 2 or not coding.key or coding.steps > 1):
        categories = options
        position = {label.casefold(): at for at, label in enumerate(categories)}
    elif coding.key:
        right = {label.casefold() for label in coding.key}
        backwards = coding.reverse or offered == RIGHT_OR_WRONG[::-1]
        categories = RIGHT_OR_WRONG[:: -1 if backwards else 1]
        # Beside a key, categories other than 0 and 1 list the options on offer.
        offered = () if set(offered) <= set(RIGHT_OR_WRONG) else offered
        position = {
            a.casefold(): int((a.casefold() in right) != backwards) for a in offered or answers
        }
    else:
        if not offered and (text := tuple(label for label in answers if not is_number(label))):
            return Scheme((), (DROPPED,) * len(labels), answers, unordered=text)
        categories = offered or tuple(sorted(answers, key=float))
        if not offered and categories == ("1",) and skipped & {a.casefold() for a in labels}:
            categories = RIGHT_OR_WRONG  # all who tried were right, and those who skipped were not
        categories = categories[::-1] if coding.reverse else categories
        position = {label.casefold(): at for at, label in enumerate(categories)}

    scale = _along(coding.answer_scale, categories)
    nearest = _nearest(scale, categories)
    stand_ins = tuple(
        (label, categories[nearest[label.casefold()]])
        for label in answers
        if label.casefold() not in position and label.casefold() in nearest
    )
    position = nearest | position
    undeclared = tuple(label for label in answers if label.casefold() not in position)
    position |= dict.fromkeys(absent, DROPPED)
    position |= dict.fromkeys(skipped, position.get(OMITTED, 0) if categories else DROPPED)
    scores = tuple(position.get(label.casefold(), DROPPED) for label in labels)
    scheme = Scheme(categories, scores, answers, coding.key, offered, undeclared,
                    answer_scale=scale, stand_ins=stand_ins, nominal=nominal)  # fmt: skip
    if not (coding.key or nominal):
        return scheme
    options = _distinct((*answers, *offered, *coding.key, *skips))
    place = {label.casefold(): at for at, label in enumerate(options)}
    place |= dict.fromkeys(skipped, place.get(OMITTED, DROPPED))
    choices = tuple(place.get(label.casefold(), DROPPED) for label in labels)
    return replace(scheme, options=options, choices=choices)


def _distinct(labels: Sequence[str]) -> tuple[str, ...]:
    """In natural order, and in the first spelling of each."""
    spellings = {label.casefold(): label for label in reversed(labels)}
    return tuple(spellings[own] for own in sorted(spellings, key=natural_key))


def _along(scale: tuple[str, ...], categories: tuple[str, ...]) -> tuple[str, ...]:
    """The answer scale, running the way that the categories do."""
    for way in (scale, scale[::-1]):
        if not scale or tuple(label for label in way if label in categories) == categories:
            return way
    raise InputError(
        f"The answer_scale {listing(scale, 12)} does not hold the categories "
        f"{listing(categories, 12)} in their order. Correct it in the item table, or empty it."
    )


def _nearest(scale: Sequence[str], categories: Sequence[str]) -> dict[str, int]:
    """The category nearest to each answer on the scale, and the lower of two."""
    points = [at for at, label in enumerate(scale) if label in categories]
    return {
        label.casefold(): min(range(len(points)), key=lambda own: abs(points[own] - at))
        for at, label in enumerate(scale if points else ())
    }
