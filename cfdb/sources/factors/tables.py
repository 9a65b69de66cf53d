"""The trained vectors."""

from sqlalchemy import REAL, Double

from cfdb.schema.columns import Holds, Reals, key, required, table

table(
    "_item_factors",
    Holds.learned,
    key("item_id"),
    required("intercept", Double),
    required("vector", Reals),
    required("variances", Reals),
    required("norm", REAL),  # of the vector without its first coordinate
)
table(
    "_user_factors",
    Holds.learned,
    key("user_id"),
    required("vector", Reals),
    required("prior", Reals),
)
