"""Experiments, what they showed, and what that adds up to for each user."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from cfdb.schema.columns import Holds, Id, Moment, key, required, table

# Each definition that a placement has had. The one with the highest number is in use.
table(
    "experiments",
    Holds.upkept,
    key("placement"),
    key("experiment", Integer),
    required("options", JSONB),
    required("variants", JSONB),  # [{name, call, share, options}], the control first
    required("window_hours", Double),
    required("started_at", Moment, "clock_timestamp()"),
)
table(
    "impressions",
    Holds.shown,
    required("placement", Id),
    required("experiment", Integer),
    required("variant", Id),
    Column("user_id", Id),
    required("item_ids", ARRAY(Id)),
    required("shown_at", Moment, "clock_timestamp()"),
    Index("impressions_by_user", "user_id", "shown_at"),
    Index("impressions_by_time", "shown_at"),
)
# The users whose tallies are out of date.
table(
    "_tally_log",
    Holds.upkept,
    required("user_id", Id),
    required("erased", Boolean, "false"),  # The tally holds what is gone, so it cannot wait.
    required("logged_at", Moment, "clock_timestamp()"),
)
table(
    "_tallies",
    Holds.upkept,
    key("user_id"),
    key("placement"),
    key("experiment", Integer),
    key("kind"),  # of the attributed events; empty for the impressions themselves
    required("variant", Id),
    required("n", BigInteger),
    required("value", Double),
    required("first_at", Moment),
    Index("_tallies_by_experiment", "placement", "experiment", "kind"),
)
