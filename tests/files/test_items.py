from datetime import UTC, datetime

import pandas as pd
import pytest

from cfdb.errors import InvalidInput
from cfdb.files.items import read_items


def test_the_last_filled_cell_of_an_item_stands(saved):
    path = saved(
        "SKU;Name;Genres;In stock;weight;created_at\n"
        "7;Old;x;yes;1;\n007;Heat, The;crime | drama;FALSE;1,5;2024-01-02\n7;;;;;\n"
    )
    assert read_items(path).table.to_pydict() == {
        "item_id": ["007", "7"],
        "title": ["Heat, The", "Old"],
        "tags": [["crime", "drama"], ["x"]],
        "available": [False, True],
        "weight": [1.5, 1],
        "created_at": [datetime(2024, 1, 2, tzinfo=UTC), None],
    }


@pytest.mark.parametrize(
    "cell", ["a|b c", "a, b c", ["a", "b c"], '["a", "b c"]', "['a', 'b c']", '{a,"b c"}']
)
def test_tags(cell):
    table = read_items(pd.DataFrame({"id": [1], "tags": [cell]})).table
    assert table.to_pylist() == [{"item_id": "1", "tags": ["a", "b c"]}]


@pytest.mark.parametrize(
    "text",
    [
        "01::Up, Up: Away::a|b\n",
        "item_id:token\tmovie_title:token_seq\tclass:token_seq\n01\tUp, Up: Away\ta b\n",
    ],
)
def test_published_layouts(saved, text):
    expected = [{"item_id": "01", "title": "Up, Up: Away", "tags": ["a", "b"]}]
    assert read_items(saved(text)).table.to_pylist() == expected


def test_a_column_can_be_left_out(saved):
    assert read_items(saved("id,weight\n1,2 kg\n"), weight="").table.to_pylist() == [
        {"item_id": "1"}
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,weight\n1,-1\n", "row 2.*'-1'"),
        ("id,weight\n1,1\n2,NaN\n", "row 3.*'NaN'"),
        ("id,weight\n1,inf\n", "row 2.*--weight"),
        ("id,available\n1,soon\n", "row 2.*'soon'"),
        ("id,title\n1,a\0\n", "row 2.*NUL"),
        ('id,tags\n1,["\\u0000"]\n', "row 2.*NUL"),
        ("nummer,title\n1,a\n", "--item"),
    ],
)
def test_refusals_name_the_cause(saved, text, message):
    with pytest.raises(InvalidInput, match=message):
        read_items(saved(text))


FIELDS = "SELECT item_id, title, tags, description, attributes FROM cfdb.items ORDER BY 1"


def test_a_shops_export_needs_no_options(rec, sql, saved):
    export = (
        "Handle,Title,Body (HTML),Vendor,Product Category,Tags,Variant SKU,Variant Price,Image Src\n"
        'mug,Mug,<p>Tea &amp; <b>more</b></p>,Acme,Kitchen,"tea, gift",M1,9.50,a.png\n'
        "mug,,,,,,M2,12.00,\nmug,,,,,,,,b.png\npot,Pot,,Other,,,,$3,\n"
    )
    assert rec.load_items(saved(export)).columns_left == ["Handle", "Image Src"]
    mug = "Mug", ["tea", "gift", "Kitchen"], "Tea & more"
    assert sql(FIELDS) == [
        ("M1", *mug, {"brand": "Acme", "price": 9.5}),
        ("M2", *mug, {"brand": "Acme", "price": 12}),
        ("pot", "Pot", [], None, {"brand": "Other", "price": 3}),
    ]


def test_named_columns_add_to_the_attributes(rec, sql, saved):
    rec.load_items(pd.DataFrame({"id": ["x"], "attributes": [{"kept": [1], "Cost": 1}]}))
    path = saved("id;Cost;ean;eco;a;b\nx;1,5;007;TRUE;p|q;q|r\n")
    rec.load_items(path, attributes=["Cost", "ean", "eco"], tags=["a", "b"])
    attributes = {"kept": [1], "Cost": 1.5, "ean": "007", "eco": True}
    assert sql(FIELDS) == [("x", None, ["p", "q", "r"], None, attributes)]
    with pytest.raises(InvalidInput, match=r"row 2.*JSON object"):
        rec.load_items(saved("id,attributes\nx,[1]\n"))


def test_descriptions_and_attributes_come_back_from_an_export(rec, sql, tmp_path):
    rec.put_item("x", description="<b>\n=1", attributes={"on": "2024-01-01", "n": None, "m": 1})
    rec.put_item("y", attributes={"m": 0.5, "deep": {"a": ["é"]}})
    rec.put_item("z")
    before = sql(FIELDS)
    for extension in ("csv", "parquet", "jsonl", "xlsx"):
        rec.export_items(path := tmp_path / f"items.{extension}")
        sql("""UPDATE cfdb.items SET description = NULL, attributes = '{"stale": 1}'""")
        rec.load_items(path)
        assert sql(FIELDS) == before
