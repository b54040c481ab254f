"""The option --condition: as many terms from the background as the persons can bear."""

from dataclasses import replace

from ogive.compute.threads import Workers
from ogive.data.covariates.background import learn_background, of_persons, reduced
from ogive.data.covariates.terms import MOST_TERMS, Term, TermCoding
from ogive.data.shards import anywhere
from ogive.errors import InputError, listing
from ogive.findings import Finding
from ogive.model.design import Design
from ogive.model.estimable import MOST_COEFFICIENTS, PERSONS_PER_TERM, respondents, terms_for
from ogive.options import Options

SOURCE = "condition"  # what tests of terms call them all


def with_background(
    design: Design, coding: TermCoding | None, places: int, options: Options, workers: Workers
) -> tuple[TermCoding | None, list[Finding]]:
    """The coding with terms for the covariates that the formula does not name, and notes on them.

    Each term has a coefficient in so many `places`.
    """
    if not options.condition:
        return coding, []
    responses, own = design.responses, coding or TermCoding((), (), {}, ())
    names = [name for name in responses.covariates.columns if name not in own.columns]
    background = learn_background(names, responses, workers) if names else None
    if background is None or not background.size:
        raise InputError(
            "--condition names no column that varies and has no other role. Name others, or leave "
            "it out."
        )
    if (room := min(MOST_TERMS, MOST_COEFFICIENTS // places) - len(own.terms)) < 1:
        raise InputError(
            f"With {places} waves, scales and groups, the limit of {MOST_COEFFICIENTS:,} "
            "coefficients leaves no room for --condition. Fit fewer at a time, or use fewer terms "
            "in --regress."
        )
    counts = respondents(design, workers)
    if options.time is not None:
        counts = counts[[axes[counts[axes].argmax()] for axes in design.scale_axes]]
    fewest, most = (min(room, terms_for(int(count))) for count in (counts.min(), counts.max()))
    text = f"--condition: {len(names):,} column{'s' * (len(names) > 1)} gave {background.size:,} "
    if background.size <= fewest:
        text += f"term{'s' * (background.size > 1)}, with indicators for categories and blanks."
    else:
        background, share = reduced(background, most, responses, workers)
        text += (
            f"indicators and numbers, reduced to {background.size} principal components that hold "
            f"{share:.0%} of their variance."
        )
        if fewest < background.size:
            text += f" A small wave or group has one for every {PERSONS_PER_TERM} persons."
    notes = [Finding.note("condition", text)]
    changing = [
        first.name
        for first in of_persons(names, responses)
        for column in [responses.covariates[first.name]]
        if anywhere(
            workers, (column.cast(first.dtype) != first.gather(responses.record_person)).any()
        )
    ]
    if changing:
        text = (
            f"--condition takes each person's first value of {listing(changing)}. For the value in "
            "each wave, use --regress."
        )
        notes.append(Finding.note("condition", text, changing))
    taken = {"Intercept", *(term.name for term in own.terms)}
    terms = (
        Term(name + "_" * (name in taken), (), (SOURCE,), number)
        for number, name in enumerate(background.names, 1)
    )
    fixed = (*own.fixed, *(name for name in names if name not in changing))
    whole = replace(own, terms=(*own.terms, *terms), columns=(*own.columns, *names), fixed=fixed)
    return replace(whole, background=background), notes
