"""What comes after, before and near each item, and the steps that users have taken since the build."""

from sqlalchemy import REAL, BigInteger
from sqlalchemy.dialects.postgresql import ARRAY

from cfdb.schema.columns import Holds, Id, key, required, table

for name in ("_item_followers", "_item_precursors", "_item_vicinities"):
    table(
        name,
        Holds.learned,
        key("item_id"),
        required("weights", ARRAY(REAL)),
        required("targets", ARRAY(Id)),
    )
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
