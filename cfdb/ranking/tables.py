"""The ranker's weights and the stored top lists."""

from sqlalchemy import BigInteger, Double
from sqlalchemy.dialects.postgresql import ARRAY

from cfdb.schema.columns import Doubles, Holds, Id, key, required, table

table(
    "_ranker",
    Holds.learned,
    key("list"),
    key("value"),
    required("scale", Double),
    required("finds", Double),
    required("weights", Doubles),  # the parts that ranker.py names, in its order
)
table(
    "_top_lists",
    Holds.derived,
    key("user_id"),
    *(required(name, BigInteger) for name in ("user_version", "edition", "writes")),
    required("scores", Doubles),
    required("items", ARRAY(Id)),
)
