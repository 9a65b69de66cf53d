"""What the last build found."""

from sqlalchemy import Double

from cfdb.schema.columns import Holds, key, required, table

table("_flagged_users", Holds.derived, key("user_id"))
table("_gray_sheep", Holds.learned, key("user_id"), required("score", Double))
