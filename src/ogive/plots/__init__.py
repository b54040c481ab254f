"""The report's plots. Each takes a fit and returns a Matplotlib figure."""

from ogive.plots.assumptions import robustness
from ogive.plots.factors import loadings
from ogive.plots.items import anchor_sensitivity, design, dif, drift, item_curves
from ogive.plots.levels import proficiency
from ogive.plots.measurement import information, person_item_map
from ogive.plots.options import option_curves
from ogive.plots.population import correlations, growth, trajectories
from ogive.plots.ranks import ranking
from ogive.plots.raters import raters

__all__ = [
    "anchor_sensitivity",
    "correlations",
    "design",
    "dif",
    "drift",
    "growth",
    "information",
    "item_curves",
    "loadings",
    "option_curves",
    "person_item_map",
    "proficiency",
    "ranking",
    "raters",
    "robustness",
    "trajectories",
]
