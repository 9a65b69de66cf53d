import os
import subprocess
import sys

from cfdb import Recommender
from tests.release.conftest import database
from tests.release.shop import run

AS_RELEASED = """
import sys, cfdb
with cfdb.Recommender(sys.argv[1]) as rec:
    rec.migrate()
    rec.configure(feedback="implicit")
    rec.follow("sales", rating="n")
    rec.forget("ada")"""


def test_people_forgotten_by_the_release_stay_so_and_its_returns_net_out(cfdb_server, release):
    with database(cfdb_server) as old:
        run(
            old.url,
            """CREATE TABLE sales (user_id text, item_id text, n int);
               INSERT INTO sales VALUES ('ada', 'a', 1), ('bob', 'a', 3), ('bob', 'a', -1)""",
        )
        environment = os.environ | {"PYTHONPATH": str(release), "NUMBA_DISABLE_JIT": "1"}
        command = [sys.executable, "-c", AS_RELEASED, old.url]
        subprocess.run(command, cwd=release, env=environment, check=True, timeout=100)
        with Recommender(old.url) as rec:
            rec.migrate()
            rec.refresh()
            assert rec.check().ok
        assert run(old.url, "SELECT user_id, rating FROM cfdb.ratings") == [("bob", 2)]
        assert run(old.url, "SELECT key FROM cfdb._mirror m WHERE m::text ~ '\\mada\\M'") == []
