"""Each item's companions: in all baskets, and with small and recent baskets weighing more."""

from cfdb.schema.columns import Holds, links_table

links_table("_item_companions", Holds.learned)
links_table("_item_close_companions", Holds.learned)
