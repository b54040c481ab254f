"""New ratings, by raters whom the fit has seen or has not."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ogive.arrays import Ints
from ogive.data.labels import bare_labels, label_text
from ogive.data.options import ReadOptions
from ogive.engine.rater_derivatives import RatingTerms
from ogive.errors import InputError, listing
from ogive.findings import Finding
from ogive.model.rater_links import ratings_of
from ogive.model.raters import RaterValues
from ogive.results.calibration import Calibration
from ogive.scoring.posteriors import Sample

_MOST_ROUNDS, _SETTLED = 200, 0.005  # a move, in a severity's posterior SDs


def check_rater_column(known: Calibration, reading: ReadOptions, fitted: object) -> None:
    if reading.rater and not known.raters:
        raise InputError("The fit has no raters. Leave --rater out, or fit with it.")
    if known.raters and not reading.rater:
        raise InputError(
            f"The fit has raters, and these data have no column {fitted}. Name theirs with "
            "--rater. A label that the fit has not seen counts as a new rater."
        )
    if known.raters and reading.omitted is not None:
        raise InputError("--rater cannot be used with --omitted. Give omissions the lowest rating.")


def _positions(known: Sequence[str], labels: pl.Series) -> Ints:
    """−1 for a new rater. Letter case and the zeros of 007 count only where they tell two apart."""
    fitted, given = (pl.Series([*map(label_text, own)], dtype=pl.String) for own in (known, labels))
    bare = [bare_labels(own).str.strip_chars_start("0") for own in (fitted, given)]
    if all(own.is_unique().all() for own in bare):
        fitted, given = bare
    position = {label: at for at, label in enumerate(fitted)}
    return np.array([position.get(label, -1) for label in given])


def with_known_raters(sample: Sample) -> Sample:
    """A rater of the fit has their severity, with its error. Any other is a draw from the raters'
    distribution, and their ratings here say which."""
    if (known := sample.calibration.raters) is None:
        return sample
    design, ratings = sample.design, ratings_of(sample.design)
    at = _positions(known.labels, ratings.labels)
    is_new, error = at < 0, np.append(known.error, known.sd)[at].clip(1e-6)
    values = RaterValues(
        np.append(known.severity, 0.0)[at],
        np.array(known.effect_sd),
        np.zeros(len(ratings.rater)),
        error[ratings.rater] ** 2,
    )
    if not is_new.any():
        return replace(sample, design=replace(design, raters=values))

    expectation = replace(sample, design=replace(design, raters=values)).expectation
    by_new, precision = is_new[ratings.rater], error**-2.0
    for _ in range(_MOST_ROUNDS):
        slope, curvature = RatingTerms(expectation).by_rating
        others, whole, pull = values.given_others(ratings.rater, slope, curvature, precision)
        move = is_new * (pull - precision * values.severity) / whole
        # A rating's own pull falls as its rater moves, by the precision of its term.
        own = whole[ratings.rater] - 1 / others.variance
        offset = others.offset + others.variance * own * move[ratings.rater]
        variance = np.where(by_new, others.variance, values.variance)
        values = RaterValues(values.severity + move, values.effect_sd, by_new * offset, variance)
        if np.abs(move * np.sqrt(whole)).max() < _SETTLED:
            break
        expectation = expectation.tables.likelihood.evaluate(
            replace(expectation.point, raters=values)
        )
    pairs = zip(ratings.labels.filter(is_new), values.severity[is_new], strict=True)
    note = Finding.note(
        "new_raters",
        "Raters whom the fit has not seen, with the severities that these ratings suggest: "
        f"{listing(f'{label} ({severity:z.2f})' for label, severity in pairs)}. Where no known "
        "rater rated the same persons, that takes them to be like the fit's.",
    )
    responses = replace(design.responses, findings=(*design.responses.findings, note))
    return replace(sample, design=replace(design, responses=responses, raters=values))
