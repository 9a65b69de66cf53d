from datetime import datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cfdb.errors import InvalidInput
from tests.files.reading import parse, rows

LONG = "user,item,rating\n"
TIMED = "user,item,rating,date\n"
WIDE = {"layout": "users-by-items"}
IDS = st.sampled_from(["7", "007", "10", "é", "Z", "a"])
TIMES = st.sampled_from([None, datetime(2020, 1, 1), datetime(2021, 1, 1)])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(IDS, IDS, st.integers(0, 5), TIMES), max_size=30), st.booleans())
def test_repeats_merge_as_a_naive_reference_does(source, implicit):
    merged = {}
    by_time = sorted(source, key=lambda row: row[3] or datetime.max)
    for user, item, value, at in by_time:
        if not implicit:
            merged[user, item] = (value, at)
        elif value:
            merged[user, item] = (merged.get((user, item), [0])[0] + value, at)
    frame = pd.DataFrame(source, columns=["user", "item", "rating", "at"])
    assert rows(frame, implicit=implicit) == [(*pair, *merged[pair]) for pair in sorted(merged)]
    assert parse(frame, implicit=implicit).report.read == len(source)


def test_rows_without_counts_count_once_each(saved):
    assert rows(saved("user,item\na,x\nb,x\na,x\n"), implicit=True) == [
        ("a", "x", 2),
        ("b", "x", 1),
    ]
    assert rows(saved("userID\tartistID\tweight\n2\t5\t900\n"), implicit=True) == [("2", "5", 900)]


def test_rows_marked_as_missing_are_skipped(saved):
    path = saved(LONG + "a,x,?\nb,x,-1.0\nc,x,+\n")
    options = {"missing": ["?", -1], "values": {"+": 1}}
    assert rows(path, **options) == [("c", "x", 1)]
    assert parse(path, **options).report.read == 3


def test_words_stand_for_ratings_without_a_header(saved):
    assert rows(saved("a,x,like\n"), values={"like": 1}) == [("a", "x", 1)]


def test_a_matrix_is_read_either_way_round(saved):
    path = saved("Likes\n,007,7,unrated\nada,+,?,NA\nNA,-,+,\n")
    options = {"missing": "?", "values": {"+": 1, "-": 0}}
    expected = [("NA", "007", 0), ("NA", "7", 1), ("ada", "007", 1)]
    assert rows(path, **WIDE, **options) == expected
    turned = rows(path, layout="items-by-users", **options)
    assert turned == sorted((item, user, value) for user, item, value in expected)


def test_a_pivoted_frame_is_a_matrix(saved):
    expected = [("1", "10", 4.5), ("1", "20", 0), ("2", "20", 3)]
    long = pd.DataFrame(expected, columns=["user", "item", "rating"]).astype(
        {"user": int, "item": int}
    )
    wide = long.pivot(index="user", columns="item", values="rating")
    flat = wide.reset_index()
    for source in (wide, flat, flat.iloc[:, ::-1], saved(wide.to_csv()), saved(flat.to_csv(), "b")):
        assert rows(source, **WIDE) == expected
    assert rows(wide.T, layout="items-by-users") == expected
    with pytest.raises(InvalidInput, match="could hold ids or ratings"):
        parse(wide.reset_index(drop=True), **WIDE)


