"""What `Fit.next_item` does."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from ogive.arrays import Flags, Floats, Ints
from ogive.data.coding.omissions import omission_codes
from ogive.data.coding.schemes import DROPPED, known_coding, work_out
from ogive.data.labels import answer_label
from ogive.data.options import ReadOptions
from ogive.data.tables.roles import matching
from ogive.errors import InputError, listing
from ogive.forms.posterior import along, posterior
from ogive.forms.sittings import scales_of, sittings
from ogive.model.answer_scales import with_answer_scales
from ogive.results.fitted_model import FittedModel
from ogive.scoring.answers import Answers, runs_of
from ogive.scoring.bank import Bank
from ogive.scoring.cluster_sums import cluster_sums
from ogive.scoring.clustered_errors import item_clusters, own_effects
from ogive.scoring.prior import prior_of

_STANDARD = np.linspace(-2.4, 2.4, 9)
_MASS = softmax(-(_STANDARD**2) / 2)
_SHORTLIST = 200  # of the items that are best at the score itself


@dataclass(frozen=True)
class NextItem:
    """With several scales, each score and error is a dict by their names."""

    item: str | None  # None once no item is left
    theta: Any
    theta_se: Any
    answered: int  # the answers that count
    scaled: Any = None  # on the reporting scale, if there is one
    scaled_se: Any = None


class AdaptiveTest:
    """What is worked out once for a group and wave. It keeps nothing of any person."""

    def __init__(self, fit: FittedModel, group: object, wave: object) -> None:
        known = self._known = fit.calibration
        known.refuse_raters("a next item")
        if known.uncoded:  # one answer cannot show whether they begin at 0 or at 1
            raise InputError(
                f"The table does not list the categories of {known.items[known.uncoded[0]].name}. "
                "List them, lowest first, as in ogive.load(table, categories='1,2,3,4,5')."
            )
        meant = sittings(known, group, wave)
        if len(groups := {each.group: each.place[1] for each in meant}) > 1:
            raise InputError(f"The fit has the groups {listing(groups.values())}. Pass as_group.")
        if len(meant) > 1 and not known.real_time:
            raise InputError(f"The fit has the waves {listing(known.waves)}. Pass as_wave.")
        sitting, random = meant[0], known.random_items
        self._items = with_answer_scales(known.items)
        self._bank = bank = Bank(known.items, random.uncertainty(True) if random else None)
        self._usable = sitting.usable(known)
        self._position = {item.source: at for at, item in enumerate(known.items)}
        self._position |= {
            known.items[at].source: at for at in np.flatnonzero(self._usable).tolist()
        }
        self._omitted = omission_codes(ReadOptions(omitted=fit.facts.options.get("omitted")))
        self._categories: dict[tuple[int, str], int] = {}

        axes, prior = sitting.axes(known), prior_of(known, sitting.group)
        self._scales, own = np.array(list(axes)), list(axes.values())
        self._mean, self._covariance = prior.mean[own], prior.covariance[np.ix_(own, own)]
        self._reported = np.isin(self._scales, scales_of(known, None))
        self._shape = None
        if prior.latent:  # as a ratio to the normal, on the first scale
            theta, mass = prior.marginal(own[0], nodes=801, reach=12.0)
            standard = np.linspace(-12, 12, len(theta))
            self._shape = theta, np.log(mass + 1e-300) + standard**2 / 2
        # An item's curves apply at its direction times θ.
        on_scale = bank.scales[..., None] == self._scales
        relative = np.nan_to_num(np.vstack([np.ones(len(bank.slope)), bank.loadings / bank.slope]))
        self._cells = on_scale.argmax(axis=2)
        directions = np.vstack([np.eye(len(own))[0], (relative[..., None] * on_scale).sum(axis=0)])
        self._sites, site = np.unique(directions, axis=0, return_inverse=True)
        self._first_site, self._site = site[0], site[1:]
        self._cluster = item_clusters(known.items)[1]
        self._cluster_variance = np.zeros(len(known.items))
        if known.cluster_effects:
            variance = np.array([each.variance for each in known.cluster_effects])
            self._cluster_variance = variance[bank.scales[0]] * (self._cluster > 0)

    def next_item(self, answers: Any, among: object, dimension: object) -> NextItem:
        asked, items, categories = self._read(answers)
        mean, covariance = self._posterior(items, categories)
        variance, seen = covariance.diagonal(), np.zeros(self._cluster.max() + 1)
        if self._known.cluster_effects and len(items):
            added, seen = self._by_cluster(items, categories, mean)
            variance = variance + added

        left, wanted = self._usable.copy(), self._reported
        left[asked] = False
        if among is not None:
            left &= self._among(among)
        if dimension is not None:
            wanted = self._scales == scales_of(self._known, dimension)[0]
            left &= np.asarray(self._sites[:, wanted].any(axis=1))[self._site]
        best = self._best(np.flatnonzero(left), mean, covariance, wanted, seen)

        def by_scale(values: Floats) -> Any:
            names = (self._known.dimensions[scale] for scale in self._scales)
            found = dict(zip(names, values.tolist(), strict=True))
            return found if len(found) > 1 else values.item()

        name = None if best is None else self._items[best].source
        error, scaled = np.sqrt(variance.clip(0)), []
        if self._known.reporting:
            origin, unit = np.array(self._known.reporting)[self._scales].T
            scaled = [by_scale(origin + unit * mean), by_scale(unit * error)]
        return NextItem(name, by_scale(mean), by_scale(error), len(items), *scaled)

    def _read(self, answers: Any) -> tuple[list[int], Ints, Ints]:
        """The items that were asked, and those with an answer that counts, with its category."""
        if answers is not None and not hasattr(answers, "items"):
            raise InputError("Give one person's answers as a dict, such as {'q1': 1, 'q2': 0}.")
        asked, found = [], []
        for name, value in () if answers is None else answers.items():
            if (at := self._position.get(str(name))) is None:
                raise InputError(f"No item is called {name}. They are {listing(self._position)}.")
            if not (value is None or np.ndim(value) == 0):
                raise InputError(f"{name} has several answers. Give one person's, one to an item.")
            asked.append(at)
            if (
                category := self._category(
                    at, answer_label(str(value) if value is not None else "")
                )
            ) != DROPPED:
                found.append((at, category))
        items, categories = np.array(found, int).reshape(-1, 2).T
        return asked, items, categories

    def _category(self, at: int, label: str) -> int:
        item = self._items[at]
        if (known := self._categories.get((at, label))) is not None:
            return known
        if not item.fixed:
            return DROPPED  # the fit set it aside
        scale = item.answer_scale or ()
        scheme = work_out([label], known_coding(item), self._omitted)
        if scheme.undeclared:
            raise InputError(
                f"{item.source} has the answer {label}, and its answers are "
                f"{listing(scale or item.categories, 12)}. Correct it, or give None for no answer."
            )
        if not self._usable[at] and scheme.scores[0] != DROPPED:
            raise InputError(
                f"{item.source} has no parameters for this group and wave. Say which applies with "
                "as_group or as_wave, or leave the answer out."
            )
        if not item.key or label in item.key:  # a wrong option may be any text, so none is kept
            self._categories[at, label] = scheme.scores[0]
        return scheme.scores[0]

    def _among(self, patterns: object) -> Flags:
        matched, idle = matching(list(self._position), patterns)
        if idle:
            raise InputError(
                f"among: no item matches {listing(idle)}. They are {listing(self._position)}."
            )
        kept = np.zeros(len(self._items), bool)
        kept[[self._position[name] for name in matched]] = True
        return kept

    def _posterior(self, items: Ints, categories: Ints) -> tuple[Floats, Floats]:
        if not len(items):
            return self._mean, self._covariance
        sites, site = np.unique(np.r_[self._site[items], self._first_site], return_inverse=True)

        def tabulate(grid: Floats) -> Floats:
            curves = self._bank.log_probabilities(items, grid[site[:-1]])
            members = site[:-1] == np.arange(len(sites))[:, None]
            loglik = members @ curves[np.arange(len(items)), categories]
            if self._shape:
                loglik[site[-1]] += np.interp(grid[site[-1]], *self._shape)
            return np.asarray(loglik)

        return posterior(self._mean, self._covariance, self._sites[sites], tabulate)

    def _by_cluster(self, items: Ints, categories: Ints, mean: Floats) -> tuple[Floats, Floats]:
        """What clusters add to each score's variance, and the information from each so far."""
        effects, axes = self._known.cluster_effects, np.arange(len(mean))
        runs = runs_of(self._bank, items, items, categories, self._cells[:, items])
        sums = cluster_sums(
            Answers(0, slice(0, 1), (1, len(mean)), runs), mean, self._covariance, self._cluster,
            np.array([each.leverage for each in effects]), self._scales, axes,
        )  # fmt: skip
        assert sums
        seen = np.bincount(sums.cluster, sums.information, self._cluster.max() + 1)
        return sums.added_variances(*own_effects(sums, effects))[0], seen.astype(float)

    def _best(
        self, left: Ints, mean: Floats, covariance: Floats, wanted: Flags, seen: Floats
    ) -> int | None:
        """The item that takes most from the variances, on average over the posterior."""
        if not len(left):
            return None
        centre, sd = along(self._sites, mean, covariance)
        # Each scale counts by the share of its population's variance.
        worth = (self._sites @ covariance) ** 2 @ (wanted / (self._covariance.diagonal() + 1e-12))

        def gains(items: Ints, standard: Floats, mass: Floats) -> Floats:
            site, effect = self._site[items, None], self._cluster_variance[items, None]
            own = self._bank.information(items, centre[site] + sd[site] * standard)
            before = seen[self._cluster[items], None]
            own /= (1 + effect * before) * (1 + effect * (before + own))  # the cluster's effect
            return np.asarray(worth[site] * own / (1 + own * sd[site] ** 2) @ mass)

        if len(left) > 3 * _SHORTLIST:
            rough = gains(left, np.zeros(1), np.ones(1))
            left = np.sort(left[np.argpartition(-rough, _SHORTLIST)[:_SHORTLIST]])
        return int(left[gains(left, _STANDARD, _MASS).argmax()])
