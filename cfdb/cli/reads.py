"""The commands that predict and list."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cfdb.cli.app import app, recommender
from cfdb.cli.bundles import numbers_by_name, options_of, taking
from cfdb.cli.output import Format, Style, show_record, show_rows
from cfdb.cli.titles import show_item_frame, show_items
from cfdb.errors import InvalidInput
from cfdb.ranking.options import (
    ExplainOptions,
    Filters,
    ListOptions,
    SimilarOptions,
    TrendingOptions,
)
from cfdb.results import NOT_VIA_ITEMS, Contribution, Neighbor, Prospect, Recommendation
from cfdb.sources.registry import METHODS

Count = Annotated[int, Option("-n", help="How many.")]
Method = Annotated[str, Option(help=f"One of {', '.join(METHODS)}.")]


@app.command()
@taking(options_of(ListOptions))
def recommend(user: str, n: Count = 10, style: Format = Style.table, **options: Any) -> None:
    """The best items for a user."""
    show_rows(Recommendation._fields, recommender().recommend(user, n, **options), style)


@app.command()
@taking(options_of(ListOptions))
def recommend_for(
    ratings: Annotated[list[str], Argument(metavar="ITEM=RATING...")],
    n: Count = 10,
    style: Format = Style.table,
    **options: Any,
) -> None:
    """The best items for a visitor who gave these ratings. Stores nothing."""
    rows = recommender().recommend_for(numbers_by_name(ratings, "dune=5"), n, **options)
    show_rows(Recommendation._fields, rows, style)


@app.command()
@taking(options_of(ListOptions))
def recommend_many(
    users: Annotated[list[str] | None, Argument(help="Default: everyone.")] = None,
    n: Count = 10,
    because: Annotated[bool, Option("--because", help="Add a reason to each row.")] = False,
    style: Format = Style.table,
    **options: Any,
) -> None:
    """The best items for many users."""
    show_item_frame(
        recommender().recommend_many(users or None, n, because=because, **options), style
    )


@app.command()
@taking(options_of(TrendingOptions))
def trending(n: Count = 10, style: Format = Style.table, **options: Any) -> None:
    """What is liked lately. With --kind or --days, plain bestsellers."""
    show_rows(Recommendation._fields, recommender().trending(n, **options), style)


@app.command()
def predict(user: str, item: str, method: Method = "hybrid", style: Format = Style.table) -> None:
    """The rating that a user would give an item."""
    prediction = recommender().predict(user, item, method)
    if style == Style.table:
        print(f"{prediction:.6g}")
    else:
        show_record({"user_id": user, "item_id": item, "prediction": prediction}, style)


@app.command()
def predict_many(pairs: Path, method: Method = "hybrid", style: Format = Style.table) -> None:
    """Predictions for a CSV file with the columns user_id and item_id."""
    import pandas as pd

    columns = ["user_id", "item_id"]
    try:
        frame = pd.read_csv(pairs, usecols=columns, dtype=str, keep_default_na=False)[columns]
    except (OSError, ValueError) as error:
        raise InvalidInput(
            f"{pairs} is no UTF-8 CSV file of user_id and item_id: {error}"
        ) from None
    show_item_frame(frame.assign(prediction=recommender().predict_many(frame, method)), style)


@app.command()
def similar_users(user: str, n: Count = 10, style: Format = Style.table) -> None:
    """The users most like this one."""
    show_rows(Neighbor._fields, recommender().similar_users(user, n), style)


@app.command()
@taking(options_of(SimilarOptions))
def similar_items(item: str, n: Count = 10, style: Format = Style.table, **options: Any) -> None:
    """The items most like this one."""
    show_items(Neighbor._fields, recommender().similar_items(item, n, **options), style)


@app.command()
@taking(options_of(Filters))
def bought_together(
    items: list[str], n: Count = 10, style: Format = Style.table, **options: Any
) -> None:
    """What goes into the same basket as one item or a cart."""
    show_rows(Recommendation._fields, recommender().bought_together(items, n, **options), style)


@app.command()
@taking(options_of(Filters))
def buy_again(user: str, n: Count = 10, style: Format = Style.table, **options: Any) -> None:
    """A user's own purchases, likeliest first."""
    show_rows(Recommendation._fields, recommender().buy_again(user, n, **options), style)


@app.command()
def audience(item: str, n: Count = 10, style: Format = Style.table) -> None:
    """The users who are likeliest to want an item."""
    show_rows(Prospect._fields, recommender().audience(item, n), style)


@app.command()
def because(user: str, items: list[str], style: Format = Style.table) -> None:
    """For each item, the one in the user's history that counts most toward it."""
    show_items(("item_id", "because"), recommender().because(user, items).items(), style)


@app.command()
@taking(options_of(ExplainOptions))
def explain(
    user: str,
    item: str,
    method: Method = "hybrid",
    neighbors: Annotated[bool, Option("--neighbors", help="Name other users.")] = False,
    style: Format = Style.table,
    **options: Any,
) -> None:
    """The parts that add up to an item's score."""
    rows = recommender().explain(user, item, method, neighbors, **options)
    show_items(Contribution._fields, rows, style, lambda part: part.kind not in NOT_VIA_ITEMS)
