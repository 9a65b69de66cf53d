"""What is kept beside the public tables of schema/models.py."""

from cfdb.schema.columns import Holds, Moment, key, required, table

# The items whose created_at is only assumed, for as long as it is this time.
table("_undated_items", Holds.upkept, key("item_id"), required("assumed_at", Moment))
