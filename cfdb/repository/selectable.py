"""`recommend` as a table for SQLAlchemy queries."""

import json
from typing import Any, Unpack

from sqlalchemy import (
    ARRAY,
    Boolean,
    Double,
    Function,
    Integer,
    MetaData,
    SQLColumnExpression,
    Table,
    TableValuedAlias,
    Text,
    cast,
    column,
    quoted_name,
)
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.types import TypeEngine

from cfdb.choices import refuse_unknown
from cfdb.db.names import DEFAULT_SCHEMA, checked_schema
from cfdb.ranking.options import Id, ListOptions
from cfdb.repository.arguments import typed

_TYPES: dict[str, TypeEngine[Any]] = {
    "text": Text(),
    "text[]": ARRAY(Text),
    "integer": Integer(),
    "float8": Double(),
    "boolean": Boolean(),
    "jsonb": JSONB(),
}


class _SchemaFunction(Function[Any]):
    inherit_cache = True


@compiles(_SchemaFunction)
def _named_like_a_table(function: _SchemaFunction, compiler: Any, **options: Any) -> str:
    """SQLAlchemy applies schema_translate_map to tables, but not to functions."""
    table = Table(function.name, MetaData(), schema=function.packagenames[0])
    arguments = compiler.process(function.clauses, **options)
    return f"{compiler.preparer.format_table(table)}({arguments})"


def recommended(
    user: Id | SQLColumnExpression[Any],
    n: int = 10,
    *,
    schema: str = DEFAULT_SCHEMA,
    **options: Unpack[ListOptions],
) -> TableValuedAlias:
    """The rows of `recommend`, with the columns item_id, score, source and rank, to join to the
    application's own tables. `user` may be a column of a table that comes earlier in the join."""
    refuse_unknown(options, ListOptions.__annotations__)
    if isinstance(user, SQLColumnExpression):
        arguments = [("user_id", user, "text"), *typed({"n": n}, options)]
    else:
        arguments = typed({"user_id": user, "n": n}, options)
    named = [
        column(quoted_name(name, quote=True)).op("=>")(
            cast(json.loads(str(value)) if kind == "jsonb" else value, _TYPES[kind])
        )
        for name, value, kind in arguments
    ]
    return _SchemaFunction(
        "recommend", *named, packagenames=(checked_schema(schema),)
    ).table_valued(
        column("item_id", Text),
        column("score", Double),
        column("source", Text),
        column("rank", Integer),
    )
