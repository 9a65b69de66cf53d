"""Lets following keep direct ratings, tombstones and the spellings of ids."""

from alembic.operations import Operations

revision = "0003"
down_revision = "0002"

# Forgetting used to drop a person's rows from the mirror, so a row that is not there, not waiting
# and of no known user is theirs. It is put back for follow/upgrade.sql to seal. The functions are
# those of the release, which are still installed.
_FORGOTTEN = """
    DO $$ DECLARE f @._follows; keys jsonb[]; BEGIN
        FOR f IN SELECT * FROM @._follows known WHERE NOT catalog AND problem IS NULL AND NOT EXISTS (
            SELECT FROM @._inbox WHERE follow = known.follow AND kind = 'table'
            -- Rows that the triggers could not see are missing for that reason.
            UNION ALL SELECT FROM pg_trigger
            WHERE tgfoid = to_regprocedure('@._on_followed_write_' || known.follow || '()') AND (
                tgenabled = 'D' OR tgrelid IN (SELECT srrelid FROM pg_subscription_rel) OR tgrelid IN (
                    SELECT inhparent FROM pg_inherits JOIN pg_class ON oid = inhrelid
                    WHERE NOT relispartition))
        ) LOOP BEGIN
            keys := ARRAY(SELECT @._all_keys(f) EXCEPT SELECT key FROM @._mirror WHERE follow = f.follow
                          EXCEPT SELECT key FROM @._inbox WHERE follow = f.follow AND kind = 'row');
            INSERT INTO @._mirror
            SELECT follow, key, parent, 'forgotten', user_id, item_id, rating, rated_at, fields, seen_at
            FROM unnest(@._read_rows(f, keys, array_fill(now(), ARRAY[cardinality(keys)]))) lost
            WHERE user_id IS NOT NULL AND NOT EXISTS (SELECT FROM @.users WHERE user_id = lost.user_id);
        EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR raise_exception THEN
            NULL;
        END; END LOOP;
    END $$"""


def upgrade(op: Operations, schema: str) -> None:
    def run(sql: str) -> None:
        op.execute(sql.replace("@.", f'"{schema}".').replace(":", "\\:"))

    run(_FORGOTTEN)
    run("""
        ALTER TABLE @._follows ADD layout text, ADD comparisons jsonb,
            ADD salt uuid NOT NULL DEFAULT gen_random_uuid(), ADD ended boolean NOT NULL DEFAULT false;
        ALTER TABLE @._inbox ADD inserted_at timestamptz, ADD unattended boolean NOT NULL DEFAULT false;
        ALTER TABLE @._mirror ADD seal text, ADD sealed_value text;
        CREATE INDEX _mirror_sealed ON @._mirror (follow) WHERE seal IS NOT NULL;
        CREATE TABLE @._direct_ratings (
            user_id text COLLATE "C", item_id text COLLATE "C", rating float8 NOT NULL,
            rated_at timestamptz NOT NULL, seen_at timestamptz NOT NULL, PRIMARY KEY (user_id, item_id));
        CREATE INDEX _direct_ratings_by_item ON @._direct_ratings (item_id);
        CREATE TABLE @._departures (
            follow integer, who text, logged_at timestamptz, heir text COLLATE "C",
            PRIMARY KEY (follow, who, logged_at));
        CREATE TABLE @._spellings (
            side text, comparison text, folded text COLLATE "C", id text COLLATE "C" NOT NULL,
            PRIMARY KEY (side, comparison, folded))""")
