"""How a notebook shows a result: what it prints, as formatted tables."""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from ogive.errors import printable

_PLAIN = "tex2jax_ignore mathjax_ignore"  # or the text between two $ would be typeset
_CAPTION = "caption-side: top; text-align: left; font-weight: bold; white-space: nowrap"


class Account(str):
    """A result's text, which also knows its HTML."""

    html: str

    @classmethod
    def of(cls, text: str, markup: str) -> Self:
        account = cls(text)
        account.html = markup
        return account


class Displayed:
    """For a result whose repr is an Account."""

    def _repr_html_(self) -> str | None:
        return text.html if isinstance(text := repr(self), Account) else None


def as_html(
    headlines: Sequence[str],
    sections: Sequence[tuple[str, Sequence[Sequence[str]]]],
    lists: Mapping[str, Sequence[str]],
    verdict: Sequence[str] = (),
) -> str:
    """Each section has a title and its cells, headings first. All of it is taken as text."""
    parts = [_tagged("p", headlines), _listed("Verdict", verdict)]
    for title, (headings, *rows) in sections:
        body = "".join(f"<tr>{_tagged('td', row)}</tr>" for row in rows)
        parts.append(
            f'<table class="dataframe">{_tagged("caption", [title], _CAPTION)}'
            f"<thead><tr>{_tagged('th', headings)}</tr></thead><tbody>{body}</tbody></table>"
        )
    parts += [_listed(title, notes) for title, notes in lists.items()]
    return f'<div class="{_PLAIN}">{"".join(parts)}</div>'


def _listed(title: str, notes: Sequence[str]) -> str:
    return f"{_tagged('p', [title])}<ul>{_tagged('li', notes)}</ul>" * bool(notes)


def _tagged(tag: str, texts: Iterable[str], style: str = "") -> str:
    start = f'<{tag} style="{style}">' if style else f"<{tag}>"
    return "".join(f"{start}{html.escape(printable(text))}</{tag}>" for text in texts)
