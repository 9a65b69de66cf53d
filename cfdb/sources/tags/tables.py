"""How many items hold each tag."""

from sqlalchemy import BigInteger, Text

from cfdb.schema.columns import Holds, key, required, table

table("_tag_sizes", Holds.learned, key("tag", Text), required("size", BigInteger))
