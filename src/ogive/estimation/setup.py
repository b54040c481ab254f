"""From answers and options to what an estimator is given."""

from dataclasses import replace

from ogive.compute.threads import Workers
from ogive.data.covariates.formula import parse_formula
from ogive.data.item_features import item_formula
from ogive.data.responses import Responses
from ogive.errors import InputError
from ogive.estimation.all_groups import for_all_groups, names_all_groups
from ogive.estimation.registry import estimator
from ogive.estimation.repeats import CHOICES
from ogive.estimation.support import (
    DRAWS_ITEMS,
    idle_options,
    refuse_unsupported_design,
    refuse_unsupported_options,
)
from ogive.model.anchors import with_anchors_families
from ogive.model.design import Design, build_design
from ogive.model.exploratory import check_factors, on_all_factors, refuse_unexplorable
from ogive.model.identification import Identification, identify, standard_population
from ogive.model.item_features import refuse_unexplainable
from ogive.model.items.registry import MODELS
from ogive.model.regressors import with_regressors
from ogive.model.rotation import ROTATIONS
from ogive.model.schools import with_schools
from ogive.model.stated_prior import parse_prior
from ogive.model.structures import short_scales
from ogive.model.ties import with_ties
from ogive.model.whole_scales import with_whole_scales
from ogive.options import Options


def check_options(options: Options) -> None:
    """Refuse what is wrong whatever the data, before the wait to read them."""
    estimator(options.method)
    if options.default_model not in MODELS:
        raise InputError(f"No model is called {options.model!r}. Use {', '.join(MODELS)}.")
    if options.repeats not in CHOICES:
        raise InputError(f"--repeats cannot be {options.repeats!r}. Use {', '.join(CHOICES)}.")
    check_factors(options)
    parse_prior(options.prior)
    parse_formula(options.regress, options.time)
    if item_formula(options) and parse_prior(options.prior).b:
        raise InputError(
            "--item-regress cannot be used with a --prior on b, which would pull the features' "
            "effects toward 0. Leave that out."
        )
    refuse_unsupported_options(options)


def design_for(responses: Responses, options: Options, workers: Workers) -> Design:
    responses = on_all_factors(responses, options)
    if options.model == "auto":
        responses = with_anchors_families(responses)
    design, prior = (
        build_design(responses, options.default_model, workers=workers),
        parse_prior(options.prior),
    )
    draws = prior.draws_items and not (prior.b or options.is_exploratory)
    if draws and options.method in DRAWS_ITEMS:
        design = with_whole_scales(design, options.default_model, workers)
    design = with_ties(design)
    findings = (*idle_options(options, design), *design.responses.findings)
    return replace(design, responses=replace(design.responses, findings=findings))


def identified(
    design: Design, options: Options, workers: Workers, apart: bool = False
) -> tuple[Design, Identification]:
    """The design with its covariates, and what sets its scales. Refuses what cannot be fitted."""
    refuse_unsupported_design(design, options)
    refuse_unexplainable(design)
    if options.is_exploratory:
        refuse_unexplorable(design)
    is_all = names_all_groups(options, design)
    reference = None if is_all else options.reference_group
    identification = standard_population(design, options) or identify(
        design,
        reference,
        options.unit_variance,
        options.method == "ml",
        options.time is not None,
        apart,
    )
    if options.is_exploratory:
        identification = replace(identification, rotation=ROTATIONS[options.rotation])
    if is_all and not identification.standard:
        identification = for_all_groups(identification, design, options)
    design, identification = with_regressors(design, identification, options, workers)
    design = with_schools(design)
    findings = (*short_scales(options.structure, design), *design.responses.findings)
    return replace(design, responses=replace(design.responses, findings=findings)), identification
