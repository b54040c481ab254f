"""The options that say how to read a table of answers. Imports nothing heavy: --help uses it."""
# ruff: noqa: RUF009  (option() returns a dataclass field)

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ogive.keywords import Keywords

_USUAL_MODELS = {"grm": "graded", "gradedresponse": "graded", "partialcredit": "pcm",
                 "ratingscale": "rsm", "nrm": "nominal"}  # fmt: skip


def option(default: Any, description: str, metavar: str | None = None) -> Any:
    """Declare a keyword of `ogive.fit` that is also a command-line option."""
    return field(default=default, metadata={"help": description, "metavar": metavar})


def model_name(usual: object) -> str:
    """Ours, for a name in any case, such as GRM, 2-PL or 3PLM."""
    name = re.sub(r"[\s_-]|(?<=pl)m$", "", str(usual).lower())
    return _USUAL_MODELS.get(name, name)


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Keywords):
    person: str | None = option(None, "The column that names persons.", "COLUMN")
    wave: str | None = option(None, "The column that names waves.", "COLUMN")
    item: str | None = option(None, "The column that names items, in a row per response.", "COLUMN")
    response: str | None = option(None, "The column of answers, in a row per response.", "COLUMN")
    rater: str | None = option(None, "The column of raters, who each get a severity.", "COLUMN")
    group: str | None = option(None, "Give each group in this column its own population.", "COLUMN")
    weight: str | None = option(
        None, "The column of sampling weights, which may change by wave.", "COLUMN"
    )
    cluster: str | None = option(None, "The column of sampling units, such as schools.", "COLUMN")
    nested: str | None = option(
        None, "The column of schools, clinics or families, which get random effects.", "COLUMN"
    )
    strata: str | None = option(None, "The column of strata in which units were drawn.", "COLUMN")
    jackknife_zone: str | None = option(None, "The column of jackknife zones.", "COLUMN")
    jackknife_half: str | None = option(None, "The column that halves each zone.", "COLUMN")
    replicate_weights: str | Sequence[str] | None = option(
        None, "The columns of replicate weights, as names or globs.", "NAMES"
    )
    replicate_method: str | None = option(
        None, "How they were made: jk1, jk2, jk2-full, brr, fay:0.5 or bootstrap.", "NAME"
    )
    replicate_multiplier: float | None = option(
        None, "Multiplies the replicates' sum of squares, in place of the method's own.", "NUMBER"
    )
    persons_table: Any = option(None, "A row per person, joined to the answers by id.", "FILE")
    one_population: bool = option(False, "Give files with different items one population.")
    items: str | Sequence[str] | None = option(None, "The items, as names or globs.", "NAMES")
    ignore: str | Sequence[str] | None = option(None, "Columns that are not items.", "NAMES")
    waves: str | Sequence[Any] | None = option(None, "The waves to use, in order.", "LABELS")
    key: Any = option(None, "The right options, to score raw answers.", "FILE-OR-STRING")
    missing: str | float | Sequence[Any] | None = option(
        None, "Codes that mean no answer.", "CODES"
    )
    item_table: Any = option(None, "A row per item: its model, dimension or fixed values.", "FILE")
    item_regress: str | None = option(
        None, "Explain difficulties by the items' features, as in 'format + words'.", "FORMULA"
    )
    categories: str | Sequence[object] | None = option(
        None, "Every item's possible answers, lowest first.", "LABELS"
    )
    reverse: str | Sequence[str] | None = option(None, "Items scored in reverse.", "NAMES")
    testlet: str | Sequence[str] | None = option(
        None, "Items that share a factor of their own, as in 'q1+q2,q7+q8+q9'.", "SETS"
    )
    free: str | Sequence[str] | None = option(
        None, "Items to release by wave or group: ITEM, ITEM:wave=2:b or ITEM:group.", "NAMES"
    )
    omitted: str | float | Sequence[object] | None = option(
        None, "Codes, or the word blank, for skipped items: they score as wrong.", "CODES"
    )
    not_reached: bool = option(False, "Leave omissions after a person's last answer missing.")
    wave_pattern: str | None = option(
        None, "How a column names its item and wave, as in '{item}T{wave}'.", "PATTERN"
    )
    transpose: bool = option(False, "The rows are items and the columns persons.")
    header: bool = option(True, "A row names the columns.")
    skip_rows: str | int | Sequence[object] | None = option(
        None, "Rows of the file to leave out, as in '2,3,last'.", "ROWS"
    )
    fixed_width: str | Sequence[str] | None = option(
        None, "The columns' positions, as in 'id=1-5,item*=12-23'.", "LAYOUT"
    )
    separator: str | None = option(None, "What separates cells, if it is not found.", "CHARACTER")
    encoding: str | None = option(None, "The text encoding, if not Unicode or Western.", "NAME")
    sheet: str | None = option(None, "The sheet of a workbook.", "NAME")
    metric: str | None = option(None, "The metric of an lm-evaluation-harness log.", "NAME")

    @property
    def asked_model(self) -> str:
        """That of --model, where there is one. It says whether answers have an order."""
        return "auto"
