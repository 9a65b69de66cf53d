"""The commands that write one thing."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from cfdb.cli.app import NEGATIVE_NUMBERS, app, note, recommender
from cfdb.cli.bundles import repeated
from cfdb.cli.output import printable

When = Annotated[str | None, Option(help="An ISO date or time. Default: now.")]


class Verdict(StrEnum):
    true = "true"
    false = "false"
    auto = "auto"


@app.command(context_settings=NEGATIVE_NUMBERS)
def rate(user: str, item: str, rating: float, at: When = None) -> None:
    """Store a rating."""
    recommender().rate(user, item, rating, at)


@app.command()
def unrate(user: str, item: str) -> None:
    """Remove a rating."""
    if not recommender().unrate(user, item):
        note("There was no such rating.")


@app.command()
def record(user: str, item: str, count: float = 1, at: When = None) -> None:
    """Add to a count of plays, views or purchases."""
    recommender().record(user, item, count, at)


@app.command()
def dismiss(user: str, item: str) -> None:
    """Never offer an item to this user again."""
    recommender().dismiss(user, item)


@app.command()
def put_item(
    item: str,
    title: str | None = None,
    tags: Annotated[list[str] | None, repeated("Its tags")] = None,
    available: bool | None = None,
    weight: float | None = None,
    created_at: When = None,
) -> None:
    """Add an item or change it."""
    recommender().put_item(item, title, tags or None, available, weight, created_at)


@app.command()
def delete_item(item: str) -> None:
    """Delete an item and its ratings."""
    recommender().delete_item(item)


@app.command()
def forget(user: str) -> None:
    """Erase a person, and list the rows of followed tables that still name them."""
    for table, rows in recommender().forget(user).items():
        found = "could not be read" if rows is None else f"still has {rows} of their rows"
        print(f"{printable(table)} {found}. Delete them there.")


@app.command()
def merge_users(source: str, into: str) -> None:
    """Join an anonymous id to an account."""
    recommender().merge_users(source, into)


@app.command()
def merge_items(source: str, into: str) -> None:
    """Join two ids of one product."""
    recommender().merge_items(source, into)


@app.command()
def trust(user: str, trusted: Annotated[Verdict, Argument()] = Verdict.true) -> None:
    """Always count a user, never count them, or leave it to the shilling defense."""
    recommender().trust(user, None if trusted == Verdict.auto else trusted == Verdict.true)
