"""What the design of the ratings can tell apart, and what it cannot."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ogive.arrays import Flags, Ints
from ogive.data.tables.ratings import Ratings
from ogive.errors import InputError, listing
from ogive.findings import Finding
from ogive.model.design import Design

_FEWEST = 20  # cases that could show an effect
_MINOR = 0.05  # a share of the ratings


def ratings_of(design: Design) -> Ratings:
    assert design.responses.ratings is not None
    return design.responses.ratings


def _linked_sets(ratings: Ratings, rater: Ints, shared: Ints) -> Ints:
    """(raters,) equal for those whom a chain of `shared` things joins."""
    count = len(ratings.labels)
    size = count + int(shared.max()) + 1
    graph = coo_array((np.ones(len(rater), bool), (rater, count + shared)), (size, size))
    found = connected_components(graph, directed=False)[1][:count]
    return np.asarray(np.unique(found, return_inverse=True)[1])


def _named(ratings: Ratings, sets: Ints) -> str:
    order = np.argsort(-np.bincount(sets, ratings.counts), kind="stable")
    shown = (listing(map(str, ratings.labels.filter(sets == at)), 3) for at in order[:4])
    return "; ".join(shown) + f"; and {len(order) - 4:,} more sets" * (len(order) > 4)


def link_findings(design: Design, may_draw: bool) -> Iterator[Finding]:
    """At most one. It is serious if only the raters' distribution sets the severities."""
    responses, ratings = design.responses, ratings_of(design)
    if len(ratings.labels) < 2:
        raise InputError("The column of --rater names only one rater. Leave --rater out.")
    form = responses.group[responses.record_person] * len(responses.waves) + responses.record_wave
    form = form[ratings.record]
    is_layered = len(responses.waves) * len(responses.groups) > 1
    is_partial = len(responses.item) < len(ratings.rater) * len(set(design.item_source.tolist()))
    kinds: dict[str, tuple[Ints, Ints]] = (
        {"wave or group": (ratings.rater, form)} if is_layered else {}
    )
    if is_partial:
        kinds["criterion"] = ratings.rater[ratings.of_answer], design.item_source[responses.item]
    for kind, pairs in kinds.items():
        if (sets := _linked_sets(ratings, *pairs)).any():
            other = "hard" if kind == "criterion" else "weak"
            text = (
                f"These sets of raters have no {kind} in common: {_named(ratings, sets)}. So a "
                f"harsh set cannot be told from a {other} {kind}"
            )
            if not may_draw:
                raise InputError(f"{text}. Let some raters rate in both, or leave --prior out.")
            yield Finding.serious(
                "unlinked_raters",
                f"{text}. The fit takes the sets as equally harsh, but for chance, and its errors "
                "allow for that chance. Let some raters rate in both.",
            )
            return
    if (sets := _linked_sets(ratings, ratings.rater, ratings.record)).any():
        apart = 1 - np.bincount(sets, ratings.counts).max() / len(ratings.rater)
        yield (Finding.warning if apart > _MINOR else Finding.note)(
            "unlinked_raters",
            f"The raters are not linked: they form {sets.max() + 1:,} sets that rated nobody in "
            f"common ({_named(ratings, sets)}). Scores from different sets are fair only if "
            "persons were assigned to the sets at random. Let raters from each set rate some of "
            "the same persons.",
        )


def panel_findings(design: Design) -> Iterator[Finding]:
    if any(item.is_placed for item in design.responses.items):
        yield Finding.warning(
            "new_panel",
            "Fixed criteria are those for the average rater of an earlier fit, and this fit takes "
            "its own raters to be as harsh on average. To keep the earlier raters' severities, run "
            "`ogive score` on that fit, or fit both sets of ratings together with --group.",
        )


def one_sided(design: Design) -> Flags:
    """(raters,) who gave nothing but the lowest answers, or nothing but the highest."""
    responses, ratings = design.responses, ratings_of(design)
    rater, used = ratings.rater[ratings.of_answer], design.used[responses.item]
    above, below = (
        np.bincount(rater, used & marks, len(ratings.labels)) > 0
        for marks in (
            responses.category > 0,
            responses.category + 1 < design.categories[responses.item],
        )
    )
    return np.asarray(~(above & below))


def rerated_persons(design: Design) -> float:
    """Kish's effective number of persons, where each counts by their pairs of ratings."""
    counts = np.bincount(design.responses.record_person[ratings_of(design).record])
    pairs = counts * (counts - 1.0)
    return float(pairs.sum() ** 2 / max(pairs @ pairs, 1.0))


def possible_effects(design: Design) -> Flags:
    """(3,) those of EFFECTS that these ratings could tell from θ and from each other."""
    responses, ratings = design.responses, ratings_of(design)
    used = design.used[responses.item]
    rating, item = ratings.of_answer[used], design.item_source[responses.item[used]]
    scale = np.array([own.dimensions[0] for own in responses.items])[item]
    record, items = ratings.record[rating], len(design.used)
    person = responses.record_person[record].astype(np.int64)

    def kinds(owner: Ints, what: Ints) -> int:
        """How many pairs of an owner and a thing occur."""
        keys = np.sort(owner * items + what, kind="stable")
        return int(np.count_nonzero(np.diff(keys))) + 1

    cells, criteria = kinds(record, scale), kinds(record, item)
    has_criteria, by_rating = criteria - cells >= _FEWEST, kinds(rating, scale)
    has_waves = len(responses.waves) > 1 and criteria - kinds(person, item) >= _FEWEST
    halo = min(len(item) - by_rating, by_rating - cells) >= _FEWEST
    return np.array(
        [halo, has_criteria and len(item) - criteria >= _FEWEST, has_criteria and has_waves]
    )
