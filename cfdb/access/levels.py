"""What each access level may use, and the guard that enforces it inside the functions."""

import re
from typing import Literal

Level = Literal["own", "recommend", "write", "administer", "none"]

_LISTS = """recommend recommend_for recommend_many trending predict predict_many similar_items
    bought_together _version"""
_OWN = """my_recommend my_predict my_similar_items my_bought_together my_buy_again
    my_ratings my_rate my_unrate my_record my_dismiss my_track
    my_serve trending _version"""
_WRITES = """track track_many put_kind
    rate rate_many record unrate dismiss put_item delete_item forget followed_rows merge_users
    merge_items trust explain buy_again audience because recommend_with_reasons
    similar_users _listed_users _finish_forgetting _followed_table _require_every_row"""
_CATALOG = "items item_aliases item_stats item_neighbors global_stats settings"
_PEOPLE = "user_stats user_neighbors status follows unusable_rows"
_SERVING = "serve variant_of"
_PLACING = "put_placement delete_placement results _daily_results placements experiments"

# The functions that each level may run and the tables and views that it may read. `administer`
# may use everything that is not the owner's alone.
USABLE = {
    "own": _OWN.split(),
    "recommend": f"{_LISTS} {_CATALOG} {_SERVING}".split(),
    "write": f"{_LISTS} {_OWN} {_WRITES} {_CATALOG} {_PEOPLE} {_SERVING} {_PLACING}".split(),
}
OWNERS_ALONE = ["follow", "follow_items", "unfollow", "_start_following", "grant", "_levels"]

_FUNCTION = re.compile(
    r"(?P<head>CREATE OR REPLACE FUNCTION cfdb\.(?P<name>\w+)[^$]*\$\$(?:\n#.*)?)(?P<body>(?s:.*?))\$\$"
)


def guarded(sql: str) -> str:
    """Starts each @definer@ function with a check of its caller. Privileges alone would not do:
    a restore without them lets PUBLIC run everything, and attach a trigger function anywhere.

    It first reads `_levels`, which an upgrade locks. So a call is either waited for, or waits there
    before it has used any other function or type."""
    return _FUNCTION.sub(_with_guard, sql)


def _with_guard(function: re.Match[str]) -> str:
    head, body = function["head"], function["body"]
    if "@definer@" not in head:
        return function[0]
    check = f"cfdb._require_level('{function['name']}')"
    if "LANGUAGE sql" in head:
        return f"{head} SELECT FROM cfdb._levels; SELECT {check};{body}$$"
    guard = f"PERFORM FROM cfdb._levels; IF cfdb._caller() <> current_user THEN PERFORM {check}; END IF;"
    if "RETURNS trigger" in head:
        guard = """IF TG_TABLE_SCHEMA <> '@schema_name@' OR TG_TABLE_NAME::text <> ALL (@relations@) THEN
            RAISE insufficient_privilege USING MESSAGE = 'this trigger is for cfdb''s own tables';
        END IF;"""
    return f"{head}\nBEGIN {guard}{body}; END $$"
