"""What is kept about the application's own tables."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Text, Uuid, text
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from cfdb.schema.columns import Holds, Id, Moment, key, required, table


def _indexable(column: str) -> Any:
    """As `_indexable` in mirror.sql. Alembic compares it with PostgreSQL's text, line breaks too."""
    return text(
        f"(\nCASE\nWHEN octet_length({column}::text) < 500 THEN {column}\n"
        f"ELSE jsonb_hash({column})::text::jsonb\nEND)"
    )


# A followed table is found through its triggers, so `table_name` only names one that lost them.
table(
    "_follows",
    Holds.upkept,
    key("follow", Integer),
    required("table_name", Text),
    required("catalog", Boolean),
    required("aliases", ARRAY(Text)),  # what the filter calls it and its parent
    required("keys", ARRAY(Text)),
    Column("links", ARRAY(Text)),
    Column("parent_keys", ARRAY(Text)),
    required("columns", JSONB),  # {"user": [1 or 2 for the parent, name], ...}
    Column("filter", Text),
    Column("shape", Text),
    Column("problem", Text),
    Column("layout", Text),  # as in the view _follow_health, when the table was last read whole
    Column("comparisons", JSONB),  # {"user", "item" or "link": "citext" or a collation}
    required("salt", Uuid, "gen_random_uuid()"),
    # The mirror outlives unfollow, so that following again counts nothing twice.
    required("ended", Boolean, "false"),
    Column("kind", Text),  # of its events, or empty if a column has it. Null if rows are no events.
    Column("expired_before", Moment),  # the furthest that event_retention has reached
)

# What to read again: a "row", the rows of a "parent", or a whole "table". Follow 0 holds notes
# of what was "forgotten" ([user, the user they were merged into]) or "removed" ([user or null,
# item]). Commits leave deferred entries to refresh() and the worker.
table(
    "_inbox",
    Holds.upkept,
    required("follow", Integer),
    required("kind", Id),
    Column("key", JSONB),
    required("deferred", Boolean, "false"),
    required("logged_at", Moment, "clock_timestamp()"),
    Column("inserted_at", Moment),  # if the row is new
    required("unattended", Boolean, "false"),  # by its commit
    Column("writer", BigInteger),  # the transaction and ctid of a new row that has no primary key
    Column("place", Text),
    Index("_inbox_by_age", "deferred", "follow", "kind", "logged_at"),
)

# Each followed row as last read. Its state is "used", "filtered" or "unusable", or for a tombstone
# "forgotten" or "removed". seals.sql and events.sql explain the last three columns.
table(
    "_mirror",
    Holds.upkept,
    required("follow", Integer),
    required("key", JSONB),
    Column("parent", JSONB),
    required("state", Text),
    Column("user_id", Id),
    Column("item_id", Id),
    Column("rating", Double),
    Column("rated_at", Moment),
    Column("fields", JSONB),  # an item's, or an event's [kind, basket]
    required("seen_at", Moment),
    Column("seal", Text),
    Column("sealed_value", Text),
    Column("born", Moment),
    Index("_mirror_by_key", _indexable("key")),
    Index("_mirror_by_parent", _indexable("parent"), postgresql_where=text("parent IS NOT NULL")),
    Index("_mirror_by_pair", "user_id", "item_id"),
    Index("_mirror_unusable", "follow", postgresql_where=text("state = 'unusable'")),
    Index("_mirror_sealed", "follow", postgresql_where=text("seal IS NOT NULL")),
)

# What was written straight to cfdb for a pair that also has followed rows.
table(
    "_direct_ratings",
    Holds.upkept,
    key("user_id", Id),
    key("item_id", Id),
    required("rating", Double),
    required("rated_at", Moment),
    required("seen_at", Moment),
    Index("_direct_ratings_by_item", "item_id"),
)

# Users who were forgotten or merged while a follow was behind. Kept only until it has caught up.
table(
    "_departures",
    Holds.upkept,
    key("follow", Integer),
    key("who", Text),  # a salted hash
    key("logged_at", Moment),
    Column("heir", Id),
)

# The one id that stands for all the spellings that a followed column takes as equal.
table(
    "_spellings",
    Holds.upkept,
    key("side", Text),
    key("comparison", Text),
    key("folded", Id),
    required("id", Id),
)
