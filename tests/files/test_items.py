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
