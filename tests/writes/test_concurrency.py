"""Writers beside each other, and each way in which refreshing on write is known to go wrong."""

import uuid

import psycopg
import pytest

from benchmarks.stress import stress
from cfdb import InvalidInput, Recommender
from tests.writes import truth
from tests.writes.truth import INSERT, assert_exact


@pytest.fixture
def writer(connect):
    """Opens connections with a transaction. Tests run in one thread, so a wait is an error."""
    return lambda: connect(autocommit=False, options="-c lock_timeout=5s")


@pytest.fixture
def upkeep(writer):
    """A transaction that holds the upkeep lock."""
    connection = writer()
    connection.execute("SELECT cfdb.refresh()")
    return connection


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
def test_an_old_snapshot_only_queues(crowded, sql, writer, level):
    old = writer()
    old.execute(f"SET TRANSACTION ISOLATION LEVEL {level}")
    old.execute("SELECT cfdb.rate('late', 'i1', 5), cfdb.unrate('u1', 'i2')")
    watched = sql(
        """SELECT DISTINCT coalesce(indrelid, relation)::regclass::text
                     FROM pg_locks LEFT JOIN pg_index ON indexrelid = relation
                     WHERE mode = 'SIReadLock' AND pid = %s""",
        [old.info.backend_pid],
    )
    seldom_written = {"cfdb._settings", "cfdb._levels", "cfdb._follows", "cfdb.item_aliases"}
    assert {name for (name,) in watched} <= {"cfdb.ratings", *seldom_written}
    with pytest.raises(InvalidInput, match="READ COMMITTED"):
        Recommender(old).refresh()
    sql(INSERT, ["early", "i1", 5])
    old.commit()
    assert truth.pending(sql)
    truth.assert_statistics(sql)
    sql(INSERT, ["next", "i2", 1])
    assert_exact(sql)


def test_opposite_orders_and_an_open_transaction_block_no_one(crowded, sql, writer):
    idle, first, second = writer(), writer(), writer()
    idle.execute(INSERT, ["a", "idle", 1])
    idle.execute(INSERT, ["idle", "x", 1])
    for connection, *row in [
        (first, "a", "x", 5), (second, "b", "y", 4), (first, "b", "x", 3), (second, "a", "y", 2),
    ]:  # fmt: skip
        connection.execute(INSERT, row)
    for connection in (second, first, idle):
        connection.commit()
        assert_exact(sql)


def test_an_id_that_another_transaction_is_creating_or_deleting(crowded, sql, writer):
    catalog, rater = writer(), writer()
    catalog.execute("INSERT INTO cfdb.items (item_id) VALUES ('coming')")
    catalog.execute("DELETE FROM cfdb.items WHERE item_id = 'i1'")
    for item in ("coming", "i1", "free"):
        rater.execute(INSERT, ["new", item, 5])
    rater.commit()
    assert sql("SELECT item_id FROM cfdb.items WHERE item_id IN ('coming', 'free')") == [("free",)]
    assert crowded.check().ok
    catalog.execute("DELETE FROM cfdb.items WHERE item_id = 'i2'")
    catalog.commit()
    assert_exact(sql)
    assert ("new", "i1") in truth.stored(sql)


def test_a_weight_deleted_under_two_new_ratings(crowded, sql, writer):
    crowded.configure(similarity="agreement")
    crowded.put_item("heavy", weight=9)
    catalog = writer()
    catalog.execute("SELECT cfdb.delete_item('heavy')")
    crowded.rate_many([("u1", "heavy", 5), ("u2", "heavy", 5)])
    catalog.commit()
    assert_exact(sql)


def test_a_rating_under_an_alias_that_arrives_while_the_last_is_merged(crowded, sql, writer):
    crowded.merge_items("old", "i1")
    holder = writer()
    holder.execute("SELECT cfdb.rate('u1', 'i1', 2)")
    sql(INSERT, ["u1", "old", 5])
    assert truth.pending(sql)
    sql(INSERT, ["u2", "old", 5])
    holder.commit()
    assert_exact(sql)
    assert not sql("SELECT FROM cfdb.ratings WHERE item_id = 'old'")


def test_a_row_created_while_its_id_is_forgotten_or_merged(crowded, sql, upkeep):
    crowded.rate_many([("leaver", "i1", 5), ("guest", "i1", 5), ("u1", "twin", 5)])
    upkeep.execute("SELECT cfdb.refresh()")
    sql("SELECT cfdb.forget('leaver'), cfdb.merge_users('guest', 'u1')")
    sql("SELECT cfdb.merge_items('twin', 'i2')")
    upkeep.commit()
    crowded.refresh()
    assert_exact(sql)
    assert not truth.tables_naming(sql, "leaver|guest")
    assert "items" not in truth.tables_naming(sql, "twin")


