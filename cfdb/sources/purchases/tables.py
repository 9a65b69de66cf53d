"""The share of each item's purchases that were repeated, and the usual seconds between two."""

from sqlalchemy import Double

from cfdb.schema.columns import Holds, key, required, table

table(
    "_item_cycles",
    Holds.learned,
    key("item_id"),
    required("repeat_rate", Double),
    required("gap", Double),
)
