"""What each method supports, and what none does. These tables drive the refusals and the manual."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any

from ogive.data.responses import NOMINAL, REPEAT_SD, Item
from ogive.engine.lattice import MOST_AXES
from ogive.errors import InputError, listing
from ogive.estimation.all_groups import names_all_groups
from ogive.findings import Finding
from ogive.model.design import Design
from ogive.model.items.registry import ItemModel
from ogive.model.population.latent import end_of
from ogive.model.stated_prior import parse_prior
from ogive.options import Options

_ONE_PARAMETER = ("cadem", "gibbs")
_MARGINAL = ("ml", "exact", "pairwise", "pairwise-average", "concurrent")


def _all_but(method: str) -> tuple[str, ...]:
    return tuple(each for each in (*_MARGINAL, *_ONE_PARAMETER) if each != method)


DRAWS_ITEMS = ("ml", "exact", "pairwise", "concurrent")  # for all waves at once


@dataclass(frozen=True)
class Feature:
    """A fit uses it if one of `options` is given, or if `in_item` or `in_design` holds."""

    name: str
    methods: tuple[str, ...]
    options: tuple[str, ...] = ()
    in_item: Callable[[Item, ItemModel], Any] | None = None
    in_design: Callable[[Design, Options], Any] | None = None


def _is_not_unit(item: Item) -> bool:
    return any(name[0] == "a" and value != 1 for name, value in item.fixed.items())


def _mixes_links(design: Design, _: Options) -> bool:
    return len({model.name == "probit" for model in compress(design.models, design.used)}) > 1


FEATURES = (
    Feature(
        "one wave", _all_but("pairwise-average"), in_design=lambda d, _: len(d.responses.waves) == 1
    ),
    Feature(
        f"more than {MOST_AXES} waves × scales",
        _all_but("exact"),
        in_design=lambda design, _: design.most_axes > MOST_AXES,
    ),
    Feature("exploratory factors", ("ml",), in_design=lambda _, options: options.is_exploratory),
    Feature("covariates", ("ml",), ("regress", "condition", "time", "common")),
    Feature("features of items", ("ml", "exact"), ("item_regress",)),
    Feature("equal baselines", ("ml",), ("equal_baselines",)),
    Feature("random effects of schools", ("ml",), ("nested",)),
    Feature("raters", ("ml",), ("rater",)),
    Feature("covariance structures", ("ml", "exact", "pairwise"), ("structure",)),
    Feature("non-normal populations", ("ml", "exact", *_ONE_PARAMETER), ("latent",)),
    Feature(
        "a non-normal population beyond one scale in one wave",
        ("ml", "exact"),
        in_design=lambda design, options: options.latent != "normal" and design.most_axes > 1,
    ),
    Feature(
        "a floor or ceiling class", ("ml", "exact"), in_design=lambda _, own: end_of(own.latent)
    ),
    Feature("probabilities of change", _all_but("concurrent"), ("meaningful",)),
    Feature(
        "sampling designs",
        (*_MARGINAL, "cadem"),
        ("weight", "cluster", "strata", "jackknife_zone", "replicate_weights"),
    ),
    Feature(
        "weights that change by wave",
        ("ml", "exact", "pairwise", "concurrent"),
        in_design=lambda design, _: design.responses.wave_factor is not None,
    ),
    Feature(
        "strata without clusters",
        _MARGINAL,
        in_design=lambda _, options: options.strata and not options.cluster,
    ),
    Feature("--reference-group all", _MARGINAL, in_design=lambda d, o: names_all_groups(o, d)),
    Feature(
        "clusters of items",
        (*_MARGINAL, *_ONE_PARAMETER),
        in_design=lambda design, _: len({item.cluster for item in design.responses.items}) > 1,
    ),
    Feature("a Dask cluster", ("ml", "exact", "pairwise", "concurrent", "cadem"), ("scheduler",)),
    Feature("chosen pairs", ("pairwise", "pairwise-average"), ("pairs",)),
    Feature("plain EM steps", ("pairwise",), ("accelerate",)),
    Feature("a limit on iterations", (*_MARGINAL, "cadem"), ("max_iterations",)),
    Feature("chains and draws", ("gibbs",), ("chains", "draws", "warmup")),
    Feature("guessing", _MARGINAL, in_item=lambda item, _: item.fixed.get("c")),
    Feature(
        "nominal items",
        _MARGINAL,
        in_design=lambda design, _: not all(model.family.ordered for model in design.models),
    ),
    Feature("several categories", _MARGINAL, in_item=lambda item, _: len(item.categories) > 2),
    Feature(
        "slopes other than 1",
        _MARGINAL,
        in_item=lambda item, model: not model.unit_slope or _is_not_unit(item),
    ),
    Feature(
        "the logit link", (*_MARGINAL, "cadem"), in_item=lambda _, model: model.name != "probit"
    ),
    Feature("probit items beside logistic ones", _MARGINAL, in_design=_mixes_links),
    Feature(
        "loadings on several scales",
        ("ml", *_ONE_PARAMETER),
        in_item=lambda item, _: len(item.dimensions) > 1,
    ),
    Feature("ties", ("ml", "exact"), in_item=lambda item, model: item.ties or model.common_slope),
    Feature("dependent repeats", ("ml",), in_item=lambda item, _: item.fixed.get(REPEAT_SD)),
)

_CLUSTER = "Leave that out, or use --cluster {nested} in place of --nested."
_FIRST_WEIGHT = "Give each person their first weight, or"
_BY_WAVE = "weights that change by wave"
_FACTORS = "exploratory factors"
_CONFIRM = "Find the scales without it, and then fit the item table that `ogive explore` writes."
_NOT_WITH_RATERS = (
    "--weight", "--cluster", "--strata", "--jackknife-zone", "--replicate-weights", "--nested",
    "--time", "--latent", "--factors", "--testlet", "--omitted", "--scheduler", "--scores map",
    "--reference-group all", "clusters of items", "loadings on several scales",
    "a fixed repeat_sd", "guessing, or unordered answers",
)  # fmt: skip
# What no method can fit together: an option, another option or a feature above, and the cure.
CLASHES = (
    ("--nested", "--latent", _CLUSTER),
    ("--nested", "--time", _CLUSTER),
    ("--nested", "--scheduler", _CLUSTER),
    ("--nested", _BY_WAVE, f"{_FIRST_WEIGHT} use --cluster {{nested}} in place of --nested."),
    ("--time", _BY_WAVE, f"{_FIRST_WEIGHT} fit fixed waves with --wave in place of --time."),
    ("--time", "clusters of items", "Give all items one cluster, or fit fixed waves with --wave."),
    ("--time", "--reference-group all", "Name one group, or fit fixed waves in place of --time."),
    ("--nested", _FACTORS, "Use --cluster {nested} in place of --nested."),
    ("--time", _FACTORS, _CONFIRM),
    ("--structure", _FACTORS, _CONFIRM),
    ("--latent", _FACTORS, _CONFIRM),
    ("--testlet", "--factors", _CONFIRM),
    ("--item-regress", _FACTORS, _CONFIRM),
    ("--item-regress", "--no-se", "It weighs each item by its error, so leave --no-se out."),
    ("--item-regress", "--scheduler", "Fit on one machine, with a sample of the persons."),
    ("nominal items", _FACTORS, "Find the scales from answers scored by --key, with --model 2pl."),
    ("nominal items", "a floor or ceiling class", "Options have no lowest or highest answer."),
    *(("--rater", other, "Leave that out.") for other in _NOT_WITH_RATERS),
)


def refuse_unsupported_options(options: Options) -> None:
    if options.repeats == "dependent" and options.method != "ml":
        raise _refusal(options.method, "--repeats dependent", FEATURES[-1])
    _refuse_clashes(options, None)
    for feature in FEATURES:
        for name in feature.options:
            if _is_given(options, name) and options.method not in feature.methods:
                flag = "no-accelerate" if name == "accelerate" else name.replace("_", "-")
                raise _refusal(options.method, f"--{flag}", feature)


def refuse_unsupported_design(design: Design, options: Options) -> None:
    method = options.method
    _refuse_clashes(options, design)
    for feature in (feature for feature in FEATURES if method not in feature.methods):
        if feature.in_design and feature.in_design(design, options):
            raise _refusal(method, feature.name, feature)
        if feature.in_item:
            items = zip(design.responses.items, design.models, design.used, strict=True)
            if names := [i.name for i, model, used in items if used and feature.in_item(i, model)]:
                raise _refusal(method, f"{feature.name}, as in {listing(names)}", feature)


def _refuse_clashes(options: Options, design: Design | None) -> None:
    """Without the design, only those between options."""
    tests = {feature.name: feature.in_design for feature in FEATURES}
    of_items = {feature.name: feature.in_item for feature in FEATURES}
    of_items["a fixed repeat_sd"] = of_items["dependent repeats"]
    of_items["guessing, or unordered answers"] = lambda i, m: m.family.extras(len(i.categories) - 1)

    def is_used(name: str) -> bool:
        if in_item := of_items.get(name):
            return bool(design and any(map(in_item, design.responses.items, design.models)))
        if name == "--scores map":
            return options.scores == "map"
        if in_design := tests.get(name):
            return bool(design and in_design(design, options))
        return _is_given(options, name.removeprefix("--").removeprefix("no-").replace("-", "_"))

    for one, other, cure in CLASHES:
        if is_used(one) and is_used(other):
            advice = cure.format(nested=options.nested)
            raise InputError(f"{one} cannot be used with {other}. {advice}")


def _refusal(method: str, what: str, feature: Feature) -> InputError:
    nearest = {"ml", "cadem"} if method == "gibbs" else {"ml"}
    able = " or ".join([m for m in feature.methods if m in nearest] or feature.methods)
    return InputError(f"--method {method} cannot use {what}: use --method {able}.")


def _is_given(options: Options, name: str) -> bool:
    return bool(getattr(options, name) != getattr(Options, name))


def idle_options(options: Options, design: Design) -> Iterator[Finding]:
    """A note for each option that these data give nothing to act on."""
    prior, responses = parse_prior(options.prior), design.responses
    pairs = list(zip(responses.items, design.models, strict=True)) if options.prior else []
    idle = {
        "--prior on a": prior.a and all(m.unit_slope or "a" in i.fixed for i, m in pairs),
        "--prior on b": prior.b and all({"b", "b1"} & i.fixed.keys() for i, _ in pairs),
    }
    for name in (name for name in prior.extras if f"logit_{name}" in (options.prior or "").lower()):
        is_free = (name in m.family.asymptotes and name not in i.fixed for i, m in pairs)
        idle[f"--prior on logit_{name}"] = not any(is_free)
    for name in (name for name, is_idle in idle.items() if is_idle):
        yield Finding.note(
            "idle_option", f"{name} changes nothing: no item has that parameter free."
        )
    is_read = any(item.model == options.model == NOMINAL for item in responses.items)
    if options.model != "auto" and all(item.model for item in responses.items) and not is_read:
        yield Finding.note(
            "idle_option",
            f"--model {options.model} changes nothing: the item table gives every item a model.",
        )
    if options.meaningful is not None and len(responses.waves) == 1:
        yield Finding.note("idle_option", "--meaningful changes nothing: there is one wave.")
    if options.wave_times is not None and options.structure not in ("ar1", "growth"):
        yield Finding.note(
            "idle_option", "--wave-times changes no estimate without --structure ar1 or growth."
        )
