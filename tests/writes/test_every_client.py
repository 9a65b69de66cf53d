"""Each way that ratings can change leaves the caches exact on commit."""

import psycopg
import pytest
from sqlalchemy import create_engine, select
from sqlalchemy.orm import Session

from cfdb import InvalidInput
from cfdb.schema.models import Item, Rating, User
from tests.writes import truth
from tests.writes.truth import INSERT, assert_exact

STATEMENTS = [
    "INSERT INTO cfdb.ratings VALUES ('new', 'i1', 4), ('u1', 'fresh', 2)",
    """INSERT INTO cfdb.ratings VALUES ('new', 'i1', 1), ('new', 'i2', 5)
       ON CONFLICT (user_id, item_id) DO UPDATE SET rating = excluded.rating""",
    "INSERT INTO cfdb.ratings VALUES ('new', 'i1', 3), ('new', 'i3', 3) ON CONFLICT DO NOTHING",
    "UPDATE cfdb.ratings SET rating = 6 - rating WHERE item_id = 'i2'",
    "UPDATE cfdb.ratings SET user_id = 'moved' WHERE user_id = 'u2'",
    "UPDATE cfdb.ratings SET item_id = 'moved', rating = 2 WHERE item_id = 'i3'",
    """MERGE INTO cfdb.ratings r
       USING (VALUES ('new', 'i1', 0), ('new', 'i2', 2), ('new', 'i4', 5)) given (u, i, rating)
       ON (r.user_id, r.item_id) = (u, i)
       WHEN MATCHED AND given.rating = 0 THEN DELETE
       WHEN MATCHED THEN UPDATE SET rating = given.rating
       WHEN NOT MATCHED THEN INSERT VALUES (u, i, given.rating)""",
    """WITH gone AS (DELETE FROM cfdb.ratings WHERE user_id = 'u3' RETURNING *)
       INSERT INTO cfdb.ratings SELECT 'heir', item_id, rating FROM gone""",
    "DELETE FROM cfdb.ratings WHERE rating = 1",
    "UPDATE cfdb.users SET user_id = 'renamed' WHERE user_id = 'u4'",
    "UPDATE cfdb.items SET item_id = 'renamed', weight = 3 WHERE item_id = 'i4'",
    "DELETE FROM cfdb.users WHERE user_id IN ('u5', 'u6')",
    "DELETE FROM cfdb.items WHERE item_id = 'i5'",
    "DELETE FROM cfdb.ratings",
]


@pytest.mark.parametrize("measure", ["pearson", "agreement"])
def test_plain_sql(crowded, sql, measure):
    crowded.configure(similarity=measure)
    for statement in STATEMENTS:
        before = truth.stored(sql)
        sql(statement)
        assert truth.stored(sql) != before, statement
        assert_exact(sql)


def test_copy(crowded, sql, connect):
    with connect().cursor().copy("COPY cfdb.ratings (user_id, item_id, rating) FROM STDIN") as copy:
        for user, item, rating in truth.crowd(4, seed=1):
            copy.write_row((f"copied-{user}", item, rating))
    assert_exact(sql)
    assert crowded.status().users == 16


def test_the_orm(crowded, sql, cfdb_url):
    engine = create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(cfdb_url))
    with Session(engine) as session:
        session.add(Rating(user_id="orm", item_id="i1", rating=5))
        session.scalars(select(Rating).filter_by(user_id="u1")).first().rating = 2
        session.commit()
        assert_exact(sql)
        session.delete(session.get(User, "u2"))
        session.delete(session.get(Item, "i2"))
        session.commit()
    engine.dispose()
    assert_exact(sql)
    assert not [pair for pair in truth.stored(sql) if {"u2", "i2"} & set(pair)]


def test_a_cascade_from_the_applications_own_table(crowded, sql):
    sql("""CREATE TABLE accounts AS SELECT user_id AS id FROM cfdb.users;
           ALTER TABLE accounts ADD PRIMARY KEY (id);
           ALTER TABLE cfdb.users ADD FOREIGN KEY (user_id) REFERENCES accounts ON DELETE CASCADE;
           DELETE FROM accounts WHERE id = 'u7'""")
    assert_exact(sql)
    assert not truth.tables_naming(sql, "u7")


def test_truncating_each_table(crowded, sql):
    for tables in ["ratings", "users", "items", "ratings, cfdb.users", "items, cfdb.ratings"]:
        crowded.rate_many([*truth.crowd(), ("former", "i1", 5)])
        crowded.unrate("former", "i1")
        crowded.trust("u1", False)
        sql(f"TRUNCATE cfdb.{tables}")
        assert truth.stored(sql) == {}
        assert_exact(sql)
        if "users" in tables:
            assert not truth.tables_naming(sql, "former|u1")
    sql("TRUNCATE cfdb.ratings; INSERT INTO cfdb.ratings VALUES ('a', 'x', 1), ('b', 'x', 2)")
    sql("TRUNCATE cfdb.dismissals, cfdb.item_aliases")
    assert_exact(sql)
    assert crowded.check().ok


def test_a_rolled_back_savepoint_does_not_cancel_the_upkeep(crowded, sql):
    sql("""BEGIN; SAVEPOINT s; INSERT INTO cfdb.ratings VALUES ('undone', 'i1', 5);
           ROLLBACK TO s; INSERT INTO cfdb.ratings VALUES ('kept', 'i1', 5); COMMIT""")
    assert_exact(sql)
    assert not truth.tables_naming(sql, "undone")


def test_an_empty_database_that_only_sees_single_writes(rec, sql):
    rec.configure(k=2)
    for row in truth.crowd(8, 6):
        sql(INSERT, row)
        assert_exact(sql)
    first = rec.recommend("u0", 1)[0].item_id
    rec.rate("u0", first, 5)
    assert first not in [row.item_id for row in rec.recommend("u0")]


def test_a_rating_too_small_to_square_is_refused(crowded, sql):
    with pytest.raises(InvalidInput, match="too small"):
        crowded.rate("u1", "i1", 1e-200)
    crowded.rate_many([("a", "tiny", 1e-100), ("b", "tiny", 1e-100), ("a", "i1", 1e15)])
    assert crowded.check().ok
    assert not truth.pending(sql)


def test_likes_of_a_user_set_aside_follow_the_observed_scale(rec):
    rec.trust("outsider", False)
    rec.rate_many([("a", "x", 5), ("outsider", "x", 4.1)])
    rec.rate("a", "y", 6)
    assert rec.check().problems == []
