"""--free: give an item its own parameters in some waves or groups, as copies called item@label."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ogive.arrays import Ints
from ogive.compute.threads import ALONE, Workers
from ogive.data.coding.parameter_names import kind_of
from ogive.data.labels import label_text, split_option
from ogive.data.responses import Item, Release, Responses
from ogive.data.shards import marked_anywhere
from ogive.data.tables.roles import matching
from ogive.errors import InputError, listing
from ogive.findings import Finding

Place = tuple[str | None, ...]  # a wave and a group, of which None is any
_ANYWHERE: Place = (None, None)
_ROLES, _KINDS = ("wave", "group"), ("a", "b", "c")
_ENTRY = re.compile(r"(.+?)(?::((?:wave|group)(?:=.+?|\+(?:wave|group)(?:=.+?)?)?))?"
                    r"(?::([abc](?:\+[abc])*))?", re.DOTALL)  # fmt: skip


@dataclass(frozen=True)
class CopyRow:
    """What a row such as q3@2 of an item table says."""

    labels: str  # what follows the item's name and @
    released_by: str  # wave, group or wave+group. Empty: the labels must tell.
    fixed: Mapping[str, float]
    ties: Mapping[str, str]


@dataclass(frozen=True)
class _Rule:
    labels: Mapping[str, str | None]  # by role: the one wave or group, or None for each
    kinds: tuple[str, ...]  # of parameter. Empty: all.

    def place(self, form: Place) -> Place:
        """Where the copy applies that this rule gives the form."""
        if not _covers(tuple(map(self.labels.get, _ROLES)), form):
            return _ANYWHERE
        return tuple(
            x if role in self.labels else None for role, x in zip(_ROLES, form, strict=True)
        )


def release(
    responses: Responses,
    free: object,
    workers: Workers = ALONE,
    rows: Mapping[str, Sequence[CopyRow]] | None = None,
) -> Responses:
    """The responses with the copies that `free`, and the item table's `rows`, ask for."""
    forms, rows = _form_labels(responses), rows or {}
    rules = _rules([item.name for item in responses.items], forms, free)
    if not rules and not rows:
        return responses
    asked = np.zeros((len(forms), len(responses.items)), bool)
    asked[_forms(responses), responses.item] = True
    asked = marked_anywhere(workers, asked)
    items, unfixed, unlisted = list[Item](), dict[str, None](), dict[str, None]()
    for item, where in zip(responses.items, asked.T, strict=True):
        stated = {_ANYWHERE: item} | {
            place: replace(item, fixed=row.fixed, ties=row.ties)
            for row in rows.get(item.name, ())
            if (place := _place_of(item.name, row, forms))
        }
        copies = {}
        for at in np.flatnonzero(where) if item.name in rules or item.name in rows else ():
            if (row := narrowest_copy(stated, forms[at])) is None:
                raise InputError(
                    f"Two rows of the item table apply to {_name(item.name, forms[at])}. "
                    "Add a row of that name."
                )
            copy = _copy(stated[row], row, rules.get(item.name, []), forms[at])
            copies[copy.release] = copy
            if copy.fixed != stated[row].fixed:
                unfixed[item.name] = None
            if item.name in rows and row == _ANYWHERE and not (item.fixed or item.ties):
                unlisted[copy.name] = None
        items += copies.values() if copies.keys() - {Release(item.name)} else [item]
    _refuse_like_names(items)
    findings = list(responses.findings)
    if unfixed:
        text = f"--free estimates {listing(unfixed)} anew, in place of the item table's values."
        findings.append(Finding.note("unfixed", text, list(unfixed)))
    if unlisted:
        text = f"{listing(unlisted)}: estimated where no copy in the item table applies."
        findings.append(Finding.note("unfixed", text, list(unlisted)))
    return release_as(replace(responses, findings=tuple(findings)), items)


def release_further(
    responses: Responses, items: Collection[int], by: Collection[str], workers: Workers = ALONE
) -> Responses:
    """The responses with these items released in each wave, group or both. They may be copies."""
    if not items:
        return responses
    forms, form, rule = _form_labels(responses), _forms(responses), _Rule(dict.fromkeys(by), ())
    asked = np.zeros((len(forms), len(responses.items)), bool)
    asked[form, responses.item] = True
    asked = marked_anywhere(workers, asked)
    kept, copy = list[Item](), np.zeros(asked.shape, np.int32)
    for position, item in enumerate(responses.items):
        copy[:, position] = len(kept)
        row = (item.release.wave, item.release.group) if item.release else _ANYWHERE
        copies: dict[str, Item] = {}
        for at in np.flatnonzero(asked[:, position]) if position in items else ():
            own = _copy(replace(item, name=item.source), row, [rule], forms[at])
            copies[own.name] = own
            copy[at, position] += [*copies].index(own.name)
        kept += copies.values() or [item]
    _refuse_like_names(kept)
    return replace(responses, items=tuple(kept), item=copy[form, responses.item])


def _refuse_like_names(items: Sequence[Item]) -> None:
    if len({item.name for item in items}) < len(items):
        raise InputError(
            "--free would name a copy like another item. Rename the items with an @, or the "
            "groups that are called like a wave."
        )


def originals(items: Sequence[Item]) -> list[Item]:
    """The items as data name them."""
    found: dict[str, Item] = {}
    for item in items:
        if item.source not in found or not found[item.source].categories:
            found[item.source] = replace(item, name=item.source, release=None)
    return list(found.values())


