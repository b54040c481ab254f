"""`ogive.compare`: information criteria and likelihood-ratio tests."""

from dataclasses import dataclass
from functools import partial
from itertools import chain, combinations, count
from os import PathLike
from typing import Any

import polars as pl
from scipy.special import chdtrc

from ogive.data.responses import NOMINAL, REPEAT_SD
from ogive.data.tables.frames import like_input
from ogive.errors import InputError, listing
from ogive.results.fitted_model import Facts, FittedModel
from ogive.results.nesting import Nesting, restrictions
from ogive.results.notebook import Displayed
from ogive.results.saved_fit import load_fit
from ogive.results.summary import account, table_cells

_APPROXIMATE = ("cadem", "gibbs")  # their log-likelihoods are not maxima
SAMPLING_UNITS = ("cluster", "jackknife_zone", "jackknife_half", "replicate_weights",
                  "replicate_method", "replicate_multiplier", "strata")  # fmt: skip
_ROUNDING = 0.05  # of twice a log-likelihood, from convergence and quadrature
# Between fits with shrunk items, a test holds only for the populations, and among enough persons.
_NEGLIGIBLE_SHRINKAGE, _FEWEST_PERSONS, _SHRUNK_ROUNDING = 0.25, 100, 1.0
_LEAST_SEEN = 0.25  # with two or three clusters in a group, no allowance is exact
_OF_ITEMS = {"items", "model rasch", "scales"}
_TESTS = {"smaller": pl.String, "larger": pl.String, "chi2": pl.Float64, "df": pl.Float64,
          "p": pl.Float64, "adjustment": pl.String}  # fmt: skip


@dataclass(frozen=True)
class RatioTest:
    """`ratio` / `scale` is referred to χ² with `df` degrees of freedom."""

    ratio: float  # twice the gain in log-likelihood
    constraints: int
    scale: float
    df: float
    adjustment: str  # none, mean, or mean and variance
    on_boundary: bool = False  # the smaller model has a variance of 0

    @property
    def statistic(self) -> float:
        return self.ratio / self.scale

    @property
    def p_value(self) -> float:
        """On a boundary it is the largest that a mixture of χ² distributions can give there."""
        tail = float(chdtrc(self.df, self.statistic))
        if self.on_boundary and self.statistic > 0:
            return (tail + (float(chdtrc(self.df - 1, self.statistic)) if self.df > 1 else 0)) / 2
        return tail


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    criteria: pl.DataFrame
    composite: str | None
    test: RatioTest | None  # of the smaller model against the larger, where there are two
    notes: tuple[str, ...]
    pandas: bool = False
    ratios: tuple[tuple[str, str, RatioTest], ...] = ()  # each smaller fit, larger fit and test

    @property
    def table(self) -> Any:
        """A row for each fit, with its log-likelihood, AIC and BIC."""
        return like_input(self.criteria, self.pandas)

    @property
    def tests(self) -> Any:
        """A row for each pair of nested fits that have no other between them."""
        rows = [(*pair, t.statistic, t.df, t.p_value, t.adjustment) for *pair, t in self.ratios]
        return like_input(pl.DataFrame(rows, _TESTS, orient="row"), self.pandas)

    def __repr__(self) -> str:
        form = "composite " if self.composite else ""
        best = [self.criteria.sort(name)["fit"][0] for name in ("aic", "bic")]
        lines = [f"The {form}AIC prefers {best[0]}, and the {form}BIC prefers {best[1]}."]
        for small, large, test in self.ratios:
            pair = "" if self.test else f" of {small} against {large}"
            adjusted = "" if test.adjustment == "none" else f", adjusted in {test.adjustment}"
            lines.append(
                f"Likelihood-ratio test{pair}{adjusted}: χ² = {test.statistic:,.2f} "
                f"on {test.df:.4g} df, p = {test.p_value:.3g}"
            )
        return account(lines, [("Fits", table_cells(self.criteria))], self.notes)


