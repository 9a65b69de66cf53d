"""Files with unknown names, placeholders and strays: the right rows, or a message with a remedy."""

import gzip
import json
import subprocess
import sys
import zipfile
from datetime import UTC, datetime

import numpy as np
import openpyxl
import pandas as pd
import psycopg
import pyarrow as pa
import pytest

from cfdb import InvalidInput, Recommender

LONG = "user,item,rating\n"
WIDE = {"layout": "users-by-items"}


@pytest.fixture
def load(rec, sql, saved):
    """Loads text, a path or a DataFrame in place of all ratings, and returns what is stored."""

    def run(source, mode="replace", **options):
        source = saved(source) if isinstance(source, str) else source
        run.report = rec.load(source, build=False, mode=mode, **options)
        return sql("SELECT user_id, item_id, rating FROM cfdb.ratings ORDER BY 1, 2")

    return run


def long(values, users=None):
    users = [f"u{n}" for n in range(len(values))] if users is None else users
    return pd.DataFrame({"user": users, "item": range(len(values)), "rating": values})


def test_counts_under_another_name_are_used_or_asked_about(rec, load):
    rec.configure(feedback="implicit")
    assert load("user_id,game_id,hours\na,x,12.5\n") == [("a", "x", 12.5)]
    for name in ("Menge", "number_of_plays", "time spent"):
        text = f"user_id,game_id,order_id,{name}\na,x,77,3\n"
        with pytest.raises(InvalidInput, match=f"column '{name}' may hold the counts.*--rating"):
            load(text)
        assert load(text, rating=name) == [("a", "x", 3)]
        assert load(text, rating="") == load(text, ignore=name) == [("a", "x", 1)]
    assert load("user,item,InvoiceNo,UnitPrice\na,x,5,2.5\n") == [("a", "x", 1)]
    assert load.report.columns_left == ["InvoiceNo", "UnitPrice"]


def test_times_under_another_name_are_used_or_asked_about(load):
    text = "user_id,item_id,rating,{}\na,x,5,{}\na,x,1,{}\n".format
    assert load(text("event_date", "2019-01-01", "2016-01-01")) == [("a", "x", 5)]
    assert load.report.columns_used["at"] == "event_date"
    for cells in ("2019-01-01", "2016-01-01"), (15e8, 14e8), ("3 May 2019", "3 May 2016"):
        with pytest.raises(InvalidInput, match=r"'wann' may hold the times.*--at"):
            load(text("wann", *cells))
        assert load(text("wann", *cells), at="wann") == [("a", "x", 5)]
    assert load(text("release_date", "2019-01-01", "2016-01-01")) == [("a", "x", 1)]
    assert load.report.columns_left == ["release_date"]


def test_the_one_column_of_numbers_is_the_rating(load):
    assert load(",User_ID, Anime_ID, Note, Feedback\n0,1,2,fine,8\n") == [("1", "2", 8)]
    assert load.report.columns_used == {"user": "User_ID", "item": "Anime_ID", "rating": "Feedback"}
    assert load.report.columns_left == ["1", "Note"]
    with pytest.raises(InvalidInput, match="'plot' or 'music'"):
        load("user,item,plot,music\na,x,1,2\n")


def test_a_catalog_keeps_every_filled_cell(rec, sql, saved):
    items = "SELECT title, tags FROM cfdb.items"
    report = rec.load_items(saved("id,title,tags,shelf\nmug,Blue mug,kitchen,S\nmug,,,L\n"))
    assert sql(items) == [("Blue mug", ["kitchen"])]
    assert (report.read, report.added, report.skipped, report.columns_left) == (2, 1, 1, ["shelf"])
    report = rec.load_items(saved("id,title,name,tags\nmug,,Mug,\n,,Lost,\n"), missing="")
    assert (sql(items), report.skipped) == ([("Mug", ["kitchen"])], 1)
    rec.load_items(saved("id,tags,categories\nmug,,gifts\n"))
    assert sql(items) == [("Mug", ["gifts"])]
    rec.load_items(saved("id,tags\nmug,[]\n"))
    assert sql(items) == [("Mug", [])]


