"""The commands for mirroring the application's own tables."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from cfdb.cli.app import app, note, recommender
from cfdb.cli.output import printable

if TYPE_CHECKING:
    from cfdb import Recommender

Item = Annotated[str, Option(help="The column of the item's id.")]
Where = Annotated[str | None, Option(help="A SQL condition that rows must meet.")]


def _report(opened: "Recommender") -> None:
    status = opened.status()
    held = f"{status.ratings:,} ratings, {status.events:,} events and {status.items:,} items"
    note(f"Following. cfdb holds {held}.")
    if status.unusable_rows:
        note(f"{status.unusable_rows:,} rows cannot be used; the view unusable_rows lists them.")
    if status.follow_problem:
        note(printable(status.follow_problem))


@app.command()
def follow(
    table: str,
    user: Annotated[str, Option(help="The column of the user's id.")] = "user_id",
    item: Item = "item_id",
    rating: Annotated[str | None, Option(help="The column of the rating or count.")] = None,
    at: Annotated[str | None, Option(help="The column of the time.")] = None,
    where: Where = None,
    via: Annotated[str | None, Option(help="A parent table, whose columns can be named.")] = None,
    via_column: Annotated[str | None, Option(help="The column that points at it.")] = None,
    kind: Annotated[str | None, Option(help="Make events of this kind, or column's.")] = None,
    value: Annotated[str | None, Option(help="The column of an event's quantity.")] = None,
    basket: Annotated[str | None, Option(help="The column of an event's basket.")] = None,
) -> None:
    """Mirror one of the application's tables as ratings, counts or events."""
    opened = recommender()
    opened.follow(table, user, item, rating, at, where, via, via_column, kind, value, basket)
    _report(opened)


@app.command()
def follow_items(
    table: str,
    item: Item = "item_id",
    title: Annotated[str | None, Option(help="The column of the title.")] = None,
    tags: Annotated[str | None, Option(help="Columns of a tag or an array, as a,b.")] = None,
    available: Annotated[str | None, Option(help="A boolean or stock column.")] = None,
    where: Where = None,
    description: Annotated[str | None, Option(help="The column of the description.")] = None,
    attributes: Annotated[str | None, Option(help="A JSON column, or several as a,b.")] = None,
    created_at: Annotated[str | None, Option(help="The column of the item's date.")] = None,
) -> None:
    """Mirror one of the application's tables as the catalog."""
    opened = recommender()
    opened.follow_items(
        table, item, title, tags, available, where, description, attributes, created_at
    )
    _report(opened)


@app.command()
def unfollow(table: str) -> None:
    """Stop mirroring a table. What it has brought stays."""
    recommender().unfollow(table)
