"""The report's plots. Each takes a fit and returns a Matplotlib figure.

Given `ax`, Matplotlib axes for each of its panels, a plot is drawn there.
"""

from ogive.plots.assumptions import robustness
from ogive.plots.curves import category_curves, expected_score, item_curves
from ogive.plots.effects import coefficients, contrasts, item_features, responders, school_effects
from ogive.plots.factors import loadings
from ogive.plots.items import anchor_sensitivity, design, dif, drift
from ogive.plots.levels import proficiency
from ogive.plots.measurement import information, person_item_map
from ogive.plots.options import option_curves
from ogive.plots.population import correlations, growth, trajectories
from ogive.plots.ranks import ranking
from ogive.plots.raters import raters

__all__ = [
    "anchor_sensitivity",
    "category_curves",
    "coefficients",
    "contrasts",
    "correlations",
    "design",
    "dif",
    "drift",
    "expected_score",
    "growth",
    "information",
    "item_curves",
    "item_features",
    "loadings",
    "option_curves",
    "person_item_map",
    "proficiency",
    "ranking",
    "raters",
    "responders",
    "robustness",
    "school_effects",
    "trajectories",
]