def test_a_stray_bar_does_not_change_how_other_tags_split(rec, sql):
    rec.load_items(pd.DataFrame({"id": range(10), "tags": ["a, b"] * 9 + ["a|b"]}))
    assert sql("SELECT DISTINCT tags FROM cfdb.items") == [(["a", "b"],)]


@pytest.mark.parametrize("column", ["basket", "session", "quantity"])
def test_a_log_is_sent_to_load_events(rec, saved, column):
    with pytest.raises(InvalidInput, match="load_events"):
        rec.load(saved(f"user,item,event,{column}\nada,mug,view,1\nbob,mug,cart,2\n"))


def test_a_shipping_weight_is_asked_about(rec, sql, saved):
    for text in ("id,weight\nmug,350\n", "id,weight,price\nmug,0.35,9\n"):
        with pytest.raises(InvalidInput, match=r"shipping.*--weight"):
            rec.load_items(saved(text))
    rec.load_items(saved(text), weight="weight")
    assert sql("SELECT weight FROM cfdb.items") == [(0.35,)]


def test_rows_without_an_id_can_be_skipped(load, saved):
    frame = long([1, 2, 3], [17850, None, 13047])
    for source in (frame, saved(frame.to_csv(index=False))):
        with pytest.raises(InvalidInput, match=r"row \d.*--missing"):
            load(source)
        assert load(source, missing="") == [("13047", "2", 3), ("17850", "0", 1)]
        assert (load.report.read, load.report.skipped) == (3, 1)


def test_a_placeholder_is_not_one_person(load):
    for cell in ("NA", "null", "(not set)", "\\N", "?", "Unknown", "-1", "0"):
        frame = long([4] * 20, [cell] * 12 + list("abcdefg") + ["😀"])
        with pytest.raises(InvalidInput, match=r"unknown id.*--missing.*--literal-ids"):
            load(frame)
        assert (len(load(frame, missing=cell)), load.report.skipped) == (8, 12)
    assert len(load(frame, literal_ids=True)) == 20


