"""Lets followed rows become events, and makes the mirror cheaper to write."""

from alembic.operations import Operations

revision = "0006"
down_revision = "0005"


def indexed(column: str) -> str:
    return (
        f"(CASE WHEN octet_length({column}::text) < 500 THEN {column} "
        f"ELSE jsonb_hash({column})::text::jsonb END)"
    )


def upgrade(op: Operations, schema: str) -> None:
    sql = f"""
        ALTER TABLE @._follows ADD kind text, ADD expired_before timestamptz;
        ALTER TABLE @._inbox ADD writer bigint, ADD place text;
        ALTER TABLE @._mirror ADD born timestamptz;
        DROP INDEX @._mirror_by_key, @._mirror_by_parent;
        CREATE INDEX _mirror_by_key ON @._mirror ({indexed("key")});
        CREATE INDEX _mirror_by_parent ON @._mirror ({indexed("parent")}) WHERE parent IS NOT NULL"""
    op.execute(sql.replace("@.", f'"{schema}".'))
