import csv
from datetime import UTC, datetime

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from cfdb.errors import InvalidInput
from cfdb.files.export import write_table
from cfdb.files.items import read_items
from tests.files.reading import rows

FORMATS = ["csv", "parquet", "jsonl", "xlsx"]
AWKWARD = ["=cmd()", "'=a", "-5", "'-5", "007", "NA", " a ", " ", "a\r\nb", "_x0041_", "\x1b"]
AWKWARD += ["2024-01-01", 'a,"b"', "a::b", "#N/A", "x005F_", "a;b;c;d;e;f;g;h", "Total"]
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=6)
IDS = st.lists(TEXT | st.sampled_from(AWKWARD), unique=True, min_size=1, max_size=4)
TIME = st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1))
UTC_TIME = pa.timestamp("us", "UTC")
NOON = datetime(2024, 1, 1, 12)


@pytest.mark.parametrize("extension", FORMATS)
@settings(max_examples=15, deadline=None, derandomize=True)
@given(ids=IDS, number=st.floats(0, 1e15), at=TIME)
@example(ids=AWKWARD, number=0.1 + 0.2, at=NOON)
@example(ids=["A", "Total"], number=1.0, at=NOON)
@example(ids=["2024-01-01"], number=1.0, at=NOON)
def test_tables_come_back_the_same(tmp_path_factory, extension, ids, number, at):
    path = tmp_path_factory.getbasetemp() / f"exported.{extension}"
    ids = sorted(ids)
    text = pa.array(ids, pa.string())
    numbers = pa.array([number] * len(ids), pa.float64())
    times = pa.array([at.replace(tzinfo=UTC)] * len(ids), UTC_TIME)
    write_table(
        pa.table([text, text, numbers, times], ["user_id", "item_id", "rating", "rated_at"]), path
    )
    assert rows(path, scale=(0, 1e15)) == [(each, each, number, at) for each in ids]

    items = {
        "item_id": text,
        "title": pa.array([each if n % 2 else None for n, each in enumerate(ids)], pa.string()),
        "tags": pa.array(
            [ids[n:] if n % 3 != 2 else [] for n in range(len(ids))], pa.list_(pa.string())
        ),
        "available": pa.array([n % 2 == 0 for n in range(len(ids))], pa.bool_()),
        "weight": numbers,
        "created_at": times,
    }
    write_table(pa.table(items), path)
    assert read_items(path).table.to_pylist() == pa.table(items).to_pylist()


@pytest.mark.parametrize("extension", ["csv", "parquet", "xlsx"])
def test_an_empty_table_comes_back_empty(tmp_path, extension):
    write_table(pa.table({"item_id": pa.array([], pa.string())}), tmp_path / f"a.{extension}")
    assert read_items(tmp_path / f"a.{extension}").table.to_pydict() == {"item_id": []}


def test_formulas_stay_text(tmp_path):
    formulas = ["=cmd()", "+1+1", "-1+1", "@SUM(A1)", "\t=1", " =1"]
    table = pa.table({"item_id": formulas, "rating": [-1.5] * len(formulas)})
    write_table(table, tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="") as file:
        assert list(csv.reader(file))[1:] == [[f"'{text}", "-1.5"] for text in formulas]
    write_table(table, tmp_path / "a.xlsx")
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]} == {
        "s"
    }


def test_a_failed_export_leaves_the_old_file(saved):
    path = saved("old", "a.xlsx")
    with pytest.raises(InvalidInput, match="too long for Excel"):
        write_table(pa.table({"title": ["x" * 40_000]}), path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.mark.parametrize(("name", "message"), [("a.txt", r"\.csv"), ("no/a.csv", "No such")])
def test_bad_paths_are_explained(tmp_path, name, message):
    with pytest.raises(InvalidInput, match=message):
        write_table(pa.table({"item_id": ["a"]}), tmp_path / name)
