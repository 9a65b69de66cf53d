"""Short ways to declare the private tables. Each subject's are in its own tables.py."""

from enum import StrEnum
from typing import Any

from sqlalchemy import REAL, Boolean, Column, DateTime, Double, MetaData, Table, Text, text
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.schema import SchemaItem

from cfdb.db.names import DEFAULT_SCHEMA

metadata = MetaData(schema=DEFAULT_SCHEMA)
# Bytewise order is fast, the same on every server, and the order that breaks ties.
Id = Text(collation="C")
Moment = DateTime(timezone=True)
Doubles = ARRAY(Double)
Reals = ARRAY(REAL)


class Holds(StrEnum):
    """What a table is to erasure, merging and `check`. One with a user_id or item_id must say."""

    feedback = "feedback"  # what a user did: deleted with the user or item, and moved by a merge
    shown = "shown"  # what a user was shown: deleted with the user, and moved by their merge
    learned = "learned"  # replaced by each build, and a deleted user's rows go
    derived = "derived"  # outlasts builds, but a deleted user's rows go
    upkept = "upkept"  # its own subject's code keeps it right


def table(name: str, holds: Holds, *parts: SchemaItem, **options: Any) -> Table:
    return Table(name, metadata, *parts, info={"holds": holds}, **options)


def links_table(name: str, holds: Holds) -> Table:
    """For each item, other items and their weights."""
    return table(
        name,
        holds,
        key("item_id"),
        required("weights", Reals),
        required("targets", ARRAY(Id)),
    )


def required(name: str, kind: Any, default: str | None = None) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=text(default) if default else None)


def optional(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names]


def key(name: str, kind: Any = Id) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def singleton() -> Column[bool]:
    return Column("singleton", Boolean, primary_key=True, server_default=text("true"))
