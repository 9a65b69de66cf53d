"""The log of ratings, and the totals that it is folded into under the upkeep lock."""

from sqlalchemy import BigInteger, Boolean, Column, Computed, Double, Index, Numeric, SmallInteger

from cfdb.schema.columns import Holds, Id, Moment, key, optional, required, singleton, table

table(
    "_changes",
    Holds.upkept,
    required("user_id", Id),
    required("item_id", Id),
    required("rating", Double),
    required("sign", SmallInteger),  # 1 for a rating that came, -1 for one that went
    required("standing", Boolean, "false"),  # it stays, but its user was set aside or restored
    required("logged_at", Moment, "clock_timestamp()"),
    Column("liking", Double),  # only of a rating that events imply
    Index("_changes_by_user", "user_id"),
    Index("_changes_by_item", "item_id"),
)
table(
    "_global_totals",
    Holds.upkept,
    singleton(),
    *(
        required(name, BigInteger, "0")
        for name in ("n", "users", "items", "version", "writes", "implied")
    ),
    required("total", Numeric, "0"),
    *optional(Double, "low", "high", "liked_from"),
    required("edition", BigInteger, "0"),  # counts the changes that outdate stored top lists
    required("has_user_lists", Boolean, "true"),  # else they are computed on read
)
table("_rating_levels", Holds.upkept, key("rating", Double), required("n", BigInteger))
table("_set_aside", Holds.upkept, key("user_id"))

for side in ("user", "item"):
    totals = table(
        f"_{side}_totals",
        Holds.upkept,
        key(f"{side}_id"),
        # `version` is that of the last fold to change the row, and `born` that of the first.
        *(required(name, BigInteger) for name in ("n", "likes", "version", "born")),
        Column("mean", Double, Computed("total::float8 / nullif(n, 0)")),
        Column("norm", Double, Computed("sqrt(abs(squares)::float8)")),
        Column(
            "centered_norm",
            Double,
            Computed("sqrt(abs((n * squares - total * total)::float8 / nullif(n, 0)))"),
        ),
        *optional(Double, "floor", "adjusted_norm"),
        required("total", Numeric),
        required("squares", Numeric),
        # The part of n and total that events imply.
        required("implied", BigInteger, "0"),
        required("implied_total", Numeric, "0"),
        Column("last_move", BigInteger),  # see neighbors/moves.sql
    )
    if side == "item":
        Index("_item_totals_by_likes", totals.c.likes.desc(), totals.c.item_id)
        Index("_item_totals_by_birth", totals.c.born)
