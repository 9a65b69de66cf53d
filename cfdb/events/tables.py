"""The log of events, and what it is folded into under the upkeep lock."""

from sqlalchemy import BigInteger, Double, Index

from cfdb.schema.columns import Holds, Id, Moment, key, required, table

table(
    "_event_log",
    Holds.upkept,
    required("user_id", Id),  # empty for a guest
    required("item_id", Id),
    required("kind", Id),
    required("n", BigInteger),  # 1 for an event that came, -1 for one that went
    required("logged_at", Moment, "clock_timestamp()"),
    Index("_event_log_by_user", "user_id"),
)
table("_kind_totals", Holds.upkept, key("kind"), required("n", BigInteger))
table(
    "_implied_ratings",
    Holds.upkept,
    key("user_id"),
    key("item_id"),
    required("rating", Double),
    required("liking", Double),
    Index("_implied_ratings_by_item", "item_id", "user_id", postgresql_include=["rating"]),
)
