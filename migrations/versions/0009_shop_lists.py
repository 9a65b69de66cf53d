"""Adds what the lists of a shop's pages are learned into."""

from alembic.operations import Operations

revision = "0009"
down_revision = "0008"

ITEM = 'item_id text COLLATE "C" PRIMARY KEY'
LINKS = f"""({ITEM}, weights real[] NOT NULL, targets text[] COLLATE "C" NOT NULL)
    WITH (toast_tuple_target = 8160)"""


def upgrade(op: Operations, schema: str) -> None:
    sql = f"""
        CREATE TABLE @._item_companions {LINKS};
        CREATE TABLE @._item_close_companions {LINKS};
        CREATE TABLE @._item_kin {LINKS};
        CREATE TABLE @._item_sales ({ITEM}, share float8 NOT NULL, recent_share float8 NOT NULL);
        CREATE INDEX _item_sales_by_recent_share ON @._item_sales (recent_share DESC, item_id);
        CREATE TABLE @._item_cycles ({ITEM}, repeat_rate float8 NOT NULL, gap float8 NOT NULL)"""
    op.execute(sql.replace("@.", f'"{schema}".'))
