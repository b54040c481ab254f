"""A methods paragraph, made only of what is true of this fit."""

from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version

import polars as pl

from ogive.data.labels import split_option
from ogive.data.responses import REPEAT_SD
from ogive.diagnostics.discoveries import LEVEL
from ogive.diagnostics.findings import subjects
from ogive.diagnostics.invariance import CLEAR
from ogive.errors import listing
from ogive.model.items.registry import ItemModel, item_model
from ogive.model.population.latent import end_of
from ogive.model.rotation import ROTATIONS, STARTS
from ogive.model.stated_prior import parse_prior
from ogive.report.references import model_source
from ogive.results.fitted_model import FittedModel
from ogive.results.overall_fit import in_figures, overall_fit
from ogive.results.reporting_scale import scale_words
from ogive.results.wording import (
    axis_name,
    counted,
    main_rows,
    rotation_of,
    specific_factors,
    table_of,
)

_FULL = "full-information marginal maximum likelihood (Bock & Aitkin, 1981)"
_EP = "expectation propagation"
_METHODS = {
    "ml": _FULL,
    "exact": _FULL,
    "pairwise": "pairwise (composite) marginal likelihood over pairs of waves (Varin et al., 2011)",
    "pairwise-average": "fitting pairs of waves separately, linking them and averaging",
    "concurrent": "concurrent calibration, which treats the waves as independent samples",
    "cadem": "the CADEM algorithm, which finds a joint mode of persons and items",
    "gibbs": "Gibbs sampling, with posterior means as estimates",
}
_STRUCTURES = {
    "unstructured": "an unstructured covariance matrix",
    "ar1": "a first-order autoregressive covariance matrix",
    "compound": "a compound-symmetric covariance matrix",
    "growth": "the covariance matrix of a linear growth model",
}


def methods_paragraph(fit: FittedModel) -> str:
    parts = (
        _models,
        _scoring,
        _raters,
        _features,
        _constraints,
        _loadings,
        _population,
        _scale,
        _reporting,
        _estimation,
        _priors,
        _errors,
        _checks,
    )
    return " ".join(sentence for part in parts for sentence in part(fit))


def _item_models(fit: FittedModel) -> list[ItemModel]:
    items = (item for item in fit.calibration.items if item.fixed)
    return [item_model(item.model or "", item.name, len(item.categories)) for item in items]


def _models(fit: FittedModel) -> Iterator[str]:
    items, waves = [item for item in fit.calibration.items if item.fixed], fit.calibration.waves
    counts, models = Counter(_item_models(fit)).most_common(), []
    for model, count in counts:
        source = f" ({work})" if (work := model_source(model.name)) else ""
        models.append(model.title + source + f" for {counted(count, 'item')}" * (len(counts) > 1))
    occasions = (
        f" at up to {len(waves)} visits" if fit.calibration.real_time else f" in {len(waves)} waves"
    )
    yield (
        f"The answers of {counted(fit.facts.persons, 'person')} to "
        f"{counted(len({item.source for item in items}), 'item')}"
        f"{occasions * (len(waves) > 1)} were analysed with ogive "
        f"{version('ogive')}, under {' and '.join(models)}."
    )
    roles = [
        role
        for role, labels in (("waves", waves), ("groups", fit.calibration.groups))
        if len(labels) > 1
    ]
    if roles:
        released = listing(dict.fromkeys(item.source for item in items if item.release))
        exception = f", except {released}, released as the item table shows" if released else ""
        yield f"Item parameters were held equal across {' and '.join(roles)}{exception}."
    if chosen := sorted(subjects(fit, "released_anchors")):
        yield (
            f"The release of {listing(chosen)} was not prespecified: it followed a score test for "
            f"drift (q < {CLEAR}) and a move in growth of at least half a standard error."
        )
    if dropped := sorted(subjects(fit, "dropped_anchors")):
        yield (
            f"Setting aside {listing(dropped)} was not prespecified: it followed a score test for "
            f"drift that differs between arms (q < {CLEAR})."
        )


def _scoring(fit: FittedModel) -> Iterator[str]:
    items = [item for item in fit.calibration.items if item.fixed]
    if keyed := {item.source for item in items if item.key and not item.is_nominal}:
        yield f"The answers to {counted(len(keyed), 'item')} were scored right or wrong by a key."


