"""The lists that a placement can show. One line here adds one to `put_placement` and `serve`."""

import json
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, TypedDict

from cfdb.ranking.options import Filters, ListOptions, Option, SimilarOptions, TrendingOptions

MAX_SHOWN = 200  # the deepest that every access level may read a user's list

# How `_served_list` names whom or what the list is for.
_SUBJECTS = {
    "user": "user_id => coalesce(asker, gen_random_uuid()::text)",  # A guest is a stranger.
    "item": "item_id => cfdb._only_item(items)",
    "items": "item_ids => cfdb._some_items(items)",
}


# fmt: off
class Shared(TypedDict, total=False):
    """What a placement takes whatever its call."""

    n: Annotated[int, Option(
        "integer", "How many", "10", position=-1)]
    fade: Annotated[bool, Option(
        "boolean", "Move down what the user keeps ignoring", "true", position=0)]
# fmt: on


@dataclass(frozen=True)
class Call:
    name: str  # of a public SQL function
    subject: Literal["user", "item", "items"] | None
    fields: Any  # the TypedDict of its options
    columns: str = "list.item_id, list.score, list.source"

    @property
    def options(self) -> list[Option]:
        return Option.in_order(self.fields)

    @property
    def query(self) -> str:
        """Its rows for `_served_list`, in order."""
        values = {each.name: f'coalesce(o."{each.name}", {each.default})' for each in self.options}
        if self.subject in ("user", None):  # The items at hand are no news to the visitor.
            values["exclude"] = "o.exclude || items"
            if "recent" in values:
                values["recent"] = "coalesce(o.recent, items)"
        arguments = [_SUBJECTS[self.subject]] if self.subject else []
        arguments += ["n => size", *(f'"{name}" => {value}' for name, value in values.items())]
        return f"SELECT {self.columns} FROM cfdb.{self.name}({', '.join(arguments)}) list"


CALLS = (
    Call("recommend", "user", ListOptions),
    Call("trending", None, TrendingOptions),
    Call(
        "similar_items",
        "item",
        SimilarOptions,
        """list.neighbor_id, list.similarity,
           CASE WHEN list.neighbor_id = ANY (o.pin) THEN 'pin' ELSE coalesce(o.method, 'hybrid') END""",
    ),
    Call("bought_together", "items", Filters),
    Call("buy_again", "user", Filters),
)

# Every option of any call. Where two calls have one of the same name, the first describes it.
ServedOptions: Any = TypedDict(  # type: ignore[misc]
    "ServedOptions",
    {name: hint for call in CALLS[::-1] for name, hint in call.fields.__annotations__.items()},
)
_SHARED = Option.in_order(Shared)
# They default to null, which leaves the placement's value.
SERVED_OPTIONS = [
    replace(each, default="NULL") for each in _SHARED + Option.in_order(ServedOptions)
]
OPTIONS_BY_CALL = json.dumps(
    {call.name: [option.name for option in _SHARED + call.options] for call in CALLS}
)
