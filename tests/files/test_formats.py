import gzip
import json
from datetime import datetime
from pathlib import Path
from uuid import UUID

import openpyxl
import pandas as pd
import pytest

from cfdb.errors import InvalidInput
from tests.files.reading import parse, rows

HEADER = "user_id,item_id,rating,timestamp\n"
BODY = "ada,007,4.5,1704191400\nZoë,7,3,1711353600\nNA,1e5,0,1701388800\n"
CLEAN = HEADER + BODY
EXPECTED = [
    ("NA", "1e5", 0, datetime(2023, 12, 1)),
    ("Zoë", "7", 3, datetime(2024, 3, 25, 8)),
    ("ada", "007", 4.5, datetime(2024, 1, 2, 10, 30)),
]
NAMES = ["user_id", "item_id", "rating", "rated_at"]
SHARED = Path(__file__).parents[3] / "shared" / "data"


def each_line(change):
    return "".join(change(line.split(",")) + "\n" for line in CLEAN.splitlines())


TEXTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": BODY.replace(",", " "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and no header": BODY.replace(",", ";").replace(".", ","),
    "colons": BODY.replace(",", "::"),
    "no header": BODY,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip(),
    "title": "Ratings, all shops\n\nExported:,2024\n" + CLEAN,
    "padded title": "Ratings,,,\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n,\n"),
    "other names": "Customer ID,movieId,STARS,Date\n" + BODY,
    "recbole": "user_id:token,item_id:token,rating:float,timestamp:float\n" + BODY,
    "reversed": each_line(lambda cells: ",".join(reversed(cells))),
    "padded": each_line(" , ".join),
    "padded and quoted": each_line(lambda cells: ", ".join(f'"{cell}"' for cell in cells)),
    "empty outer columns": each_line(lambda cells: ",".join(["", *cells, ""])),
    "extra column": each_line(lambda cells: ",".join([*cells, "remark"])),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text_forms_give_the_clean_result(saved, form):
    assert rows(saved(TEXTS[form])) == EXPECTED


def test_other_containers_give_the_clean_result(saved, tmp_path):
    frame = pd.DataFrame(EXPECTED, columns=NAMES)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.set_index("user_id").to_parquet(tmp_path / "indexed.parquet")
    frame.to_excel(tmp_path / "a.XLSX", startrow=2, startcol=1, index=False, engine="openpyxl")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True, date_format="iso")
    frame.to_json(tmp_path / "a.json", orient="records", date_format="iso")
    frame.to_csv(tmp_path / "a.csv")
    saved(gzip.compress(CLEAN.encode()), "a.csv.gz")
    for path in tmp_path.iterdir():
        assert rows(path) == EXPECTED, path.name
    assert rows(frame) == rows(frame.set_index(NAMES[:2])) == EXPECTED
    assert rows(frame.astype("category")) == rows(frame.astype(object)) == EXPECTED
    assert rows(pd.DataFrame(EXPECTED)) == rows(frame.convert_dtypes()) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(saved, encoding):
    path = saved(CLEAN.encode(encoding))
    with pytest.raises(InvalidInput, match=r"line \d.*--encoding"):
        parse(path)
    assert rows(path, encoding=encoding) == EXPECTED


def test_columns_are_chosen_by_name_or_position(saved):
    path = saved("Bericht\nwer,was,Note,wann\n" + BODY)
    assert rows(path, user="wer", item="was", rating="note", at=4) == EXPECTED
    assert rows(saved(CLEAN), at="") == [row[:3] for row in EXPECTED]
    assert rows(saved("4,dune,ada\n"), user="3", item=2, rating=1) == [("ada", "dune", 4)]
    assert rows(saved("ada,dune\n"), implicit=True, header_row=0) == [("ada", "dune", 1)]


