"""Judge each item by its values: text, fractions, keys, gaps, and columns of other kinds."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median_low

from ogive.data.coding.missing_codes import MissingCodes
from ogive.data.coding.schemes import Scheme
from ogive.data.labels import join_labels, natural_key
from ogive.data.options import ReadOptions
from ogive.errors import InputError, listing
from ogive.findings import Finding

MOST_UNDECLARED_CATEGORIES = 21  # 0 to 20
USUAL_CODE = re.compile(r"[789]|9*9[5-9]|([6-9])\1+|-\d+")
WHEN_MEANT = "If they are real answers, list the item's categories in --item-table or --categories."


@dataclass(frozen=True)
class Values:
    """The items' schemes, with a way to find where an answer occurs."""

    names: Sequence[str]
    schemes: Sequence[Scheme]
    locate: Callable[[int, str], str]  # item and raw label → file and row
    options: ReadOptions
    leave_out: Callable[[Sequence[str]], str]  # columns that are no items → the options to pass
    meanings: Sequence[Mapping[str, str]]  # (items,) what the file says that the codes mean

    @cached_property
    def cases(self) -> dict[Scheme, list[int]]:
        """The items under each distinct scheme: 10,000 binary items are judged once."""
        cases: dict[Scheme, list[int]] = {}
        for item, scheme in enumerate(self.schemes):
            cases.setdefault(scheme, []).append(item)
        return cases

    @cached_property
    def inferred(self) -> dict[Scheme, list[float]]:
        """The values, rising, of each scheme whose categories were taken from the data."""
        return {s: sorted(map(float, s.categories)) for s in self.cases if s.inferred and s.answers}

    @cached_property
    def usual_top(self) -> float:
        tops = [values[-1] for s, values in self.inferred.items() for _ in self.cases[s]]
        return median_low(tops + [1.0] * (len(self.names) - len(tops)))

    def named(self, schemes: Sequence[Scheme]) -> list[str]:
        return [self.names[at] for at in sorted(at for s in schemes for at in self.cases[s])]

    def missing_flag(self, codes: Sequence[str], items: Sequence[str] = ()) -> str:
        return MissingCodes.parse(self.options.missing).flag(codes, items)

    def error(self, scheme: Scheme, label: str, problem: str) -> InputError:
        item = self.cases[scheme][0]
        return InputError(f"{self.locate(item, label)}: {self.names[item]} {problem}")


def impossible_items(values: Values) -> dict[int, str]:
    """Return the columns whose values no item has, each with the reason."""
    reasons: dict[int, str] = {}
    for scheme, items in values.cases.items():
        numbers = values.inferred.get(scheme, [])
        reason = ""
        if scheme.crowded:
            reason = "hundreds of different values"
        elif len(scheme.answers) > MOST_UNDECLARED_CATEGORIES and not scheme.declared:
            reason = f"{len(scheme.answers)} different values"
        elif numbers and numbers[0] > min(max(5, values.usual_top), 100):
            only_a_code = len(numbers) == 1 and USUAL_CODE.fullmatch(scheme.answers[0])
            reason = "" if only_a_code else f"values from {numbers[0]:g} to {numbers[-1]:g}"
        if reason:
            reasons |= dict.fromkeys(items, reason)
    return reasons


def refuse_unscorable(values: Values) -> None:
    """Refuse text with no order, and answers outside categories that were declared."""
    for scheme in values.cases:
        if scheme.undeclared:
            raise values.error(
                scheme,
                scheme.undeclared[0],
                f"has the answer {listing(scheme.undeclared)}, which is not among its categories "
                f"({listing(scheme.offered, 12)}). Correct it, or pass "
                f"{values.missing_flag(scheme.undeclared)} if it means no answer. If it is real, "
                "fit with it among the --categories, or in the item table's answer_scale.",
            )
    if not (textual := [scheme for scheme in values.cases if scheme.unordered]):
        return
    scheme = textual[0]
    text = sorted(scheme.unordered, key=natural_key)
    if len(text) < len(scheme.answers):
        cure = f"Correct it, or pass {values.missing_flag(text)} if it means no answer."
        raise values.error(scheme, text[0], f"has {listing(text)} among numbers. {cure}")
    raise values.error(
        scheme,
        text[0],
        f"holds text ({listing(text)}). For raw options, give the right ones with --key, or pass "
        "--model nominal. For ordered labels, list them from lowest to highest with --categories. "
        f"If not an item, pass {values.leave_out(values.named(textual))}.",
    )


