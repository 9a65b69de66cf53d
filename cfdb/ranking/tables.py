"""The stored top lists."""

from sqlalchemy import BigInteger
from sqlalchemy.dialects.postgresql import ARRAY

from cfdb.schema.columns import Doubles, Holds, Id, key, required, table

table(
    "_top_lists",
    Holds.derived,
    key("user_id"),
    *(required(name, BigInteger) for name in ("user_version", "edition", "writes")),
    required("scores", Doubles),
    required("items", ARRAY(Id)),
)