def release_as(responses: Responses, items: Sequence[Item]) -> Responses:
    """The responses with each answer handed to its item's narrowest copy among `items`."""
    if not any(item.release for item in items):
        return responses
    places: dict[str, dict[Place, int]] = {}
    for number, item in enumerate(items):
        place = (item.release.wave, item.release.group) if item.release else _ANYWHERE
        places.setdefault(item.source, {})[place] = number
    forms = _form_labels(responses)
    copy = np.empty((len(forms), len(responses.items)), np.int32)
    for position, item in enumerate(responses.items):
        own = places[item.name]
        found = [_ANYWHERE] if [*own] == [_ANYWHERE] else [narrowest_copy(own, f) for f in forms]
        copy[:, position] = [own[place] if place else -1 for place in found]
    renumbered = copy[_forms(responses), responses.item]
    if (renumbered < 0).any():
        names = (responses.items[at].name for at in np.unique(responses.item[renumbered < 0]))
        raise InputError(
            f"The fit released {listing(names)} by wave or group, and has no parameters for this "
            "wave or group. Say which applies with --as-wave or --as-group, or --ignore the item."
        )
    return replace(responses, items=tuple(items), item=renumbered)


def _copy(item: Item, row: Place, rules: Sequence[_Rule], form: Place) -> Item:
    """The copy for one form. `item` has the cells of the item table's row for the place `row`."""
    own = {
        kind: _joined(rule.place(form) for rule in rules if kind in (rule.kinds or _KINDS))
        for kind in _KINDS
    }
    place, freed = _joined([row, *own.values()]), {k for k in _KINDS if own[k] != _ANYWHERE}
    shares = {kind: _name(item.name, _joined([row, own[kind]])) for kind in _KINDS}
    named = tuple(sorted({kind for rule in rules for kind in rule.kinds}))
    unfixed = {name: value for name, value in known_values(item).items() if kind_of(name) in freed}
    return replace(
        item,
        name=_name(item.name, place),
        fixed={name: value for name, value in item.fixed.items() if name not in unfixed},
        ties={name: label for name, label in item.ties.items() if kind_of(name) not in freed},
        release=Release(item.name, place[0], place[1], shares, named, unfixed),
    )


def known_values(item: Item) -> Mapping[str, float]:
    """The fixed ones, less further loadings beside an estimated slope. Those only give a factor
    its unit, as for a pair of --testlet."""
    units = () if "a" in item.fixed else item.loading_names
    return {name: value for name, value in item.fixed.items() if name not in units}


def _name(item: str, place: Place) -> str:
    return "@".join([item, *filter(None, place)])


def _joined(places: Iterable[Place]) -> Place:
    return tuple(
        next(filter(None, labels), None) for labels in zip(_ANYWHERE, *places, strict=True)
    )


def _covers(place: Place, form: Place) -> bool:
    """Whether it may apply there. A form's wave or group is None where the data do not say."""
    pairs = zip(place, form, strict=True)
    return all(x is None or y is None or x.casefold() == y.casefold() for x, y in pairs)


def narrowest_copy(places: Collection[Place], form: Place) -> Place | None:
    """The place that applies to the form and lies within all others that do, if that is certain."""
    place = _joined(each for each in places if _covers(each, form))
    is_known = all(y or not x for x, y in zip(place, form, strict=True))
    return place if is_known and place in places else None


def _form_labels(responses: Responses) -> list[Place]:
    waves, groups = (
        [None if label is None else label_text(label) for label in each]
        for each in (responses.waves, responses.groups)
    )
    return [(wave, group) for group in groups for wave in waves]


def _forms(responses: Responses) -> Ints:
    """group × waves + wave, for each answer."""
    form = responses.group[responses.record_person] * len(responses.waves) + responses.record_wave
    return form.repeat(np.diff(responses.start))


def _place_of(item: str, row: CopyRow, forms: Sequence[Place]) -> Place | None:
    """None if these data have no such wave or group."""
    found = {
        place
        for wave, group in forms
        for way, place in (("wave", (wave, None)), ("group", (None, group)),
                           ("wave+group", (wave, group)))
        if row.released_by in ("", way)
        and _name("", place).casefold() == f"@{row.labels.casefold()}"
    }  # fmt: skip
    if len(found) > 1:
        raise InputError(
            f"The item table's {item}@{row.labels} could be a wave's copy or a group's. "
            "Add a column released_by that says wave or group."
        )
    return next(iter(found), None)


def _rules(names: Sequence[str], forms: Sequence[Place], free: object) -> dict[str, list[_Rule]]:
    """By item, from entries such as q3, q3:wave:b and q*:wave=3+group:a+b."""
    known = {
        role: dict.fromkeys(own) for role, own in zip(_ROLES, zip(*forms, strict=True), strict=True)
    }
    rules: dict[str, list[_Rule]] = {}
    for entry in split_option(free):
        parts = None if entry in names else _ENTRY.fullmatch(entry)
        pattern, way, kinds = parts.groups("") if parts else (entry, "", "")
        way = way or ("wave" if len(known["wave"]) > 1 else "group")
        labels: dict[str, str | None] = {}
        for part in re.split(r"\+(?=(?:wave|group)(?:=|$))", way):
            role, _, label = part.partition("=")
            labels[role] = label_text(label) or None
            if len(known[role]) == 1:
                raise InputError(
                    f"--free {entry} needs several {role}s, and the data have one. "
                    f"Name their column with --{role}."
                )
            if label and not any(_covers((labels[role],), (own,)) for own in known[role]):
                raise InputError(
                    f"--free {entry}: no {role} is called {label}. Use {listing(known[role])}."
                )
        matched, idle = matching(names, [pattern])
        if idle:
            raise InputError(
                f"--free {entry} matches none of the items: {listing(names)}. Write ITEM, then "
                "perhaps :wave, :group, :wave+group or :group=LABEL, then perhaps :a, :b or :c."
            )
        for name in matched:
            rules.setdefault(name, []).append(_Rule(labels, tuple(filter(None, kinds.split("+")))))
    return rules
