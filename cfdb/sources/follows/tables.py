"""What comes after, before and near each item, and the steps that users have taken since the build."""

from sqlalchemy import REAL, BigInteger

from cfdb.schema.columns import Holds, Id, key, links_table, required, table

for name in ("_item_followers", "_item_precursors", "_item_vicinities"):
    links_table(name, Holds.learned)
table(
    "_new_steps",
    Holds.learned,
    key("item_id"),
    key("version", BigInteger),  # of the fold
    key("place", BigInteger),
    required("weight", REAL),
    required("target", Id),
    required("user_id", Id),
)