def _raters(fit: FittedModel) -> Iterator[str]:
    if (known := fit.calibration.raters) is None:
        return
    yield (
        f"In a many-facet model (Linacre, 1989), each of {counted(len(known.labels), 'rater')} had "
        "a severity, which was subtracted from θ. The severities averaged 0."
    )
    if any(finding.kind == "random_raters" for finding in fit.facts.findings):
        yield "They were drawn from a normal distribution, whose variance was estimated."
    yield f"Given θ and the severities, the ratings were taken as {fit.facts.repeats}."


def _features(fit: FittedModel) -> Iterator[str]:
    if fit.calibration.item_regression:
        yield (
            f"The items' difficulties were regressed on {fit.facts.options['item_regress']}, with "
            "a normal residual for each item, as in the linear logistic test model with error "
            "(De Boeck, 2008). Its intervals and tests used restricted maximum likelihood "
            "(Viechtbauer, 2005) and Student's t."
        )


def _constraints(fit: FittedModel) -> Iterator[str]:
    fixed, tied = dict[str, None](), dict[str, dict[str, None]]()
    for item in (item for item in fit.calibration.items if item.fixed):
        if item.given:
            fixed[item.source] = None
        for name, label in item.ties.items():
            if name in item.fixed or name == "b1":  # a binary item's b1 is its b
                tied.setdefault(label, {})[item.source] = None
    if fixed:
        yield f"Parameters of {listing(fixed)} were fixed at stated values, and taken as known."
    if ties := [f"({listing(own)})" for own in tied.values() if len(own) > 1]:
        yield f"Some parameters were constrained to be equal among {listing(dict.fromkeys(ties))}."


def _loadings(fit: FittedModel) -> Iterator[str]:
    known = fit.calibration
    if rotation := rotation_of(fit):
        kind = "an oblique" if ROTATIONS[rotation].is_oblique else "an orthogonal"
        yield (
            f"In an exploratory design, every item loaded on all of {len(known.dimensions)} "
            f"factors. The reference population's standardised loadings were given {kind} "
            f"{rotation} rotation, without row weights, as the best of {STARTS} starts."
        )
    elif crossed := [item for item in known.items if item.fixed and len(item.dimensions) > 1]:
        scales = sorted({scale for item in crossed for scale in item.dimensions})
        yield (
            f"In a confirmatory design, {counted(len(crossed), 'item')} depended on a weighted sum "
            f"of several dimensions ({listing(known.dimensions[scale] for scale in scales)}), with "
            "the loadings in the item table."
        )
        if specific := specific_factors(fit):
            yield (
                f"Specific factors ({listing(specific)}) had a mean of 0, and were uncorrelated "
                "with each other and with the other dimensions."
            )
    if fit.facts.repeats and not known.raters:
        yield f"Given θ, a person's answers to a repeated item were taken as {fit.facts.repeats}."
    if effects := {item.source for item in known.items if REPEAT_SD in item.fixed}:
        yield (
            f"For {counted(len(effects), 'item')}, the predictor held a normal person-by-item "
            f"effect, constant over waves and independent of θ, with the SD {REPEAT_SD}."
        )


def _population(fit: FittedModel) -> Iterator[str]:
    known, options = fit.calibration, fit.facts.options
    if any(finding.kind == "standard_population" for finding in fit.facts.findings):
        yield "No population was estimated: θ had a standard normal prior."
        return
    family, _, shape = known.latent.partition(":")
    if end := end_of(known.latent):
        yield (
            f"A latent class of persons always answered at the {end} "
            f"(--latent {known.latent}). What is said of θ describes the rest."
        )
        family, shape = "normal", ""
    name = {"t": "Student t", "mixture": "normal mixture"}.get(family, family)
    sentence = f"θ followed a {name} distribution{f' ({known.latent})' * bool(shape)}"
    if _most_axes(fit) > 1 and options["method"] != "concurrent":
        structure = options.get("structure", "unstructured")
        matrix = _STRUCTURES.get(structure, structure)
        if structure != "unstructured":
            matrix += " over waves" + " except for the specific factors" * bool(
                specific_factors(fit)
            )
        elif specific_factors(fit):
            matrix = "all other covariances free"
        if family == "normal":
            sentence = f"θ was multivariate normal, with {matrix}"
        else:
            firsts = fit.axis_keys.unique("group", keep="first", maintain_order=True).rows()
            first = " or ".join(dict.fromkeys(axis_name(fit, None, *row[1:]) for row in firsts))
            sentence += f" for {first}, and was otherwise normal given that, with {matrix}"
    yield f"{sentence}{', separately in each group' * (len(known.groups) > 1)}."
    if options.get("regress"):
        yield f"Its mean was regressed on {options['regress']} inside the likelihood."
    if known.coding and known.coding.blank:
        yield (
            f"Persons who lacked {listing(known.coding.blank, 20)} were kept: the terms were taken "
            "as jointly normal, and their moments were estimated with the other parameters."
        )
    if known.coding and (background := known.coding.background):
        how = f"the first {background.size} principal components of " * bool(background.components)
        yield (
            f"It was conditioned on {how}{len(background.columns)} background variables, with "
            "indicators for their categories and blanks."
        )
    if known.nested:
        yield (
            f"Persons with the same {known.nested} shared a normal random effect in each wave and "
            "scale, with free covariances, which was integrated by expectation propagation."
        )
    if options.get("time"):
        yield f"Its mean and its random slope followed each person's own {options['time']}."
    if known.real_time:
        yield "One set of coefficients served all visits."
    elif known.coding and known.coding.common:
        yield f"The coefficients of {listing(known.coding.common, 20)} were equal in all waves."
    if arms := split_option(options.get("equal_baselines")):
        yield f"The mean at baseline was held equal over {listing(arms)}."


