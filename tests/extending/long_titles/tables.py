from sqlalchemy import Integer

from cfdb.schema.columns import Holds, key, required, table

table("_title_lengths", Holds.learned, key("user_id"), key("item_id"), required("length", Integer))