def test_a_code_for_not_rated_is_asked_about(load):
    for code, share in (0, 75), (-1, 20), (99, 40):
        frame = long([code] * share + [7, 8, 8, 9, 10] * ((100 - share) // 5), range(99, -1, -1))
        with pytest.raises(InvalidInput, match=rf"--missing\) to {code}\b.*scale"):
            load(frame)
        stored = load(frame, missing=code)
        assert (len(stored), stored[0][0]) == (100 - share, "0")
    for values in ([0, 0, 0, 1], [-1, 1], [0, 1, 2, 3, 4, 5], [0, 25, 50, 75, 100]):
        assert len(load(long(values * 20))) == 20 * len(values)


def test_returns_net_out(rec, load):
    rec.configure(feedback="implicit")
    assert load(LONG + "ann,mug,3\nann,mug,-1\nann,pen,1\nann,pen,-2\n") == [("ann", "mug", 2)]
    assert load(LONG + "ann,mug,-1\nbob,mug,-1\n", "add") == [("ann", "mug", 1)]
    assert load(LONG + "ann,mug,-5\nbob,mug,2\n", "add") == [("bob", "mug", 2)]
    assert load(LONG + "bob,mug,0.1\nbob,mug,0.2\nbob,mug,-0.3\n", "update") == []
    assert load.report.removed == 1
    rec.merge_items("cup", "mug")
    assert load(LONG + "ann,mug,3\nann,cup,-1\n") == [("ann", "mug", 2)]
    assert load(LONG + "ann,mug,-1\n") == []
    assert rec.check().ok


def test_a_return_leaves_the_time_alone(rec, sql, load):
    rec.configure(feedback="implicit")
    load("user,item,count,date\nann,mug,3,2020-01-01\nann,mug,-1,2021-01-01\n")
    load(LONG + "ann,mug,-1\n", "add")
    assert sql("SELECT rating, rated_at FROM cfdb.ratings") == [
        (1, datetime(2020, 1, 1, tzinfo=UTC))
    ]


def test_a_first_large_load_nets_returns_and_dates_ids_by_real_times(rec, sql):
    rec.configure(feedback="implicit")
    rows = [(n // 200, n % 200, 1, 1e9 + n) for n in range(20_000)]
    rows += [(0, "undated", 1, 0), ("zero", 0, 1, 0), ("returner", "returned", -1, 1e9)]
    rows += [("old", 1, 1, -1e8), ("old", 2, 1, -3e9), (2, "x", 1, -3600), ("late", "y", 1, -5)]
    report = rec.load(pd.DataFrame(rows, columns=["user", "item", "count", "time"]), build=False)
    assert (report.added, report.skipped) == (20_006, 1)
    for side, only_zero, gone in ("user", "zero", "returner"), ("item", "undated", "returned"):
        dates = dict(sql(f"SELECT {side}_id, date_part('epoch', created_at) FROM cfdb.{side}s"))
        assert (dates["0"], dates[only_zero], dates.get(gone)) == (1e9, 0, None)
        by_sql = f"cfdb.{side}s, cfdb._first_rating_of_{side}({side}_id)"
        assert sql(f"SELECT bool_and(created_at = first_rated) FROM {by_sql}") == [(True,)]


def test_one_persons_export(load):
    text = "date,title,rating\n2024-01-02,Heat,4\n"
    with pytest.raises(InvalidInput, match="--as-user"):
        load(text)
    assert load(text, as_user="ann") == [("ann", "Heat", 4)]


def test_a_zip_gives_its_table(load, tmp_path):
    path = tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("data/ratings.csv", "data/README.txt", "__MACOSX/data/._ratings.csv"):
            archive.writestr(name, LONG + "a,x,1\n")
    assert load(path) == [("a", "x", 1)]
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("more.parquet", long([2]).to_parquet())
    with pytest.raises(InvalidInput, match="--member"):
        load(path)
    assert load(path, member="more.parquet") == [("u0", "0", 2)]


def test_a_matrix_without_ids_is_numbered(load):
    for text in ("5,3,1\n4,,2\n", "5,,3\n,2,1\n4,4,\n", "5,NA,3\n3,2,1\n", "?,1\n2,?\n"):
        with pytest.raises(InvalidInput, match=r"header or data.*--header-row"):
            load(text, **WIDE, missing="?")
    with pytest.raises(InvalidInput, match="--user"):
        load("5,3,1\n4,,2\n", **WIDE, header_row=0)
    assert load(",3,\n,,\n,,2\n", **WIDE, header_row=0, user="") == [("1", "2", 3), ("3", "3", 2)]
    assert load("ann,,3\nbob,2,\n", **WIDE, header_row=0) == [("ann", "2", 3), ("bob", "1", 2)]
    assert load("x,y\n4,\n,\n,2\n", **WIDE, user="") == [("1", "x", 4), ("3", "y", 2)]
    assert load(pd.DataFrame([[np.nan, 3], [2, np.nan]]), **WIDE) == [("0", "1", 3), ("1", "0", 2)]


def test_a_matrix_leaves_out_names(load):
    text = "user_id,Full name,city,age,kids,x,y\n1,Ann Lee,Rome,40,1,5,\n2,Bob Ray,Rome,30,2,,2\n"
    assert load(text, **WIDE, ignore="kids") == [("1", "x", 5), ("2", "y", 2)]
    assert load.report.columns_left == ["Full name", "city", "age", "kids"]
    with pytest.raises(InvalidInput, match=r"totals.*--ignore"):
        load("user,x,y,Total\na,1,2,3\n", **WIDE)


def test_what_lies_around_a_table_is_counted(load, tmp_path):
    assert load(LONG + "a,x,1\n" + LONG + "b,x,2\n") == [("a", "x", 1), ("b", "x", 2)]
    assert (load.report.read, load.report.skipped) == (3, 1)
    book = openpyxl.Workbook()
    book.active.append(["user", "item", "rating"])
    book.active.append(["a", "x", 4])
    book.active["XFD1048576"] = "stray"
    book.save(tmp_path / "a.xlsx")
    assert (load(tmp_path / "a.xlsx"), load.report.skipped) == ([("a", "x", 4)], 1)


def test_files_beyond_the_limits_are_refused(load, saved, tmp_path):
    block = b"a,x,1\n" * 2_000_000
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", block * 12)
    for path in (
        saved(pa.compress(block, "zstd", asbytes=True) * 20, "a.csv.zst"),
        saved(gzip.compress(block) * 20, "a.csv.gz"),
        tmp_path / "a.zip",
        saved((tmp_path / "a.zip").read_bytes(), "a.xlsx"),
        saved("[" * 100_000 + "]" * 100_000, "a.json"),
        saved('{"a":' * 2000 + "1" + "}" * 2000, "a.jsonl"),
    ):
        with pytest.raises(InvalidInput, match="limit of 100"):
            load(path)
    record = {"user": "a", "item": "x", "rating": 1, "note": '\\"' + "[" * 200}
    assert load(saved(json.dumps(record), "a.jsonl")) == [("a", "x", 1)]


def test_a_stray_value_does_not_get_a_file_misjudged(load):
    for stray in (45, 1000, -3):
        assert len(load(long([1, 2, 3, 4, 5, stray]))) == 6
    with pytest.raises(InvalidInput, match="looks like a count"):
        load(long([1, 1, 2, 1, 3, 60, 2, 400, -1]))
    for stray in (0, 4_070_908_800):
        with pytest.raises(InvalidInput, match="%Y%m%d"):
            load(long([1, 2, 3]).assign(date=[20240325, 20240326, stray]))


def test_impossible_times_are_refused_with_their_row(load):
    for times in (
        ["1700000000", "inf"],
        ["2024-01-01", "infinity"],
        ["2024-01-01", "0001-01-01"],
        [1.7e9, -1e300],
        np.array(["2024-01-01", "12000-01-01"], "datetime64[s]"),
    ):
        with pytest.raises(InvalidInput, match="row 2, column 'date'"):
            load(long([1, 2]).assign(date=times))


def test_extreme_times_come_back_under_any_date_style(rec, sql, cfdb_url, tmp_path):
    times = [datetime(1, 1, 2, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)]
    rec.load(long([1, 2]).assign(date=[each.isoformat() for each in times]), build=False)
    styled = "-c DateStyle=SQL,DMY -c TimeZone=Asia/Tokyo -c extra_float_digits=0"
    with psycopg.connect(cfdb_url, options=styled, autocommit=True) as connection:
        for extension in ("csv", "parquet", "jsonl", "xlsx"):
            Recommender(connection).export(path := tmp_path / f"a.{extension}")
            sql("DELETE FROM cfdb.ratings")
            Recommender(connection).load(path, build=False)
            assert sql("SELECT rated_at FROM cfdb.ratings ORDER BY 1") == [(t,) for t in times]


def test_a_frame_for_rate_many_takes_the_names_that_load_does(rec, sql):
    rec.rate_many(pd.DataFrame({"movieId": ["x"], "stars": [4], "customer": ["a"]}))
    assert sql("SELECT user_id, item_id, rating FROM cfdb.ratings") == [("a", "x", 4)]


def test_the_command_takes_the_options_and_prints_the_columns(rec, cfdb_url, saved):
    path = saved("title,rating,note\nHeat,4,good\n,3,lost\n")
    words = [sys.executable, "-m", "cfdb", "--url", cfdb_url, "load", path, "--no-build"]
    printed = subprocess.check_output([*words, "--as-user", "ann", "--missing", ""], timeout=60)
    report = dict(line.split(None, 1) for line in printed.decode().splitlines())
    assert (report["added"], report["skipped"], report["columns_left"]) == ("1", "1", "note")
    assert report["columns_used"] == "item=title, rating=rating"
