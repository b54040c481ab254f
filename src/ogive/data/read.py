"""From any source to checked Responses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from ogive.compute.statistics import row_count
from ogive.compute.threads import Workers
from ogive.data.checks.review import review, review_new_data
from ogive.data.checks.values import Values
from ogive.data.coding.cells import PLAIN, Cells
from ogive.data.coding.item_table import Declarations, declare, declare_known, with_ordered_types
from ogive.data.coding.missing_codes import MissingCodes
from ogive.data.coding.omissions import drop_unseen, omission_codes
from ogive.data.coding.option_order import with_options_in_order
from ogive.data.coding.recode import (
    apply_plan,
    category_counts,
    choices_of,
    plan_scoring,
    stand_in_notes,
)
from ogive.data.coding.release import release
from ogive.data.coding.testlets import with_testlets
from ogive.data.covariates.columns import read_covariates
from ogive.data.covariates.patterns import condition_columns
from ogive.data.design_columns import read_design_columns
from ogive.data.item_features import feature_columns, read_item_features
from ogive.data.labels import split_option
from ogive.data.limits import check_limit, within_memory
from ogive.data.options import ReadOptions
from ogive.data.replicates import read_replicates, replicate_columns
from ogive.data.responses import Item, Responses
from ogive.data.tables.factorise import Factor
from ogive.data.tables.forms import with_forms
from ogive.data.tables.gather import gather_records
from ogive.data.tables.ratings import by_rating, in_records
from ogive.data.tables.records import Records, read_records
from ogive.data.tables.roles import (
    find_column,
    find_roles,
    ignore_flag,
    leave_out,
    with_person_column,
)
from ogive.data.tables.selection import choose_rows, locate, read_cells
from ogive.data.tables.sources import load_answers
from ogive.data.tables.table import Table
from ogive.data.tables.units import read_units
from ogive.data.tables.visits import with_visits
from ogive.data.tables.weights import read_weights
from ogive.data.usage import unused_columns, weight_notes
from ogive.errors import listing
from ogive.findings import Finding


def read_responses(
    source: Any,
    options: ReadOptions,
    workers: Workers,
    *,
    covariates: Sequence[str] = (),
    time: str | None = None,
    condition: object = None,
) -> Responses:
    """Return the scored and checked answers. `covariates` names columns to carry per record, and
    `condition` more of them, by names or globs."""
    named = [*covariates, *split_option(condition), *feature_columns(options)]
    table = load_answers(source, options, workers, named)
    background = condition_columns(table, condition, options, covariates)
    # What the codes of hundreds of columns mean would drown the other notes.
    labels = {name: own for name, own in table.value_labels.items() if name not in background}
    table = replace(table, value_labels=labels)
    return read_table(table, options, [*covariates, *background], time=time)


@within_memory()
def read_table(
    table: Table,
    options: ReadOptions,
    covariates: Sequence[str],
    known: Sequence[Item] | None = None,
    known_dimensions: Sequence[str | None] = (None,),
    time: str | None = None,
    design: Mapping[str, Any] | None = None,
) -> Responses:
    """Return the scored and checked answers in a table that has been loaded.

    `known` holds a saved fit's items: the result then has exactly those items, in their order and
    scored their way, and the key, the item table and the checks of whether a column is an item do
    not apply. Where there are no waves, the column `time` puts each person's visits in order.
    `design` holds options that name the design's columns, if `options` do not.
    """
    scoring, workers = known is not None, table.workers
    table, options = with_forms(with_person_column(table, options), options, covariates, scoring)
    omitted = omission_codes(options)
    missing = MissingCodes.parse(options.missing)
    carried = [*covariates, *replicate_columns(table, options)]
    roles = find_roles(table, options, carried)
    if time is not None:
        table, roles = with_visits(table, roles, time, missing)
    table, listed_waves = choose_rows(table, roles, options)
    table, cells = read_cells(table, roles, options, scoring, "" in omitted)
    records = read_records(table, roles, listed_waves, missing)
    for_all_items = replace(options, missing=missing.bare)
    if known is None:
        in_order, features = roles.item is None and table.one_layout, feature_columns(options)
        missing.refuse_idle([*table.columns, *(cells.names if roles.item else ()), *features])
        declared = declare(cells.names, for_all_items, in_order, features)
        declared = with_testlets(declared, cells.names, options.testlet)
    else:
        cells = _match_known(table, cells, known, options)
        declared = declare_known(known, known_dimensions, for_all_items)
    if missing.named:
        declared = _with_own_codes(declared, cells.names, roles.response, missing)
    if known is None and any(alphabet is not PLAIN for alphabet in cells.alphabets):
        schema = table.frame.schema
        declared = with_ordered_types(declared, [schema[roles.response or n] for n in cells.names])
    codings = [item.coding for item in declared.items]
    _check_design_size(table, records, declared)
    units = read_units(table, roles, records, missing)

    # Until they have been checked, ratings are records of their own.
    apart, raters = (
        by_rating(table, roles.rater, records, missing) if roles.rater else (records, None)
    )
    cells, findings = gather_records(table, cells, apart)
    findings += _meanings(table, [*roles.group, roles.wave, *covariates])
    if omitted:
        all_given = scoring and roles.wave is None
        cells, remarks = drop_unseen(table, cells, codings, records, options, all_given)
        findings += remarks
    plan = plan_scoring(cells, codings, omitted, workers)
    choices = None if scoring else choices_of(cells, plan)
    cells = apply_plan(cells, plan, workers)
    findings += stand_in_notes(plan, cells.names)
    assert cells.start is not None
    items = known or [
        Item(name, s.categories, d.dimensions, d.model, d.fixed, d.coding.key, d.coding.missing,
             answer_scale=s.answer_scale or (None if s.inferred else ()), ties=d.ties,
             cluster=d.cluster or table.item_clusters.get(name))
        for name, s, d in zip(cells.names, plan.schemes, declared.items, strict=True)
    ]  # fmt: skip
    covariate_values, covariate_doubts = read_covariates(table, covariates, records, missing)
    weight, wave_factor = None, None
    if roles.weight:
        answered = np.diff(cells.start) > 0
        weight, wave_factor = read_weights(table, roles.weight, records, answered, missing)
    findings += units.findings
    responses = Responses(
        items=tuple(items),
        dimensions=declared.dimensions,
        waves=records.waves,
        groups=records.groups,
        persons=records.persons.labels.alias("person"),
        group=records.group,
        weight=weight,
        cluster=units.cluster,
        record_person=apart.person,
        record_wave=apart.wave,
        frame_rows=table.frame_rows and table.frame_rows[records.first_row],
        start=cells.start,
        item=cells.item,
        category=cells.symbol,
        person_count=row_count(workers, records.persons.labels),
        answer_count=row_count(workers, cells.item),
        cluster_count=units.cluster_count,
        stratum=units.stratum,
        stratum_count=units.stratum_count,
        wave_factor=wave_factor,
        design_columns=read_design_columns(table, design or vars(options), records),
        covariates=covariate_values,
        covariate_doubts=covariate_doubts,
        findings=(*table.findings, *records.findings, *declared.findings, *findings),
        replicates=read_replicates(table, options, records),
        schools=records.schools,
        choices=choices,
        inferred_items=frozenset(compress(cells.names, (s.inferred for s in plan.schemes))),
        reversed_items=frozenset(compress(cells.names, (coding.reverse for coding in codings))),
    )

    raw = Values(
        cells.names,
        plan.schemes,
        partial(locate, table, roles, cells.names),
        options,
        partial(leave_out, table, roles, options),
        [table.value_labels.get(roles.response or name, {}) for name in cells.names],
    )
    if scoring:
        return _by_record(review_new_data(responses, raw, table), records, apart, raters)
    carried += [name for name in features if roles.item and name.casefold() in table.folded]
    usage = (*unused_columns(table, roles, cells.names, carried), *weight_notes(responses, workers))
    responses = replace(responses, usage=usage)
    named = set(split_option(options.items))
    vouched = [d.listed or n in named for n, d in zip(cells.names, declared.items, strict=True)]
    responses, counts = with_options_in_order(
        responses, plan.schemes, codings, category_counts(plan), workers
    )
    responses = review(responses, raw, counts, np.array(vouched), table)
    responses = replace(responses, features=read_item_features(table, roles, options, responses))
    responses = _by_record(responses, records, apart, raters)
    return release(responses, options.free, workers, declared.copies)


def _by_record(
    responses: Responses, records: Records, apart: Records, raters: Factor | None
) -> Responses:
    """Bring each record's ratings together."""
    if raters is None:
        return responses
    ratings, order = in_records(records, apart, raters, responses.start)
    return replace(
        responses,
        record_person=records.person,
        record_wave=records.wave,
        start=ratings.start[np.searchsorted(ratings.record, np.arange(len(records.person) + 1))],
        item=responses.item[order],
        category=responses.category[order],
        choices=None,
        ratings=ratings,
    )


