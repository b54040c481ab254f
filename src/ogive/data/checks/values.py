"""Judge each item by its values: stray codes, text, gaps, and columns of other kinds."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median_low

from ogive.data.coding import Scheme
from ogive.data.labels import is_number, join_labels, natural_key, split_labels
from ogive.data.options import ReadOptions
from ogive.errors import InputError, listing

MOST_UNDECLARED_CATEGORIES = 21  # 0 to 20
_USUAL_CODE = re.compile(r"[789]|9*9[5-9]|([6-9])\1+|-\d+")
_NO_ANSWER = re.compile(
    r"\W*\d*\W*((i )?(don.?t|do not) know|dk|refus|missing|no (answer|response)|omitted|skipped|"
    r"not (applicable|answered|asked|administered|reached|stated)|prefer not|n/?a\b)",
    re.IGNORECASE,
)
_WHEN_MEANT = (
    "If they are real answers, list the item's categories in --item-table or --categories."
)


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

    def missing_flag(self, codes: Sequence[str]) -> str:
        joined = ",".join(dict.fromkeys([*split_labels(self.options.missing), *codes]))
        return f"--missing{'=' if joined.startswith('-') else ' '}{shlex.quote(joined)}"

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
            only_a_code = len(numbers) == 1 and _USUAL_CODE.fullmatch(scheme.answers[0])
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
                f"{values.missing_flag(scheme.undeclared)} if it means no answer.",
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
        f"holds text ({listing(text)}). For raw options, give the right ones with --key. "
        "For ordered labels, list them from lowest to highest with --categories. "
        f"If not an item, pass {values.leave_out(values.named(textual))}.",
    )


def _is_bipolar(numbers: Set[float]) -> bool:
    """Say whether values mirror about 0. −1, 0, 1 does not count: it is often 0/1 with a code."""
    return numbers == {-number for number in numbers} and numbers != {-1.0, 0.0, 1.0}


def _negative_codes(numbers: Sequence[float], bipolar: Set[float]) -> list[float]:
    """Return the lowest values, up to where the rest lie on a scale with or without negatives."""
    for at, number in enumerate(numbers):
        rest = set(numbers[at:])
        if number >= 0 or rest <= bipolar or _is_bipolar(rest):
            return list(numbers[:at])
    return list(numbers)


def _high_codes(numbers: Sequence[float], scales: Sequence[Set[float]]) -> list[float]:
    """Return the highest values, if a gap cuts them off from the item's other answers."""
    for at in range(1, len(numbers)):
        below, above = numbers[at - 1], numbers[at]
        gap = above - below
        step = max(1.0, min((b - a for a, b in pairwise(numbers[:at])), default=1.0))
        codes = above > 0 and all(_USUAL_CODE.fullmatch(f"{number:g}") for number in numbers[at:])
        far = at > 1 and gap >= 4 * step and gap > below - numbers[0]
        if gap > step and (codes or far):
            # Only a doubtful gap is excused by another item whose answers fill it.
            doubtful = not codes or gap <= 2 or above == 7
            skipped = {below + n for n in range(1, min(int(gap), 25) + 1)}
            if not (doubtful and any(skipped <= scale for scale in scales)):
                return list(numbers[at:])
    return []


def stray_codes(values: Values) -> dict[Scheme, list[str]]:
    """Return each scheme's answers that look like codes for no answer."""
    numeric = {
        scheme: sorted(map(float, scheme.answers))
        for scheme in values.cases
        if scheme.answers and not scheme.declared and all(map(is_number, scheme.answers))
    }
    scales = list(set(map(frozenset, numeric.values())))
    candidates = (*scales, frozenset[float]().union(*scales))
    bipolar = set[float]().union(*filter(_is_bipolar, candidates))
    found = {}
    for scheme, numbers in numeric.items():
        codes = _negative_codes(numbers, bipolar)
        codes += _high_codes(numbers[len(codes) :], scales)
        if len(numbers) == 1 and numbers[0] > max(7, values.usual_top) and scheme.inferred:
            codes = numbers
        if labels := [a for a in scheme.answers if float(a) in codes and a not in scheme.key]:
            found[scheme] = labels
    return found


def refuse_labelled_codes(values: Values) -> None:
    """Refuse an end of a rating scale that the file itself labels as no answer."""
    found = []
    for item, (scheme, meanings) in enumerate(zip(values.schemes, values.meanings, strict=True)):
        if meanings and scheme.inferred and len(scheme.categories) > 2:
            ends = scheme.categories[0], scheme.categories[-1]
            found += [(item, end) for end in ends if _NO_ANSWER.match(meanings.get(end, ""))]
    if found:
        item, code = found[0]
        others = dict.fromkeys(values.names[at] for at, _ in found if at != item)
        raise InputError(
            f"{values.locate(item, code)}: {values.names[item]} has {code}, which the file labels "
            f"'{values.meanings[item][code]}'{f'; so do {listing(others)}' if others else ''}. "
            f"If such values mean no answer, pass {values.missing_flag([c for _, c in found])}, or "
            f"list them in the missing column of an --item-table. {_WHEN_MEANT}"
        )


def judge_codes(values: Values) -> list[str]:
    """Refuse stray codes that would become categories. Beside a key they only count as wrong."""
    found = stray_codes(values)
    codes = sorted({code for labels in found.values() for code in labels}, key=float)
    if scored := [scheme for scheme in found if scheme.inferred]:
        first = scored[0]
        others = values.named(scored)[1:]
        rest = sorted(set(first.answers) - set(found[first]), key=float)
        # A code can be a real answer to another item, and then only the item table will do.
        clash = [s for s in values.inferred if s not in found and set(codes) & set(s.answers)]
        cure = f"pass {values.missing_flag(codes)}"
        if clash:
            cure = (
                "list them in the missing column of an --item-table, since "
                f"{values.missing_flag(codes)} would also remove answers to "
                f"{listing(values.named(clash))}"
            )
        meaning = values.meanings[values.cases[first][0]].get(found[first][0])
        labelled = f" (labelled '{meaning}')" if meaning else ""
        apart = f"its answers {listing(rest, 12)}" if rest else "the answers to other items"
        also = f"; so do {listing(others)}" if others else ""
        raise values.error(
            first,
            found[first][0],
            f"has {listing(found[first])}{labelled}, apart from {apart}{also}. "
            f"If such values mean no answer, {cure}. {_WHEN_MEANT}",
        )
    if not found:
        return []
    return [
        f"{listing(codes)} in {listing(values.named(list(found)))} counts as a wrong answer. "
        f"If it means no answer, pass {values.missing_flag(codes)}."
    ]


def refuse_imputed(values: Values) -> None:
    """Refuse fractions that are no part credit: halves, thirds, quarters and tenths are."""
    for scheme in values.inferred:
        for label in scheme.answers:
            if all(abs(float(label) - round(float(label) * n) / n) > 0.004 for n in (12, 10, 8)):
                raise values.error(
                    scheme,
                    label,
                    f"has {label}, which looks like a mean or an imputed value. Leave missing "
                    f"answers blank, and use --ignore for a column that is no item. {_WHEN_MEANT}",
                )


def judge_keys(values: Values) -> list[str]:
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
    return [f"Nobody chose the keyed option of {listing(names)}. Check the key."] if names else []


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
