"""The neighbor lists."""

from sqlalchemy import BigInteger, Boolean, Column, Identity, Index
from sqlalchemy.dialects.postgresql import ARRAY

from cfdb.schema.columns import Doubles, Holds, Id, key, required, table

for side in ("user", "item"):
    table(
        f"_{side}_lists",
        Holds.upkept,
        key(f"{side}_id"),
        required("complete", Boolean),
        required("similarities", Doubles),
        required("neighbors", ARRAY(Id)),
    )
    # The owners of the lists that may hold an entity: a superset, in any number of rows.
    table(
        f"_{side}_holders",
        Holds.upkept,
        required(f"{side}_id", Id),
        required("holders", ARRAY(Id)),
        Index(f"_{side}_holders_by_id", f"{side}_id"),
    )

# The lists that held a user after their last change, and their similarity in each; see moves.sql.
# These count among the user's holders.
table(
    "_user_moves",
    Holds.upkept,
    key("user_id"),
    Column("number", BigInteger, Identity(), nullable=False),
    required("similarities", Doubles),
    required("holders", ARRAY(Id)),
    Index("_user_moves_by_number", "number"),
)