def compare(
    *fits: FittedModel | str | PathLike[str], **named: FittedModel | str | PathLike[str]
) -> Comparison:
    """The criteria of fits, or saved fits, of the same answers, and tests of the nested ones."""
    unnamed = chain(("first", "second", "third"), (f"fit {at}" for at in count(4)))
    names = [
        n if isinstance(f, FittedModel) else str(f) for f, n in zip(fits, unnamed, strict=False)
    ]
    names += named
    loaded = [f if isinstance(f, FittedModel) else load_fit(f) for f in (*fits, *named.values())]
    if not loaded:
        raise InputError("There is nothing to compare. Give some fits, or their folders.")
    rows, notes = [], []
    for name, fit in zip(names, loaded, strict=True):
        _refuse_unlike([names[0], name], loaded[0].facts, fit.facts)
        rows.append(
            {"fit": name, "method": fit.facts.options["method"],
             "parameters": fit.facts.free_parameters, "effective": fit.facts.effective_parameters,
             "loglik": fit.loglik, "aic": fit.aic, "bic": fit.bic}
        )  # fmt: skip
        notes += [f"{name} did not converge."] * (not fit.converged)
    if 0 < sum(fit.facts.options["method"] == "cadem" for fit in loaded) < len(loaded):
        notes.append(
            "CADEM's log-likelihood is Laplace's approximation, whose error can outweigh these "
            "differences. Fit them all with --method ml."
        )
    notes += _unlike_anchors(names, loaded)
    if len({fit.facts.options.get("item_regress") for fit in loaded}) > 1:
        notes.append(
            "Each item keeps a difficulty of its own under --item-regress, so these figures cannot "
            "choose among its formulas. Use the larger one's item_term_tests.csv."
        )
    order = sorted(range(len(loaded)), key=lambda at: loaded[at].facts.free_parameters)
    found = {(i, j): ratio_test(loaded[i], loaded[j]) for i, j in combinations(order, 2)}
    nested, ratios = {pair for pair, (test, _) in found.items() if test}, []
    for (i, j), (test, remarks) in found.items():
        if any((i, k) in nested and (k, j) in nested for k in order):
            continue
        ratios += [(names[i], names[j], test)] if test else []
        notes += [r if len(loaded) == 2 else f"{names[i]} and {names[j]}: {r}" for r in remarks]
    criteria = pl.DataFrame(rows, schema_overrides={"effective": pl.Float64})
    only = ratios[0][2] if ratios and len(loaded) == 2 else None
    first = loaded[0]
    return Comparison(criteria, first.facts.composite, only, (*notes,), first.pandas, (*ratios,))


def _unlike_anchors(names: list[str], fits: list[FittedModel]) -> list[str]:
    """A note if --drift auto did not release the same anchors in all."""
    released = [
        sorted(
            n for own in fit.facts.findings if own.kind == "released_anchors" for n in own.subject
        )
        for fit in fits
    ]
    if all(own == released[0] for own in released):
        return []
    each = (f"{name}: {listing(own) or 'none'}" for name, own in zip(names, released, strict=True))
    return [
        f"--drift auto released different anchors ({'; '.join(each)}), so the fits differ in that "
        "too, and a test takes no account of the data having chosen them. To compare like with "
        "like, give all --drift keep and the same --free."
    ]


def _refuse_unlike(names: list[str], one: Facts, other: Facts) -> None:
    if one.data_digest != other.data_digest:
        raise InputError(
            f"{names[0]} and {names[1]} were fitted to different answers or weights, so their "
            "likelihoods cannot be compared. Use the same persons, waves and items in both."
            + " Raw options and the same answers scored by a key count as different."
            * ((one.options.get("model") == NOMINAL) != (other.options.get("model") == NOMINAL))
            + " If an earlier release fitted one with --free, fit it again."
            * any(own.options.get("free") and not own.integration for own in (one, other))
            + " --drift auto set anchors aside, so give both --drift keep and the same --ignore."
            * any(each.kind == "dropped_anchors" for own in (one, other) for each in own.findings)
        )
    if one.composite != other.composite:
        sums = [facts.composite or "whole persons" for facts in (one, other)]
        raise InputError(
            f"The likelihood of {names[0]} sums over {sums[0]}, and that of {names[1]} over "
            f"{sums[1]}. Fit both with the same --method and --pairs."
        )
    for name, facts in zip(names, (one, other), strict=True):
        if facts.aic is None:
            raise InputError(
                f"{name} has no AIC: a composite likelihood needs its full sandwich for that. "
                "Fit it without --no-se, or use --method ml."
            )


def _rough_integral(fit: FittedModel) -> str | None:
    """Over what a format 1 fit used expectation propagation alone. On axes, two errors cancel."""
    known = fit.calibration
    if fit.facts.integration or fit.facts.options["method"] != "ml":
        return None
    if any(len(item.dimensions) > 1 or item.fixed.get(REPEAT_SD) for item in known.items):
        return "items"
    return "axes" if any(len(g.axes) > (1 if known.coding else 2) for g in known.groups) else None


