"""Adds experiments, impressions and their tallies."""

from alembic.operations import Operations

revision = "0008"
down_revision = "0007"

ID = 'text COLLATE "C"'
NOW = "timestamptz NOT NULL DEFAULT clock_timestamp()"


def upgrade(op: Operations, schema: str) -> None:
    # A table with no key needs a replica identity, or deleting from it fails under a publication.
    sql = f"""
        CREATE TABLE @.experiments (
            placement {ID}, experiment integer, options jsonb NOT NULL, variants jsonb NOT NULL,
            window_hours float8 NOT NULL, started_at {NOW}, PRIMARY KEY (placement, experiment));
        CREATE TABLE @.impressions (
            placement {ID} NOT NULL, experiment integer NOT NULL, variant {ID} NOT NULL, user_id {ID},
            item_ids text[] COLLATE "C" NOT NULL, shown_at {NOW}
        ) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_insert_scale_factor = 0.02);
        ALTER TABLE @.impressions REPLICA IDENTITY FULL;
        CREATE INDEX impressions_by_user ON @.impressions (user_id, shown_at);
        CREATE INDEX impressions_by_time ON @.impressions (shown_at);
        CREATE TABLE @._tally_log (
            user_id {ID} NOT NULL, erased boolean NOT NULL DEFAULT false, logged_at {NOW}
        ) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
        ALTER TABLE @._tally_log REPLICA IDENTITY FULL;
        CREATE TABLE @._tallies (
            user_id {ID}, placement {ID}, experiment integer, kind {ID}, variant {ID} NOT NULL,
            n bigint NOT NULL, value float8 NOT NULL, first_at timestamptz NOT NULL,
            PRIMARY KEY (user_id, placement, experiment, kind)
        ) WITH (autovacuum_vacuum_scale_factor = 0.05);
        CREATE INDEX _tallies_by_experiment ON @._tallies (placement, experiment, kind)"""
    op.execute(sql.replace("@.", f'"{schema}".'))
