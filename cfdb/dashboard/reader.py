"""What the pages read beyond the public calls."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple

from cfdb.db.connection import Link, Row
from cfdb.feedback.titles import read_titles
from cfdb.repository.recommender import Recommender

DAYS = 30
_SAMPLED_ROWS = 500_000  # a cost cap: a larger table's traffic is estimated
_TRAFFIC = {
    "Events": ("events", "happened_at"),
    "Ratings": ("ratings", "rated_at"),
    "Lists served": ("impressions", "shown_at"),
}

_HISTORY = """
    (SELECT item_id, kind, value, happened_at FROM cfdb.events WHERE user_id = %(id)s
     ORDER BY happened_at DESC, seq DESC LIMIT %(most)s)
    UNION ALL
    SELECT item_id, NULL, rating, rated_at FROM cfdb.ratings WHERE user_id = %(id)s
    ORDER BY 4 DESC LIMIT %(most)s"""

_ACTIVE_USERS = """
    SELECT user_id, max(at) FROM (
        (SELECT user_id, happened_at AS at FROM cfdb.events ORDER BY 2 DESC LIMIT 5000)
        UNION ALL (SELECT user_id, rated_at FROM cfdb.ratings ORDER BY 2 DESC LIMIT 5000)) latest
    WHERE user_id IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 8"""

_FIND_ITEMS = """
    SELECT item_id, title, tags FROM cfdb.items
    WHERE starts_with(item_id, %(text)s) OR strpos(lower(title), lower(%(text)s)) > 0
       OR item_id = (SELECT item_id FROM cfdb.item_aliases WHERE alias = %(text)s)
    ORDER BY item_id <> %(text)s, length(title), item_id LIMIT %(most)s"""

# Someone who has only been shown lists, or whose events are queued, has no row in `users`.
_FIND_USERS = """
    (SELECT user_id FROM cfdb.users WHERE starts_with(user_id, %(text)s) ORDER BY 1 LIMIT %(most)s)
    UNION (SELECT user_id FROM cfdb.events WHERE user_id = %(text)s LIMIT 1)
    UNION (SELECT user_id FROM cfdb.impressions WHERE user_id = %(text)s LIMIT 1)
    ORDER BY 1 LIMIT %(most)s"""


class Traffic(NamedTuple):
    name: str
    counts: dict[date, int]
    estimated: bool


class Reader:
    def __init__(self, link: Link) -> None:
        self._link = link
        self.rec = Recommender(link.connection, link.schema)

    def _records(self, columns: str, rest: str, *parameters: Any) -> list[dict[str, Any]]:
        rows = self._link.rows(f"SELECT {columns} FROM {rest}", parameters)
        return [dict(zip(columns.split(", "), row, strict=True)) for row in rows]

    def titles(self, ids: Iterable[str | None]) -> dict[str, str | None]:
        return read_titles(self._link, ids)

    def traffic(self) -> list[Traffic]:
        """By UTC day, up to the latest with any, so that old data shows too."""
        latest = ", ".join(f"(SELECT max({at}) FROM cfdb.{name})" for name, at in _TRAFFIC.values())
        last = self._link.value(f"SELECT least(greatest({latest}), now())").astimezone(UTC).date()
        last = max(last, date.min + timedelta(DAYS))
        days = [last - timedelta(back) for back in reversed(range(DAYS))]
        return [self._traffic(name, *source, days) for name, source in _TRAFFIC.items()]

    def _traffic(self, name: str, table: str, at: str, days: list[date]) -> Traffic:
        start = datetime.combine(days[0], time(), UTC)
        recent = f"SELECT FROM cfdb.{table} WHERE {at} >= %s ORDER BY {at} OFFSET {_SAMPLED_ROWS}"
        share, sample = 1.0, ""
        if self._link.rows(f"{recent} LIMIT 1", [start]):
            size = f"SELECT reltuples FROM pg_class WHERE oid = 'cfdb.{table}'::regclass"
            share = _SAMPLED_ROWS / max(self._link.value(size), _SAMPLED_ROWS)
            sample = f"TABLESAMPLE SYSTEM ({100 * share}) REPEATABLE (0)"
        query = f"""SELECT date_bin('24 hours', {at}, 'epoch'), count(*)
                    FROM cfdb.{table} {sample} WHERE {at} >= %s GROUP BY 1"""
        found = {day.astimezone(UTC).date(): n for day, n in self._link.rows(query, [start])}
        return Traffic(name, {day: round(found.get(day, 0) / share) for day in days}, share < 1)

    def active_users(self) -> list[Row]:
        return self._link.rows(_ACTIVE_USERS)

    def history(self, user: str, most: int) -> list[Row]:
        """Newest first. A rating has no kind."""
        return self._link.rows(_HISTORY, {"id": user, "most": most})

    def shown_to(self, user: str) -> list[dict[str, Any]]:
        rest = "cfdb.impressions WHERE user_id = %s ORDER BY shown_at DESC LIMIT 5"
        return self._records("placement, variant, item_ids, shown_at", rest, user)

    def item(self, item: str) -> dict[str, Any] | None:
        """Also by an alias."""
        columns = "item_id, title, tags, available, description, attributes, n, mean"
        item = (
            self._link.value("SELECT item_id FROM cfdb.item_aliases WHERE alias = %s", [item])
            or item
        )
        rest = "cfdb.items LEFT JOIN cfdb.item_stats USING (item_id) WHERE item_id = %s"
        return next(iter(self._records(columns, rest, item)), None)

    def find(self, text: str, most: int) -> tuple[list[Row], list[str]]:
        """Items by the start of their id or a part of their title, and users by the start of theirs."""
        asked = {"text": text, "most": most}
        users = [user for (user,) in self._link.rows(_FIND_USERS, asked)]
        return self._link.rows(_FIND_ITEMS, asked), users

    def experiments(self, placement: str) -> list[dict[str, Any]]:
        columns = "experiment, options, variants, window_hours, started_at"
        return self._records(columns, "cfdb.experiments WHERE placement = %s ORDER BY 1", placement)

    def kinds(self) -> list[str]:
        query = "SELECT kind FROM cfdb.kinds UNION SELECT unnest(unknown_kinds) FROM cfdb.status"
        return sorted(kind for (kind,) in self._link.rows(query))

    def daily_results(self, placement: str, experiment: int, kind: str) -> list[Row]:
        query = "SELECT * FROM cfdb._daily_results(%s, %s::integer, %s) ORDER BY day"
        return self._link.rows(query, [placement, experiment, kind])
