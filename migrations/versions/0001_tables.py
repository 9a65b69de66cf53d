"""The first tables."""

from alembic.operations import Operations

revision = "0001"
down_revision = None

ID = 'text COLLATE "C" NOT NULL'
IDS = 'text[] COLLATE "C" NOT NULL'
SINGLETON = "singleton boolean PRIMARY KEY DEFAULT true"
# Queues churn whatever their size, and hot rows need room on their page to be updated in place.
CHURNING = (
    "autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, "
    "autovacuum_vacuum_cost_delay = 0"
)
# New ratings land all over these indexes. Built full, they would soon split every page.
ROOMY = "fillfactor = 75"
# Arrays are read whole and often, so they stay uncompressed and in their row.
INLINE = "toast_tuple_target = 8160"


def usable(column: str) -> str:
    return f"CONSTRAINT {column}_has_usable_length CHECK (octet_length({column}) BETWEEN 1 AND 512)"


def upgrade(op: Operations, schema: str) -> None:
    def run(sql: str) -> None:
        op.execute(sql.replace("@.", f'"{schema}".').replace(":", "\\:"))

    public_tables(run)
    log_tables(run)
    for side in ("user", "item"):
        neighbor_tables(run, side)
    model_tables(run)
    following_tables(run)


def public_tables(run) -> None:
    run(f"""
        CREATE TABLE @.users (
            user_id {ID} PRIMARY KEY, trusted boolean,
            created_at timestamptz NOT NULL DEFAULT now(), {usable("user_id")});
        CREATE TABLE @.items (
            item_id {ID} PRIMARY KEY, title text, tags text[] NOT NULL DEFAULT '{{}}',
            available boolean NOT NULL DEFAULT true, weight float8 NOT NULL DEFAULT 1,
            created_at timestamptz NOT NULL DEFAULT now(), {usable("item_id")},
            CONSTRAINT weight_is_usable CHECK (weight BETWEEN 0 AND 1e15));
        CREATE TABLE @.ratings (
            user_id {ID}, item_id {ID}, rating float8 NOT NULL,
            rated_at timestamptz NOT NULL DEFAULT now(),
            PRIMARY KEY (user_id, item_id) INCLUDE (rating) WITH ({ROOMY}),
            CONSTRAINT rating_is_finite CHECK (abs(rating) <= 1e15)
        ) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_insert_scale_factor = 0.01);
        CREATE INDEX ratings_by_item ON @.ratings (item_id, user_id) INCLUDE (rating) WITH ({ROOMY});
        CREATE INDEX ratings_by_time ON @.ratings (rated_at);
        CREATE TABLE @.dismissals (user_id {ID}, item_id {ID}, PRIMARY KEY (user_id, item_id));
        CREATE INDEX dismissals_by_item ON @.dismissals (item_id);
        CREATE TABLE @.item_aliases (alias {ID} PRIMARY KEY, item_id {ID});
        CREATE INDEX item_aliases_by_item ON @.item_aliases (item_id)""")


def log_tables(run) -> None:
    # A table with no key needs a replica identity, or deleting from it fails under a publication.
    run(f"""
        CREATE TABLE @._settings (
            {SINGLETON}, feedback text, similarity text, agreement_function text, scale float8[],
            k integer, shrinkage float8, damping float8, neighbor_damping float8,
            write_budget float8, half_life float8, shilling_defense boolean, min_similarity float8);
        CREATE TABLE @._levels (recommend boolean, write boolean, administer boolean);
        CREATE TABLE @._changes (
            user_id {ID}, item_id {ID}, rating float8 NOT NULL, sign smallint NOT NULL,
            standing boolean NOT NULL DEFAULT false,
            logged_at timestamptz NOT NULL DEFAULT clock_timestamp()) WITH ({CHURNING});
        ALTER TABLE @._changes REPLICA IDENTITY FULL;
        CREATE INDEX _changes_by_user ON @._changes (user_id);
        CREATE INDEX _changes_by_item ON @._changes (item_id);
        CREATE TABLE @._events (
            kind {ID}, side {ID}, id {ID},
            logged_at timestamptz NOT NULL DEFAULT clock_timestamp()) WITH ({CHURNING});
        ALTER TABLE @._events REPLICA IDENTITY FULL;
        CREATE INDEX _events_by_kind ON @._events (kind, side);
        CREATE UNLOGGED TABLE @._commit_hooks (second boolean NOT NULL)
            WITH ({CHURNING}, vacuum_truncate = false);
        CREATE TABLE @._worker ({SINGLETON}, expires_at timestamptz NOT NULL, rush_until timestamptz);
        CREATE TABLE @._queue (
            task {ID}, side {ID}, id {ID}, queued_at timestamptz NOT NULL, work float8 NOT NULL,
            PRIMARY KEY (task, side, id)) WITH ({CHURNING});
        CREATE INDEX _queue_by_age ON @._queue (queued_at);
        CREATE INDEX _queue_by_work ON @._queue (work);
        CREATE TABLE @._global_totals (
            {SINGLETON}, n bigint NOT NULL DEFAULT 0, users bigint NOT NULL DEFAULT 0,
            items bigint NOT NULL DEFAULT 0, version bigint NOT NULL DEFAULT 0,
            writes bigint NOT NULL DEFAULT 0, total numeric NOT NULL DEFAULT 0,
            low float8, high float8, liked_from float8, credit float8 NOT NULL DEFAULT 0,
            edition bigint NOT NULL DEFAULT 0
        ) WITH (fillfactor = 20);
        CREATE TABLE @._rating_levels (rating float8 PRIMARY KEY, n bigint NOT NULL)
            WITH (fillfactor = 50);
        CREATE TABLE @._set_aside (user_id {ID} PRIMARY KEY);
        CREATE TABLE @._flagged_users (user_id {ID} PRIMARY KEY)""")


