"""Replaces the hand-set blend and the votes of tags with a learned ranker and an index of text."""

from alembic.operations import Operations

revision = "0007"
down_revision = "0006"

ID = 'text COLLATE "C"'
IDS = 'text[] COLLATE "C"'
INLINE = "toast_tuple_target = 8160"


def upgrade(op: Operations, schema: str) -> None:
    links = f"item_id {ID} PRIMARY KEY, weights real[] NOT NULL, targets {IDS} NOT NULL"
    sql = f"""
        DROP FUNCTION IF EXISTS @._log_new_offer CASCADE;
        DROP TABLE @._tag_sizes;
        DROP INDEX @.tagged_items_by_age;
        DELETE FROM @._top_lists WHERE true;
        ALTER TABLE @._model DROP user_relevance, DROP popular_relevance, DROP newcomer_relevance,
            DROP unrated_items, ADD harmless_lag float8, ADD meets_new_items boolean;
        UPDATE @._model SET signal_power = 1
        WHERE signal_power IS NOT NULL AND EXISTS (SELECT FROM @._settings WHERE feedback = 'implicit');
        INSERT INTO @._notices (kind, side, id) SELECT 'text', 'text', item_id FROM @.items
        WHERE title <> '' OR description <> '' OR tags <> '{{}}';
        CREATE TABLE @._item_terms (
            item_id {ID} PRIMARY KEY, provisional boolean NOT NULL, weights real[] NOT NULL,
            terms {IDS} NOT NULL);
        CREATE TABLE @._term_items (
            term {ID} PRIMARY KEY, n bigint NOT NULL, weights real[] NOT NULL, items {IDS} NOT NULL
        ) WITH ({INLINE});
        CREATE TABLE @._arrivals ({links});
        CREATE TABLE @._item_followers ({links}) WITH ({INLINE});
        CREATE TABLE @._item_precursors ({links}) WITH ({INLINE});
        CREATE TABLE @._item_vicinities ({links}) WITH ({INLINE});
        CREATE TABLE @._new_steps (
            item_id {ID}, version bigint, place bigint, weight real NOT NULL, target {ID} NOT NULL,
            user_id {ID} NOT NULL, PRIMARY KEY (item_id, version, place));
        CREATE TABLE @._new_likes (user_id {ID}, item_id {ID}, PRIMARY KEY (user_id, item_id));
        CREATE TABLE @._clock (
            singleton boolean PRIMARY KEY DEFAULT true, span float8 NOT NULL, latest float8 NOT NULL,
            tick float8 NOT NULL, active_since float8 NOT NULL);
        CREATE TABLE @._item_heat (
            item_id {ID} PRIMARY KEY, fast float8 NOT NULL, medium float8 NOT NULL, slow float8 NOT NULL,
            born float8 NOT NULL);
        CREATE INDEX _item_heat_by_fast ON @._item_heat (fast DESC, item_id);
        CREATE INDEX _item_heat_by_slow ON @._item_heat (slow DESC, item_id);
        CREATE TABLE @._ranker (
            list {ID}, value {ID}, scale float8 NOT NULL, finds float8 NOT NULL, weights float8[] NOT NULL,
            PRIMARY KEY (list, value))"""
    op.execute(sql.replace("@.", f'"{schema}".'))