def _with_own_codes(
    declared: Declarations, names: Sequence[str], response: str | None, missing: MissingCodes
) -> Declarations:
    """Add the codes that --missing gives for an item, or for the column of all the answers."""
    shared, items = missing.of(response) if response else (), []
    for name, item in zip(names, declared.items, strict=True):
        codes = tuple(dict.fromkeys((*item.coding.missing, *shared, *missing.of(name))))
        items.append(replace(item, coding=replace(item.coding, missing=codes)))
    return replace(declared, items=items)


def _meanings(table: Table, names: Sequence[str | None]) -> Iterator[Finding]:
    """Say what the codes in these columns stand for, where the file says so."""
    columns = dict.fromkeys(find_column(table, name, "a covariate") for name in names if name)
    for column in columns:
        if labels := table.value_labels.get(column):
            pairs = (f"{code} = {meaning}" for code, meaning in labels.items())
            yield Finding.note("value_labels", f"In {column}, {listing(pairs, 12)}.")


def _check_design_size(table: Table, records: Records, declared: Declarations) -> None:
    waves = len(records.waves)
    cure = "Fit the scales, or the groups, in separate runs."
    check_limit("dimensions times waves", len(declared.dimensions) * waves, table.name, cure)
    slots = len(declared.items) * waves * len(records.groups)
    check_limit("items times waves times groups", slots, table.name, cure)


def _match_known(table: Table, cells: Cells, known: Sequence[Item], options: ReadOptions) -> Cells:
    """Renumber the items as the saved fit has them. Answers to one that it set aside are blank."""
    position = {item.name: at for at, item in enumerate(known)}
    if unknown := [name for name in cells.names if name not in position]:
        raise table.error(
            f"the fit has no item called {listing(unknown)}; its items are {listing(position)}. "
            f"Correct the names, or pass {ignore_flag(unknown, options)}."
        )
    item = np.array([position[name] for name in cells.names], np.int32)[cells.item]
    alphabet_of = dict(zip(cells.names, cells.alphabets, strict=True))
    unscored = ("",) * cells.width
    alphabets = [
        alphabet_of.get(i.name, PLAIN) if len(i.categories) > 1 else unscored for i in known
    ]
    return replace(cells, names=list(position), alphabets=alphabets, item=item)
