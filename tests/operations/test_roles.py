import pandas as pd
import psycopg
import pytest

from cfdb import NotPermitted, Recommender
from tests.operations.shop import answers, some_ratings
from tests.writes.truth import eventually, workers

LEVELS = ["none", "recommend", "write", "administer", "owner"]
FRAME = pd.DataFrame({"user": ["x"], "item": ["i1"], "rating": [3]})
CALLS = {
    "recommend": [
        answers,
        lambda rec: (rec.recommend_for({"i1": 5}), rec.recommend_many(["u1"]), rec.settings()),
        "SELECT cfdb.predict(1, gen_random_uuid()), cfdb.recommend(7)",
        "TABLE cfdb.item_stats; TABLE cfdb.global_stats; TABLE cfdb.item_neighbors",
    ],
    "write": [
        lambda rec: rec.recommend("u1", include_seen=True),
        lambda rec: rec.recommend_many(),
        lambda rec: rec.explain("u1", "i1"),
        lambda rec: rec.similar_users("u1"),
        lambda rec: rec.rate("new", "i1", 4),
        lambda rec: (rec.track("new", "i2"), rec.track_many([("new", "i3")]), rec.put_kind("tap")),
        "INSERT INTO cfdb.events (user_id, item_id) VALUES ('new', 'i1'); TABLE cfdb.events",
        lambda rec: rec.forget("new"),
        lambda rec: rec.status(),
        "INSERT INTO cfdb.ratings VALUES ('v', 'i1', 2); SELECT cfdb.unrate('v', 'i1')",
        "SELECT cfdb.rate(1, 2, 3)",
        *(f"TABLE cfdb.{name}" for name in ("ratings", "users", "user_stats", "user_neighbors")),
    ],
    "administer": [
        lambda rec: rec.configure(k=7),
        lambda rec: rec.load(FRAME),
        lambda rec: rec.check(),
        "SELECT cfdb.refresh()",
        "TABLE cfdb._changes",
    ],
    "owner": [
        lambda rec: rec.follow("anything", rating="stars"),
        lambda rec: rec.grant("anyone", "write"),
        "UPDATE cfdb._follows SET filter = 'true'",
    ],
}


@pytest.fixture
def owner(rec, sql, login):
    """cfdb, installed by a role that owns the schema but cannot create one."""
    name, url = login()
    rec.uninstall()
    sql(f"CREATE SCHEMA cfdb AUTHORIZATION {name}; GRANT USAGE ON SCHEMA cfdb TO PUBLIC")
    sql(f"ALTER DEFAULT PRIVILEGES FOR ROLE {name} GRANT ALL ON TABLES TO PUBLIC")
    with Recommender(url) as opened:
        opened.migrate()
        opened.rate_many(some_ratings())
        yield opened


def test_each_level_can_make_its_calls_and_no_others(owner, login):
    role, url = login()
    for level in ("administer", "write", "recommend", "none"):
        owner.grant(role, level)
        with Recommender(url) as rec, psycopg.connect(url, autocommit=True) as connection:

            def make(call):
                return call(rec) if callable(call) else connection.execute(call)

            for needed, calls in CALLS.items():
                for call in calls:
                    if LEVELS.index(needed) <= LEVELS.index(level):
                        make(call)
                    else:
                        with pytest.raises((NotPermitted, psycopg.errors.InsufficientPrivilege)):
                            make(call)
    assert owner.check().ok


def test_an_upgrade_keeps_levels_and_the_owner(owner, rec, sql, login):
    role, url = login()
    owner.grant(role, "recommend")
    sql("""DO $$ BEGIN EXECUTE (SELECT 'DROP FUNCTION ' || string_agg(oid::regprocedure::text, ', ')
                                FROM pg_proc WHERE proname IN ('trending', 'explain')); END $$;
           CREATE OR REPLACE FUNCTION cfdb._version(OUT version integer, OUT oldest_client integer,
               OUT digest text) LANGUAGE sql AS $$ SELECT 0, 0, '' $$""")
    rec.migrate()
    with Recommender(url) as reader:
        assert reader.trending()
        with pytest.raises(NotPermitted):
            reader.explain("u1", "i1")
    owners = (
        "SELECT count(DISTINCT proowner) FROM pg_proc WHERE pronamespace = 'cfdb'::regnamespace"
    )
    assert sql(owners) == [(1,)]


def test_the_worker_runs_at_the_administer_level(owner, login):
    role, url = login()
    owner.grant(role, "administer")
    with Recommender(url) as rec, workers(rec):
        eventually(lambda: rec.status().model_age and not rec.status().pending, pause=0.2)