def refuse_imputed(values: Values) -> None:
    """Refuse fractions that are no part credit: halves, thirds, quarters and tenths are."""
    for scheme in values.inferred:
        for label in scheme.answers:
            if all(abs(float(label) - round(float(label) * n) / n) > 0.004 for n in (12, 10, 8)):
                raise values.error(
                    scheme,
                    label,
                    f"has {label}, which looks like a mean or an imputed value. Leave missing "
                    f"answers blank, and use --ignore for a column that is no item. {WHEN_MEANT}",
                )


def judge_keys(values: Values) -> list[Finding]:
    keyed = [scheme for scheme in values.cases if scheme.key and scheme.answers]
    unmatched = [
        s for s in keyed if not {a.casefold() for a in s.answers} & {k.casefold() for k in s.key}
    ]
    names, all_keyed = values.named(unmatched), values.named(keyed)
    if len(names) > max(1, len(all_keyed) / 2):
        first = unmatched[0]
        raise values.error(
            first,
            first.answers[0],
            f"has the key {listing(first.key)} but the answers {listing(first.answers)}, and "
            f"nobody chose the keyed option of {len(names)} items. Write the key as the answers "
            "are written, or drop it if they are already scored.",
        )
    scored = [s for s in keyed if set(s.answers) <= {"0", "1"}]
    if len(scored) == len(keyed) and (beyond := [s for s in keyed if not set(s.key) <= {"0", "1"}]):
        raise values.error(
            beyond[0],
            beyond[0].answers[0],
            f"has the key {listing(beyond[0].key)}, but all answers are 0 or 1. "
            "Drop the key if they are already scored.",
        )
    text = f"Nobody chose the keyed option of {listing(names)}. Check the key."
    return [Finding.serious("unchosen_key", text, names)] if names else []


def category_notes(values: Values) -> dict[str, list[int]]:
    """Return remarks on how categories were numbered, each with the items that it concerns."""
    scales = Counter[tuple[float, ...]]()
    for scheme, numbers in values.inferred.items():
        scales[tuple(numbers)] += len(values.cases[scheme])
    usual = next((scale for scale, count in scales.items() if count > 0.65 * scales.total()), ())
    notes: dict[str, list[int]] = {}
    for scheme, items in values.cases.items():
        numbers = values.inferred.get(scheme, [])
        remarks = []
        if scheme.declared and not scheme.key and scheme.answers:
            chosen = {answer.casefold() for answer in scheme.answers}
            if unused := [c for c in scheme.categories if c.casefold() not in chosen]:
                remarks.append(f"nobody chose {listing(unused)}")
        elif len(numbers) > 1:
            whole = all(number.is_integer() for number in numbers)
            steps = {round(b - a, 6) for a, b in pairwise(numbers)}
            expected = set(usual) if set(numbers) < set(usual) and numbers != [0, 1] else set()
            if whole and (min(steps) == 1 or steps == {2}) and numbers[-1] - numbers[0] < 25:
                expected |= set(range(int(numbers[0]), int(numbers[-1])))
            order = f"the categories are {join_labels(scheme.categories)}, one step apart"
            if unused := [f"{number:g}" for number in sorted(expected - set(numbers))]:
                remarks.append(f"nobody chose {listing(unused)}, so {order}")
            elif len(usual) > 3 and set(usual) < set(numbers) and len(numbers) == len(usual) + 1:
                extra = (set(numbers) - set(usual)).pop()
                remarks.append(f"has {extra:g}, which most items lack: check that it is an answer")
            elif steps != {1}:
                remarks.append(order)
            elif numbers == [1, 2]:
                remarks.append(f"coded 1 and 2, and {scheme.categories[1]} counts as higher")
        for remark in remarks:
            notes.setdefault(remark, []).extend(items)
    return notes
