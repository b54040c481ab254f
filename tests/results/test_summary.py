"""What print shows of a fit."""

import pickle

import polars as pl
from panels import simulated

import ogive


def section(fit, title):
    return repr(fit).split(f"\n{title}\n")[1].split("\n\n")[0].splitlines()[1:]


def test_a_trial_shows_its_difference_in_change():
    fit = ogive.fit(simulated(persons=300, waves=2, groups=2, items=6), group="group")
    [change] = fit.contrasts.filter(contrast="change").rows(named=True)
    [row] = section(fit, "Differences between groups, in change")
    assert f"{change['difference']:.3f} ({change['difference_se']:.3f})" in row
    assert "Correlations" not in repr(fit)


def test_scales_show_their_correlation_and_no_row_for_an_item_set_aside():
    drawn = ogive.simulate(persons=300, scales=2, items=4)
    table, constant = drawn.items.select("item", "dimension"), drawn.items["item"][0]
    fit = ogive.fit(drawn.data.with_columns(pl.lit(1).alias(constant)), item_table=table)
    [row] = section(fit, "Correlations between scales")
    assert f"{fit.correlations['correlation'][0]:.3f}" in row
    assert len(section(fit, "Items")) == 7


def test_cadems_likelihood_is_called_approximate():
    data = simulated(persons=300, items=6, model="probit")
    cadem, ml = (ogive.fit(data, model="probit", method=method) for method in ("cadem", "ml"))
    assert "Laplace" in repr(cadem)
    assert "Laplace" in repr(ogive.compare(ml, cadem))
    assert "Laplace" not in repr(ml)


def test_a_fit_can_be_pickled_before_its_tables_are_made():
    fit = ogive.fit(simulated(persons=300, items=6))
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(fit)
