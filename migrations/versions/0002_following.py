"""The tables for following the application's own, and for access levels."""

from alembic.operations import Operations

revision = "0002"
down_revision = "0001"


def upgrade(op: Operations, schema: str) -> None:
    tables = """
        CREATE TABLE @._follows (
            follow integer PRIMARY KEY, table_name text NOT NULL, catalog boolean NOT NULL,
            aliases text[] NOT NULL, keys text[] NOT NULL, links text[], parent_keys text[],
            columns jsonb NOT NULL, filter text, shape text, problem text);

        CREATE TABLE @._inbox (
            follow integer NOT NULL, kind text COLLATE "C" NOT NULL, key jsonb,
            deferred boolean NOT NULL DEFAULT false,
            logged_at timestamptz NOT NULL DEFAULT clock_timestamp()
        ) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,
                autovacuum_vacuum_cost_delay = 0);
        ALTER TABLE @._inbox REPLICA IDENTITY FULL;
        CREATE INDEX _inbox_by_age ON @._inbox (deferred, follow, kind, logged_at);

        CREATE TABLE @._mirror (
            follow integer NOT NULL, key jsonb NOT NULL, parent jsonb, state text NOT NULL,
            user_id text COLLATE "C", item_id text COLLATE "C", rating float8, rated_at timestamptz,
            fields jsonb, seen_at timestamptz NOT NULL);
        ALTER TABLE @._mirror REPLICA IDENTITY FULL;
        CREATE INDEX _mirror_by_key ON @._mirror USING hash (key);
        CREATE INDEX _mirror_by_parent ON @._mirror USING hash (parent);
        CREATE INDEX _mirror_by_pair ON @._mirror (user_id, item_id);
        CREATE INDEX _mirror_unusable ON @._mirror (follow) WHERE state = 'unusable';

        CREATE TABLE @._levels (recommend boolean, write boolean, administer boolean)"""
    op.execute(tables.replace("@.", f'"{schema}".').replace(":", "\\:"))
