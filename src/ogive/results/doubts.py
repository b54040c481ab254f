"""For each kind of finding: which results it puts in doubt, and what to say of it in a verdict."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from ogive.errors import listing
from ogive.findings import Finding
from ogive.results.fitted_model import FittedModel
from ogive.results.main_results import CHANGE, FEATURES, GROUPS, MEANS, SCALE, SCORES
from ogive.results.overall_fit import main_cause, overall_fit

_ALL = frozenset({CHANGE, FEATURES, GROUPS, MEANS, SCALE, SCORES})
_REREAD = "Read some of the ratings by {}, and fit again without those rows if they are faulty."


@dataclass(frozen=True)
class Doubt:
    """Without a `reason` or a `step`, the finding's own sentences serve. {} is its subject."""

    reason: str = ""
    bears_on: frozenset[str] = _ALL  # as a warning; a serious finding bears on everything
    step: str = ""
    option: str = r"--[a-z]|`ogive "  # marks the finding's sentence that gives the cure
    assumption: str = ""  # the rows of robustness.csv that measure its effect
    causes: tuple[str, ...] = ()  # kinds that, if they were found too, are to be settled first


def _on(*topics: str) -> frozenset[str]:
    return frozenset(topics)


# In the order in which to settle them: the data, then the scale, then the link, then the rest.
# A kind that is not here comes last, and bears on every result.
DOUBTS = {
    "not_converged": Doubt("The estimates were still moving when the fit stopped."),
    "raw_options": Doubt("The answers look like unscored options of a multiple-choice test."),
    "unchosen_key": Doubt(),
    "doubtful_key": Doubt(
        "The key of {} may be wrong, since another option behaves like the right one.",
        _on(SCALE, SCORES, FEATURES),
        "Check the key of {} against the options' curves, and fit again with a corrected --key.",
    ),
    "stray_code": Doubt(),
    **dict.fromkeys(("unkeyed", "short_rows", "repeated_rows", "similar_ids"), Doubt()),
    "not_an_item": Doubt("The fit includes {}, which may be no item."),
    "reversed_rater": Doubt(
        "The ratings by {} run against the others'.",
        step="Check whether {} used the scale backwards, and correct those rows or leave them out.",
    ),
    "constant_rater": Doubt("The ratings by {} hardly vary.", step=_REREAD),
    "no_common_trait": Doubt("The items hardly correlate with each other."),
    "undetermined": Doubt(),
    "prior_sets_scale": Doubt("The prior sets the scale, and not the data.", option="--prior weak"),
    "far_cuts": Doubt(),
    "unlinked_raters": Doubt(
        "The raters are not linked, so a harsh set of them can pass for weak work.",
        option="Let ",
    ),
    "new_panel": Doubt(
        "Fixed criteria do not fix the raters, so a harsher panel passes for weaker work.",
        _on(MEANS, SCALE, SCORES),
    ),
    "dropout": Doubt(
        "Who left depends on earlier scores, which can bias this method.", option="--method ml"
    ),
    "disputed_link": Doubt("Too many anchors drift for the data to tell which are sound."),
    "curved_path": Doubt("The mean path is curved, and the model takes it as straight."),
    "reversed_item": Doubt("Answers to {} run against the other items.", _on(SCALE, FEATURES)),
    "several_traits": Doubt(
        "The items measure more traits than the model has, so θ is a blend of them.",
        step="Run `ogive explore` to find the traits, and fit again with its item table.",
    ),
    "doubtful_direction": Doubt(),
    "discordant_rater": Doubt("The ratings by {} disagree with the others'.", step=_REREAD),
    "main_dependence": Doubt("The model does not fit, mainly as some items share more than θ."),
    "drift": Doubt(
        "The link between waves is in doubt, because of drift in {}.",
        _on(CHANGE),
        option="Fit again|--[a-z]",
        assumption="anchors_released",
    ),
    "dif": Doubt(
        "Groups answer {} differently at equal θ (DIF), which can pass for a real difference.",
        _on(GROUPS),
        option="Fit again",
        assumption="dif_released",
    ),
    "rater_drift": Doubt(
        "Some raters' severity changes between waves, which can pass for real change.",
        _on(CHANGE, SCORES),
        "Give each rater whom the warning names a label for each wave, and fit again.",
    ),
    "rater_dif": Doubt(
        "Some raters are harsher with one group than with another.",
        _on(GROUPS, SCORES),
        "Give each rater whom the warning names a label for each group, and fit again.",
    ),
    "thin_link": Doubt(
        "The scale is linked by {} alone, where any drift would pass for a real difference.",
        _on(CHANGE, GROUPS),
        "Check that {} meant the same each time it was asked, since these data cannot.",
    ),
    "fragile": Doubt(
        bears_on=_on(CHANGE),
        step="Judge how plausible that assumption is, and report both results.",
    ),
    "population_shape": Doubt(
        "θ does not look normally distributed, though the model assumes so.",
        option="--latent|--model",
        assumption="latent",
    ),
    "method_bias": Doubt("This method is biased on these data.", option="--method ml"),
    "local_dependence": Doubt(
        "Some items share more than θ, so scores are less precise than they seem.", _on(SCORES)
    ),
    "model_misfit": Doubt("The model does not fit the answers well.", causes=("local_dependence",)),
    "noisy_rater": Doubt("The ratings by {} are erratic.", _on(SCALE, SCORES), _REREAD),
    "weak_item": Doubt("Answers to {} hardly relate to the other items.", _on(SCALE, FEATURES)),
    "item_misfit": Doubt(
        "The model does not describe {} well.",
        _on(SCALE),
        "Check the wording and scoring of {}, and leave out what is faulty with --ignore.",
    ),
    "ignored_repeats": Doubt(
        "People repeat their earlier answers, so individual change is understated.", _on(SCORES)
    ),
    "person_misfit": Doubt(
        "Many persons gave unusual patterns of answers.",
        _on(SCORES),
        "Look in person_fit.csv for careless or guessed answers, and fit again without them.",
    ),
    "few_clusters": Doubt(
        "With so few clusters, the intervals are themselves uncertain.",
        _on(CHANGE, GROUPS, MEANS),
        "Sample more clusters: more persons in the same ones would add little.",
    ),
    "boundary": Doubt(
        "An SD or a correlation is at the limit of its range.",
        _on(SCALE, SCORES),
        "Fit a simpler model, with fewer scales or a --structure, and compare.",
    ),
    "held_item": Doubt(
        "Only a prior keeps the parameters of {} finite.",
        _on(SCALE, FEATURES),
        "Collect more answers, or fit a simpler --model.",
    ),
    "held_rater": Doubt(
        "Only a prior keeps some raters' severities finite.",
        _on(SCALE, SCORES),
        "Collect more ratings from those raters, or fit again without --prior.",
    ),
    "unused_columns": Doubt(  # beside the features in the formula, others are to be expected
        "The item table's columns {} were not used.",
        _ALL - {FEATURES},
        "Check the spelling of {} against the columns that an item table can have.",
    ),
    "unexplained_items": Doubt(
        "The features' effects may be too small, as they leave out {}, whose answers all agree.",
        _on(FEATURES),
        "Collect more answers to {}, from persons who can answer either way.",
    ),
    "unpredicted_items": Doubt(bears_on=_on()),
    # These say what was done. The results already allow for it.
    "released_anchors": Doubt(bears_on=_on()),
    "dropped_anchors": Doubt(bears_on=_on()),
    "set_aside": Doubt(bears_on=_on()),
    "unchecked": Doubt(bears_on=_on()),
}