def test_a_scale_or_missing_settles_doubtful_values(saved):
    assert rows(saved(LONG + "a,x,1\nb,x,2\nc,x,900\n"), scale=(0, 1000))[-1] == ("c", "x", 900)
    assert len(rows(saved(LONG + "a,x,20\nb,x,75\nc,x,100\n"))) == 3
    zeros = saved("user,x,y\na,0,4\nb,5,0\n")
    assert rows(zeros, **WIDE, missing=0) == [("a", "y", 4), ("b", "x", 5)]
    assert len(rows(zeros, **WIDE, scale=(0, 5))) == 4


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (LONG + "a,x,1\n\nb,x,NaN\n", {}, "row 4, column 'rating': 'NaN'"),
        ("Title\n" + LONG + "a,x,\n", {}, "row 3.*empty cell.*--missing"),
        (LONG + "a,x,inf\n", {}, "row 2.*'inf'"),
        (LONG + "a,x,1e16\n", {}, "row 2.*limit"),
        (LONG + "a,x,1\na,y,good\n", {}, "row 3.*'good'.*--values"),
        (LONG + "a,x,6\n", {"scale": (1, 5)}, "row 2.*'6'.*scale 1 to 5"),
        (LONG + "a,x,1e15\na,x,1e15\n", {"implicit": True}, "'a'.*'x'.*limit"),
        (LONG + "a,x,1\n,x,1\n", {}, "row 3, column 'user'.*not an id"),
        (LONG + "a\0,x,1\n", {}, "row 2.*NUL"),
        (LONG + "é" * 257 + ",x,1\n", {}, "row 2.*512 bytes"),
        (LONG + "a,x,1\nb,x,4,5\nc,x,1\n", {}, "row 3.*3 columns, got 4.*--delimiter"),
        (LONG + 'a,"x,1\nb,y",2\nc,"z,3\n', {}, "line 4.*quote"),
        (LONG + "a,x,1\nTotal,1,1\n", {}, "row 3.*totals"),
        (LONG + "a,x,1\nb,x,2\nc,x,900\nd,x,1\ne,x,40\n", {}, "row 4.*'900'.*implicit"),
        ("user,item,plays\na,x,3\n", {}, "'plays'.*implicit"),
        ("user,item\na,x\n", {}, "no rating column.*implicit"),
        ("user;item;rating\na;x;1.250\n", {}, "'1.250'.*--decimal"),
        (LONG + 'a,x,"1,250"\n', {}, "'1,250'.*--decimal"),
        (TIMED + "a,x,1,01/02/2024\n", {}, "row 2.*--time-format"),
        (TIMED + "a,x,1,13/02/2024\nb,x,1,02/13/2024\n", {}, "row 3.*month first"),
        (TIMED + "a,x,1,45376\n", {}, "--time-format.*excel"),
        (TIMED + "a,x,1,20240325\n", {}, "--time-format.*%Y%m%d"),
        (TIMED + "a,x,1,2024-01-01\nb,x,1,May\n", {}, "row 3.*'May'"),
        (TIMED + "a,x,1,2024-02-30\n", {}, "row 2.*not a date"),
        ("wer,was,note\na,x,1\n", {}, "no user column.*'wer'.*--user"),
        ("user,item,score,stars\na,x,1,2\n", {}, "3 and 4.*--rating"),
        ("a,x\nb,y\n", {"implicit": True, "user": 1, "item": 2}, "header or data.*--header-row"),
        ("1,2,1700000000\n", {"implicit": True}, "looks like a time"),
        ("user,Dune,Heat\na,1,2\n", {}, "--layout"),
        ("Name,1,2\nada,5,3\n", {}, "--layout"),
        (",10,20\n1,1,2\n", {}, "--layout"),
        ("1,5,4,3\n2,1,1,2\n", {}, "--layout"),
        ("1,5,4,3,2\n2,1,1,2,2\n", {}, "--layout"),
        (LONG + "1,2,3\n", WIDE, "--layout"),
        ("movie_id,ada\nx,1\n", WIDE, "--layout"),
        ("user,x,y\na,1,\nb,2,?\n", WIDE, r"row 3, column 'y': '\?'.*--missing"),
        ("user,x,x\na,1,2\n", WIDE, "'x' heads two columns"),
        ("user,x,y\na,0,4\nb,5,0\n", WIDE, "row 2, column 'x'.*--missing"),
        ("x,y\n4,1\n4,2\n", WIDE, "could hold ids or ratings"),
        (" \n", {}, "is empty"),
        (LONG, {"layout": "wide"}, "layout must be one of"),
        (LONG, {"usr": "a"}, "Unknown option 'usr'"),
        (LONG, {"user": "who"}, "no single column 'who'"),
        (LONG, {"encoding": "klingon"}, "--encoding"),
        (LONG, {"values": {"+": "up"}}, "--values"),
    ],
)
def test_refusals_name_the_cause(saved, text, options, message):
    with pytest.raises(InvalidInput, match=message):
        parse(saved(text), **options)


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("user", ["a", None], "row 2, column 'user'"),
        ("user", [1, float("nan")], "row 2, column 'user'"),
        ("user", [1, 1e17], "row 2.*lost digits"),
        ("rating", [1, float("nan")], "row 2, column 'rating'"),
        ("rating", [1, float("-inf")], "row 2.*-inf"),
        ("time", pd.to_timedelta([1, 2], "s"), "row 1.*duration"),
        ("rating", [1, "high"], "row 2.*'high'"),
    ],
)
def test_frames_are_refused_by_row(column, cells, message):
    with pytest.raises(InvalidInput, match=message):
        parse(pd.DataFrame({"user": ["a", "b"], "item": "x", "rating": 1, column: cells}))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet", "a.xlsx", "a.jsonl", "a.xls"])
def test_damaged_and_absent_files_are_explained(saved, name):
    path = saved(LONG, name)
    with pytest.raises(InvalidInput, match=name):
        parse(path)
    path.unlink()
    with pytest.raises(InvalidInput, match=name):
        parse(path)
