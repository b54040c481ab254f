"""The formula of --regress. It is only ever parsed: no part of it runs as code."""

import ast
import keyword
import re
from dataclasses import dataclass
from typing import Any, Literal

from ogive.data.covariates.splines import DEGREE
from ogive.errors import InputError

Operation = Literal["+", "*", "**", "log", "exp", "sqrt", "abs", "center", "scale"]
Steps = tuple[tuple[Operation, float], ...]  # applied in turn; a function ignores its number

_FUNCTIONS: tuple[Operation, ...] = ("log", "exp", "sqrt", "abs", "center", "scale")
# Python's parser reads what is inside a call, so a column such as class gets a prefix meanwhile.
_KEYWORD, _PREFIX = re.compile(rf"\b(?=({'|'.join(keyword.kwlist)})\b)"), "_keyword_"
_OTHER_MEANINGS = {
    "**": "would cross terms, and is no power: write I(x ** 2)",
    "^": "would cross terms, and is no power: write I(x ** 2)",
    "/": "would nest terms, and is no ratio: write a + a:b, or make the ratio a column",
    "-": "would remove a term, and is no difference: leave the term out, or make the difference "
    "a column",
}
_LONGEST = 5000  # characters
_MOST_SPLINES = 50
_ALLOWED = (
    "A formula may hold column names (in `backticks` if they have spaces), "
    "C(x), C(x, 'reference'), bs(x, 3), "
    f"{', '.join(f'{name}(x)' for name in _FUNCTIONS)} and I(x ** 2), joined by +, : and *."
)


@dataclass(frozen=True)
class Variable:
    label: str  # as written
    column: str
    steps: Steps = ()
    categorical: bool = False
    reference: str | None = None
    spline: int = 0  # how many columns of B-splines stand for it


Formula = tuple[tuple[Variable, ...], ...]  # terms, each a product; the intercept is implied


def parse_formula(text: object, time: str | None = None, flag: str = "--regress") -> Formula:
    """The column of times becomes a term, unless the formula says how the mean follows it."""
    try:
        terms = [] if text is None else _terms(text)
    except InputError as error:
        raise InputError(str(error).replace("--regress", flag, 1)) from None
    alone = [term[0].column.casefold() for term in terms if len(term) == 1]
    if time is not None and time.casefold() not in alone:
        terms.append((Variable(time, time),))
    return tuple(terms)


def formula_columns(formula: Formula, time: str | None) -> list[str]:
    named = [variable.column for term in formula for variable in term]
    return list(dict.fromkeys(named if time is None else [*named, time]))


def _terms(text: object) -> list[tuple[Variable, ...]]:
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    if not isinstance(text, str) or len(text) > _LONGEST:
        raise InputError(f"--regress takes a formula of up to {_LONGEST:,} characters. {_ALLOWED}")
    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
    safe = _KEYWORD.sub(_PREFIX, text.strip().removeprefix("~"))
    try:
        _check_operators(parser.get_ast(safe))
        products = [term.factors for term in parser.get_terms(safe)]
    except InputError:
        raise
    except (FormulaicError, SyntaxError, ValueError, RecursionError):
        raise InputError(f"--regress cannot read {text!r}. {_ALLOWED}") from None
    terms = [
        tuple(_variable(factor.expr, factor.eval_method.value) for factor in factors)
        for factors in products
        if [(factor.expr, factor.eval_method.value) for factor in factors] != [("1", "literal")]
    ]
    if not terms:
        raise InputError(f"--regress {text!r} names no covariate. Name one, or leave it out.")
    return sorted(terms, key=len)


def _check_operators(node: Any) -> set[str]:
    """Refuse what reads as arithmetic and is not. Returns the variables below the node."""
    if not hasattr(node, "operator"):
        return {_as_typed(str(node))}
    symbol, sides = node.operator.symbol, [_check_operators(side) for side in node.args]
    if symbol == "-" and sides[-1] == {"1"}:
        raise InputError(
            "--regress always has an intercept. Take the 0 or -1 out of the formula; "
            "to shift a covariate, write I(x - 1)."
        )
    if symbol in _OTHER_MEANINGS:
        raise InputError(f"In --regress, {symbol} {_OTHER_MEANINGS[symbol]}. {_ALLOWED}")
    if symbol in (":", "*") and (both := sides[0] & sides[1]):
        raise InputError(
            f"In --regress, {min(both)}{symbol}{min(both)} would be {min(both)} alone. "
            f"For its square, write I({min(both)} ** 2)."
        )
    return set().union(*sides)


def _as_typed(text: str) -> str:
    return text.replace(_PREFIX, "")


def _variable(expression: str, kind: str) -> Variable:
    label = _as_typed(expression)
    if kind == "lookup":
        return Variable(label, label)
    quoted: dict[str, str] = {}
    spline = 0.0

    def stand_in(match: re.Match[str]) -> str:
        quoted[name := f"_quoted_{len(quoted)}"] = match[1]
        return name

    try:
        node = ast.parse(re.sub("`([^`]*)`", stand_in, expression), mode="eval").body
        match node:
            case ast.Call(ast.Name("C"), [inner, *rest], []) if len(rest) < 2:
                column, reference = _name(inner), _reference(rest[0]) if rest else None
                column = _as_typed(quoted.get(column, column))
                return Variable(f"C({column})", column, (), True, reference)
            case ast.Call(ast.Name("bs"), [inner, count], []) | ast.Call(
                ast.Name("bs"), [inner], [ast.keyword("df", count)]
            ):
                node, spline = inner, _number(count)
                if spline % 1 or not DEGREE <= spline <= _MOST_SPLINES:
                    raise InputError(
                        f"In --regress, {label} needs a whole number of columns, from {DEGREE} to "
                        f"{_MOST_SPLINES}."
                    )
        column, steps = _transform(node)
    except InputError:
        raise
    except (SyntaxError, ValueError, ArithmeticError, RecursionError):
        raise InputError(f"--regress cannot use {label}. {_ALLOWED}") from None
    return Variable(label, _as_typed(quoted.get(column, column)), steps, spline=int(spline))


def _name(node: ast.expr) -> str:
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(inner, name):  # as in R, a dot is part of a name
            return f"{_name(inner)}.{name}"
    raise ValueError


def _number(node: ast.expr) -> float:
    match node:
        case ast.Constant(int(value) | float(value)):
            return float(value)
        case ast.UnaryOp(ast.USub(), inner):
            return -_number(inner)
    raise ValueError


def _reference(node: ast.expr) -> str:
    match node:
        case ast.Constant(str(label)):
            return _as_typed(label)
        case ast.Call(ast.Name("Treatment"), [inner], []):
            return _reference(inner)
    return level_text(_number(node))


def level_text(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _transform(node: ast.expr) -> tuple[str, Steps]:
    step: tuple[Operation, float]
    match node:
        case ast.Call(ast.Name("I"), [inner], []):
            return _transform(inner)
        case ast.Call(ast.Name(name), [inner], []) if name in _FUNCTIONS:
            step = next(known for known in _FUNCTIONS if known == name), 0.0
        case ast.BinOp(inner, ast.Add() | ast.Sub() as sign, right):
            step = "+", _number(right) * (1 if isinstance(sign, ast.Add) else -1)
        case ast.BinOp(inner, ast.Mult() | ast.Div() as sign, right):
            step = "*", _number(right) ** (1 if isinstance(sign, ast.Mult) else -1)
        case ast.BinOp(inner, ast.Pow(), right):
            step = "**", _number(right)
        case _:
            return _name(node), ()
    column, steps = _transform(inner)
    return column, (*steps, step)
