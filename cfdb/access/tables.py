"""Where the levels are kept."""

from sqlalchemy import Boolean

from cfdb.schema.columns import Holds, optional, table

# It has no rows. A role's level is the column that it may select: unlike a stored name, that
# follows a renamed role, and neither default privileges nor GRANT ON ALL TABLES can hand it out.
table("_levels", Holds.upkept, *optional(Boolean, "recommend", "write", "administer", "own"))
