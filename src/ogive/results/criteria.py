"""AIC and BIC, and what two fits must share for these to be compared."""

import hashlib
import math

import numpy as np

from ogive.estimation.estimates import Estimates
from ogive.model.design import Design


def information_criteria(estimates: Estimates, persons: int) -> tuple[float | None, float | None]:
    """AIC and BIC. A composite likelihood counts tr(J⁻¹K) parameters, which needs the sandwich.

    Parameters that are drawn from a distribution count only as far as their own answers set them.
    """
    count = estimates.effective_parameters if estimates.composite else estimates.free_parameters
    if count is None or not math.isfinite(estimates.loglik):
        return None, None
    if estimates.random_items and not estimates.composite:
        count -= estimates.random_items.shrinkage
    return 2 * (count - estimates.loglik), math.log(persons) * count - 2 * estimates.loglik


def group_leverage(design: Design) -> float:
    """The sandwich allows for each cluster's leverage in the whole sample. A group's own item
    parameters rest on its clusters alone, so it misses this share of their variance."""
    responses, groups = design.responses, [own for own in design.group_persons if len(own)]
    if responses.cluster is None or responses.replicates or len(groups) < 2:
        return 0.0
    weight, cluster = responses.weight_or_ones, responses.cluster
    kept = [
        1 - (np.bincount(cluster[own], weight[own] / weight[own].sum()) ** 2).sum()
        for own in (np.arange(len(cluster)), *groups)
    ]
    return float(1 - np.mean(kept[1:]) / max(kept[0], 1e-9))


def data_digest(design: Design) -> str:
    """Equal for fits of the same answers and weights, whatever the groups, scales or releases."""
    totals = np.zeros_like(design.totals)
    np.add.at(totals, design.item_source, design.totals)
    sources = np.flatnonzero(design.item_source == np.arange(len(totals)))
    totals = np.sort(totals[sources], axis=1).round(4) + 0.0
    names = (design.responses.items[at].source for at in sources.tolist())
    digest = hashlib.sha256(str(design.responses.person_count).encode())
    for name, own in sorted(zip(names, map(np.ndarray.tobytes, totals), strict=True)):
        digest.update(name.encode() + own)
    return digest.hexdigest()[:16]
