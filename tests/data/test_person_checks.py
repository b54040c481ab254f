"""Ids, repeated rows, groups, weights and the order of waves."""

from datetime import date

import pandas as pd
import polars as pl
import pytest
from answer_tables import answers, cells, findings, lengthen, read, refusal, simulate, with_cell

TEST = simulate(40)
PANEL = simulate(40, waves=2)


@pytest.mark.parametrize(("frame", "answer"), [(PANEL, "q1"), (lengthen(PANEL), "resp")])
def test_repeated_rows(frame, answer):
    doubled = pl.concat([frame, frame[3]])
    assert answers(read(doubled)) == cells(PANEL)
    assert f"count once (first at the data, row {len(doubled)})" in findings(doubled)
    message = refusal(with_cell(doubled, frame.height, answer, 1 - frame[answer][3]))
    assert f"row {frame.height + 1}: person 2 in wave 2 answers q1" in message
    assert "at the data, row 4" in message


def test_ids_that_restart_in_each_group():
    frame = TEST.with_columns(school=(pl.col("id") - 1) // 20, id=(pl.col("id") - 1) % 20)
    assert "--person school,id" in refusal(frame, group="school")
    assert "If ids restart" in refusal(frame, ignore="school")
    found = read(frame, group="school", person="school,id")
    assert found.persons.gather([0, 20]).to_list() == ["0/0", "1/0"]
    assert found.group.tolist() == [0] * 20 + [1] * 20


def test_ids_with_leading_zeros(tmp_path):
    path = tmp_path / "ids.csv"
    path.write_text("id,q1\n" + "".join(f"{n},0\n" for n in range(1, 99)) + "007,1\n")
    assert read(path).persons.gather([6, 98]).to_list() == ["7", "007"]
    assert f"count as different persons (first at {path}, row 100)" in findings(path)
    path.write_text("id,wave,q1\n007,1,0\n7,2,1\n")
    assert "row 3: ids 007 and 7 may be one person" in refusal(path)


def test_an_id_typed_at_full_width_is_the_same_person(tmp_path):
    path = tmp_path / "panel.csv"
    with_cell(PANEL.cast({"id": pl.String}), 0, "id", "１").write_csv(path)
    assert answers(read(path)) == cells(PANEL)


def test_labels_typed_in_two_ways():
    frame = TEST.with_columns(group=pl.lit("Süd"))
    assert len(read(with_cell(frame, 3, "group", "Su\u0308d "), group="group").groups) == 1
    assert "one group spelled in two ways" in refusal(
        with_cell(frame, 3, "group", "SÜD"), group="group"
    )
    assert "items q1 and Q1" in refusal(with_cell(lengthen(TEST), 3, "item", "Q1"))


def test_a_group_that_changes_between_waves():
    frame = with_cell(PANEL.with_columns(group=1), 5, "group", 2)
    assert "row 6: person 3 has group 2 here, but 1" in refusal(frame, group="group")


@pytest.mark.parametrize("role", ["weight", "cluster", "strata"])
def test_a_value_that_changes_within_a_wave(role):
    frame = lengthen(TEST).with_columns(own=1)
    frame = with_cell(frame, len(frame) - 1, "own", 2)
    assert "2 here, but 1" in refusal(frame, **{role: "own"})


@pytest.mark.parametrize("weight", [None, 0.0, -1.0, float("nan"), float("inf"), "heavy"])
def test_weights_that_are_not_positive(weight):
    frame = with_cell(
        TEST.with_columns(w=pl.lit("1" if weight == "heavy" else 1.0)), 6, "w", weight
    )
    assert "row 7: the weight, in column 'w'" in refusal(frame, weight="w")


@pytest.mark.parametrize(("column", "role"), [("id", "person"), ("wave", "wave"), ("g", "group")])
def test_blank_labels(column, role):
    frame = with_cell(PANEL.with_columns(g=1), 2, column, None)
    assert f"row 3: the {role}, in column '{column}', is blank" in refusal(frame, group="g")


def test_groups_weights_and_clusters_belong_to_persons():
    frame = PANEL.with_columns(g=pl.format("g{}", 2 + 9 * (pl.col("id") % 2)), w=pl.col("id"))
    found = read(frame.with_columns(c=pl.col("id") // 10), group="g", weight="w", cluster="c")
    assert found.groups.to_list() == ["g2", "g11"]
    assert found.group.tolist() == [1, 0] * 20
    assert found.weight == pytest.approx([n / 20.5 for n in range(1, 41)])
    assert found.cluster.tolist() == [n // 10 for n in range(1, 41)]


def with_waves(first, second):
    return PANEL.with_columns(pl.col("wave").replace_strict({1: first, 2: second})).reverse()


@pytest.mark.parametrize(
    "waves",
    [(2, 10), ("2", "10"), (-1.5, 0.5), ("T2", "T10"), ("wave 9", "Wave 10"), ("2019Q4", "2020Q1"),
     ("2023-12-01", "2024-02-11"), (date(2023, 12, 1), date(2024, 2, 11))],
)  # fmt: skip
def test_waves_with_a_natural_order(waves):
    assert read(with_waves(*waves)).waves.to_list() == list(waves)


@pytest.mark.parametrize(
    "waves",
    [("pre", "post"), ("01/12/2023", "11/02/2024"), ("spring 2020", "fall 2020"), ("6m", "2y"),
     ("99", "00"), ("T1.25", "T1.5"), ("Q4 2019", "Q1 2020")],
)  # fmt: skip
def test_waves_with_no_certain_order(waves):
    assert "--waves" in refusal(with_waves(*waves))
    assert read(with_waves(*waves), waves=",".join(waves)).waves.to_list() == list(waves)


def test_only_a_declared_order_of_categories_is_trusted():
    frame = with_waves("pre", "post").to_pandas()
    assert "--waves" in refusal(frame.astype({"wave": "category"}))
    ordered = pd.CategoricalDtype(["pre", "post"], ordered=True)
    assert read(frame.astype({"wave": ordered})).waves.to_list() == ["pre", "post"]


def test_choosing_waves():
    panel = simulate(40, waves=3)
    found = read(panel, waves=[3, 1])
    assert found.waves.to_list() == [3, 1]
    assert answers(found) == cells(panel.filter(pl.col("wave") != 2))
    assert "--waves lists 4, but column 'wave' holds 1, 2, 3" in refusal(panel, waves="1,4")
    assert "twice" in refusal(panel, waves="1,2,1")


def test_findings_name_no_person(tmp_path):
    frame = simulate(60).with_columns(pl.format("secret{}", "id").alias("id"))
    twin = frame[:1].with_columns(pl.col("id").str.to_uppercase())
    silent = pl.DataFrame({"id": ["secret0"]})
    path = tmp_path / "a.csv"
    text = pl.concat([frame, frame[:1], twin, silent], how="diagonal").write_csv()
    path.write_text(text + "secret name\n")
    flipped = frame.drop("id").transpose(include_header=True, column_names=frame["id"])
    found = read(path).findings + read([flipped, flipped], transpose=True).findings
    assert len(found) == 5
    assert "secret" not in repr(found).lower()
