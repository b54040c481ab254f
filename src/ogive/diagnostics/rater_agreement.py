"""Each rater's answers beside other raters' on the same work, without the model.

A rater who runs backwards, or never varies, bends the slopes that all raters share. The model's
residuals then blame the others, or nobody.
"""

import numpy as np
from scipy.special import stdtr

from ogive.arrays import Flags, Floats
from ogive.data.tables.factorise import number_pairs
from ogive.diagnostics.discoveries import LEVEL, q_values
from ogive.model.design import Design
from ogive.model.rater_links import ratings_of

_FEWEST = 20  # ratings beside another rater's
_FLAT = 0.1  # of the other raters' variance
_VARIED = 10.0  # their sum of squares: about as many answers that differ from the usual one


def rater_agreement(design: Design) -> tuple[Floats, Flags, Flags]:
    """(raters,) the correlation, whether it is clearly negative, and whether they hardly vary."""
    responses, ratings = design.responses, ratings_of(design)
    of_answer = ratings.of_answer
    cells, _ = number_pairs(ratings.record[of_answer], responses.item)
    sizes = np.bincount(cells)
    shared = sizes[cells] > 1
    rating, item, cell = of_answer[shared], responses.item[shared], cells[shared]
    rater, count = ratings.rater[rating], len(ratings.labels)

    # Less the rater's own mean on the criterion, so that severities play no part.
    column, answer = number_pairs(rater, item)[0], responses.category[shared]
    own = answer - (np.bincount(column, answer) / np.bincount(column))[column]
    others, squares = ((np.bincount(cell, x)[cell] - x) / (sizes[cell] - 1) for x in (own, own**2))
    products = np.bincount(rating, own * others, len(ratings.rater))
    product, spread, met = (
        np.bincount(ratings.rater, x, count)
        for x in (products, products**2, np.bincount(rating, minlength=len(products)) > 0)
    )
    variance, between, theirs = (np.bincount(rater, x, count) for x in (own**2, others**2, squares))
    with np.errstate(divide="ignore", invalid="ignore"):
        agreement = product / np.sqrt(variance * between)
        p = np.where(met >= _FEWEST, stdtr(met - 1, product / np.sqrt(spread)), np.nan)
    is_constant = (met >= _FEWEST) & (theirs > _VARIED) & (variance < _FLAT * theirs)
    return agreement, (product < 0) & (q_values(2 * p.clip(max=0.5)) < LEVEL), is_constant
