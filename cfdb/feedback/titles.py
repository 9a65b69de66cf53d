"""Titles for what is shown to people."""

from collections.abc import Iterable

from cfdb.db.connection import Link


def read_titles(link: Link, ids: Iterable[str | None]) -> dict[str, str | None]:
    """Of those ids that are items."""
    query = "SELECT item_id, title FROM cfdb.items WHERE item_id = ANY (%s::text[])"
    return dict(link.rows(query, [list({each for each in ids if each})]))
