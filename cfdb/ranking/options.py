"""The options of a list. One field here adds an option to SQL, Python, `recommended` and the command
line, and keeps a call that uses it away from the stored lists."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeAlias, TypedDict
from uuid import UUID

from cfdb.limits import MAX_LIST
from cfdb.schema.specs import Spec
from cfdb.sources.registry import METHODS

Id: TypeAlias = str | int | UUID


@dataclass(frozen=True)
class Option(Spec):
    position: int = field(kw_only=True)  # among a SQL function's options, so a new one goes last
    holds_items: bool = False
    serves_stored: bool = False  # whether _stored_top applies it
    example: str = ""  # of one entry, for an option that gives numbers by name

    @classmethod
    def in_order(cls, fields: Any) -> list["Option"]:
        return sorted(cls.of_fields(fields), key=lambda option: option.position)

    @property
    def parameter(self) -> str:
        return f'"{self.name}" {self.sql_type} DEFAULT {self.default}'

    @property
    def passed(self) -> str:
        return f'"{self.name}" => "{self.name}"'

    @property
    def resolved(self) -> str:
        return f"cfdb._items({self.name}, '{self.name}')" if self.holds_items else f'"{self.name}"'

    @property
    def check(self) -> str:
        if self.sql_type == "text[]" and not self.holds_items:
            return f"cfdb._check_size(cardinality({self.name}), '{self.name}')"
        if self.sql_type == "jsonb" and self.between:
            low, high = self.between
            return f"cfdb._check_numbers({self.name}, {low}, {high}, '{self.name}')"
        return super().check


# fmt: off
class Narrowing(TypedDict, total=False):
    """Which items a list may hold."""

    tags: Annotated[Iterable[str] | None, Option(
        "text[]", "Items with any of these tags", position=5, serves_stored=True)]
    among: Annotated[Iterable[Id] | None, Option(
        "text[]", "Only these items", position=6, holds_items=True)]
    exclude: Annotated[Iterable[Id] | None, Option(
        "text[]", "Not these items", position=7, holds_items=True, serves_stored=True)]
    where: Annotated[str | None, Option(
        "text", "A condition on attributes, such as $.price <= 5", position=12, serves_stored=True)]
    exclude_tags: Annotated[Iterable[str] | None, Option(
        "text[]", "No item with any of these tags", position=13, serves_stored=True)]


class _Rules(Narrowing, total=False):
    boost: Annotated[Mapping[str, float] | None, Option(
        "jsonb", "Multiply the scores of a tag's items", between=(1e-6, 1e6), position=14,
        example="sale=2")]
    pin: Annotated[Iterable[Id] | None, Option(
        "text[]", "These items first", position=15, holds_items=True)]
    max_per: Annotated[Mapping[str, int] | None, Option(
        "jsonb", "At most so many items with one value of an attribute", between=(1, MAX_LIST),
        position=16, example="brand=2")]


class Filters(_Rules, total=False):
    """What every list of items takes."""

    offset: Annotated[int, Option(
        "integer", "Skip this many", "0", (0, MAX_LIST), position=8, serves_stored=True)]


class TrendingOptions(Filters, total=False):
    """Either of its own makes `trending` a plain count."""

    kind: Annotated[str | None, Option(
        "text", "Count the users with an event of this kind", position=17)]
    days: Annotated[float | None, Option(
        "float8", "Count the users of this many days, by default 7", position=18)]


class ExplainOptions(_Rules, total=False):
    """What bears on an item's score, besides the method."""

    rank_by: Annotated[Literal["relevance", "rating"], Option(
        "text", "The order", "'relevance'", choices=("relevance", "rating"), position=2)]
    k: Annotated[int | None, Option(
        "integer", "Fewer neighbors than are stored", position=3)]
    include_seen: Annotated[bool, Option(
        "boolean", "Offer items that the user has had too", "false", position=4)]
    freshness: Annotated[float, Option(
        "float8", "Favor new items, from 0 to 1", "0", (0, 1), position=9)]
    diversity: Annotated[float, Option(
        "float8", "Favor variety, from 0 to 1", "0", (0, 1), position=10)]
    recent: Annotated[Iterable[Id] | None, Option(
        "text[]", "Items viewed in this visit, oldest first", position=11, holds_items=True)]


class SimilarOptions(Filters, total=False):
    method: Annotated[Literal["hybrid", "item"], Option(
        "text", "By fans and text, or the neighbor table's row", "'hybrid'", choices=("hybrid", "item"),
        position=9)]


class ListOptions(Filters, ExplainOptions, total=False):
    method: Annotated[str, Option(
        "text", "How to score", "'hybrid'", choices=METHODS, position=1)]
# fmt: on


OPTIONS = Option.in_order(ListOptions)
