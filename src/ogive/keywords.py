"""A mistyped keyword gets a suggestion. Imports nothing heavy: --help uses it."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import fields
from difflib import get_close_matches
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec, Self, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
# What other programs call an option.
_ELSEWHERE = {
    "covariates": "regress",
    "formula": "regress",
    "id": "person",
    "irtmodel": "model",
    "itemtype": "model",
    "n_jobs": "threads",
    "pid": "person",
    "random_state": "seed",
    "verbose": "progress",
}


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    """With a TypeError, as Python does."""
    for name in (name for name in given if name not in known):
        bare = name.lower().removeprefix("no_")
        near = [_ELSEWHERE[bare]] if _ELSEWHERE.get(bare) in known else []
        near += [bare] if bare in known else get_close_matches(bare, known, 2, 0.7)
        if name.startswith("no_") and bare in known:
            near = [f"{bare}=False"]
        cure = f"Did you mean {' or '.join(near)}?" if near else f"Use {', '.join(sorted(known))}."
        cure = "Call save(folder) on the result." if name == "out" else cure
        raise TypeError(f"There is no keyword {name!r}. {cure}")


class Keywords:
    """A base for the dataclasses whose fields users give as keywords."""

    def __new__(cls, **given: Any) -> Self:
        declared: Any = cls
        refuse_unknown(given, {field.name for field in fields(declared)})
        return super().__new__(cls)


def suggesting(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a function that lists its keywords."""
    known = signature(function).parameters

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        refuse_unknown(keywords, known)
        return function(*arguments, **keywords)

    return call
