"""The trained vectors."""

from sqlalchemy import Double

from cfdb.schema.columns import Doubles, Holds, key, required, table

table(
    "_item_factors",
    Holds.learned,
    key("item_id"),
    required("intercept", Double),
    required("vector", Doubles),
    required("variances", Doubles),
)
table(
    "_user_factors",
    Holds.learned,
    key("user_id"),
    required("vector", Doubles),
    required("prior", Doubles),
)
