"""The share of baskets that hold each item: of all, and of the latest."""

from sqlalchemy import Double, Index, text

from cfdb.schema.columns import Holds, key, required, table

table(
    "_item_sales",
    Holds.learned,
    key("item_id"),
    required("share", Double),
    required("recent_share", Double),
    Index("_item_sales_by_recent_share", text("recent_share DESC"), "item_id"),
)
