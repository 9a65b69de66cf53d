"""The catalog's text as TF-IDF vectors, by item and by term. They are kept up by index.sql."""

from sqlalchemy import REAL, BigInteger, Boolean
from sqlalchemy.dialects.postgresql import ARRAY

from cfdb.schema.columns import Holds, Id, key, links_table, required, table

table(
    "_item_terms",
    Holds.upkept,
    key("item_id"),
    required("provisional", Boolean),  # weighed by the counts of its time, not those of a build
    required("weights", ARRAY(REAL)),
    required("terms", ARRAY(Id)),
)
# The empty term counts the items.
table(
    "_term_items",
    Holds.upkept,
    key("term"),
    required("n", BigInteger),
    required("weights", ARRAY(REAL)),
    required("items", ARRAY(Id)),
)
# The newest items, and those whose text is most like theirs.
links_table("_arrivals", Holds.upkept)
