"""Each item's learned weights."""

from cfdb.schema.columns import Holds, links_table

links_table("_item_weights", Holds.learned)
