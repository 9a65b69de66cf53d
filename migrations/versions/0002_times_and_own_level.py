"""Refuses impossible times, notes assumed dates of items, and adds the access level `own`."""

from alembic.operations import Operations

revision = "0002"
down_revision = "0001"

# A day inside the years 1 to 9999, so that a time stays within them in every zone.
FIRST, LAST = "'0001-01-02 00:00+00'", "'9999-12-31 00:00+00'"


def upgrade(op: Operations, schema: str) -> None:
    def run(sql: str) -> None:
        op.execute(sql.replace("@.", f'"{schema}".').replace(":", "\\:"))

    for table, time in (("ratings", "rated_at"), ("users", "created_at"), ("items", "created_at")):
        # No cache holds a time, so there is nothing for the triggers to log.
        run(f"""
            ALTER TABLE @.{table} DISABLE TRIGGER USER;
            UPDATE @.{table} SET {time} = least(greatest({time}, {FIRST}), {LAST})
            WHERE {time} NOT BETWEEN {FIRST} AND {LAST};
            ALTER TABLE @.{table} ENABLE TRIGGER USER,
                ADD CONSTRAINT {time}_is_possible CHECK ({time} BETWEEN {FIRST} AND {LAST})""")
    run("""
        CREATE TABLE @._undated_items (
            item_id text COLLATE "C" PRIMARY KEY, assumed_at timestamptz NOT NULL);
        ALTER TABLE @._levels ADD own boolean;
        ALTER TABLE @._settings ADD own_user_from text""")
