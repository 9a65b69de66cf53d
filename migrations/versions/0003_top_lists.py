"""Stored top lists, and the similarity threshold."""

from alembic.operations import Operations

revision = "0003"
down_revision = "0002"


def upgrade(op: Operations, schema: str) -> None:
    tables = """
        CREATE TABLE @._top_lists (
            user_id text COLLATE "C" PRIMARY KEY, user_version bigint NOT NULL,
            edition bigint NOT NULL, writes bigint NOT NULL, scores float8[] NOT NULL,
            items text[] COLLATE "C" NOT NULL) WITH (fillfactor = 80, toast_tuple_target = 8160);
        ALTER TABLE @._global_totals ADD edition bigint NOT NULL DEFAULT 0;
        ALTER TABLE @._settings ADD min_similarity float8"""
    op.execute(tables.replace("@.", f'"{schema}".').replace(":", "\\:"))
