"""The search for partial invariance: release what the score tests flag, fit again, and repeat."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from ogive.analyses.invariance_models import Entry, Models, analysis_of
from ogive.diagnostics.dependent_scores import any_slot_scores
from ogive.diagnostics.discoveries import LEVEL
from ogive.diagnostics.invariance import CLEAR, Invariance
from ogive.diagnostics.remarks import NotApplicable
from ogive.diagnostics.subsample import subsample
from ogive.errors import InputError, listing
from ogive.front import Fit
from ogive.scoring.score import own_sample

MOST_STEPS = 8


@dataclass
class Search:
    steps: list[tuple[Fit, list[Entry]]] = field(default_factory=list)  # a fit, and what it flags
    fits: list[Fit] = field(default_factory=list)  # after each step
    ending: str = ""  # why it stopped short

    @property
    def entries(self) -> list[Entry]:
        return [entry for _, own in self.steps for entry in own]


def search(models: Models) -> Search:
    found, fit = Search(), models.scalar
    try:
        tests = first = _score_tests(models, fit)
    except NotApplicable as reason:
        return Search(ending=f"There was no search for the items that differ. {reason}")
    while fit.converged:
        pairs = [(fit, models.configural)]
        if fit is models.scalar:  # the table's tests count too
            pairs += [(fit, models.metric), (models.metric, models.configural)]
        ratios = (models.test(*pair)[0] for pair in pairs)
        is_rejected = any(test and test.p_value < LEVEL for test in ratios)
        flagged = list(_flagged(models, fit, tests, CLEAR))
        is_clear = bool(flagged)
        if is_rejected and not is_clear:
            flagged = list(_flagged(models, fit, tests, LEVEL))
        chosen: list[Entry] = []
        for entry in flagged:
            trial = [*found.entries, *chosen, entry]
            if (is_clear or not chosen) and _leaves_majority(models, first, trial):
                chosen += [entry] * (entry not in trial[:-1])
        if not chosen or len(found.steps) == MOST_STEPS:
            found.ending = _ending(flagged, chosen, is_rejected)
            break
        try:
            again = models.partial([*found.entries, *chosen])
            if not again.converged:
                raise InputError("It did not converge.")
            tests = _score_tests(models, again)
        except (InputError, NotApplicable) as reason:
            found.ending = f"The search stopped at the fit that releases {_names(chosen)}. {reason}"
            break
        found.steps.append((fit, chosen))
        found.fits.append(fit := again)
    return found


def _score_tests(models: Models, fit: Fit) -> dict[str, Invariance]:
    """By what they would release. That of forms finds what neither waves nor groups show alone."""
    analysis = analysis_of(fit)
    expectation = subsample(own_sample(fit, models.workers), analysis.options).expectation
    scores, tests = any_slot_scores(expectation), {}
    for by in dict.fromkeys([*models.roles, "+".join(models.roles)]):
        with suppress(NotApplicable):  # no item has enough varied answers there
            role = "form" if "+" in by else by
            tests[by] = Invariance(expectation.point, scores, analysis.identification, role)
    return tests


def _flagged(
    models: Models, fit: Fit, tests: dict[str, Invariance], level: float
) -> Iterator[Entry]:
    """The clearest first. A slope is never released without the thresholds."""
    items, has_any = fit.calibration.items, False
    for by, test in tests.items():
        if "+" in by and has_any:
            return
        sloped = test.flagged_slopes()
        for at in test.flagged(level):
            has_slope = at in sloped and items[at].source in models.with_own_slopes
            has_any = True
            yield Entry(items[at].source, by, "a+b" if has_slope else "b", items[at].name)


def _leaves_majority(models: Models, tests: dict[str, Invariance], entries: list[Entry]) -> bool:
    """Whether most of the scalar model's link between the waves, and between the groups, stays."""
    for role in tests.keys() & set(models.roles):
        names = {entry.item for entry in entries if role in entry.by}
        items = enumerate(models.scalar.calibration.items)
        if not tests[role].leaves_majority({at for at, item in items if item.source in names}):
            return False
    return True


def _names(entries: list[Entry]) -> str:
    return listing(dict.fromkeys(entry.item for entry in entries))


def _ending(flagged: list[Entry], allowed: list[Entry], is_rejected: bool) -> str:
    if allowed:
        return f"The search stopped after {MOST_STEPS} steps, with {_names(allowed)} still flagged."
    if flagged:
        return (
            f"Also flagged: {_names(flagged)}. Releasing more would leave no clear majority of "
            "equal items, so the means depend on which items one trusts. Decide from their "
            "content, and name them in --free."
        )
    return (
        "No item that is still held equal differs clearly and notably in its difficulty or slope. "
        "What the ratio tests find is small in each item, or lies in the gaps between thresholds."
    ) * is_rejected
