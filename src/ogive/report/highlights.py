"""The results beside the verdict's, and the checks that found nothing."""

from collections.abc import Iterator

import polars as pl

from ogive.data.responses import REPEAT_SD
from ogive.findings import MENDED
from ogive.results.fitted_model import FittedModel
from ogive.results.main_results import main_results
from ogive.results.overall_fit import misfits, overall_fit
from ogive.results.verdict import ENOUGH_PERSONS
from ogive.results.wording import table_of, value_range

_FAIR_RMSEA = 0.08  # Browne and Cudeck's (1993) limit


def side_results(fit: FittedModel) -> list[str]:
    return [*_repeats(fit), *_passed(fit), *_fit(fit)] if fit.converged else []


def highlights(fit: FittedModel) -> list[str]:
    """Every result that the report puts in words."""
    results = main_results(fit)
    return [*results.sentences, *results.further, *side_results(fit)]


def _repeats(fit: FittedModel) -> Iterator[str]:
    sds = [item.fixed[REPEAT_SD] for item in fit.calibration.items if REPEAT_SD in item.fixed]
    if sds:
        span = value_range(pl.Series(sds, dtype=pl.Float64))
        yield f"A person's lasting leaning on an item, beyond θ, has an SD of {span} ({REPEAT_SD})."


def _passed(fit: FittedModel) -> Iterator[str]:
    """What a check did flag is among the findings."""
    for name, tested, sentence in (
        ("drift", "p", "The anchors held: no drift was found among the {:,} tested."),
        ("dif", "p", "No item of the {:,} tested worked clearly differently between groups."),
    ):
        table = table_of(fit, name)
        if name == "drift" and any(each.kind in MENDED for each in fit.facts.findings):
            sentence = sentence.replace("The anchors", "The other anchors")
        if table is not None and table[tested].count() and not table["flag"].count():
            yield sentence.format(table[tested].count())


def _fit(fit: FittedModel) -> Iterator[str]:
    """Any misfit is among the findings."""
    items, row = table_of(fit, "item_fit"), overall_fit(fit)
    pairs = table_of(fit, "residual_correlations")
    if items is None or items["flag"].count() or (pairs is not None and pairs["flagged"].any()):
        return
    unflagged = f"of the {len(items):,} is flagged as weak or misfitting"
    if row is None:
        yield f"No item {unflagged}, but overall fit was not tested."
    elif misfits(row):
        return
    elif row["rmsea_high"] > _FAIR_RMSEA or fit.facts.persons < ENOUGH_PERSONS:
        yield "No misfit was found, but the data are too few to rule it out."
    else:
        yield (
            f"The items fit: the overall test finds no clear misfit (RMSEA {row['rmsea']:.3f}), "
            f"and none {unflagged}."
        )
