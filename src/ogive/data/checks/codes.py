"""Values that mean no answer, but that nobody declared missing."""

import re
from collections.abc import Sequence, Set
from itertools import pairwise

from ogive.data.checks.values import USUAL_CODE, WHEN_MEANT, Values
from ogive.data.coding.schemes import Scheme
from ogive.data.labels import is_number
from ogive.errors import InputError, listing
from ogive.findings import Finding

_NO_ANSWER = re.compile(
    r"\W*\d*\W*((i )?(don.?t|do not) know|dk|refus|missing|no (answer|response)|omitted|skipped|"
    r"not (applicable|answered|asked|administered|reached|stated)|prefer not|n/?a\b)",
    re.IGNORECASE,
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
        codes = above > 0 and all(USUAL_CODE.fullmatch(f"{number:g}") for number in numbers[at:])
        far = at > 1 and gap >= 4 * step and gap > below - numbers[0]
        if gap > step and (codes or far):
            # Only a doubtful gap is excused by another item whose answers fill it.
            doubtful = not codes or gap <= 2 or above == 7
            skipped = {below + n for n in range(1, min(int(gap), 25) + 1)}
            if not (doubtful and any(skipped <= scale for scale in scales)):
                return list(numbers[at:])
    return []


def _stray_codes(values: Values) -> dict[Scheme, list[str]]:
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
            f"list them in the missing column of an --item-table. {WHEN_MEANT}"
        )


def judge_codes(values: Values) -> list[Finding]:
    """Refuse stray codes that would become categories. Beside a key they only count as wrong."""
    found = _stray_codes(values)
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
            f"If such values mean no answer, {cure}. {WHEN_MEANT}",
        )
    if not found:
        return []
    meaning = "an option" if all(scheme.nominal for scheme in found) else "a wrong answer"
    return [
        Finding.warning(
            "stray_code",
            f"The code {listing(codes)} counts as {meaning}, "
            f"in {listing(values.named(list(found)))}. "
            f"If it means no answer, pass {values.missing_flag(codes)}.",
            values.named(list(found)),
        )
    ]
