"""What a role can learn or do beyond its level: nothing."""

import json
import random

import psycopg
import pytest
from psycopg.errors import InsufficientPrivilege

from cfdb import NotPermitted, Recommender
from tests.operations.shop import ratings, some_ratings

DEFINERS = """
    SELECT proname, prorettype = 'trigger'::regtype,
           format('SELECT cfdb.%I(%s)', proname,
                  (SELECT string_agg('NULL::' || type::regtype, ', ') FROM unnest(proargtypes) type))
    FROM pg_proc WHERE pronamespace = 'cfdb'::regnamespace AND prosecdef"""


@pytest.fixture
def reader(rec, login):
    role, url = login()
    rec.grant(role, "recommend")
    with Recommender(url) as opened:
        yield opened


def lose_privileges(sql, role):
    """As after pg_restore --no-acl."""
    sql(
        f"GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA cfdb TO PUBLIC; GRANT USAGE ON SCHEMA cfdb TO {role}"
    )


def test_nothing_runs_for_a_role_without_a_level_after_a_restore(rec, sql, login):
    rec.rate_many(some_ratings())
    role, url = login()
    lose_privileges(sql, role)
    with psycopg.connect(url, autocommit=True) as stranger:
        stranger.execute("CREATE TEMP TABLE users (user_id text, item_id text, rating float8)")
        for name, is_trigger, call in sql(DEFINERS):
            if is_trigger:
                call = f"""CREATE TRIGGER lent AFTER DELETE ON users REFERENCING OLD TABLE AS old_rows
                           EXECUTE FUNCTION cfdb.{name}();
                           INSERT INTO users VALUES ('u1', 'i1', 5); DELETE FROM users"""
            with pytest.raises(InsufficientPrivilege, match=r"no access level|own tables|sign in"):
                stranger.execute(call)
    assert len(ratings(sql)) == 75


def test_migrate_and_grant_take_back_what_a_restore_gave_away(rec, sql, login):
    role, url = login()
    for repair in (rec.migrate, lambda: rec.grant(role, "recommend")):
        lose_privileges(sql, role)
        assert "PUBLIC" in str(rec.check().problems)
        repair()
        assert rec.check().ok
    sql(
        f"GRANT EXECUTE ON FUNCTION cfdb.forget(text) TO {role}; GRANT SELECT ON cfdb.users TO {role}"
    )
    [problem] = rec.check().problems
    assert all(word in problem for word in (role, "forget", "users"))
    with psycopg.connect(url) as connection, pytest.raises(InsufficientPrivilege):
        connection.execute("SELECT cfdb.forget('u1')")


def test_an_applications_own_definer_function_may_call_cfdb(rec, sql, login):
    rec.rate_many(some_ratings())
    sql("""CREATE FUNCTION public.best() RETURNS bigint SECURITY DEFINER
           RETURN (SELECT count(*) FROM cfdb.recommend('u1', 3))""")
    with psycopg.connect(login()[1]) as connection:
        assert connection.execute("SELECT public.best()").fetchall() == [(3,)]


@pytest.mark.parametrize("method", ["user", "hybrid"])
@pytest.mark.parametrize("rank_by", ["relevance", "rating"])
def test_no_list_gives_one_persons_ratings(rec, reader, method, rank_by):
    rng = random.Random(0)
    rec.configure(k=5)
    rec.rate_many([("loner", f"film{number}", rng.choice([4, 5])) for number in range(80)])
    rec.rate_many([*some_ratings(), ("loner", "rare", 5), ("loner", "odd", 5), ("twin", "rare", 5)])
    # So that popularity offers none of the films
    rec.rate_many([(fan, f"hit{number}", 5) for fan in "ab" for number in range(50)])
    rec.refresh()

    def exposed(client):
        options = {"n": 200, "method": method, "rank_by": rank_by}
        lists = (
            client.recommend_for({"rare": 5, "odd": 5}, **options),
            client.recommend("twin", **options),
        )
        voted = [[row for row in rows if row.source == method] for rows in lists]
        return [sum("film" in row.item_id for row in rows) for rows in voted]

    assert exposed(rec) == [80, 80]
    assert max(exposed(reader)) <= 10


def test_neighbors_who_are_a_crowd_serve_every_level_alike(rec, reader):
    rec.rate_many(some_ratings(users=60))
    rec.refresh()
    assert reader.recommend("u1", method="user") == rec.recommend("u1", method="user")
    made_up = {"user": "nobody", "recent": ["i1", "i2"], "method": "user"}
    assert (rec.recommend(**made_up)[0].source, reader.recommend(**made_up)[0].source) == (
        "user",
        "baseline",
    )


def test_lists_that_show_a_history_need_the_write_level(rec, reader, browser):
    rec.track_many([("ada", name, "purchase", 1, None, 1) for name in ("tea", "pot")])
    assert (len(rec.trending(kind="purchase")), reader.trending(kind="purchase")) == (2, [])
    assert reader.bought_together("tea") == rec.bought_together("tea") != []
    for call in (
        lambda: reader.buy_again("ada"),
        lambda: reader.audience("tea"),
        lambda: reader.because("ada", "pot"),
        lambda: reader.recommend_many(["ada"], because=True),
    ):
        with pytest.raises(NotPermitted):
            call()
    assert browser("ada", "SELECT item_id FROM cfdb.my_buy_again() ORDER BY 1") == [
        ("pot",),
        ("tea",),
    ]
    assert browser("bob", "SELECT item_id FROM cfdb.my_buy_again()") == []
    assert browser("bob", "SELECT item_id FROM cfdb.my_bought_together('{tea}', 1)") == [("pot",)]


