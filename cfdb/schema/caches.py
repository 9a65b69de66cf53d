"""The private tables: settings, logs, totals, neighbor lists and learned models."""

from typing import Any

from sqlalchemy import (
    REAL,
    BigInteger,
    Boolean,
    Column,
    Computed,
    Double,
    Index,
    Integer,
    Numeric,
    SmallInteger,
    Table,
    Text,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.schema import SchemaItem

from cfdb.schema.models import Base, Id, Moment

Doubles = ARRAY(Double)
metadata = Base.metadata


def _table(name: str, *parts: SchemaItem, **options: Any) -> None:
    Table(name, metadata, *parts, **options)


def _required(name: str, kind: Any, default: str | None = None) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=text(default) if default else None)


def _key(name: str, kind: Any = Id) -> Column[Any]:
    return Column(name, kind, primary_key=True)


def _singleton() -> Column[bool]:
    return Column("singleton", Boolean, primary_key=True, server_default=text("true"))


def _optional(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names]


_table(
    "_settings",
    _singleton(),
    *_optional(Text, "feedback", "similarity", "agreement_function"),
    Column("scale", Doubles),
    Column("k", Integer),
    *_optional(Double, "shrinkage", "damping", "neighbor_damping", "write_budget", "half_life"),
    Column("shilling_defense", Boolean),
    Column("min_similarity", Double),
    Column("own_user_from", Text),
)

# What writers append: each rating that came (+1) or went (-1), and everything else.
_table(
    "_changes",
    _required("user_id", Id),
    _required("item_id", Id),
    _required("rating", Double),
    _required("sign", SmallInteger),
    _required("standing", Boolean, "false"),
    _required("logged_at", Moment, "clock_timestamp()"),
    Index("_changes_by_user", "user_id"),
    Index("_changes_by_item", "item_id"),
)
_table(
    "_events",
    _required("kind", Id),
    _required("side", Id),
    _required("id", Id),
    _required("logged_at", Moment, "clock_timestamp()"),
    Index("_events_by_kind", "kind", "side"),
)
_table("_commit_hooks", _required("second", Boolean), prefixes=["UNLOGGED"])
_table("_worker", _singleton(), _required("expires_at", Moment), Column("rush_until", Moment))

# From here on, only the holder of the upkeep lock writes.
_table(
    "_queue",
    _key("task"),
    _key("side"),
    _key("id"),
    _required("queued_at", Moment),
    _required("work", Double),
    Index("_queue_by_age", "queued_at"),
    Index("_queue_by_work", "work"),
)
_table(
    "_global_totals",
    _singleton(),
    *(_required(name, BigInteger, "0") for name in ("n", "users", "items", "version", "writes")),
    _required("total", Numeric, "0"),
    *_optional(Double, "low", "high", "liked_from"),
    _required("credit", Double, "0"),
    _required("edition", BigInteger, "0"),
)
_table("_rating_levels", _key("rating", Double), _required("n", BigInteger))
_table("_set_aside", _key("user_id"))
_table("_flagged_users", _key("user_id"))
# The items whose created_at is only assumed, for as long as it is this time.
_table("_undated_items", _key("item_id"), _required("assumed_at", Moment))

for side in ("user", "item"):
    _table(
        f"_{side}_totals",
        _key(f"{side}_id"),
        *(_required(name, BigInteger) for name in ("n", "likes", "version", "born")),
        Column("mean", Double, Computed("total::float8 / nullif(n, 0)")),
        Column("norm", Double, Computed("sqrt(abs(squares)::float8)")),
        Column(
            "spread",
            Double,
            Computed("sqrt(abs((n * squares - total * total)::float8 / nullif(n, 0)))"),
        ),
        *_optional(Double, "floor", "adjusted_norm"),
        _required("total", Numeric),
        _required("squares", Numeric),
    )
    _table(
        f"_{side}_lists",
        _key(f"{side}_id"),
        _required("complete", Boolean),
        _required("similarities", Doubles),
        _required("neighbors", ARRAY(Id)),
    )
    # The owners of the lists that may hold an entity: a superset, in any number of rows.
    _table(
        f"_{side}_holders",
        _required(f"{side}_id", Id),
        _required("holders", ARRAY(Id)),
        Index(f"_{side}_holders_by_id", f"{side}_id"),
    )

_item_totals = metadata.tables["cfdb._item_totals"].c
Index("_item_totals_by_likes", _item_totals.likes.desc(), _item_totals.item_id)
Index("_item_totals_by_birth", _item_totals.born)

_items = metadata.tables["cfdb.items"].c
Index("items_by_age", _items.created_at.desc(), _items.item_id)
Index(
    "tagged_items_by_age", _items.created_at, _items.item_id, postgresql_where=text("tags <> '{}'")
)

# A model that did not beat the baseline leaves its columns null.
_table(
    "_model",
    _singleton(),
    _required("trained_at", Moment),
    _required("version", BigInteger),
    _required("writes", BigInteger),
    Column("max_history", Integer),
    *_optional(Double, "signal_power", "user_relevance", "popular_relevance", "newcomer_relevance"),
    *_optional(Double, "factor_rating", "item_rating", "spread", "new_item_intercept"),
    *_optional(Doubles, "new_item_vector", "new_item_variances", "stiffness"),
    *_optional(Doubles, "new_user_vector", "new_user_prior", "new_user_stiffness"),
    Column("unrated_items", ARRAY(Text)),
)
_table(
    "_item_weights",
    _key("item_id"),
    _required("weights", ARRAY(REAL)),
    _required("targets", ARRAY(Id)),
)
_table(
    "_item_factors",
    _key("item_id"),
    _required("intercept", Double),
    _required("vector", Doubles),
    _required("variances", Doubles),
)
_table("_user_factors", _key("user_id"), _required("vector", Doubles), _required("prior", Doubles))
_table("_tag_sizes", _key("tag", Text), _required("size", BigInteger))
_table("_gray_sheep", _key("user_id"), _required("score", Double))
_table(
    "_top_lists",
    _key("user_id"),
    *(_required(name, BigInteger) for name in ("user_version", "edition", "writes")),
    _required("scores", Doubles),
    _required("items", ARRAY(Id)),
)
