"""The name of the schema. All SQL is written for `cfdb` and rewritten for any other."""

import re
import zlib
from functools import lru_cache

from cfdb.errors import InvalidInput

DEFAULT_SCHEMA = "cfdb"
# The schema is named inside function bodies, string literals and format strings.
_USABLE = re.compile(r"(?!pg_)[^\x00-\x1f\"'$%\\@]+")
_QUALIFIER = re.compile(r"\bcfdb\.")


def checked_schema(schema: str) -> str:
    if not isinstance(schema, str) or not _USABLE.fullmatch(schema) or len(schema.encode()) > 63:
        raise InvalidInput(
            f"{schema!r} cannot name a schema. Use 1 to 63 bytes, not starting with pg_, "
            "with no quotes, control characters, $, %, @ or backslash."
        )
    return schema


def quoted(schema: str) -> str:
    return f'"{schema}"'


@lru_cache(maxsize=1024)
def in_schema(sql: str, schema: str) -> str:
    return _QUALIFIER.sub(quoted(schema) + ".", sql)


def lock_key(schema: str) -> int:
    """The first half of this schema's advisory lock keys."""
    return zlib.crc32(f"cfdb {schema}".encode()) >> 1
