"""What a reader should know about the data or a fit. Code knows a finding by its kind alone."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self, get_args

# Do not rely on the results until it is settled; look into it; what was done, for the record.
Severity = Literal["serious", "warning", "note"]
MENDED = ("released_anchors", "dropped_anchors")  # the kinds that name what --drift auto did


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: Severity
    subject: tuple[str, ...]  # the items or columns concerned; never persons, as reports travel
    text: str

    @classmethod
    def serious(cls, kind: str, text: str, subject: Iterable[str] = ()) -> Self:
        return cls(kind, "serious", tuple(subject), text)

    @classmethod
    def warning(cls, kind: str, text: str, subject: Iterable[str] = ()) -> Self:
        return cls(kind, "warning", tuple(subject), text)

    @classmethod
    def note(cls, kind: str, text: str, subject: Iterable[str] = ()) -> Self:
        return cls(kind, "note", tuple(subject), text)


def ranked(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Each finding once, the most serious first."""
    order = get_args(Severity)
    return tuple(sorted(dict.fromkeys(findings), key=lambda each: order.index(each.severity)))


def texts(findings: Iterable[Finding]) -> tuple[str, ...]:
    """Their sentences, the most serious first."""
    return tuple(finding.text for finding in ranked(findings))
