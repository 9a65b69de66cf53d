"""Renders the package's .sql files for one schema. `cfdb show-sql` prints the result.

In those files:

- `cfdb.` stands for the schema.
- A file that says `@side@` and `@other@` is installed twice, for users and for items.
- `@each x in name@ ... @between@ ... @end@` repeats for one of `_LISTS`, filling in `@x@` and `@x.field@`.
- Any other `@name@` is one of `_CONSTANTS`, or filled in by `render`.
"""

import hashlib
import json
import re
from functools import cache
from pathlib import Path
from typing import Any

from cfdb import limits
from cfdb.access import levels
from cfdb.db.names import in_schema, lock_key, quoted
from cfdb.placements.calls import CALLS, MAX_SHOWN, OPTIONS_BY_CALL, SERVED_OPTIONS
from cfdb.ranking import fragments
from cfdb.ranking.options import (
    OPTIONS,
    ExplainOptions,
    Filters,
    Option,
    SimilarOptions,
    TrendingOptions,
)
from cfdb.schema.columns import Holds
from cfdb.schema.settings import MEASURES, SETTINGS
from cfdb.schema.tables import TABLES, holding
from cfdb.schema.version import OLDEST_CLIENT, VERSION
from cfdb.sources.registry import METHODS, PREDICTING_METHODS, SOURCES

# Views and types must be installed after what they use. The other files follow in any order.
_FIRST = """install/version schema/settings statistics/counted_ratings statistics/scale
    statistics/global_stats statistics/entity_stats events/worth events/kinds events/fold
    feedback/catalog prediction/predictor ranking/options ranking/request
    ranking/top_lists ranking/rank"""
_LAST = "follow/upgrade install/typed_ids"

_LISTS: dict[str, Any] = {
    "measures": (*MEASURES, "custom"),
    "bounded_measures": ("cosine", "jaccard"),
    **fragments.LISTS,
    "lone_sources": [each for each in SOURCES if each.is_method or each.name == "trending"],
    "method_sources": [source for source in SOURCES if source.is_method],
    "options": OPTIONS,
    "similar_options": Option.in_order(SimilarOptions),
    "filter_options": Option.in_order(Filters),
    "live_options": [option for option in OPTIONS if not option.serves_stored],
    "settings": SETTINGS,
    "outdating_settings": [setting for setting in SETTINGS if setting.outdates],
    "feedback_tables": holding(Holds.feedback),
    "other_feedback_tables": [name for name in holding(Holds.feedback) if name != "ratings"],
    "learned_tables": holding(Holds.learned),
    "learned_user_tables": holding(Holds.learned, "user_id"),
    "derived_user_tables": holding(Holds.derived, "user_id"),
    "shown_tables": holding(Holds.shown),
    "first_coordinates": range(1, 9),
    "later_coordinates": range(9, limits.MAX_COORDINATES + 1),
    "served_calls": CALLS,
    "served_options": SERVED_OPTIONS,
}


def _planner(scans: str, hashes: str, merges: str, plans: str) -> str:
    return (
        f"SET enable_seqscan = {scans} SET enable_bitmapscan = {scans} "
        f"SET enable_hashjoin = {hashes} SET enable_mergejoin = {merges} "
        f"SET plan_cache_mode = {plans} SET jit = off"
    )


def _parameters(name: str, options: list[Option]) -> dict[str, str]:
    """`@name@` declares the options, and `@given_name@` checks and gathers them."""
    return {
        name: ", ".join(option.parameter for option in options),
        f"given_{name}": f"cfdb._checked_options({', '.join(option.passed for option in options)})",
    }


