"""The items that each item's fans like too."""

from cfdb.schema.columns import Holds, links_table

links_table("_item_kin", Holds.learned)
