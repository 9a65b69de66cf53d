"""What writers log besides ratings, the queue of work, and the state of the worker and models."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer

from cfdb.schema.columns import (
    Doubles,
    Holds,
    Id,
    Moment,
    Reals,
    key,
    optional,
    required,
    singleton,
    table,
)

table(
    "_notices",
    Holds.upkept,
    required("kind", Id),  # the cases of _apply_notice
    required("side", Id),
    required("id", Id),
    required("logged_at", Moment, "clock_timestamp()"),
    Index("_notices_by_kind", "kind", "side"),
)
table("_commit_hooks", Holds.upkept, required("second", Boolean), prefixes=["UNLOGGED"])
table(
    "_worker",
    Holds.upkept,
    singleton(),
    required("expires_at", Moment),
    Column("overloaded_until", Moment),
)
table(
    "_queue",
    Holds.upkept,
    key("task"),  # the cases of _run_task
    key("side"),
    key("id"),
    required("queued_at", Moment),
    required("work", Double),
    Index("_queue_by_age", "queued_at"),
    Index("_queue_by_work", "work"),
)

# The single numbers of the last build. A model that did not beat the baseline leaves its own null.
table(
    "_model",
    Holds.learned,
    singleton(),
    required("trained_at", Moment),
    required("version", BigInteger),
    required("writes", BigInteger),
    Column("max_history", Integer),
    *optional(Double, "signal_power", "harmless_lag"),
    *optional(Double, "factor_rating", "item_rating", "rating_std", "new_item_intercept"),
    *optional(Reals, "new_item_vector", "new_item_variances"),
    *optional(Doubles, "precisions", "new_user_vector", "new_user_prior", "new_user_precisions"),
    Column("meets_new_items", Boolean),  # the ranker's replay had items newer than its models
    Column("ranks_only", Boolean),  # the factors are of events, and predict no rating
)