def _differ_in_raters(*fits: FittedModel) -> bool:
    """Or have raters who were drawn from a distribution, and so are no fixed parameters."""
    known = [fit.calibration.raters for fit in fits]
    kinds = {own and (own.labels, *map(bool, own.effect_sd)) for own in known}
    return len(kinds) > 1 or any(f.kind == "random_raters" for o in fits for f in o.facts.findings)


def ratio_test(
    small: FittedModel, large: FittedModel, nesting: Nesting | None = None
) -> tuple[RatioTest | None, list[str]]:
    """The test, if there is one, and what to say of it. Give `nesting` where it is known."""
    less, more = small.facts, large.facts
    constraints = more.free_parameters - less.free_parameters
    if {less.options["method"], more.options["method"]} & set(_APPROXIMATE):
        return None, ["No test: cadem and gibbs do not maximise the likelihood. Use --method ml."]
    if _differ_in_raters(small, large):
        return None, [
            "No test: under --rater it needs --prior none, and the same raters and effects in both "
            "fits. With effects, log-likelihoods are approximate and tend to be a little low."
        ]
    nesting = nesting or restrictions(small, large)
    if nesting is None:
        return None, ["No test: neither model is known to be a special case of the other."]
    if not constraints:
        return None, ["No test: neither model has more free parameters."]
    if any(rough := [_rough_integral(fit) for fit in (small, large)]) and rough != ["axes"] * 2:
        return None, [
            "No test: an earlier release saved a log-likelihood that is off by enough to "
            "mislead one, and the AIC too. Fit that model again."
        ]
    drawn = [fit.calibration.random_items for fit in (small, large)]
    if max(own.shrinkage if own else 0.0 for own in drawn) > _NEGLIGIBLE_SHRINKAGE and (
        not all(drawn) or _OF_ITEMS & set(nesting.names) or more.persons < _FEWEST_PERSONS
    ):
        return None, [
            "No test: items with few answers were drawn towards their average, so the likelihoods "
            "are not maxima. AIC and BIC allow for that. For a test, fit both with --prior none."
        ]
    ratio = 2 * ((more.loglik or 0.0) - (less.loglik or 0.0))
    if ratio < -(_SHRUNK_ROUNDING if any(drawn) else _ROUNDING) - 2 * nesting.prior_cost:
        return None, ["No test: the larger model fits worse, so its fit is not at the maximum."]
    ratio, notes = max(ratio, 0.0), list(nesting.cautions)
    if nesting.on_boundary:
        spread = "variance" if "schools" in nesting.names else REPEAT_SD
        notes.append(f"A {spread} of 0 is a boundary, so the p-value is an upper bound.")
    test = partial(RatioTest, ratio, constraints, on_boundary=nesting.on_boundary)
    units = [[facts.options.get(name) for name in SAMPLING_UNITS] for facts in (less, more)]
    if units[0] != units[1]:
        return None, [
            "No test: the fits differ in their clusters or replicates. Give both the same."
        ]
    design = any(units[0]) or less.options["weight"] or more.options["weight"]
    if not (design or more.composite or more.effective_parameters):
        return test(1.0, constraints, "none"), notes

    weights = more.ratio_weights.get(" and ".join(nesting.names), ())
    if len(weights) == constraints:
        total, squares = sum(weights), sum(weight**2 for weight in weights)
        return test(squares / total, total**2 / squares, "mean and variance"), notes
    if more.effective_parameters is None or less.effective_parameters is None:
        return None, ["No test: with weights or clusters it needs the sandwich of both fits."]
    if (scale := (more.effective_parameters - less.effective_parameters) / constraints) <= 0:
        return None, [
            "No test: the larger model has no more effective parameters than the smaller."
        ]
    seen = _seen_design_effect(small, large) if [*nesting.names] == ["items"] else 1.0
    return test(scale / seen, constraints, "mean"), notes


def _seen_design_effect(small: FittedModel, large: FittedModel) -> float:
    """The share of it that the difference of two sandwiches shows. Each constraint that joins L
    groups, or groups and waves, takes away L / (L − 1) parameters that are one group's own."""
    known, before = large.calibration, {item.name: item.ties for item in small.calibration.items}
    new = [
        item.release
        for item in known.items
        if item.release and item.release.group and before.get(item.name) != item.ties
    ]
    layers = len(known.groups) * (len(known.waves) if any(own.wave for own in new) else 1)
    lost = large.facts.group_leverage * layers / (layers - 1) if new and layers > 1 else 0.0
    return max(1 - lost, _LEAST_SEEN)
