"""The tables of diagnostics, and what they are called in words."""

DIAGNOSTICS = {
    "model_fit": "overall fit",
    "item_fit": "item fit",
    "item_fit_by_form": "item fit by wave and group",
    "item_curves": "item curves",
    "options": "answer options",
    "option_curves": "curves of the options",
    "person_fit": "person fit",
    "residual_correlations": "residual correlations between items",
    "repeat_correlations": "residual correlations between repeats",
    "reliability": "reliability",
    "test_information": "test information",
    "sum_scores": "sum-score tables",
    "drift": "drift",
    "test_drift": "drift of the whole test",
    "dif": "DIF",
    "test_dif": "DIF of the whole test",
    "anchor_sensitivity": "anchor sensitivity",
    "population_shape": "the population's shape",
    "robustness": "robustness",
    "attrition": "attrition",
}
# A row for each table that is absent or partial, with the reason.
REMARKS = "diagnostic_notes"
