"""Python values into the types that SQL takes. SQL checks their ranges."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, date, datetime, time
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, TypeAlias
from uuid import UUID

from cfdb.errors import InvalidInput
from cfdb.files.names import RATING_ROLES, ranked
from cfdb.limits import MAX_ID_BYTES, MAX_LIST
from cfdb.ranking.options import OPTIONS, Id

When: TypeAlias = datetime | date | float | str | None


_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_HUGE = 10**MAX_ID_BYTES  # Python refuses to print a much longer int.


def _is_huge(value: object) -> bool:
    return isinstance(value, int) and abs(value) >= _HUGE


def _refusal(name: str, wanted: str, value: object) -> InvalidInput:
    shown = "so long a number" if _is_huge(value) else f"{value!r:.60}"
    return InvalidInput(f"{name} must be {wanted}, not {shown}.")


def _native(value: Any) -> Any:
    """NumPy's booleans and times are no subclass of Python's, as its numbers are."""
    if type(value).__module__ != "numpy" or getattr(value, "ndim", None) != 0:
        return value
    return (value.astype("datetime64[us]") if value.dtype.kind == "M" else value).item()


def text(value: object, name: str) -> str:
    if not isinstance(value, str) or _UNSTORABLE.search(value):
        raise _refusal(name, "text without NUL characters or lone surrogates", value)
    return str.__str__(value)  # An enum member's own str() would give its name.


def identifier(value: object, name: str) -> str:
    if isinstance(value, str):
        return text(value, name)
    if isinstance(value, Integral | UUID) and not isinstance(value, bool) and not _is_huge(value):
        return str(value)
    raise _refusal(name, "an id: text, an int or a UUID", value)


def number(value: Any, name: str) -> float:
    value = _native(value)
    if not isinstance(value, Real | Decimal):
        raise _refusal(name, "a number", value)
    try:
        return float(value)
    except (OverflowError, ValueError):
        raise _refusal(name, "a finite number", value) from None


def integer(value: Any, name: str) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or abs(int(value)) >= 2**31:
        raise _refusal(name, "a whole number within the stated limit", value)
    return int(value)


def flag(value: object, name: str) -> bool:
    value = _native(value)
    if not isinstance(value, int) or value not in (True, False):
        raise _refusal(name, "True or False", value)
    return bool(value)


def moment(value: Any, name: str) -> datetime:
    """A time without a zone is in UTC."""
    value = _native(value)
    try:
        if isinstance(value, str):
            value = datetime.fromisoformat(value)
        elif isinstance(value, Real) and not isinstance(value, bool):
            value = datetime.fromtimestamp(float(value), UTC)
        elif not isinstance(value, datetime):
            value = datetime.combine(value, time())
        return datetime.combine(value.date(), value.time(), value.tzinfo or UTC)
    except (ValueError, TypeError, OverflowError, OSError):
        raise _refusal(name, "a datetime, an ISO date or epoch seconds", value) from None


def _in_role_order(frame: Any) -> Any:
    """Columns named for a user, an item, a rating or a time take that place; the others keep theirs."""
    names, named = [str(name) for name in frame.columns], dict[int, int]()
    for place, (role, patterns) in enumerate(RATING_ROLES.items()):
        matches = ranked(names, [*patterns, "time.*" if role == "at" else f"{role}.*"])
        if free := [at for _, at in matches if at not in named.values()]:
            named[place] = free[0]
    others = (at for at in range(len(names)) if at not in named.values())
    if any(place >= len(names) for place in named):
        raise InvalidInput(f"The columns {names} lack a user, an item or a rating.")
    return frame.iloc[:, [named[at] if at in named else next(others) for at in range(len(names))]]


def entries(values: Any, name: str) -> Iterable[Any]:
    """A DataFrame counts as its rows."""
    if isinstance(values, str | bytes) or not isinstance(_native(values), Iterable):
        raise _refusal(name, "a list", values)
    rows: Iterable[Any] = values
    return _in_role_order(values).itertuples(index=False) if hasattr(values, "itertuples") else rows


def one_or_many(items: Id | Iterable[Id]) -> Iterable[Id]:
    return [items] if isinstance(items, str) or not isinstance(items, Iterable) else items


def json_object(value: Any, name: str) -> str:
    def plain(part: Any) -> Any:
        return float(part) if isinstance(part, Decimal) else part.tolist()

    try:
        if isinstance(value, Mapping):
            return json.dumps(dict(value), allow_nan=False, default=plain)
    except (ValueError, TypeError, AttributeError, RecursionError):
        pass
    raise _refusal(name, "a dict of text, finite numbers, booleans and lists", value)


def list_of(convert: Callable[[Any, str], Any]) -> Callable[[Any, str], list[Any]]:
    def converted(values: Any, name: str) -> list[Any]:
        each, result = f"Each entry of {name}", list[Any]()
        for value in entries(values, name):
            if len(result) == MAX_LIST:
                raise InvalidInput(f"{name} holds more than the limit of {MAX_LIST:,} entries.")
            result.append(convert(value, each))
        return result

    return converted


# For entries that are checked elsewhere.
limited_list = list_of(lambda value, name: value)

_CONVERTERS: dict[str, Callable[[Any, str], Any]] = {
    "text": text,
    "text[]": list_of(text),
    "integer": integer,
    "float8": number,
    "boolean": flag,
    "jsonb": json_object,
}
# How each named argument of the SQL functions is converted, and its type there.
_ARGUMENTS: dict[str, tuple[Callable[[Any, str], Any], str]] = {
    **{
        each.name: (
            list_of(identifier) if each.holds_items else _CONVERTERS[each.sql_type],
            each.sql_type,
        )
        for each in OPTIONS
    },
    **dict.fromkeys(
        ("user_id", "item_id", "source", "into", "basket", "event_id"), (identifier, "text")
    ),
    **dict.fromkeys(("user_ids", "item_ids"), (list_of(identifier), "text[]")),
    **dict.fromkeys(("rating", "count", "weight", "value"), (number, "float8")),
    **dict.fromkeys(("neighbors", "available", "hides"), (flag, "boolean")),
    **dict.fromkeys(("at", "created_at"), (moment, "timestamptz")),
    "n": (integer, "integer"),
    **dict.fromkeys(("title", "description", "kind"), (text, "text")),
    **dict.fromkeys(("placement", "name", "call"), (text, "text")),
    **dict.fromkeys(("window_hours", "share", "days"), (number, "float8")),
    "experiment": (integer, "integer"),
    "fade": (flag, "boolean"),
    "variants": (text, "json"),
    "attributes": (json_object, "jsonb"),
    "ratings": (list_of(number), "float8[]"),
    "times": (limited_list, "timestamptz[]"),
}


def typed(required: Mapping[str, Any], optional: Mapping[str, Any]) -> list[tuple[str, Any, str]]:
    """Each argument's name, value and SQL type. An optional one that is None is left out."""
    given = {**required, **{name: value for name, value in optional.items() if value is not None}}
    return [
        (name, _ARGUMENTS[name][0](value, name), _ARGUMENTS[name][1])
        for name, value in given.items()
    ]


def invocation(
    function: str, required: Mapping[str, Any], optional: Mapping[str, Any]
) -> tuple[str, list[Any]]:
    """The SQL that calls a function by argument name, and its parameters."""
    arguments = typed(required, optional)
    names = ", ".join(f'"{name}" => %s::{kind}' for name, _, kind in arguments)
    return f"cfdb.{function}({names})", [value for _, value, _ in arguments]
