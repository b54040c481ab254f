"""The option --equal-baselines: randomised arms do not differ at the start.

This is the constrained longitudinal analysis of Liang and Zeger (2000). The arms are the groups, or
a covariate of the regression.
"""

from dataclasses import replace

import numpy as np

from ogive.data.covariates.terms import TermCoding
from ogive.data.labels import split_option
from ogive.errors import InputError
from ogive.model.design import Design
from ogive.model.identification import Identification
from ogive.options import Options


def _folded(names: object) -> set[str]:
    return {name.casefold() for name in split_option(names)}


def terms_after_baseline(
    design: Design, coding: TermCoding | None, options: Options
) -> tuple[str, ...]:
    """The terms that hold a covariate which the option names."""
    found, terms = set[str](), coding.terms if coding else ()
    for name in split_option(options.equal_baselines):
        if len(design.responses.waves) < 2:
            raise InputError("--equal-baselines needs two waves or more. Leave it out.")
        if name.casefold() in _folded(options.group):
            continue
        columns = {t.name: {factor.column.casefold() for factor in t.factors} for t in terms}
        own = {term: held for term, held in columns.items() if name.casefold() in held}
        if not own or name.casefold() == str(options.time).casefold():
            raise InputError(
                f"--equal-baselines names {name}, which is neither the column of --group nor a "
                "covariate in --regress. Name the randomised arms in one of those too."
            )
        if options.time and not any(options.time.casefold() in held for held in own.values()):
            raise InputError(
                f"With equal baselines, {name} could never have an effect. "
                f"Write {name} * {options.time} in --regress."
            )
        found.update(own)
    return tuple(term.name for term in terms if term.name in found)


def equal_groups(
    design: Design, fixed: Identification, coding: TermCoding | None, options: Options
) -> Identification:
    """If the option names the groups' columns, every group starts at the reference's mean of 0."""
    named, columns = _folded(options.equal_baselines), _folded(options.group)
    if not named & columns:
        return fixed
    cure = "Name the arms in --regress instead of --group."
    if not columns <= named:
        raise InputError(f"--equal-baselines names only some of the columns of --group. {cure}")
    if coding and {name.casefold() for name in coding.columns} - {str(coding.time).casefold()}:
        raise InputError(f"--equal-baselines cannot join groups that have covariates. {cure}")
    reference = fixed.reference[design.axis_dimension]
    if fixed.standard or not fixed.zero_mean[reference].all():
        raise InputError(
            f"--equal-baselines cannot join groups if fixed items set the origin. {cure}"
        )
    first = np.isin(np.arange(len(reference)), [axes[0] for axes in design.scale_axes])
    at_baseline = first & ((design.axis_wave == design.axis_wave[reference]) | bool(options.time))
    return replace(fixed, zero_mean=fixed.zero_mean | at_baseline)
