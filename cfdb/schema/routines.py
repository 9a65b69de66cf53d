"""Renders cfdb/sql/ for one schema.

In those files `cfdb.` stands for the schema, and a file that says `@side@` and `@other@` is
installed twice, for users and for items. The lines from `@each_measure@` to `@end@` are repeated
for every `@measure@`. The other placeholders are the constants below.
"""

import hashlib
import json
import re
from functools import cache
from pathlib import Path

from cfdb import limits
from cfdb.schema import access
from cfdb.schema.names import in_schema, lock_key, quoted
from cfdb.schema.tables import TABLES
from cfdb.schema.version import OLDEST_CLIENT, VERSION

_MEASURES = ("cosine", "pearson", "adjusted_cosine", "jaccard", "agreement", "custom")


def _planner(scans: str, hashes: str, merges: str, plans: str) -> str:
    return (
        f"SET enable_seqscan = {scans} SET enable_bitmapscan = {scans} "
        f"SET enable_hashjoin = {hashes} SET enable_mergejoin = {merges} "
        f"SET plan_cache_mode = {plans} SET jit = off"
    )


_CONSTANTS = {
    # The queues swing between empty and huge, and a fresh load has no statistics yet. So each
    # function says how its statements are to be planned, and keeps those plans.
    "by_index": _planner("off", "off", "off", "force_generic_plan"),
    "by_hash": _planner("on", "on", "off", "force_generic_plan")
    + " SET random_page_cost = 1 SET work_mem = '64MB' SET enable_memoize = off",
    "by_scan": _planner("on", "on", "on", "force_custom_plan") + " SET work_mem = '64MB'",
    "definer": "SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off "
    "SET max_parallel_workers_per_gather = 0",
    # Keys and ids of followed rows must read the same in every session.
    "portable": "SET timezone = 'UTC' SET datestyle = 'ISO' SET extra_float_digits = 1 "
    "SET bytea_output = 'hex'",
    "list_options": "method text DEFAULT 'hybrid', rank_by text DEFAULT 'relevance', "
    "k integer DEFAULT NULL, include_seen boolean DEFAULT false, tags text[] DEFAULT NULL, "
    'among text[] DEFAULT NULL, exclude text[] DEFAULT NULL, "offset" integer DEFAULT 0, '
    "freshness float8 DEFAULT 0, diversity float8 DEFAULT 0",
    "max_id_bytes": limits.MAX_ID_BYTES,
    "max_results": limits.MAX_RESULTS,
    "max_neighbors": limits.MAX_NEIGHBORS,
    "max_list": limits.MAX_LIST,
    "max_rating": limits.MAX_RATING,
    "possible_times": f"'{limits.FIRST_TIME}' AND '{limits.LAST_TIME}'",
    "usable": f"'{json.dumps(access.USABLE)}'::jsonb",
    "writable": f"ARRAY{access.WRITABLE}",
    "owners_alone": f"ARRAY{access.OWNERS_ALONE}",
    "version": VERSION,
    "oldest_client": OLDEST_CLIENT,
}


def _filled(sql: str, **values: object) -> str:
    return re.sub(r"@(\w+)@", lambda found: str(values.get(found[1], found[0])), sql)


def _unless_unchanged(definition: re.Match[str]) -> str:
    """Replacing a type fails the calls that are running, so one that is the same is kept."""
    name, stamp = definition[1], hashlib.sha256(definition[0].encode()).hexdigest()[:16]
    return f"""DO $$ BEGIN
        IF obj_description(to_regtype('{name}'), 'pg_type') IS DISTINCT FROM '{stamp}' THEN
            DROP TYPE IF EXISTS {name} CASCADE;
            {definition[0]}
            COMMENT ON TYPE {name} IS '{stamp}';
        END IF;
    END $$;
    """


def _files_in_order() -> list[Path]:
    folder = Path(__file__).parents[1] / "sql"
    lines = (folder / "order.txt").read_text("utf-8").splitlines()
    listed = [folder / line for line in lines if line and not line.startswith("#")]
    rest = listed.index(folder / "*")
    return listed[:rest] + sorted(set(folder.rglob("*.sql")) - set(listed)) + listed[rest + 1 :]


@cache
def _template() -> str:
    parts = []
    for path in _files_in_order():
        sql = re.sub(
            r"@each_measure@(.*?)@end@",
            lambda block: "".join(_filled(block[1], measure=name) for name in _MEASURES),
            path.read_text("utf-8"),
            flags=re.DOTALL,
        )
        sql = re.sub(r"CREATE TYPE (\S+) AS \(.*?\);\n", _unless_unchanged, sql, flags=re.DOTALL)
        if "@side@" in sql:
            sql = _filled(sql, side="user", other="item") + _filled(sql, side="item", other="user")
        parts.append(sql)
    return _filled(access.guarded("\n".join(parts)), **_CONSTANTS)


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
