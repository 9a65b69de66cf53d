"""Gives private tables and columns plain names, and drops the credit for expensive tasks."""

from alembic.operations import Operations

revision = "0004"
down_revision = "0003"


def upgrade(op: Operations, schema: str) -> None:
    sql = """
        DROP TYPE IF EXISTS @._viewpoint, @._filter CASCADE;
        DROP FUNCTION IF EXISTS @._fold_in, @._survey_tags;
        ALTER TABLE @._events RENAME TO _notices;
        ALTER INDEX @._events_by_kind RENAME TO _notices_by_kind;
        ALTER TABLE @._worker RENAME rush_until TO overloaded_until;
        ALTER TABLE @._user_totals RENAME spread TO centered_norm;
        ALTER TABLE @._item_totals RENAME spread TO centered_norm;
        ALTER TABLE @._model RENAME spread TO rating_std;
        ALTER TABLE @._model RENAME stiffness TO precisions;
        ALTER TABLE @._model RENAME new_user_stiffness TO new_user_precisions;
        -- The view reads every column. It is hollowed out, since the application's views may rest on it.
        DO $$ BEGIN EXECUTE (
            SELECT coalesce('CREATE OR REPLACE VIEW @._overview AS SELECT ' || string_agg(
                format('CAST(NULL AS %s) AS %I', atttypid::regtype, attname), ', ' ORDER BY attnum), '')
            FROM pg_attribute WHERE attrelid = to_regclass('@._overview'));
        END $$;
        ALTER TABLE @._global_totals DROP credit;
        UPDATE @._queue SET task = 'fanout' WHERE task = 'spread'"""
    op.execute(sql.replace("@.", f'"{schema}".').replace(":", "\\:"))