def _scale(fit: FittedModel) -> Iterator[str]:
    if any(finding.kind == "standard_population" for finding in fit.facts.findings):
        return
    population = main_rows(fit, "population")
    assert population is not None
    scales: dict[str, list[str]] = {}  # by what set them
    for (scale,), rows in population.group_by("dimension", maintain_order=True):
        sentence = "items with fixed values set the origin of the scale"
        if len(origins := rows.filter(pl.col("mean").abs() < 1e-12)):
            group, wave, sd = origins["group", "wave", "sd"].row(0)
            place = axis_name(fit, group, None, wave)
            if time := fit.calibration.real_time:
                start = f"the mean {time} of first visits ({origins['time'][0]:.4g})"
                place = " at ".join(filter(None, (axis_name(fit, group, None, None), start)))
            unit = " and the SD at 1" if abs(sd - 1) < 1e-9 else ", and fixed slopes set the unit"
            sentence = f"{f'for {place}, ' * bool(place)}the mean was fixed at 0{unit}"
        scales.setdefault(sentence, []).append(str(scale))
    for sentence, names in scales.items():
        text = f"on {listing(names)}, " * (len(scales) > 1) + sentence
        yield f"{text[0].upper()}{text[1:]}."


def _reporting(fit: FittedModel) -> Iterator[str]:
    if fit.calibration.reporting:
        yield f"Results are reported on the scale {scale_words(fit.calibration)}."
    if "proficiency" in fit.tables:
        source = "fitted model" if fit.calibration.real_time else "persons' posterior distributions"
        yield f"Shares at the levels and percentiles come from the {source}."


def _most_axes(fit: FittedModel) -> int:
    return max(len(group.axes) for group in fit.calibration.groups)


def _estimation(fit: FittedModel) -> Iterator[str]:
    method = fit.facts.options["method"]
    how = _METHODS.get(method, method)
    outcome = "converged" if fit.converged else "did not converge"
    steps = counted(fit.convergence.iterations, "iteration")
    yield f"Estimation was by {how}, and {outcome} in {steps}."
    if ways := fit.facts.integration:  # a sampler or a joint mode integrates only to report it
        what = "log-likelihood at the estimates" if method in ("cadem", "gibbs") else "likelihood"
        ways = ways.replace("; ", ", or in some groups by ")
        yield f"The {what} was integrated by {ways.replace(_EP, f'{_EP} (Minka, 2001)', 1)}."
    yield from _likelihood(fit)
    if fit.facts.answers < fit.facts.persons * len(fit.calibration.items) or _most_axes(fit) > 1:
        partial = fit.facts.composite or method.startswith("pairwise")
        assumption = "unrelated to earlier scores" if partial else "missing at random (Rubin, 1976)"
        yield f"Any missing answers were left out, and so taken to be {assumption}."
    if fit.facts.options.get("omitted") is not None:
        nominal = [item.is_nominal for item in fit.calibration.items]
        own = " Of a nominal item, skipping was one more option." * any(nominal)
        yield ("Skipped items were scored as wrong." * (not all(nominal)) + own).lstrip()


def _likelihood(fit: FittedModel) -> Iterator[str]:
    facts, form = fit.facts, "composite " * bool(fit.facts.composite)
    if facts.loglik is None:
        return
    rough = ", by Laplace's approximation," * (facts.options["method"] == "cadem")
    sentence = f"The {form}log-likelihood{rough} was {facts.loglik:,.2f}"
    sentence += f", with {counted(facts.free_parameters, 'free parameter')}"
    if facts.aic is not None:
        sentence += f" ({form}AIC {facts.aic:,.1f}, {form}BIC {facts.bic:,.1f})"
    yield f"{sentence}."


