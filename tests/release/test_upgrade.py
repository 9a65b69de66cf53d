"""What the release stored is whole after `migrate`, and answers with no build."""

from datetime import UTC, datetime

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from cfdb import NotPermitted, Recommender
from tests.release import shop
from tests.release.conftest import database
from tests.release.shop import BOUGHT, ODD_TIMES, SCHEMAS, STARS, run

DEFINITIONS = """
    WITH spaces AS (SELECT oid FROM pg_namespace WHERE nspname IN ('cfdb', 'bought', 'public')),
         relations AS (SELECT * FROM pg_class WHERE relnamespace IN (TABLE spaces))
    SELECT concat_ws(' ', oid::regclass, relkind, relpersistence, relreplident, relrowsecurity,
                     reloptions, pg_get_viewdef(oid), pg_get_indexdef(oid))
    FROM relations
    UNION ALL
    SELECT concat_ws(' ', attrelid::regclass, attname, format_type(atttypid, atttypmod), attnotnull,
                     attcollation::regcollation, attstorage, pg_get_expr(adbin, adrelid))
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid IN (SELECT oid FROM relations) AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT concat_ws(' ', conrelid::regclass, conname, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE connamespace IN (TABLE spaces)
    UNION ALL
    SELECT concat_ws(' ', pg_get_triggerdef(oid), tgenabled)
    FROM pg_trigger WHERE tgrelid IN (SELECT oid FROM relations) AND NOT tgisinternal
    UNION ALL
    SELECT CASE prokind WHEN 'a' THEN oid::regprocedure::text ELSE pg_get_functiondef(oid) END
    FROM pg_proc WHERE pronamespace IN (TABLE spaces)
    UNION ALL
    SELECT concat_ws(' ', oid::regtype, typtype) FROM pg_type WHERE typnamespace IN (TABLE spaces)
    UNION ALL
    SELECT concat_ws(' ', name, privilege_type, grantee::regrole)
    FROM (SELECT oid::regclass::text, coalesce(relacl, acldefault('r', relowner)) FROM relations
          UNION ALL
          SELECT oid::regprocedure::text, coalesce(proacl, acldefault('f', proowner))
          FROM pg_proc WHERE pronamespace IN (TABLE spaces)) objects (name, acl), aclexplode(acl)"""


def answers(url):
    with psycopg.connect(url) as connection:
        return {schema: shop.answers(connection, schema) for schema in SCHEMAS}


def assert_same(found, expected, subject):
    for schema in SCHEMAS:
        for question, rows in expected[schema][subject].items():
            close = [
                tuple(pytest.approx(v, abs=1e-5) if isinstance(v, float) else v for v in row)
                for row in rows
            ]
            assert found[schema][subject][question] == close, (schema, subject, question)


def ratings_of(url, schema, user):
    query = f"SELECT item_id, rating FROM {schema}.ratings WHERE user_id = %s"
    return dict(run(url, query, [user]))


def refresh_and_check(url):
    for schema in SCHEMAS:
        with Recommender(url, schema) as rec:
            rec.refresh()
            report, status = rec.check(), rec.status()
            assert report.ok, report
            assert (status.pending, status.follow_problem) == (0, None)


@pytest.fixture(scope="module")
def today(upgraded):
    return answers(upgraded.quiet.url)


def test_the_release_left_rows_in_every_table_and_models_in_use(upgraded):
    # One is there for its privileges, and the other's rows go in the statement that adds them.
    assert upgraded.busy.expected["empty tables"] == {"_levels", "_commit_hooks"}
    assert all(upgraded.quiet.expected[STARS]["stored"].values())
    for schema in SCHEMAS:
        for method in ("user", "item", "linear", "factors", "hybrid"):
            assert upgraded.quiet.expected[schema][method]["u1"][0][2] == method


@pytest.mark.parametrize(
    "subject", ["stored", "neighbors", "baseline", "user", "item", "linear", "factors"]
)
def test_rows_neighbors_lists_and_predictions_are_the_same(upgraded, today, subject):
    assert_same(today, upgraded.quiet.expected, subject)


@pytest.mark.parametrize("schema", SCHEMAS)
def test_hybrid_ranks_from_the_released_models_and_asks_for_a_build(upgraded, quiet, schema):
    before = [row[0] for row in upgraded.quiet.expected[schema]["hybrid"]["u1"][:3]]
    with Recommender(quiet, schema) as rec:
        assert len(set(before) & {row.item_id for row in rec.recommend("u1", 5)}) >= 2
        assert "linear" in {part.kind for part in rec.explain("u1", before[0])}
        assert run(quiet, f"SELECT share > 1 FROM {schema}._model_lag") == [(True,)]


@pytest.mark.parametrize("schema", SCHEMAS)
def test_it_is_healthy_and_personal_without_a_build(upgraded, schema):
    with Recommender(upgraded.quiet.url, schema) as rec:
        report, status = rec.check(), rec.status()
        assert report.ok, report
        assert (status.set_aside, status.unusable_rows, status.follow_problem) == (1, 1, None)
        assert status.model_age is not None and status.writes_since_model == 0
        for user in (4, 5, 6):
            (best,) = rec.recommend(f"u{user}", 1)
            assert int(best.item_id[1:]) % shop.GROUPS == user % shop.GROUPS


