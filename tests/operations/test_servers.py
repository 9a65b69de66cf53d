"""Behind a real PgBouncer, on a real streaming replica, and on a logical subscriber."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from psycopg.pq import PGconn, Ping

from cfdb import NotPermitted, Recommender, embedded
from cfdb.install.routines import render
from cfdb.repository.reads import Reads
from cfdb.sources.registry import METHODS
from tests.operations.shop import REVIEWS, TABLES, answers, ratings, some_ratings
from tests.ranking.visits import OPENING, catalog, item, visits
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


def prepared_by(rec):
    with rec._link() as link:
        return link.rows("SELECT statement FROM pg_prepared_statements")


def test_repeated_calls_are_prepared_and_outlive_an_upgrade(primary):
    with (
        Recommender.embedded(primary) as plain,
        Recommender(embedded.start(primary), "kept") as rec,
    ):
        rec.migrate()
        rec.rate_many(some_ratings())
        lists = [rec.recommend("u1") for _ in range(4)]
        assert any("recommend" in statement for (statement,) in prepared_by(rec))
        with plain._link() as link:
            link.script(f"SET LOCAL check_function_bodies = off; {render('kept')}")
        assert rec.recommend("u1") == lists[0]


def test_transaction_pooling_with_an_empty_search_path(primary, pooled_url, tmp_path):
    url = embedded.start(primary)
    with psycopg.connect(url, autocommit=True) as direct, Recommender(pooled_url, "pooled") as rec:
        direct.execute(f"{TABLES}; ALTER DATABASE postgres SET search_path = ''")
        rec.migrate()
        rec.rate_many(some_ratings())
        rec.follow("public.reviews", **REVIEWS)
        direct.execute("INSERT INTO public.reviews (author, sku, stars) VALUES (1, 'i1', 5)")
        rec.build(learn=False)
        for _ in range(4):
            assert answers(rec) == answers(Recommender(direct, "pooled"))
        assert not prepared_by(rec)
        assert rec.check().ok
        assert rec.export(tmp_path / "ratings.csv") == 76


def every_read(rec, folder):
    """What each call that only reads gives, by its name."""
    cart, users = [item(1), item(2)], ["u1", "u2", "newcomer", "stranger"]
    pairs = [(user, each) for user in users for each in cart]
    options = [{"method": method} for method in METHODS] + [
        {"rank_by": "rating"},
        {"recent": cart, "include_seen": True},
        {"diversity": 0.5, "freshness": 0.5, "tags": ["aisle 1"], "boost": {"aisle 1": 2}},
    ]
    found = {
        "recommend": [rec.recommend(user, **each) for user in users for each in options],
        "recommend_for": rec.recommend_for(dict.fromkeys(cart, 5)),
        "recommend_many": rec.recommend_many(users, because=True).to_csv(),
        "predict": [rec.predict(*pair) for pair in pairs],
        "predict_many": list(rec.predict_many(pairs)),
        "explain": [rec.explain(*pair) for pair in pairs],
        "because": [rec.because(user, cart) for user in users],
        "trending": [rec.trending(), rec.trending(kind="purchase", days=3)],
        "similar_users": rec.similar_users("u1"),
        "similar_items": [rec.similar_items(item(1)), rec.similar_items(item(1), method="item")],
        "bought_together": [rec.bought_together(cart), rec.bought_together("novelty")],
        "buy_again": [rec.buy_again(user) for user in users],
        "audience": rec.audience(item(1)),
        "variant_of": rec.variant_of("home", "u1"),
        "results": rec.results("home").to_csv(),
        "settings": rec.settings(),
        "status": (rec.status().ratings, rec.status().events),
        "check": rec.check(),
        "audit": str(rec.audit()),
    }
    for name in ("placements", "duplicates", "suspects", "gray_sheep"):
        found[name] = getattr(rec, name)().to_csv()
    for name in ("export", "export_items", "export_events"):
        found[name] = getattr(rec, name)(folder / "rows.csv")
    return found


def test_a_replica_serves_the_same_answers(primary, tmp_path):
    url = embedded.start(primary)
    backup = [embedded.program("pg_basebackup"), "-RN", "--checkpoint=fast"]
    subprocess.run([*backup, "-d", url, "-D", tmp_path / "pgdata"], check=True)
    try:
        with (
            Recommender.embedded(primary) as rec,
            Recommender(embedded.start(tmp_path)) as reader,
            psycopg.connect(url, autocommit=True) as direct,
        ):
            rec.rate_many((f"u{k % 15}", item(k % 23), 1 + k % 5, OPENING) for k in range(75))
            rec.load_items(catalog())
            rec.load_events(visits(300))
            rec.put_placement("home", variants={"plain": {"method": "baseline"}, "personal": {}})
            rec.precompute(["u1", "u2"])
            [shown] = rec.serve("home", "u1", n=1)
            # These wait for a fold.
            for user, bought in (
                ("u1", shown.item_id),
                ("newcomer", item(1)),
                ("newcomer", "novelty"),
            ):
                rec.track(user, bought, "purchase", basket="late")
            [(written, waiting)] = direct.execute(
                "SELECT pg_current_wal_insert_lsn()::text, count(*) FROM cfdb._event_log"
            )
            assert waiting == 3
            caught_up = "SELECT 1 FROM pg_stat_replication WHERE replay_lsn >= %s::pg_lsn"
            direct.execute("SELECT pg_switch_wal()")
            eventually(lambda: direct.execute(caught_up, [written]).fetchone())

            found = every_read(reader, tmp_path)
            assert found == every_read(rec, tmp_path)
            assert set(found) >= {name for name in vars(Reads) if not name.startswith("_")}
            assert found["check"].ok
            assert {each.item_id for each in reader.buy_again("newcomer")} == {item(1), "novelty"}
            for write in (
                lambda: reader.rate("ada", "dune", 5),
                lambda: reader.track("ada", "dune"),
            ):
                with pytest.raises(NotPermitted, match="primary"):
                    write()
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
