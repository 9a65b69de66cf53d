"""Copies the live data into the scratch schema, and divides it into training and test rows.

Everything goes to `evaluation_log` and `evaluation_items`, and from there into the scratch
recommender: the training rows at once, and in a replay the others as their time comes.
"""

from dataclasses import dataclass, replace
from datetime import datetime

from cfdb.db.connection import Link
from cfdb.db.names import quoted
from cfdb.errors import InvalidInput
from cfdb.evaluation.plan import Plan

# Hashes make every draw depend on the ids and the seed alone, not on the order of the rows.
USER_DRAW = "hashtextextended(coalesce(user_id, basket_id, item_id), %(seed)s)"
_PAIR_DRAW = f"hashtextextended(item_id, {USER_DRAW})"

# The rows that compete with each other, and the order in which they are held out.
_WINDOWS = {
    "random": ("", _PAIR_DRAW),
    "per-user": ("PARTITION BY user_id", _PAIR_DRAW),
    "time": ("", "at DESC"),
}

# Rows that were loaded without times share one, or have a placeholder.
_HAS_USABLE_TIMES = """
    SELECT 10 * max(n) <= sum(n)
    FROM (SELECT count(*) AS n FROM cfdb._moments
          GROUP BY CASE WHEN cfdb._is_real_time(at) THEN at END) times"""

# One statement, so that all rows come from one snapshot. Ties stay together, so a random split never
# parts the rows of a pair. The last rows in the order always train. A rating has no kind.
_COPY_LOG = """
    INSERT INTO {scratch}.evaluation_log
    SELECT *, rank() OVER queue - 1 < %(share)s::numeric * count(*) OVER rivals
              AND cume_dist() OVER queue < 1 AND (user_id IS NOT NULL OR %(by_time)s)
    FROM (SELECT user_id, item_id, NULL AS kind, rating, rated_at AS at, NULL AS basket_id, NULL AS seq
          FROM cfdb.ratings
          UNION ALL
          SELECT user_id, item_id, kind, value, happened_at, basket_id, seq FROM cfdb.events) log
    WHERE ({draw} & 1048575) < 1048576 * %(user_share)s::float8
    WINDOW rivals AS ({rivals}), queue AS (rivals ORDER BY {order})"""

_CREATE_LOG = """
    CREATE UNLOGGED TABLE cfdb.evaluation_log AS
    SELECT user_id, item_id, kind, value, happened_at AS at, basket_id, seq, true AS held FROM cfdb.events"""

_ITEM_FIELDS = "item_id, title, tags, available, weight, description, attributes"
_COPY_THE_REST = f"""
    CREATE UNLOGGED TABLE {{scratch}}.evaluation_items AS
    SELECT {_ITEM_FIELDS}, {{created_at}} AS created_at
    FROM cfdb.items LEFT JOIN (
        SELECT item_id, min(at) AS first_seen, min(at) FILTER (WHERE NOT held) AS first_trained
        FROM {{scratch}}.evaluation_log GROUP BY item_id) firsts USING (item_id);
    DELETE FROM {{scratch}}.kinds WHERE true;
    INSERT INTO {{scratch}}.kinds TABLE cfdb.kinds;
    INSERT INTO {{scratch}}.item_aliases TABLE cfdb.item_aliases;
    INSERT INTO {{scratch}}.users (user_id, trusted)
    SELECT user_id, trusted FROM cfdb.users WHERE trusted IS NOT NULL"""

_WRITE = f"""
    INSERT INTO cfdb.items ({_ITEM_FIELDS}, created_at) SELECT * FROM cfdb.evaluation_items WHERE {{items}};
    INSERT INTO cfdb.ratings (user_id, item_id, rating, rated_at)
    SELECT user_id, item_id, value, at FROM cfdb.evaluation_log WHERE kind IS NULL AND {{rows}} ORDER BY 1, 2;
    INSERT INTO cfdb.events (user_id, item_id, kind, value, happened_at, basket_id)
    SELECT user_id, item_id, kind, value, at, basket_id FROM cfdb.evaluation_log
    WHERE kind IS NOT NULL AND {{rows}} ORDER BY at, seq"""