def neighbor_tables(run, side: str) -> None:
    run(f"""
        CREATE TABLE @._{side}_totals (
            {side}_id {ID} PRIMARY KEY, n bigint NOT NULL, likes bigint NOT NULL,
            version bigint NOT NULL, born bigint NOT NULL,
            mean float8 GENERATED ALWAYS AS (total::float8 / nullif(n, 0)) STORED,
            norm float8 GENERATED ALWAYS AS (sqrt(abs(squares)::float8)) STORED,
            spread float8 GENERATED ALWAYS AS
                (sqrt(abs((n * squares - total * total)::float8 / nullif(n, 0)))) STORED,
            floor float8, adjusted_norm float8, total numeric NOT NULL, squares numeric NOT NULL
        ) WITH (fillfactor = 85, autovacuum_vacuum_scale_factor = 0.05);
        CREATE TABLE @._{side}_lists (
            {side}_id {ID} PRIMARY KEY, complete boolean NOT NULL, similarities float8[] NOT NULL,
            neighbors {IDS}
        ) WITH (fillfactor = 70, {INLINE}, autovacuum_vacuum_scale_factor = 0.05);
        CREATE TABLE @._{side}_holders ({side}_id {ID}, holders {IDS})
            WITH ({INLINE}, autovacuum_vacuum_scale_factor = 0.05);
        ALTER TABLE @._{side}_holders REPLICA IDENTITY FULL, ALTER holders SET STORAGE EXTERNAL;
        ALTER TABLE @._{side}_lists ALTER similarities SET STATISTICS 0, ALTER neighbors SET STATISTICS 0;
        ALTER TABLE @._{side}_holders ALTER holders SET STATISTICS 0;
        CREATE INDEX _{side}_holders_by_id ON @._{side}_holders ({side}_id)""")


def model_tables(run) -> None:
    run(f"""
        CREATE INDEX _item_totals_by_likes ON @._item_totals (likes DESC, item_id);
        CREATE INDEX _item_totals_by_birth ON @._item_totals (born);
        CREATE TABLE @._model (
            {SINGLETON}, trained_at timestamptz NOT NULL, version bigint NOT NULL,
            writes bigint NOT NULL, max_history integer, signal_power float8, user_relevance float8,
            popular_relevance float8, newcomer_relevance float8, factor_rating float8,
            item_rating float8, spread float8, new_item_intercept float8, new_item_vector float8[],
            new_item_variances float8[], stiffness float8[], new_user_prior float8[],
            new_user_vector float8[], new_user_stiffness float8[], unrated_items text[])
            WITH ({INLINE});
        CREATE TABLE @._item_weights (item_id {ID} PRIMARY KEY, weights real[] NOT NULL, targets {IDS})
            WITH ({INLINE});
        CREATE TABLE @._item_factors (
            item_id {ID} PRIMARY KEY, intercept float8 NOT NULL, vector float8[] NOT NULL,
            variances float8[] NOT NULL);
        CREATE TABLE @._user_factors (
            user_id {ID} PRIMARY KEY, vector float8[] NOT NULL, prior float8[] NOT NULL);
        CREATE TABLE @._tag_sizes (tag text PRIMARY KEY, size bigint NOT NULL);
        CREATE INDEX items_by_age ON @.items (created_at DESC, item_id);
        CREATE INDEX tagged_items_by_age ON @.items (created_at, item_id) WHERE tags <> '{{}}';
        CREATE TABLE @._gray_sheep (user_id {ID} PRIMARY KEY, score float8 NOT NULL);
        CREATE TABLE @._top_lists (
            user_id {ID} PRIMARY KEY, user_version bigint NOT NULL, edition bigint NOT NULL,
            writes bigint NOT NULL, scores float8[] NOT NULL, items {IDS}
        ) WITH (fillfactor = 80, {INLINE})""")


def following_tables(run) -> None:
    run(f"""
        CREATE TABLE @._follows (
            follow integer PRIMARY KEY, table_name text NOT NULL, catalog boolean NOT NULL,
            aliases text[] NOT NULL, keys text[] NOT NULL, links text[], parent_keys text[],
            columns jsonb NOT NULL, filter text, shape text, problem text);
        CREATE TABLE @._inbox (
            follow integer NOT NULL, kind {ID}, key jsonb, deferred boolean NOT NULL DEFAULT false,
            logged_at timestamptz NOT NULL DEFAULT clock_timestamp()) WITH ({CHURNING});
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
        CREATE INDEX _mirror_unusable ON @._mirror (follow) WHERE state = 'unusable'""")
