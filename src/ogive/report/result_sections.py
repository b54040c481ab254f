"""The sections on what was found about the persons and the traits."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from ogive import plots
from ogive.diagnostics.item_fit import HIGH_INFIT
from ogive.diagnostics.raters import HIGH_DISCORD, LOW_INFIT
from ogive.plots.raters import MOST_NAMED
from ogive.report.figures import Picture, picture
from ogive.report.gallery import Gallery
from ogive.report.tables import PageTable, fit_table, shown
from ogive.results.estimates_shown import is_benchmark
from ogive.results.fitted_model import FittedModel
from ogive.results.ranks import FEW_PERSONS
from ogive.results.reporting_scale import as_reported, change_words
from ogive.results.wording import rotation_of, table_of

Block = str | Picture | PageTable | Gallery | None

RATED_FLAGS = (
    f"Noisy is an infit above {HIGH_INFIT}, and muted one below {LOW_INFIT}. A flag is withheld "
    "where chance could account for it."
)
_TRAJECTORIES = (
    "Scores of up to 40 persons, drawn at random. Scores are shrunk, so true paths vary more."
)


def _intervals(fit: FittedModel, where: str = "") -> str:
    return f", with 95% intervals{where}" * (fit.facts.standard_errors is not None)


def growth(fit: FittedModel) -> Iterator[Block]:
    known, over_time = fit.calibration, len(fit.calibration.waves) > 1
    if known.real_time:
        caption = f"The means{_intervals(fit, ' at each time')}."
        caption += " Other covariates are averaged over the group."
        yield picture(plots.growth, fit, caption)
        yield fit_table(fit, "paths", "The mean paths.")
    elif over_time or len(known.groups) > 1:
        caption = (
            f"The means{_intervals(fit)}. One that is fixed sets the scale, and has no interval."
        )
        yield picture(plots.growth, fit, caption, "growth" if over_time else "means")
    whose = "the reference group's SD" if len(known.groups) > 1 else "the SD"
    if fit.facts.options.get("reference_group") == "all" and "all" not in known.group_labels:
        whose = "the SD of all groups together"
    unit = f"“In SDs” divides by {whose}{' in the first wave' * over_time}."
    visits = ["from_wave", "to_wave"] * bool(known.real_time)  # their times say more
    if over_time:
        yield picture(
            plots.contrasts, fit, f"Differences between groups in change{_intervals(fit)}."
        )
    yield fit_table(fit, "growth", f"Mean change. {unit}", "effect_size_se", *visits)
    kinds = ", in level and in change (the difference in differences)" * over_time
    caption = f"Differences between groups{kinds}. {unit} Each p is for its row alone."
    unshown = ["effect_size_se", *visits, *["contrast"] * (not over_time)]
    yield fit_table(fit, "contrasts", caption, *unshown)
    caption = f"The share whose {change_words(fit)}"
    yield picture(
        plots.responders, fit, f"{caption}, from the first wave to the last{_intervals(fit)}."
    )
    yield fit_table(fit, "responders", f"{caption}, free of measurement error.")
    if not known.real_time:
        yield fit_table(
            fit, "population", "The distribution of θ. n counts the persons who answered."
        )
    yield picture(plots.trajectories, fit, _TRAJECTORIES)


def regression(fit: FittedModel) -> Iterator[Block]:
    yield picture(
        plots.coefficients, fit, f"Each term's coefficient, in its own unit{_intervals(fit)}."
    )
    shared = ", one for all visits" * bool(fit.calibration.real_time)
    caption = f"The latent regression{shared}."
    caption += " A coefficient is the difference for one unit of its term, other terms being equal."
    yield fit_table(fit, "regression", caption)
    yield fit_table(
        fit, "term_tests", "Joint Wald tests that all the coefficients of a term are 0."
    )


def schools(fit: FittedModel) -> Iterator[Block]:
    caption = "The variance at each level, given any covariates, as an SD and as a share."
    caption += " Change is since the first wave." * (len(fit.calibration.waves) > 1)
    yield fit_table(fit, "variance", caption)
    caption = (
        f"The effect of each {fit.calibration.nested}, with 95% intervals in grey. The effects are "
        "shrunk towards 0. They are named in unit_scores.csv, and not here."
    )
    yield picture(plots.school_effects, fit, caption)


def levels(fit: FittedModel) -> Iterator[Block]:
    caption = "The share at each level, free of measurement error"
    yield picture(plots.proficiency, fit, f"{caption}.")
    yield fit_table(fit, "proficiency", f"{caption}{_intervals(fit)}.")
    yield fit_table(fit, "percentiles", "Percentiles, free of measurement error.")
    if (table := table_of(fit, "classification")) is not None:
        caption = (
            "Accuracy is the share whose score is at their true level, and consistency the share "
            "who would get the same level again: over all levels, and then for passing each cut."
        )
        caption += " Raw is the lowest sum of answers that reaches the cut." * bool(
            table["raw"].count()
        )
        yield fit_table(fit, "classification", caption)


def robustness(fit: FittedModel) -> Iterator[Block]:
    if (table := table_of(fit, "robustness")) is None:
        return
    caption = (
        "Change in θ from the first wave to the last under other assumptions, with 95% intervals, "
        "for up to four estimates. Orange marks another conclusion than the fit's."
    )
    leavers = bool(table["value"].count())
    caption += leavers * (
        " The curves suppose that one group's leavers were δ SDs below what their earlier answers "
        "predict, and a dot marks the δ at which the conclusion tips."
    )
    yield picture(plots.robustness, fit, caption)
    yield fit.diagnostics.remark("robustness")
    caption = "Each estimate under each assumption." + " For leavers, the value is δ." * leavers
    yield fit_table(fit, "robustness", caption, "refitted")
    caption = "Mean scores in a wave: those who were last seen in it, against those who came back."
    yield fit_table(fit, "attrition", caption, "p")


def ranking(fit: FittedModel) -> Iterator[Block]:
    if fit.facts.persons > FEW_PERSONS:
        return
    names = is_benchmark(fit)  # a report gets passed on
    caption = (
        "Scores with 95% intervals. On the right is each rank, with the ranks that the data leave "
        "open. Two persons can differ clearly though their intervals overlap."
    )
    caption += "" if names else " The persons are named in ranks.csv, and not here."
    yield picture(partial(plots.ranking, names=names), fit, caption)
    scores, ranks = table_of(fit, "scores"), table_of(fit, "ranks")
    if names and scores is not None and ranks is not None:
        table = as_reported(scores).select("person", "dimension", "wave", "^(theta|scaled)(_se)?$")
        ends = ranks.select("rank", best_rank="low", worst_rank="high")
        table = table.hstack(ends).drop_nulls("rank").sort("dimension", "wave", "rank", "person")
        caption = (
            "The ranking. The best and worst ranks count those clearly above and clearly below."
        )
        yield shown(caption, table, name="ranks")
    if names and (parts := table_of(fit, "cluster_scores")) is not None:
        caption = "How far each person is above their own θ on each cluster of items."
        yield shown(
            caption,
            parts.drop("weight", "effect_sd").filter(pl.col("answered") > 0),
            name="cluster_scores",
        )


def loadings(fit: FittedModel) -> Iterator[Block]:
    rotated = f", rotated by {rotation}" if (rotation := rotation_of(fit)) else ""
    if len(fit.calibration.dimensions) > 1:
        yield picture(plots.loadings, fit, f"Standardised loadings{rotated}.")
        yield fit_table(fit, "loadings", "Each slope, plain and standardised.")


def correlations(fit: FittedModel) -> Iterator[Block]:
    caption = "Correlations of θ, free of measurement error"
    some = ", in the first four groups" * (len(fit.calibration.groups) > 4)
    yield picture(plots.correlations, fit, f"{caption}{some}.")
    yield fit_table(fit, "correlations", f"{caption}.")
    if table_of(fit, "correlations") is not None or fit.calibration.real_time:
        # Otherwise it holds only the schools' one SD.
        yield fit_table(fit, "structure", "Parameters of the covariance structure.")


def posterior(fit: FittedModel) -> Iterator[Block]:
    yield fit_table(fit, "posterior", "Each parameter's posterior, and how well the chains mixed.")


def raters(fit: FittedModel) -> Iterator[Block]:
    if not (known := fit.calibration.raters):
        return
    intervals = _intervals(fit) * (len(known.labels) <= MOST_NAMED)
    caption = f"The raters' severities{intervals}. They average 0, and the scores allow for them."
    yield picture(plots.raters, fit, caption)
    caption = (
        "Each rater, flagged ones first. Agreement is the correlation with other raters' answers "
        "on the same work, and reversed is a negative one. Constant is under a tenth of their "
        f"variance. Discordant is a discord above {HIGH_DISCORD}."
    )
    yield fit_table(fit, "raters", f"{caption} {RATED_FLAGS}", by="flag")
    caption = (
        "The SD, in θ, of the severities and of each effect that was fitted: a halo, a person's "
        "strength on one criterion, or one that repeats over waves. z tests an effect."
    )
    yield fit_table(fit, "rater_effects", caption)
    yield fit_table(fit, "rater_drift", "Severity by wave. q tests for change.", "p", by="q")
    yield fit_table(fit, "rater_dif", "Severity by group. q tests for a difference.", "p", by="q")


def item_features(fit: FittedModel) -> Iterator[Block]:
    caption = "Difficulties against those that the features predict. On the line, they agree."
    yield picture(plots.item_features, fit, caption)
    captions = {
        "item_regression": "What each feature adds to an item's difficulty. The intervals and p "
        "allow for how few the items are, and so are wider than the SE suggests.",
        "item_term_tests": "Tests that all the coefficients of a feature are 0.",
        "item_variance": "The SD of the difficulties, that of the residuals with its 95% interval, "
        "and the share of the variance that the features explain.",
        "item_predictions": "Each item's difficulty, and that predicted for a new item with its "
        "features, with a 95% interval. z is the residual over its SD.",
    }
    yield from (fit_table(fit, name, caption) for name, caption in captions.items())
