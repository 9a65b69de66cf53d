"""Neither a session's settings nor a database's encoding change what is stored or served."""

import uuid
from datetime import timedelta

import pandas as pd
import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from cfdb import AsyncRecommender, InvalidInput, Recommender

pytestmark = pytest.mark.anyio

ODD = {
    "DateStyle": "SQL, DMY",
    "IntervalStyle": "iso_8601",
    "extra_float_digits": "-10",
    "bytea_output": "escape",
    "TimeZone": "Asia/Kathmandu",
    "standard_conforming_strings": "off",
    "client_encoding": "LATIN1",
}
# Everyone agrees, so every similarity is a tie. WIN1252 and UTF-8 put these ids in different orders.
USERS, ITEMS = ["José", "Š", "€", "z\\"], ["café", "€5", "œuf", "ü", "z"]
FRAME = pd.DataFrame(
    [(u, i, 1 + n / 3, "2020-02-01") for u in USERS for n, i in enumerate(ITEMS)][1:],
    columns=["user_id", "item_id", "rating", "rated_at"],
)


def use_every_path(rec, path):
    rec.configure(k=2)
    rec.load(FRAME, build=False)
    rec.build(learn=False)
    rec.rate("Zoë", "€5", 1 / 3, at="2020-02-01")
    rec.refresh()
    assert rec.check().problems == []
    assert [row.item_id for row in rec.recommend("José")] == ["café"]
    rec.export(path)
    found = pd.read_parquet(path)
    assert set(found.rated_at) == {pd.Timestamp("2020-02-01", tz="UTC")}
    expected = {("Zoë", "€5", 1 / 3), *FRAME.iloc[:, :3].itertuples(index=False)}
    assert set(found.iloc[:, :3].itertuples(index=False)) == expected


@pytest.mark.parametrize("how", ["autocommit", "transaction", "url"])
def test_odd_settings(how, rec, cfdb_url, tmp_path):
    options = " ".join(f"-c{name}={value.replace(' ', '')}" for name, value in ODD.items())
    url = make_conninfo(cfdb_url, options=options)
    with (
        psycopg.connect(url, autocommit=how == "autocommit") as connection,
        Recommender(url if how == "url" else connection) as odd,
    ):
        use_every_path(odd, tmp_path / "out.parquet")
        odd.configure(write_budget=0, damping=1 / 3)
        odd.rate("ada", "z", 2)
        assert odd.status().pending_age < timedelta(minutes=5)
        assert odd.settings()["damping"] == 1 / 3
        predicted = odd.predict("José", "café")
        assert {name: connection.execute(f'SHOW "{name}"').fetchone()[0] for name in ODD} == ODD
    assert predicted == pytest.approx(rec.predict("José", "café"), rel=1e-12)


@pytest.fixture(params=["WIN1252", "SQL_ASCII"])
def legacy_url(request, cfdb_server):
    name = f"cfdb_test_{uuid.uuid4().hex}"
    with psycopg.connect(cfdb_server, autocommit=True) as admin:
        admin.execute(
            f"CREATE DATABASE {name} TEMPLATE template0 ENCODING {request.param} LOCALE 'C'"
        )
        yield make_conninfo(cfdb_server, dbname=name)
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


async def test_a_database_in_another_encoding(legacy_url, tmp_path):
    with psycopg.connect(legacy_url) as connection:
        rec, encoding = Recommender(connection), connection.info.encoding
        rec.migrate()
        use_every_path(rec, tmp_path / "out.parquet")
        if encoding == "cp1252":
            with pytest.raises(InvalidInput, match="WIN1252"):
                rec.rate("東京", "z", 1)
            users = connection.execute("SELECT DISTINCT user_id FROM cfdb.ratings")
            assert {user for (user,) in users} == {*USERS, "Zoë"}
        assert connection.info.encoding == encoding
    async with await psycopg.AsyncConnection.connect(legacy_url, autocommit=True) as connection:
        rec = AsyncRecommender(connection)
        assert (await rec.load(FRAME, build=False)).added == 0
        assert [row.item_id for row in await rec.recommend("José")] == ["café"]
