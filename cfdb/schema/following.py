"""The private tables for following the application's own tables, and for access levels."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, Table, Text, Uuid, text
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from cfdb.schema.models import Base, Id, Moment

# A followed table is found through its triggers, so `table_name` only names one that lost them.
Table(
    "_follows",
    Base.metadata,
    Column("follow", Integer, primary_key=True, autoincrement=False),
    Column("table_name", Text, nullable=False),
    Column("catalog", Boolean, nullable=False),
    Column("aliases", ARRAY(Text), nullable=False),  # what the filter calls it and its parent
    Column("keys", ARRAY(Text), nullable=False),
    Column("links", ARRAY(Text)),
    Column("parent_keys", ARRAY(Text)),
    Column("columns", JSONB, nullable=False),  # {"user": [1 or 2 for the parent, name], ...}
    Column("filter", Text),
    Column("shape", Text),
    Column("problem", Text),
    Column("layout", Text),  # as in the view _follow_health, when the table was last read whole
    Column("comparisons", JSONB),  # {"user", "item" or "link": "citext" or a collation}
    Column("salt", Uuid, nullable=False, server_default=text("gen_random_uuid()")),
    # The mirror outlives unfollow, so that following again counts nothing twice.
    Column("ended", Boolean, nullable=False, server_default=text("false")),
)

# What to read again: a "row", the rows of a "parent", or a whole "table". Follow 0 holds notes
# of what was "forgotten" ([user, the user they were merged into]) or "removed" ([user or null,
# item]). Commits leave deferred entries to refresh() and the worker.
Table(
    "_inbox",
    Base.metadata,
    Column("follow", Integer, nullable=False),
    Column("kind", Id, nullable=False),
    Column("key", JSONB),
    Column("deferred", Boolean, nullable=False, server_default=text("false")),
    Column("logged_at", Moment, nullable=False, server_default=text("clock_timestamp()")),
    Column("inserted_at", Moment),  # if the row is new
    Column("unattended", Boolean, nullable=False, server_default=text("false")),  # by its commit
    Index("_inbox_by_age", "deferred", "follow", "kind", "logged_at"),
)

# Each followed row as last read. Its state is "used", "filtered" or "unusable", or for a tombstone
# "forgotten" or "removed". sql/follow/seals.sql explains the last two columns.
Table(
    "_mirror",
    Base.metadata,
    Column("follow", Integer, nullable=False),
    Column("key", JSONB, nullable=False),
    Column("parent", JSONB),
    Column("state", Text, nullable=False),
    Column("user_id", Id),
    Column("item_id", Id),
    Column("rating", Double),
    Column("rated_at", Moment),
    Column("fields", JSONB),
    Column("seen_at", Moment, nullable=False),
    Column("seal", Text),
    Column("sealed_value", Text),
    # Hashes, since a key can be longer than a B-tree takes.
    Index("_mirror_by_key", "key", postgresql_using="hash"),
    Index("_mirror_by_parent", "parent", postgresql_using="hash"),
    Index("_mirror_by_pair", "user_id", "item_id"),
    Index("_mirror_unusable", "follow", postgresql_where=text("state = 'unusable'")),
    Index("_mirror_sealed", "follow", postgresql_where=text("seal IS NOT NULL")),
)

# What was written straight to cfdb for a pair that also has followed rows.
Table(
    "_direct_ratings",
    Base.metadata,
    Column("user_id", Id, primary_key=True),
    Column("item_id", Id, primary_key=True),
    Column("rating", Double, nullable=False),
    Column("rated_at", Moment, nullable=False),
    Column("seen_at", Moment, nullable=False),
    Index("_direct_ratings_by_item", "item_id"),
)

# Users who were forgotten or merged while a follow was behind. Kept only until it has caught up.
Table(
    "_departures",
    Base.metadata,
    Column("follow", Integer, primary_key=True, autoincrement=False),
    Column("who", Text, primary_key=True),  # a salted hash
    Column("logged_at", Moment, primary_key=True),
    Column("heir", Id),
)

# The one id that stands for all the spellings that a followed column takes as equal.
Table(
    "_spellings",
    Base.metadata,
    Column("side", Text, primary_key=True),
    Column("comparison", Text, primary_key=True),
    Column("folded", Id, primary_key=True),
    Column("id", Id, nullable=False),
)

# It has no rows. A role's level is the column that it may select: unlike a stored name, that
# follows a renamed role, and neither default privileges nor GRANT ON ALL TABLES can hand it out.
Table(
    "_levels",
    Base.metadata,
    *(Column(level, Boolean) for level in ("recommend", "write", "administer", "own")),
)