def test_pending_work_applies_as_the_release_would_have_applied_it(upgraded, busy):
    refresh_and_check(busy)
    found = answers(busy)
    for subject in ("stored", "neighbors", "user", "item", "linear", "factors"):
        assert_same(found, upgraded.busy.expected, subject)
    assert [ratings_of(busy, STARS, user) for user in ("eve", "ben", "u7")] == [{"i6": 5}, {}, {}]
    assert [ratings_of(busy, BOUGHT, user) for user in ("ben", "dee")] == [{"i2": 4}, {"i2": 9}]


def test_infinite_times_become_the_first_and_last_possible(upgraded):
    times = f"""SELECT rating, rated_at AT TIME ZONE 'UTC' FROM "{ODD_TIMES}".ratings ORDER BY 2"""
    assert run(upgraded.busy.url, times) == [
        (4, datetime(1, 1, 2)),
        (5, datetime(2024, 1, 1)),
        (5, datetime(9999, 12, 31)),
    ]
    with Recommender(upgraded.busy.url, ODD_TIMES) as rec:
        assert [row.item_id for row in rec.recommend("ann", freshness=0.5)] == ["b"]
        assert rec.check().ok


def test_follows_aliases_and_counts_carry_on(quiet):
    run(
        quiet,
        """DELETE FROM reviews WHERE (author, sku, stars) = ('ann', 'i1', 5);
           UPDATE reviews SET author = 'cy' WHERE author IS NULL;
           INSERT INTO reviews (author, sku, stars) VALUES ('ben', 'i9 (copy)', 3);
           UPDATE orders SET status = 'refunded' WHERE id = 2;
           INSERT INTO lines (order_id, sku, quantity) VALUES (1, 'i6', 6);
           UPDATE products SET name = 'Renamed', stock = 0 WHERE sku = 'i8'""",
    )
    with Recommender(quiet, BOUGHT) as bought:
        bought.record("dee", "i2", 1, datetime(2024, 4, 1, tzinfo=UTC))
    refresh_and_check(quiet)
    assert ratings_of(quiet, STARS, "ann") == {"i1": 2, "i5": 4}  # Her earlier review is back.
    assert ratings_of(quiet, STARS, "ben") == {"i2": 4, "i9": 3}
    assert ratings_of(quiet, STARS, "cy") == {"i3": 3}
    assert ratings_of(quiet, BOUGHT, "ann") == {"i1": 2, "i6": 6}
    assert [ratings_of(quiet, BOUGHT, user) for user in ("cy", "dee")] == [{"i3": 41}, {"i2": 8}]
    for schema in SCHEMAS:
        product = f"SELECT title, available FROM {schema}.items WHERE item_id = 'i8'"
        assert run(quiet, product) == [("Renamed", False)]


@pytest.mark.parametrize("level", shop.LEVELS)
def test_a_role_keeps_its_level_and_gains_no_other(quiet, roles, level):
    with Recommender(make_conninfo(quiet, user=roles + level, password="hunter2")) as rec:
        calls = [
            lambda: rec.recommend("u1"),
            lambda: rec.rate("u1", "i2", 3),
            rec.refresh,
            lambda: rec.grant(roles + level, "administer"),
        ]
        allowed = shop.LEVELS.index(level) + 1
        for call in calls[:allowed]:
            call()
        for call in calls[allowed:]:
            with pytest.raises(NotPermitted):
                call()


def test_an_upgraded_schema_equals_a_fresh_one(cfdb_server, upgraded, roles):
    with database(cfdb_server) as fresh:
        shop.install(fresh.url, roles)
        # The earlier form of a function that gained an argument stays until the next upgrade.
        current = {
            row for row in run(upgraded.quiet.url, DEFINITIONS) if "._earlier_" not in row[0][:60]
        }
        assert current == set(run(fresh.url, DEFINITIONS))


def test_the_released_client_works_on_the_upgraded_schema_and_leaves_it_alone(quiet, as_released):
    before = set(run(quiet, DEFINITIONS))
    found = as_released(shop.keep_trading, quiet)
    assert set(run(quiet, DEFINITIONS)) == before
    refresh_and_check(quiet)
    for schema, count in [(STARS, 5), (BOUGHT, 2)]:
        held = [ratings_of(quiet, schema, user) for user in ("fay", "gus", "hal", "u8")]
        assert held == [{"i1": count}, {}, {"i1": 5}, {}]
        with Recommender(quiet, schema) as rec:
            seen = found[schema]
            assert seen["list"] == [row.item_id for row in rec.recommend("fay", 5)]
            assert seen["explained"] == pytest.approx(seen["score"])
            assert seen["lengths"] == [3] * 5
            assert (seen["ratings"], seen["k"]) == (rec.status().ratings, rec.settings()["k"])
    with Recommender(quiet) as rec:
        assert found["prediction"] == pytest.approx(rec.predict("fay", "i9"))