_SIZES = """
    SELECT sum(ratings - test_ratings)::bigint, sum(test_ratings)::bigint, count(user_id),
           count(user_id) FILTER (WHERE test_ratings + test_events > 0 AND user_id <> ALL (%s::text[])),
           sum(events - test_events)::bigint, sum(test_events)::bigint
    FROM (SELECT user_id, count(*) - count(kind) AS ratings, count(kind) AS events,
                 count(*) FILTER (WHERE held AND kind IS NULL) AS test_ratings,
                 count(kind) FILTER (WHERE held) AS test_events
          FROM cfdb.evaluation_log GROUP BY user_id) people"""


@dataclass(frozen=True)
class Sizes:
    train_ratings: int
    test_ratings: int
    users: int
    testable_users: int  # those who have a test row and are not set aside
    train_events: int
    test_events: int


def with_split(live: Link, plan: Plan) -> Plan:
    """Fills in the default: a replay, where the data has times for one."""
    if plan.split is not None:
        return plan
    return replace(plan, split="time" if live.call(_HAS_USABLE_TIMES)[0][0] else "random")


def split(live: Link, scratch: Link, plan: Plan, set_aside: list[str], user_share: float) -> Sizes:
    """Leaves the training rows in the scratch recommender, counted but not built."""
    assert plan.split
    schema, (rivals, order) = quoted(scratch.schema), _WINDOWS[plan.split]
    scratch.run(f"SET LOCAL work_mem = '64MB'; {_CREATE_LOG}")
    live.run(
        _COPY_LOG.format(scratch=schema, draw=USER_DRAW, rivals=rivals, order=order),
        {
            "seed": plan.seed,
            "share": plan.test_share,
            "user_share": user_share,
            "by_time": plan.replays,
        },
    )
    scratch.run("ANALYZE cfdb.evaluation_log")
    sizes = Sizes(*scratch.rows(_SIZES, [set_aside])[0])
    if not sizes.testable_users:
        needs = {"random": "", "per-user": " by one user", "time": " made at different times"}
        raise InvalidInput(
            f"Nothing can be held out: the {plan.split} split needs two or more counted ratings or "
            f"events{needs[plan.split]}. Load more, or choose another split."
        )

    if plan.replays:
        # An item joins the catalog at its date. Dismissals have no time, so they stay out.
        dated = "least(created_at, first_seen)"
        items = "created_at < (SELECT min(at) FROM cfdb.evaluation_log WHERE held)"
    else:
        # An item's live date may be the time of a test row.
        dated, items = "coalesce(first_trained, now())", "true"
        live.run(f"INSERT INTO {schema}.dismissals TABLE cfdb.dismissals")
    live.run(_COPY_THE_REST.format(scratch=schema, created_at=dated))
    # Logged rows would stay in the way of every read, since nothing vacuums inside a transaction.
    for table in "ratings", "events":
        scratch.run(f"ALTER TABLE cfdb.{table} SET UNLOGGED, DISABLE TRIGGER USER")
    scratch.run(_WRITE.format(items=items, rows="NOT held"))
    scratch.run("""
        ALTER TABLE cfdb.ratings ENABLE TRIGGER USER; ALTER TABLE cfdb.events ENABLE TRIGGER USER;
        CREATE INDEX ON cfdb.evaluation_log (at) WHERE held;
        CREATE INDEX ON cfdb.evaluation_items (created_at);
        ANALYZE cfdb.ratings, cfdb.events, cfdb.items, cfdb.evaluation_items;
        SELECT cfdb._settle_totals();
        ANALYZE cfdb._user_totals, cfdb._item_totals""")
    return sizes


def write_period(scratch: Link, start: datetime, stop: datetime) -> None:
    """Writes the test rows and the items from `start` to just before `stop`, which are in UTC, and
    folds them as the worker would."""
    during = f"{{0}} >= '{start.isoformat()}Z' AND {{0}} < '{stop.isoformat()}Z'"
    write = _WRITE.format(items=during.format("created_at"), rows=f"held AND {during.format('at')}")
    scratch.run(f"{write}; SELECT cfdb._lock_upkeep(), cfdb._fold()")