def test_pending_ratings_are_read_with_their_own_norm(rec, sql, writer):
    rec.configure(shrinkage=0)
    rec.rate("a", "x", 1)
    upkeep = writer()
    upkeep.execute("SELECT cfdb.refresh()")
    rec.rate_many([("a", "x", 5), ("b", "x", 5)])
    assert rec.similar_users("b") == [("a", 1)]
    truth.assert_statistics(sql)


def test_a_forgotten_user_is_not_written_back_by_a_running_refresh(crowded, sql, upkeep):
    crowded.rate_many([("leaver", f"i{n}", 5) for n in range(8)])
    upkeep.execute("SELECT cfdb.refresh()")
    sql("SELECT cfdb.forget('leaver')")
    upkeep.commit()
    assert "_user_lists" in truth.tables_naming(sql, "leaver")
    assert not sql("SELECT FROM cfdb.user_neighbors WHERE 'leaver' IN (user_id, neighbor_id)")
    assert not any("leaver" in dict(crowded.similar_users(f"u{n}")) for n in range(12))
    crowded.refresh()
    assert not truth.tables_naming(sql, "leaver")
    assert_exact(sql)


def test_the_upkeep_does_not_run_with_the_writers_rights(crowded, sql):
    role = f"rater_{uuid.uuid4().hex}"
    sql(f"""CREATE ROLE {role}; GRANT USAGE ON SCHEMA cfdb TO {role};
            GRANT INSERT ON cfdb.ratings TO {role}; SET ROLE {role}""")
    try:
        sql(INSERT, ["new", "i1", 5])
    finally:
        sql(f"RESET ROLE; DROP OWNED BY {role}; DROP ROLE {role}")
    assert_exact(sql)


def test_failing_upkeep_warns_and_keeps_the_write(crowded, sql, cfdb_url):
    sql(truth.CLOSENESS)
    crowded.configure(similarity="agreement", agreement_function="closeness")
    sql("ALTER FUNCTION closeness RENAME TO mislaid")
    notices = []
    with psycopg.connect(cfdb_url) as connection:
        connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        connection.execute(INSERT, ["new", "i1", 5])
    assert "left its upkeep queued" in notices[0]
    assert truth.stored(sql)["new", "i1"] == 5
    truth.assert_statistics(sql)
    sql("ALTER FUNCTION mislaid RENAME TO closeness")
    crowded.refresh()
    assert_exact(sql)


# A table that is growing or being vacuumed holds up its writers for a moment.
BRIEF_WAIT = """
    CREATE FUNCTION public.brief_wait() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF current_setting('lock_timeout') = '1ms' THEN RAISE lock_not_available; END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER brief_wait BEFORE INSERT OR UPDATE OR DELETE ON cfdb.{}
    EXECUTE FUNCTION public.brief_wait()"""


@pytest.mark.parametrize("table", ["_commit_hooks", "_changes", "_notices", "_inbox", "_queue"])
def test_a_brief_wait_for_a_private_table_fails_no_call(crowded, sql, table):
    sql("CREATE TABLE reviews (id serial PRIMARY KEY, author text, sku text, stars real)")
    crowded.follow("reviews", user="author", item="sku", rating="stars")
    crowded.merge_items("old", "i1")
    sql(BRIEF_WAIT.format(table))
    sql(INSERT, ["new", "novelty", 5])
    sql(INSERT, ["new", "old", 4])
    sql("INSERT INTO reviews (author, sku, stars) VALUES ('critic', 'i2', 3)")
    sql("SELECT cfdb.forget('u1'), cfdb.refresh()")
    sql("DROP FUNCTION public.brief_wait CASCADE")
    crowded.refresh()
    assert_exact(sql)
    written = {("new", "novelty"): 5, ("new", "i1"): 4, ("critic", "i2"): 3}
    assert written.items() <= truth.stored(sql).items()


def test_immediate_constraints_do_not_take_the_lock(crowded, sql, writer):
    eager = writer()
    eager.execute(INSERT, ["before", "i1", 5])
    eager.execute("SET CONSTRAINTS ALL IMMEDIATE")
    eager.execute(INSERT, ["after", "i1", 5])
    assert crowded.status().lock_holder is None
    eager.execute("SELECT cfdb.refresh()")
    assert crowded.status().lock_holder == eager.info.backend_pid
    eager.commit()
    assert_exact(sql)


def test_eight_connections(cfdb_url):
    outcome = stress(cfdb_url, "cfdb", writes=1200, open_seconds=1, users=60, items=30, learn=False)
    assert outcome.faults == []
    assert outcome.builds
