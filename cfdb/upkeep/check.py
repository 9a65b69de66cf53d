"""Compares every cache with a fresh computation."""

from cfdb.db.connection import Link
from cfdb.feedback.snapshot import read_snapshot
from cfdb.neighbors.check import wrong_lists
from cfdb.neighbors.lists import SIDES
from cfdb.results import CheckReport
from cfdb.statistics.check import described, wrong_totals

# The entities whose lists, and whose places in others' lists, are waiting for queued work.
_STALE = """
    SELECT {side}_id FROM cfdb._changes
    UNION SELECT id FROM cfdb._queue WHERE side = '{side}' AND task <> 'fanout'
    UNION SELECT id FROM cfdb._notices WHERE side = '{side}'
    UNION SELECT {side}_id FROM cfdb._strengths WHERE {other}_id IN (
        SELECT id FROM cfdb._queue WHERE side = '{other}' AND task = 'fanout'
        UNION SELECT id FROM cfdb._notices WHERE side = '{other}'
            AND kind IN ('weight', 'deleted')
        UNION SELECT {other}_id FROM cfdb._changes, cfdb.settings WHERE similarity = 'adjusted_cosine')"""

# What must hold between the tables, each as a query for the ids that break it.
_RULES = {
    "the order is wrong": """
        SELECT {side}_id FROM cfdb._{side}_lists WHERE neighbors <> ARRAY(
            SELECT id FROM unnest(neighbors, similarities) entry (id, score) ORDER BY score DESC, id)""",
    "the list is short": """
        SELECT {side}_id FROM cfdb._{side}_lists list, cfdb.settings,
             cfdb._after_moves('{side}', {side}_id, list.neighbors, list.similarities) moved
        WHERE cardinality(moved.neighbors) < k AND NOT complete
        EXCEPT SELECT id FROM cfdb._queue WHERE side = '{side}'""",
    "the floor is wrong": """
        SELECT {side}_id FROM cfdb._{side}_totals LEFT JOIN cfdb._{side}_lists USING ({side}_id)
        WHERE floor IS DISTINCT FROM cfdb._floor(similarities, complete)
        EXCEPT ({stale})""",
    "the adjusted norm is wrong": """
        SELECT {side}_id FROM cfdb._{side}_totals, cfdb.settings
        WHERE CASE WHEN similarity = 'adjusted_cosine' AND floor IS NOT NULL THEN
            abs(adjusted_norm - cfdb._adjusted_{side}_norm({side}_id)) > 1e-6 * adjusted_norm END
        EXCEPT ({stale})""",
    "a list that holds it is not on record": """
        SELECT DISTINCT id FROM (
            SELECT unnest(neighbors) AS id, {side}_id FROM cfdb._{side}_lists
            EXCEPT SELECT {side}_id, unnest(holders) FROM cfdb._{side}_holders
            EXCEPT SELECT user_id, unnest(holders) FROM cfdb._user_moves WHERE '{side}' = 'user') unknown""",
}

_UNREGISTERED = """
    SELECT {side}_id FROM cfdb._strengths EXCEPT SELECT {side}_id FROM cfdb.{side}s
    EXCEPT SELECT id FROM cfdb._notices EXCEPT SELECT {side}_id FROM cfdb._changes
    EXCEPT SELECT {side}_id FROM cfdb._event_log"""

# Training cannot be repeated exactly, but what it stores must be about known users.
_UNKNOWN_TO_MODELS = """
    TABLE cfdb._users_with_rows
    EXCEPT SELECT user_id FROM cfdb.users EXCEPT SELECT user_id FROM cfdb._user_totals
    EXCEPT SELECT id FROM cfdb._notices"""


def check(link: Link) -> CheckReport:
    with link.transaction("REPEATABLE READ READ ONLY"):
        snapshot = read_snapshot(link)
        problems = wrong_totals(link, snapshot)
        for side, other in zip(SIDES, reversed(SIDES), strict=True):

            def named(query: str, side: str = side, other: str = other) -> list[str]:
                stale = _STALE.format(side=side, other=other)
                return [id for (id,) in link.rows(query.format(side=side, stale=stale))]

            problems += described(f"{side}s", named(_UNREGISTERED), "the row is missing")
            wrong = wrong_lists(link, snapshot, side, other, named("{stale}"))
            problems += described(f"{side}_neighbors", wrong, "the list differs from a rebuild")
            for fault, query in _RULES.items():
                problems += described(f"{side}_neighbors", named(query), fault)
        strangers = [user for (user,) in link.rows(_UNKNOWN_TO_MODELS)]
        problems += described("models", strangers, "a row is kept though the user is unknown")
        miscounted = [user for (user,) in link.rows("SELECT cfdb._wrong_tallies()")]
        problems += described("results", miscounted, "the tally is wrong")
        problems += [problem for (problem,) in link.rows("SELECT cfdb._follow_problems()")]
        problems += [problem for (problem,) in link.rows("SELECT cfdb._access_problems()")]
        return CheckReport(problems, link.value("SELECT count(*) FROM cfdb._backlog"))
