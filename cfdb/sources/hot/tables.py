"""Each item's decayed counts of likes, and what keeps them current between builds."""

from sqlalchemy import Double, Index, text

from cfdb.schema.columns import Holds, key, required, singleton, table

# It has a row only if the last build found usable times. Ticks are in spans, from 0 at that build.
# Whoever has been silent since `active_since` counts as away.
table(
    "_clock",
    Holds.learned,
    singleton(),
    *(required(name, Double) for name in ("span", "latest", "tick", "active_since")),
)
# Each count is stored as ln(sum(2 ^ (tick / half-life))), so it needs no sweep and never overflows.
table(
    "_item_heat",
    Holds.learned,
    key("item_id"),
    *(required(name, Double) for name in ("fast", "medium", "slow", "born")),
    Index("_item_heat_by_fast", text("fast DESC"), "item_id"),
    Index("_item_heat_by_slow", text("slow DESC"), "item_id"),
)
# The pairs counted since the build, so that none counts twice.
table("_new_likes", Holds.learned, key("user_id"), key("item_id"))