_CONSTANTS = {
    # The queues swing between empty and huge, and a fresh load has no statistics yet. So each
    # function says how its statements are to be planned, and keeps those plans.
    "by_index": _planner("off", "off", "off", "force_generic_plan"),
    "by_hash": _planner("on", "on", "off", "force_generic_plan")
    + " SET random_page_cost = 1 SET work_mem = '64MB' SET enable_memoize = off",
    # The planner expects few votes, and would sort them rather than hash them.
    "for_votes": _planner("off", "off", "off", "force_generic_plan")
    + " SET enable_sort = off SET work_mem = '32MB'",
    "by_scan": _planner("on", "on", "on", "force_custom_plan") + " SET work_mem = '64MB'",
    "definer": "SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off "
    "SET max_parallel_workers_per_gather = 0",
    # Keys and ids of followed rows must read the same in every session.
    "portable": "SET timezone = 'UTC' SET datestyle = 'ISO' SET extra_float_digits = 1 "
    "SET bytea_output = 'hex'",
    # What a group of rows of _weighed_events makes of their pair.
    "pair_verdict": """sum(weight) + sum(purchase_weight) * cfdb._kept(sum(bought), sum(returned)) AS weight,
        coalesce(bool_or(hides), false) OR coalesce(bool_or(purchase_hides), false)
            AND sum(bought) > 0 AND cfdb._kept(sum(bought), sum(returned)) > 0 AS hides""",
    **_parameters("list_options", OPTIONS),
    **_parameters("similar_options", Option.in_order(SimilarOptions)),
    **_parameters("filters", Option.in_order(Filters)),
    **_parameters("trending_options", Option.in_order(TrendingOptions)),
    **_parameters("explain_options", Option.in_order(ExplainOptions)),
    "methods": f"ARRAY{list(METHODS)}",
    "predicting_methods": ", ".join(map(repr, PREDICTING_METHODS)),
    **fragments.CONSTANTS,
    "served_options": ", ".join(option.parameter for option in SERVED_OPTIONS),
    "given_served_options": "jsonb_strip_nulls(jsonb_build_object({}))".format(
        ", ".join(f"'{option.name}', \"{option.name}\"" for option in SERVED_OPTIONS)
    ),
    "options_by_call": f"'{OPTIONS_BY_CALL}'::jsonb",
    "max_shown": MAX_SHOWN,
    "max_id_bytes": limits.MAX_ID_BYTES,
    "max_results": limits.MAX_RESULTS,
    "max_list": limits.MAX_LIST,
    "max_rules": limits.MAX_RULES,
    "max_rating": limits.MAX_RATING,
    "possible_times": f"'{limits.FIRST_TIME}' AND '{limits.LAST_TIME}'",
    "usable": f"'{json.dumps(levels.USABLE)}'::jsonb",
    "writable": f"ARRAY{[*holding(Holds.feedback), *holding(Holds.shown), 'users', 'items', 'kinds']}",
    "owners_alone": f"ARRAY{levels.OWNERS_ALONE}",
    "version": VERSION,
    "oldest_client": OLDEST_CLIENT,
}


def _filled(sql: str, **values: object) -> str:
    def value(found: re.Match[str]) -> str:
        name, field = found.groups()
        if name not in values:
            return found[0]
        return str(getattr(values[name], field) if field else values[name])

    return re.sub(r"@(\w+)(?:\.(\w+))?@", value, sql)


def _repeated(loop: re.Match[str]) -> str:
    name, entries, text = loop.groups()
    body, _, between = text.partition("@between@")
    return between.join(_filled(body, **{name: entry}) for entry in _LISTS[entries])


def _files_in_order() -> list[Path]:
    package = Path(__file__).parents[1]
    first, last = ([package / f"{name}.sql" for name in names.split()] for names in (_FIRST, _LAST))
    return first + sorted(set(package.rglob("*.sql")) - {*first, *last}) + last


@cache
def _template() -> str:
    parts = []
    for path in _files_in_order():
        sql = re.sub(r"(?s)@each (\w+) in (\w+)@(.*?)@end@", _repeated, path.read_text("utf-8"))
        sql = re.sub(r"CREATE TYPE (\S+)", r"DROP TYPE IF EXISTS \1 CASCADE;\n\g<0>", sql)
        if "@side@" in sql:
            sql = _filled(sql, side="user", other="item") + _filled(sql, side="item", other="user")
        parts.append(sql)
    return _filled(levels.guarded("\n".join(parts)), **_CONSTANTS)


def digest() -> str:
    return hashlib.sha256(f"{TABLES}{_template()}".encode()).hexdigest()[:16]


def defined(kind: str) -> list[str]:
    """The names of every FUNCTION, VIEW or TYPE that the files create."""
    return sorted(set(re.findall(rf"CREATE (?:OR REPLACE )?{kind} cfdb\.(\w+)", _template())))


def relations() -> list[str]:
    return [*TABLES, *defined("VIEW")]


def render(schema: str) -> str:
    functions = defined("FUNCTION")
    return _filled(
        in_schema(_template(), schema),
        schema=quoted(schema),
        schema_name=schema,
        schema_key=lock_key(schema),
        digest=digest(),
        functions=f"ARRAY{functions}",
        public_functions=f"ARRAY{[name for name in functions if name[0] != '_']}",
        private_functions=f"ARRAY{[name for name in functions if name[0] == '_']}",
        relations=f"ARRAY{relations()}",
        types=f"ARRAY{defined('TYPE')}",
    )
