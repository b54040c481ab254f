"""The Fit that users hold. What it calls is imported on first use, so that a script starts fast."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from ogive.compute.forks import refuse_dead_threads
from ogive.data.responses import Responses
from ogive.data.tables.frames import is_pandas, like_input
from ogive.data.tables.role_values import with_role_columns
from ogive.errors import InputError
from ogive.findings import Finding, texts
from ogive.results.diagnostic_names import DIAGNOSTICS
from ogive.results.fitted_model import NO_ANSWERS, FittedModel
from ogive.results.item_regression import ITEM_REGRESSION_TABLES, NO_FEATURES, predict_difficulty
from ogive.results.joint_covariance import covariance_table
from ogive.results.lazy_tables import Diagnostics
from ogive.results.person_differences import difference_table
from ogive.results.ranks import with_ranks
from ogive.results.reporting_scale import CUT_TABLES
from ogive.results.row_labels import like_rows
from ogive.results.summary import findings_table, summary_html, summary_text
from ogive.results.term_tests import joint_test
from ogive.scoring.options import ScoreOptions

if TYPE_CHECKING:
    from ogive.forms.adaptive import AdaptiveTest, NextItem
    from ogive.scoring.pooling import PlausibleValues


def _diagnostic(name: str, description: str) -> Any:
    return property(lambda fit: fit.table(name), doc=description)


class Fit(FittedModel):
    """Estimates with their standard errors. Tables are pandas frames if pandas came in."""

    @classmethod
    def _of(cls, model: FittedModel) -> Self:
        model = with_ranks(model)
        return cls(**{each.name: getattr(model, each.name) for each in fields(model)})

    @cached_property
    def items(self) -> Any:
        """A row for each item: a, b, c, b1, b2 ... and a note."""
        return self.table("items")

    @cached_property
    def loadings(self) -> Any:
        """A row for each item and each of its scales: the slope, plain and standardised."""
        return self.table("loadings")

    @cached_property
    def population(self) -> Any:
        """The mean and SD for each group, scale and wave."""
        return self.table("population")

    @cached_property
    def correlations(self) -> Any:
        """A row for each pair of waves or scales in each group."""
        return self.table("correlations")

    @cached_property
    def growth(self) -> Any:
        """Mean change between adjacent waves and from first to last, with 95% intervals."""
        return self.table("growth")

    @cached_property
    def regression(self) -> Any:
        """A coefficient for each term of --regress, in each group, scale and wave."""
        return self.table("regression")

    @cached_property
    def item_regression(self) -> Any:
        """A coefficient for each term of --item-regress, on each scale. Positive is harder."""
        return self.table("item_regression")

    @cached_property
    def item_predictions(self) -> Any:
        """Under --item-regress: each item's difficulty, that predicted, and the residual."""
        return self.table("item_predictions")

    def predict_difficulty(self, items: Any) -> Any:
        """From a table of new items' features: each difficulty, with a 95% prediction interval."""
        index = items.index if is_pandas(items) else None
        return like_input(predict_difficulty(self, items), self._answers_in_pandas(items), index)

    @cached_property
    def paths(self) -> Any:
        """Under --time, the mean of θ along time in each group and subgroup, with 95% intervals."""
        return self.table("paths")

    def test(self, terms: str | Sequence[str]) -> Any:
        """The Wald test that all coefficients of these terms are 0, in each group and scale."""
        refuse_dead_threads()
        return like_input(joint_test(self, terms), self.pandas)

    @cached_property
    def scores(self) -> Any:
        """θ for every person, scale and wave, and the person's change since the first wave."""
        return self.table("scores")

    @cached_property
    def ranks(self) -> Any:
        """Each person's rank on each scale and wave, from 1 at the top, with a 95% interval."""
        return self.table("ranks")

    @cached_property
    def cluster_scores(self) -> Any:
        """How far each person is above their own θ on each cluster of items."""
        return self.table("cluster_scores")

    def difference(self, first: Any, second: Any) -> Any:
        """θ of the first person less that of the second, with its error, 95% interval and p."""
        refuse_dead_threads()
        return like_input(difference_table(self, first, second), self.pandas)

    @cached_property
    def parameters(self) -> Any:
        """A row for each parameter of the items and populations: its value, tie and prior."""
        return self.table("parameters")

    @cached_property
    def covariance(self) -> Any:
        """The sampling covariance of the free parameters. A cell that is not known is empty."""
        return self.covariance_of(None)

    def covariance_of(self, names: str | Sequence[str] | None) -> Any:
        """The covariance of these parameters, or of those of these items or other owners."""
        refuse_dead_threads()
        if self.sampling is None:
            raise InputError("This fit has no standard errors. Fit the data again without --no-se.")
        table = covariance_table(self.tables["parameters"], self.sampling.whole, names)
        return like_input(table, True).set_axis(table.columns) if self.pandas else table

    @property
    def covariance_extent(self) -> str | None:
        """How much of the covariance is known: "whole", "blocks" or "variances"."""
        return self.sampling.whole.extent if self.sampling else None

    @cached_property
    def posterior(self) -> Any:
        """From --method gibbs: each parameter's mean, SD, 95% interval and diagnostics."""
        return self.table("posterior")

    @cached_property
    def draws(self) -> Any:
        """From --method gibbs: the chains as ArviZ data. They are not saved with the fit."""
        if self.analysis is None or self.analysis.estimates.draws is None:
            raise InputError("Only a fit just made with --method gibbs holds draws.")
        return self.analysis.estimates.draws.to_arviz()

    @cached_property
    def contrasts(self) -> Any:
        """Differences between groups, in level and in change, with 95% intervals."""
        if "contrasts" not in self.tables:
            raise InputError("There is one group. Name the groups' column with --group.")
        return self.table("contrasts")

    @cached_property
    def variance(self) -> Any:
        """Under --nested: the SD and share of each level, in each wave and in change."""
        return self.table("variance")

    @cached_property
    def unit_scores(self) -> Any:
        """Under --nested: each school's effect and its change, with their errors."""
        return self.table("unit_scores")

    @cached_property
    def raters(self) -> Any:
        """Under --rater: each rater's severity, with its error and fit."""
        return self.table("raters")

    @cached_property
    def responders(self) -> Any:
        """The share of each group whose θ rose, and fell, by --meaningful or more."""
        if "responders" not in self.tables:
            raise InputError(
                "Responders need two waves or more, and a size as in --meaningful 0.5."
            )
        return self.table("responders")

    proficiency = _diagnostic("proficiency", "Under --cuts, each group's share at each level.")
    percentiles = _diagnostic("percentiles", "Under --cuts, the percentiles of each group's θ.")
    classification = _diagnostic("classification", "How accurate and consistent the levels are.")

    @cached_property
    def diagnostics(self) -> Diagnostics:
        if self.analysis is None:
            return Diagnostics(self.tables, None)
        from ogive.diagnostics.suite import diagnose

        return Diagnostics(self.tables, partial(diagnose, self, self.analysis))

    @property
    def notes(self) -> tuple[str, ...]:
        """The sentences of `findings`."""
        return texts(self._findings)

    @cached_property
    def findings(self) -> Any:
        """What the data, the fit and its checks show, the most serious first. Runs the checks."""
        return self.table("findings")

    @cached_property
    def _findings(self) -> tuple[Finding, ...]:
        from ogive.diagnostics.findings import all_findings

        return all_findings(self._checked)

    @cached_property
    def _checked(self) -> Self:
        refuse_dead_threads()
        return self._at_rest(bool(self.facts.options.get("report", True)))

    def _at_rest(self, checked: bool) -> Self:
        """The fit as a save leaves it: without the answers, and with diagnostics if `checked`."""
        tables = {**self.tables, **self.diagnostics.tables()} if checked else self.tables
        return replace(self, tables=tables, analysis=None)

    model_fit = _diagnostic("model_fit", "M2 or C2, with RMSEA, CFI, TLI and SRMSR.")
    item_fit = _diagnostic("item_fit", "Infit, outfit, RMSD and S-X² for each item.")
    options = _diagnostic("options", "For each option of each item, who chose it and their mean θ.")
    person_fit = _diagnostic("person_fit", "Infit, outfit and lz for each person and wave.")
    drift = _diagnostic("drift", "For each item, a test and an effect size across waves.")
    dif = _diagnostic("dif", "For each item, a test and an effect size across groups.")
    test_drift = _diagnostic("test_drift", "What drift adds to the expected sum score.")
    test_dif = _diagnostic("test_dif", "What DIF adds to the expected sum score.")
    anchor_sensitivity = _diagnostic("anchor_sensitivity", "Growth with each anchor released.")
    robustness = _diagnostic("robustness", "Growth and treatment effects under other assumptions.")
    attrition = _diagnostic(
        "attrition", "Those who left against those who stayed, on their scores."
    )
    residual_correlations = _diagnostic("residual_correlations", "Q3 and LD-X² for pairs of items.")
    repeat_correlations = _diagnostic("repeat_correlations", "Q3 between repeats of each item.")
    reliability = _diagnostic("reliability", "Of the scores and of their change.")
    test_information = _diagnostic("test_information", "Along θ, for each group, scale and wave.")

    def table(self, name: str) -> Any:
        """Any table, by the name of its file. Diagnostics are computed on first use."""
        refuse_dead_threads()
        responses = self.analysis.design.responses if self.analysis else None
        if name == "findings":
            return like_input(findings_table(self._findings), self.pandas)
        if name in DIAGNOSTICS:
            if (table := self.diagnostics.get(name)) is None:
                raise InputError(f"No table {name}. {self.diagnostics.remark(name)}")
            return like_rows(table, responses, self.pandas)
        if name not in self.tables and self.is_bank:
            raise InputError(f"No table {name}. {NO_ANSWERS}")
        if name not in self.tables and name in ITEM_REGRESSION_TABLES:
            raise InputError(NO_FEATURES)
        if name not in self.tables:
            names = ", ".join(dict.fromkeys([*self.tables, "findings", *DIAGNOSTICS]))
            cure = " It needs a fit with --cuts." * (name in CUT_TABLES)
            raise InputError(f"This fit has no table {name}.{cure} It has {names}.")
        return like_rows(self.tables[name], responses, self.pandas)

    def score(self, data: Any = None, method: str = "eap", **options: Any) -> Any:
        """Score new answers, or those of the fit, by eap, map, ml or wle.

        `data` is anything that `ogive.fit` takes, or {item: answer} for one person. The keywords
        are the options of `ogive score --help`.
        """
        table, _, responses = self._scored(data, ScoreOptions(method=method, **options))
        pandas = self._answers_in_pandas(data)
        return (
            like_input(table, pandas)
            if options.get("wide")
            else like_rows(table, responses, pandas)
        )

    def _scored(
        self, data: Any, options: ScoreOptions
    ) -> tuple[pl.DataFrame, list[Finding], Responses | None]:
        """With the notes that the command prints, and the answers if they were read here."""
        from ogive.scoring.draw_rows import row_per_person
        from ogive.scoring.score import score

        data, options = with_role_columns(data, options)
        if options.scheduler is not None:
            from ogive.cluster.jobs import score_on_cluster

            (table, notes), responses = score_on_cluster(self, data, options), None
        else:
            table, notes, responses = score(self, data, options)
        return row_per_person(table) if options.wide else table, notes, responses

    def plausible_values(
        self, count: int = 5, data: Any = None, **options: Any
    ) -> "PlausibleValues":
        """Draw θ from each person's joint posterior. The result has `table` and `pool`."""
        from ogive.scoring.score import plausible_values

        draws = plausible_values(
            self, *with_role_columns(data, ScoreOptions(plausible=count, **options))
        )
        return replace(draws, pandas=self._answers_in_pandas(data))

    def _answers_in_pandas(self, data: Any) -> bool:
        return is_pandas(data) or (self.pandas and not isinstance(data, pl.DataFrame))

    def next_item(
        self,
        answers: Any = None,
        *,
        among: str | Sequence[str] | None = None,
        dimension: str | None = None,
        as_group: Any = None,
        as_wave: Any = None,
    ) -> "NextItem":
        """The most useful `item` left after one person's {item: answer}, and the score so far."""
        if (key := (repr(as_group), repr(as_wave))) not in self._adaptive:
            from ogive.forms.adaptive import AdaptiveTest

            self._adaptive[key] = AdaptiveTest(self, as_group, as_wave)
        return self._adaptive[key].next_item(answers, among, dimension)

    @cached_property
    def _adaptive(self) -> dict[tuple[str, str], "AdaptiveTest"]:
        return {}

    def sum_scores(self, items: str | Sequence[str] | None = None) -> Any:
        """The EAP for each sum score on each wave's items, or on the `items` of one form."""
        from ogive.scoring.sum_scores import conversion_table

        return like_input(conversion_table(self.calibration, self.axis_keys, items), self.pandas)

    def information(self, theta: Any = None, items: str | Sequence[str] | None = None) -> Any:
        """Each item's information at these values of θ, or across the populations' range."""
        from ogive.diagnostics.precision import item_information

        return like_input(item_information(self.calibration, theta, items), self.pandas)

    def probabilities(self, theta: Any = None, items: str | Sequence[str] | None = None) -> Any:
        """Each category's probability at these values of θ, or across the populations' range."""
        from ogive.scoring.probabilities import category_probabilities

        return like_input(category_probabilities(self.calibration, theta, items), self.pandas)

    def save(self, folder: str | PathLike[str], report: bool | None = None) -> None:
        """Write the tables, fit.json and, unless `report` is off, diagnostics and report.html.

        Earlier results there are replaced; other files are not. The estimates are saved first,
        then the diagnostics and then the report, so a fault in one loses nothing before it.
        """
        from ogive.diagnostics.findings import all_findings
        from ogive.results.saved_fit import FINDINGS, check_folder, save_fit, write_table

        def listed(fit: Fit) -> dict[str, Any]:
            return {FINDINGS: partial(write_table, findings_table(all_findings(fit)))}

        refuse_dead_threads()
        report = bool(self.facts.options.get("report", True) if report is None else report)
        files = check_folder(folder, self.facts.options, report)
        written = save_fit(self, files, None, listed(self._at_rest(False)))
        if not report:
            return
        try:
            from ogive.report.page import report_files

            whole = self._at_rest(True)
            extra, written = listed(whole), {n: own for n, own in written.items() if n != FINDINGS}
            written = save_fit(whole, files, written, extra)
            save_fit(whole, files, written, extra | report_files(whole))
        except BaseException as error:
            error.add_note(f"The estimates and scores are saved in {folder}, without a report.")
            raise

    def __repr__(self) -> str:
        return summary_text(self._checked, self._findings)

    def _repr_html_(self) -> str:
        return summary_html(self._checked, self._findings)
