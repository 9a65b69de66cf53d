"""Behind a real PgBouncer, on a real streaming replica, and on a logical subscriber."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from psycopg.pq import PGconn, Ping

from cfdb import NotPermitted, Recommender, embedded
from tests.operations.shop import REVIEWS, TABLES, answers, ratings, some_ratings
from tests.writes.truth import eventually


@pytest.fixture(scope="module")
def primary():
    """A server's folder. Under root its account is another, which must be able to reach it."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o711)
        try:
            embedded.start(folder)
            yield folder
        finally:
            embedded.stop(folder)


@pytest.fixture
def pooled_url(primary):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        pytest.skip("PgBouncer is not installed")
    account, folder = (primary / "pgdata").stat().st_uid, primary / "pooler"
    folder.mkdir()
    os.chown(folder, account, -1)
    # Resetting after every transaction exposes any reliance on the session.
    (folder / "ini").write_text(
        f"[databases]\npostgres = host={primary}/pgdata user=postgres\n"
        f"[pgbouncer]\nunix_socket_dir = {folder}\nauth_type = any\n"
        "pool_mode = transaction\nserver_reset_query_always = 1\n"
    )
    with subprocess.Popen([program, "-q", folder / "ini"], user=account) as pooler:
        try:
            url = f"host={folder} port=6432 dbname=postgres"
            eventually(lambda: pooler.poll() is not None or PGconn.ping(url.encode()) == Ping.OK)
            assert pooler.poll() is None
            yield url
        finally:
            pooler.kill()


def test_transaction_pooling_with_an_empty_search_path(primary, pooled_url, tmp_path):
    url = embedded.start(primary)
    with psycopg.connect(url, autocommit=True) as direct, Recommender(pooled_url, "pooled") as rec:
        direct.execute(f"{TABLES}; ALTER DATABASE postgres SET search_path = ''")
        rec.migrate()
        rec.rate_many(some_ratings())
        rec.follow("public.reviews", **REVIEWS)
        direct.execute("INSERT INTO public.reviews (author, sku, stars) VALUES (1, 'i1', 5)")
        rec.build(learn=False)
        assert answers(rec) == answers(Recommender(direct, "pooled"))
        assert rec.check().ok
        assert rec.export(tmp_path / "ratings.csv") == 76


def test_a_replica_serves_the_same_answers(primary, tmp_path):
    backup = [embedded.program("pg_basebackup"), "-RN", "--checkpoint=fast"]
    subprocess.run([*backup, "-d", embedded.start(primary), "-D", tmp_path / "pgdata"], check=True)
    try:
        with Recommender.embedded(primary) as rec, Recommender(embedded.start(tmp_path)) as reader:
            rec.rate_many(some_ratings())
            with psycopg.connect(embedded.start(primary), autocommit=True) as direct:
                caught_up = (
                    "SELECT 1 FROM pg_stat_replication WHERE replay_lsn >= pg_current_wal_lsn()"
                )
                deadline = time.monotonic() + 20
                while not direct.execute(caught_up).fetchone() and time.monotonic() < deadline:
                    time.sleep(0.05)
            assert reader.status().ratings == 75
            assert answers(reader) == answers(rec)
            with pytest.raises(NotPermitted, match="primary"):
                reader.rate("ada", "dune", 5)
    finally:
        embedded.stop(tmp_path)


def test_a_table_on_a_logical_subscriber_is_followed(primary):
    with psycopg.connect(embedded.start(primary), autocommit=True) as admin:
        admin.execute("ALTER SYSTEM SET wal_level = logical")
        admin.execute("CREATE DATABASE source")
        admin.execute("CREATE DATABASE target")
    embedded.stop(primary)
    url = make_conninfo(embedded.start(primary), dbname="target")
    with (
        psycopg.connect(url, dbname="source", autocommit=True) as source,
        psycopg.connect(url, autocommit=True) as target,
        Recommender(url) as rec,
    ):
        source.execute(f"{TABLES}; CREATE PUBLICATION shop FOR TABLE reviews")
        source.execute("SELECT pg_create_logical_replication_slot('shop', 'pgoutput')")
        target.execute(TABLES)
        target.execute(
            f"CREATE SUBSCRIPTION shop CONNECTION 'host={primary}/pgdata dbname=source user=postgres'"
            " PUBLICATION shop WITH (create_slot = false, copy_data = false)"
        )
        rec.migrate()
        rec.follow("reviews", **REVIEWS)
        source.execute("INSERT INTO reviews VALUES (1, 1, 'a', 5)")
        eventually(lambda: target.execute("TABLE reviews").fetchall())
        assert "replication" in rec.status().follow_problem
        rec.refresh()
        assert ratings(target.execute) == {("1", "a"): 5}
        assert rec.status().follow_problem is None