def test_a_history_cannot_be_read_from_what_a_long_list_lacks(rec, reader):
    rec.rate_many(some_ratings())
    for options in ({"n": 10_000}, {"n": 100, "offset": 200}, {"exclude": range(300)}):
        for call in (
            reader.recommend,
            lambda user, **given: reader.recommend_many([user], **given),
        ):
            with pytest.raises(NotPermitted, match="200"):
                call("u1", **options)
    assert reader.recommend("u1", 200) and reader.trending(10_000)


def test_row_security_stops_a_worker_that_it_would_mislead(rec, sql, login, tmp_path):
    rec.rate_many(some_ratings())
    rec.refresh()
    before = sql("TABLE cfdb.item_neighbors")
    role, url = login()
    rec.grant(role, "administer")
    sql("ALTER TABLE cfdb.ratings ENABLE ROW LEVEL SECURITY")
    with Recommender(url) as worker:
        calls = worker.build, worker.refresh, worker.check, worker.audit, worker.evaluate
        for call in (*calls, lambda: worker.export(tmp_path / "all.csv")):
            with pytest.raises(NotPermitted, match="row security"):
                call()
    assert sql("TABLE cfdb.item_neighbors") == before


@pytest.fixture
def browser(rec, login):
    """Runs a statement as PostgREST does: one login, which sets a role and claims for each request."""
    (gateway, url), (role, _) = login(), login()
    rec.rate_many(some_ratings(users=60))
    rec.put_item("i3", "Dune")
    rec.grant(role, "own")
    with psycopg.connect(url, autocommit=True) as connection:
        with rec._link() as link:
            link.script(f"ALTER ROLE {gateway} NOINHERIT; GRANT {role} TO {gateway}")

        def request(user, statement, setting="request.jwt.claims"):
            with connection.transaction():
                connection.execute(f"SET LOCAL ROLE {role}")
                if user:
                    value = json.dumps({"sub": user}) if "jwt" in setting else user
                    connection.execute("SELECT set_config(%s, %s, true)", [setting, value])
                return connection.execute(statement).fetchall()

        yield request


def test_the_own_level_serves_and_writes_for_the_sessions_user(rec, sql, browser):
    served = "SELECT item_id, score, source, title FROM cfdb.my_recommend(12, include_seen => true)"
    assert browser("u1", served) == rec.recommend("u1", 12, include_seen=True)
    assert browser("u1", "SELECT cfdb.my_predict('i3')") == [(rec.predict("u1", "i3"),)]
    similar = browser("u1", "SELECT neighbor_id, similarity FROM cfdb.my_similar_items('i3')")
    assert similar == rec.similar_items("i3")
    browser("ada", "SELECT cfdb.my_rate('i1', 5), cfdb.my_rate('i2', 4), cfdb.my_dismiss('i3')")
    assert browser("ada", "SELECT cfdb.my_unrate('i2')") == [(True,)]
    assert browser("ada", "SELECT item_id, rating FROM cfdb.my_ratings()") == [("i1", 5)]
    assert sql("TABLE cfdb.dismissals") == [("ada", "i3")]
    assert rec.similar_users("ada")
    for user in ("ada", "ada", "bob"):
        browser(user, "SELECT cfdb.my_track('i4', 'cart', event_id => 'first')")
    assert sql("SELECT user_id, kind FROM cfdb.events ORDER BY 1") == [
        ("ada", "cart"),
        ("bob", "cart"),
    ]
    rec.configure(own_user_from="app.user_id")
    assert browser("ada", "SELECT item_id FROM cfdb.my_ratings()", "app.user_id") == [("i1",)]
    assert rec.check().ok


def test_the_own_level_reaches_no_one_else(rec, sql, browser):
    browser("u1", "SELECT cfdb.my_recommend()")
    assert browser(None, "SELECT item_id FROM cfdb.my_recommend(1)") == [
        rec.recommend("stranger", 1)[0][:1]
    ]
    with pytest.raises(InsufficientPrivilege, match="sign in"):
        browser(None, "SELECT cfdb.my_rate('i1', 5)")
    with pytest.raises(psycopg.DataError, match="no item"):
        browser("u1", "SELECT cfdb.my_rate('spam', 5)")
    with pytest.raises(psycopg.DataError, match="far off"):
        browser("u1", "SELECT cfdb.my_rate('i1', 45)")
    for statement in (
        "TABLE cfdb.ratings",
        "TABLE cfdb.events",
        "TABLE cfdb.items",
        "SELECT cfdb.recommend('u2')",
    ):
        with pytest.raises(InsufficientPrivilege):
            browser("u1", statement)
    offered = browser(
        "u1",
        """SELECT proname, count(*), bool_or('user_id' = ANY (proargnames)) FROM pg_proc
           WHERE pronamespace = 'cfdb'::regnamespace AND has_function_privilege(oid, 'EXECUTE') GROUP BY 1""",
    )
    assert {row[1:] for row in offered} == {(1, False)}
