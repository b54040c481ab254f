"""The tables of diagnostics, and what they are called in words."""

DIAGNOSTICS = {
    "item_fit": "Item fit",
    "item_fit_by_form": "Item fit by wave and group",
    "item_curves": "Item curves",
    "person_fit": "Person fit",
    "residual_correlations": "Residual correlations between items",
    "repeat_correlations": "Residual correlations between repeats",
    "reliability": "Reliability",
    "test_information": "Test information",
    "sum_scores": "Sum-score tables",
    "drift": "Drift",
    "dif": "DIF",
    "anchor_sensitivity": "Anchor sensitivity",
}
# A row for each table that is absent or partial, with the reason.
REMARKS = "diagnostic_notes"
