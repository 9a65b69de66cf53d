"""Each item's learned weights."""

from sqlalchemy import REAL
from sqlalchemy.dialects.postgresql import ARRAY

from cfdb.schema.columns import Holds, Id, key, required, table

table(
    "_item_weights",
    Holds.learned,
    key("item_id"),
    required("weights", ARRAY(REAL)),
    required("targets", ARRAY(Id)),
)
