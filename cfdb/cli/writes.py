"""The commands that write one thing."""

import json
from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from cfdb.cli.app import NEGATIVE_NUMBERS, app, note, recommender
from cfdb.cli.bundles import repeated
from cfdb.cli.output import printable
from cfdb.errors import InvalidInput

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
def track(
    user: Annotated[str, Argument(help='"" for a guest.')],
    item: str,
    kind: Annotated[str | None, Argument(help="Default: view.")] = None,
    named_kind: Annotated[str, Option("--kind", hidden=True)] = "view",
    value: Annotated[float, Option(help="A quantity or an amount paid.")] = 1,
    at: When = None,
    basket: Annotated[str | None, Option(help="The order that it is part of.")] = None,
    event_id: Annotated[str | None, Option(help="Makes a retry safe.")] = None,
) -> None:
    """Append an event, such as a view, cart or purchase."""
    recommender().track(user or None, item, kind or named_kind, value, at, basket, event_id)


@app.command()
def put_kind(
    kind: str,
    weight: Annotated[float | None, Option(help="A view is 1; negative counts against.")] = None,
    hides: Annotated[bool | None, Option(help="Take the item out of the user's lists.")] = None,
) -> None:
    """Say what an event of this kind is worth."""
    recommender().put_kind(kind, weight, hides)


@app.command()
def dismiss(user: str, item: str) -> None:
    """Never offer an item to this user again."""
    recommender().dismiss(user, item)


@app.command()
def put_item(
    item: str,
    title: Annotated[str | None, Option(help="Shown in lists, and matched by its words.")] = None,
    tags: Annotated[list[str] | None, repeated("Its tags")] = None,
    available: Annotated[bool | None, Option(help="Whether lists may offer it.")] = None,
    weight: Annotated[
        float | None,
        Option(help="Its say in similarity=agreement. To move items up, give a list --boost."),
    ] = None,
    created_at: When = None,
    description: Annotated[str | None, Option(help="Matched by its words.")] = None,
    attributes: Annotated[str | None, Option(help="JSON, for --where and --max-per.")] = None,
) -> None:
    """Add an item or change it."""
    try:
        fields = None if attributes is None else json.loads(attributes)
    except ValueError as error:
        raise InvalidInput(f'--attributes takes JSON, such as {{"price": 5}}: {error}') from None
    recommender().put_item(
        item, title, tags or None, available, weight, created_at, description, fields
    )


@app.command()
def delete_item(item: str) -> None:
    """Delete an item, with its ratings and events."""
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
