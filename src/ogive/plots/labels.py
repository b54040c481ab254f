"""Users' labels in a plot: short enough to fit, still distinct, and never a formula."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from os.path import commonprefix

from ogive.errors import printable


def text(label: object, most: int = 22) -> str:
    """One label, shortened."""
    return texts([label], most)[0]


def texts(labels: Sequence[object], width: int = 22, lines: int = 1) -> list[str]:
    """Labels of at most so many lines of `width` characters. Those that differ still do."""
    plain = [printable(str(label)).replace("\n", " ") for label in labels]
    different, most = list(dict.fromkeys(plain)), width * lines
    long = [label for label in different if len(label) > most]
    short = {label: label for label in different} | _shortened(long, most)
    uses = Counter(short.values())
    for number, label in enumerate(long, start=1):
        if uses[short[label]] > 1:
            short[label] = f"{_clipped(short[label], most - len(f' #{number}'))} #{number}"
    return [_wrapped(short[label], width, lines).replace("$", r"\$") for label in plain]


def _clipped(label: str, most: int) -> str:
    end = most // 3
    return label if len(label) <= most else f"{label[: most - end - 1]}…{label[-end:]}"


def _shortened(labels: list[str], most: int) -> dict[str, str]:
    """What all of them begin with goes first, and then the same for any that are still alike."""
    shared = commonprefix(labels) if len(labels) > 1 else ""  # noqa: RUF071
    word = max(map(shared.rfind, " _/")) + 1
    start = word if len(shared) - word < most // 3 else len(shared) - 1
    alike: dict[str, list[str]] = {}
    for label in labels:
        alike.setdefault(_clipped("…" * (start > 0) + label[start:], most), []).append(label)
    found = {label: short for short, own in alike.items() for label in own}
    for own in alike.values():
        if 1 < len(own) < len(labels):
            found |= _shortened(own, most)
    return found


def _wrapped(label: str, width: int, lines: int) -> str:
    if len(label) <= width:
        return label
    if len(by_word := textwrap.wrap(label, width)) <= lines:
        return "\n".join(by_word)
    return "\n".join(label[at : at + width] for at in range(0, len(label), width))
