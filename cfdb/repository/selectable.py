"""`recommend` as a table for SQLAlchemy queries."""

from typing import Any, Unpack

from sqlalchemy import (
    ARRAY,
    Boolean,
    Double,
    Function,
    Integer,
    SQLColumnExpression,
    TableValuedAlias,
    Text,
    cast,
    column,
    quoted_name,
)
from sqlalchemy.types import TypeEngine

from cfdb.choices import refuse_unknown
from cfdb.repository.arguments import Id, ListOptions, typed
from cfdb.schema.names import DEFAULT_SCHEMA, checked_schema

_TYPES: dict[str, TypeEngine[Any]] = {
    "text": Text(),
    "text[]": ARRAY(Text),
    "integer": Integer(),
    "float8": Double(),
    "boolean": Boolean(),
}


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
        column(quoted_name(name, quote=True)).op("=>")(cast(value, _TYPES[kind]))
        for name, value, kind in arguments
    ]
    package = quoted_name(checked_schema(schema), quote=True)
    return Function[Any]("recommend", *named, packagenames=(package,)).table_valued(
        column("item_id", Text),
        column("score", Double),
        column("source", Text),
        column("rank", Integer),
    )
