"""Reads the options of a list from the user page's form."""

import csv
import json
from collections.abc import Callable, Mapping
from typing import Any

from cfdb.errors import InvalidInput
from cfdb.ranking.options import ListOptions, Option

MOST_ROWS = 50  # Each row takes a call of `explain`.
FIELDS = [Option("integer", "How many", "10", (1, MOST_ROWS), name="n", position=0)]
FIELDS += Option.in_order(ListOptions)

_PARSERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "text": (str, "text"),
    "integer": (int, "a whole number"),
    "float8": (float, "a number"),
    "boolean": (lambda typed: typed == "true", "true or false"),
    "text[]": (lambda typed: next(csv.reader([typed], skipinitialspace=True)), "one line"),
    "jsonb": (json.loads, 'JSON, such as {"name": 2}'),
}


def chosen_options(form: Mapping[str, str]) -> dict[str, Any]:
    """An empty field is left out."""
    options: dict[str, Any] = {}
    for field in FIELDS:
        parse, wanted = _PARSERS[field.sql_type]
        if typed := form.get(field.name, "").strip():
            try:
                options[field.name] = parse(typed)
            except (ValueError, RecursionError, csv.Error):
                raise InvalidInput(f"{field.name} must be {wanted}, not {typed!r:.60}.") from None
    if not 1 <= options.get("n", 1) <= MOST_ROWS:
        raise InvalidInput(f"n must be from 1 to {MOST_ROWS} on this page.")
    return options