def test_quotes_keep_what_they_enclose(saved):
    text = 'user,item,rating\n" a ", "say ""hi"", then\nleave" ,1\nnull,5" nail,2\n'
    assert rows(saved(text)) == [(" a ", 'say "hi", then\nleave', 1), ("null", '5" nail', 2)]
    assert rows(saved('a\t"Weird Al" Yankovic\t1\n'))[0][1] == '"Weird Al" Yankovic'


def test_ids_in_frames_become_text():
    uuid = UUID(int=5)
    mixed = [7, "7", 7.0, "007", uuid, 2**70]
    parsed = parse(pd.DataFrame({"user": mixed, "item": 2**62 + 1, "rating": 1}))
    assert parsed.users.distinct.to_pylist() == [str(uuid), "007", str(2**70), "7"]
    assert parsed.items.distinct.to_pylist() == [str(2**62 + 1)]
    frame = pd.DataFrame({"user": [uuid], "item": [1e15], "rating": [0.1]})
    assert rows(frame.astype({"rating": "float32"})) == [(str(uuid), str(10**15), 0.1)]


@pytest.mark.parametrize("users", [["2024-01-01", "2024-01-02"], [7, "a"]])
def test_json_ids_stay_as_written(saved, users):
    lines = [json.dumps({"user": user, "item": "x", "rating": 1}) for user in users]
    assert [row[0] for row in rows(saved("\n".join(lines), "a.jsonl"))] == list(map(str, users))


def test_excel_ids_are_read_as_shown_from_the_chosen_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["notes"])
    sheet = book.create_sheet("data")
    sheet.append(["user", "item", "rating"])
    sheet.append([7.0, 7, 4.125])
    sheet.append([" ada ", "x", 1])
    sheet["B2"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InvalidInput, match="--sheet"):
        parse(tmp_path / "a.xlsx")
    assert rows(tmp_path / "a.xlsx", sheet="data") == [("7", "007", 4.125), ("ada", "x", 1)]


@pytest.mark.parametrize(
    ("cell", "time_format"),
    [
        ("1711353600000", None),
        ("1711353600000000000", None),
        ("2024-03-25 08:00", None),
        ("2024-03-25T10:00:00+02:00", None),
        ("2024/03/25 08:00", None),
        ("25.03.2024 08:00", None),
        ("3/25/24 8:00 AM", None),
        ("25 Mar 2024 08:00", None),
        ("45376.3333333333", "excel"),
        ("202403250800", "%Y%m%d%H%M"),
    ],
)
def test_times(saved, cell, time_format):
    times = [
        row[3] for row in rows(saved(f"{HEADER}a,x,1,{cell}\nb,x,1,\n"), time_format=time_format)
    ]
    assert times == [datetime(2024, 3, 25, 8), None]


def test_one_telling_date_settles_the_others(saved):
    path = saved(f"{HEADER}a,x,1,01/02/2024\nb,x,1,13/02/2024\nc,x,1,2024-02-01\n")
    assert [row[3].month for row in rows(path)] == [2, 2, 2]


@pytest.mark.parametrize(
    ("cells", "decimal", "numbers"),
    [
        (["1.234", "2,5"], None, [1234, 2.5]),
        (["1,234", "2.5"], None, [1234, 2.5]),
        (["1\u00a0234,5", "2"], None, [1234.5, 2]),
        (["1,234", "2"], ",", [1.234, 2]),
        (["1.234", "2"], ".", [1.234, 2]),
    ],
)
def test_numbers(saved, cells, decimal, numbers):
    path = saved("user;item;plays\na;x;{}\nb;x;{}\n".format(*cells))
    assert parse(path, implicit=True, decimal=decimal).values.tolist() == numbers


@pytest.mark.parametrize(
    ("name", "count"),
    [("ml-latest-small/ratings.csv", 100_836), ("movietweetings-100k/ratings.dat", 100_000)],
)
def test_real_files(name, count):
    if not (SHARED / name).exists():
        pytest.skip("the data set is absent")
    assert len(parse(SHARED / name).times) == count
