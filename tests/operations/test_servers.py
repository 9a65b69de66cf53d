"""Behind a real PgBouncer, and on a real streaming replica."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict

from cfdb import NotPermitted, Recommender, embedded
from tests.operations.shop import REVIEWS, answers, some_ratings


def test_transaction_pooling_with_an_empty_search_path(cfdb_url, sql, shop):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        pytest.skip("PgBouncer is not installed")
    server = conninfo_to_dict(cfdb_url)
    sql(f"ALTER DATABASE {server['dbname']} SET search_path = ''")
    target = " ".join(f"{name}={value}" for name, value in server.items())
    is_root = os.geteuid() == 0
    if is_root and server.get("host", "").startswith("/"):
        account = os.stat(server["host"]).st_uid or "nobody"
    else:
        account = "nobody" if is_root else None
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "ini").write_text(
            f"[databases]\napp = {target}\n[pgbouncer]\nunix_socket_dir = {folder}\nauth_type = any\n"
            "pool_mode = transaction\nserver_reset_query_always = 1\n"
        )
        if account:
            shutil.chown(folder, account)
        pooler = subprocess.Popen([program, "-q", folder / "ini"], user=account)
        try:
            while not (folder / ".s.PGSQL.6432").exists():
                assert pooler.poll() is None
                time.sleep(0.02)
            with Recommender(f"host={folder} port=6432 dbname=app", "pooled") as rec:
                rec.migrate()
                rec.rate_many(some_ratings())
                rec.follow("public.reviews", **REVIEWS)
                sql("INSERT INTO reviews (author, sku, stars) VALUES (1, 'i1', 5)")
                rec.build(learn=False)
                assert answers(rec) == answers(rec)
                assert rec.check().ok
                assert rec.export(folder / "ratings.csv") == 76
        finally:
            pooler.kill()
            pooler.wait()


def test_a_replica_serves_the_same_answers(tmp_path):
    primary, replica = tmp_path / "primary", tmp_path / "replica"
    try:
        with Recommender.embedded(primary) as rec:
            rec.rate_many(some_ratings())
            backup = [embedded.program("pg_basebackup"), "-RN", "--checkpoint=fast"]
            subprocess.run(
                [*backup, "-d", embedded.start(primary), "-D", replica / "pgdata"], check=True
            )
            rec.rate("late", "i1", 5)
            with Recommender(embedded.start(replica)) as reader:
                deadline = time.monotonic() + 20
                while reader.status().ratings < 76 and time.monotonic() < deadline:
                    time.sleep(0.05)
                assert reader.status().ratings == 76
                assert answers(reader) == answers(rec)
                with pytest.raises(NotPermitted, match="primary"):
                    reader.rate("ada", "dune", 5)
    finally:
        embedded.stop(replica)
        embedded.stop(primary)