def as_judged(fit: FittedModel, finding: Finding) -> Finding:
    """A pair of items that is most of a large misfit counts as that misfit, and comes early: it
    also upsets the tests of the population's shape and of the link."""
    is_main = finding.kind == "local_dependence" and (row := overall_fit(fit)) and main_cause(row)
    return replace(finding, kind="main_dependence") if is_main else finding


def doubt_of(finding: Finding) -> Doubt:
    return DOUBTS.get(finding.kind, Doubt())


def urgency(finding: Finding) -> tuple[bool, int]:
    """The lower, the sooner to be settled."""
    place = list(DOUBTS).index(finding.kind) if finding.kind in DOUBTS else len(DOUBTS)
    return finding.severity != "serious", place


def _sentences(fit: FittedModel, finding: Finding) -> list[str]:
    """A stop inside a label, as in 'Q1. Sleep' or 'St. Louis', ends no sentence."""
    known = fit.calibration
    labels = [item.source for item in known.items] + [*finding.subject, *known.group_labels]
    labels += [*known.dimensions, fit.facts.options.get("group")]
    inside = {own for label in labels for own in re.findall(r"(?=(.\. .))", str(label))}
    stops = re.finditer(r"(?<=.\.) (?=[A-Z`θ-])", text := finding.text)
    ends = [stop.end() for stop in stops if text[stop.end() - 3 : stop.end() + 1] not in inside]
    return [text[start:end].strip() for start, end in pairwise([0, *ends, len(text)])]


def _filled(fit: FittedModel, words: str, finding: Finding) -> str:
    """A released item is named once, and not for each wave and group."""
    source = {item.name: item.source for item in fit.calibration.items}
    names = dict.fromkeys(source.get(name, name) for name in finding.subject)
    return words.replace("{}", listing(names, 3) or "some items")


def reason(fit: FittedModel, finding: Finding) -> str:
    return _filled(fit, doubt_of(finding).reason, finding) or _sentences(fit, finding)[0]


def step(fit: FittedModel, finding: Finding) -> str:
    doubt, sentences = doubt_of(finding), _sentences(fit, finding)
    cures = (sentence for sentence in sentences if re.search(doubt.option, sentence))
    last = sentences[-1] if len(sentences) > 1 else "Settle that finding, and fit again."
    return _filled(fit, doubt.step, finding) or next(cures, last)