def _priors(fit: FittedModel) -> Iterator[str]:
    prior = parse_prior(fit.facts.options.get("prior"))
    asymptotes = (name for model in _item_models(fit) for name in model.family.asymptotes)
    stated = {"a": prior.a, "b": prior.b} | {f"logit({n})": prior.extras[n] for n in asymptotes}
    terms = [f"{name} (mean {n[0]:g}, SD {n[1]:g})" for name, n in stated.items() if n]
    if terms:
        yield f"Normal priors were placed on {' and '.join(terms)}."
    if any(finding.kind == "random_items" for finding in fit.facts.findings):
        yield (
            "Items with few answers were treated as random: their parameters were drawn from "
            "distributions estimated from all the items, and integrated out by variational Bayes."
        )
    if (held := sorted(subjects(fit, "held_item"))) or prior.weak:
        names = "all items" if prior.weak else listing(held)
        yield f"Weak priors kept the parameters of {names} finite."


def _errors(fit: FittedModel) -> Iterator[str]:
    options, errors = fit.facts.options, fit.facts.standard_errors
    if options.get("weight"):
        yield f"Persons were weighted by {options['weight']}, scaled to a mean of 1."
    if any(finding.kind == "wave_weights" for finding in fit.facts.findings):
        yield "Each wave's answers, given the earlier ones, had that wave's weight."
    if errors is None:
        yield "Standard errors were not computed."
    else:
        clusters = f", with {options['cluster']} as the cluster" if options.get("cluster") else ""
        source = errors.removesuffix(" (full matrix)")
        yield f"Standard errors were based on {'the ' * source[0].islower()}{source}{clusters}."
    modes = (options.get("scores") or ("map" if options["method"] == "cadem" else "eap")) == "map"
    shared = ", each using all of the person's answers" * (
        _most_axes(fit) > 1 and options["method"] != "concurrent"
    )
    kind = "modes (MAP)" if modes else "means (EAP), as in Bock and Mislevy (1982)"
    kind = "means, by a normal approximation" if fit.calibration.raters else kind
    yield f"Scores are posterior {kind}{shared}."
    known = fit.calibration
    if errors and (len(fit.axis_keys) > 1 or known.coding or known.item_regression or known.raters):
        yield (
            "Where several estimates of one kind are compared with 0, those called clear hold the "
            "familywise error rate at 5% (Holm, 1979). Intervals are not adjusted."
        )


def _checks(fit: FittedModel) -> Iterator[str]:
    if row := overall_fit(fit):
        work = "Cai & Monroe, 2014" if row["statistic"] == "C2" else "Maydeu-Olivares & Joe, 2006"
        yield f"A limited-information test of overall fit ({work}) gave {in_figures(row)}."
    if fit.calibration.raters:
        yield "Infit and outfit compared each answer with what all the others predict of it."
    elif (table := table_of(fit, "item_fit")) is not None:
        by_sum = ", and tested by S-X² (Orlando & Thissen, 2000)" * bool(table["s_x2"].count())
        yield f"Item fit was described by infit, outfit and RMSD{by_sum}."
    if table_of(fit, "options") is not None:
        yield "Each option was described by its choosers' mean θ from their other answers."
    if table_of(fit, "residual_correlations") is not None:
        yield (
            "Pairs of items were screened for local dependence by Q3 (Yen, 1984) and by their own "
            "tables (Chen & Thissen, 1997)."
        )
    tested = [
        words
        for name, words in (("drift", "drift"), ("dif", "DIF"))
        if table_of(fit, name) is not None
    ]
    if tested:
        yield (
            f"Items were screened for {' and '.join(tested)} by score tests (Glas, 1998), with "
            f"the false discovery rate held at {LEVEL:.0%} (Benjamini & Hochberg, 1995). "
            "Effect sizes are differences in expected score, with the classes of ETS."
        )
    if (table := table_of(fit, "reliability")) is not None and any(
        table.get_column("omega", default=())
    ):
        yield "Omega (McDonald, 1999) is in its ordinal form, from the standardised loadings."
    if (table := table_of(fit, "item_fit")) is not None:
        items = fit.tables["items"].join(table, "item", how="semi")
        if (share := float(table["n"].sum()) / float(items["n"].sum())) < 1:
            yield (
                f"To bound the time, the checks of items used a random sample of the "
                f"{fit.facts.persons:,} persons, with {share:.0%} of the answers."
            )
