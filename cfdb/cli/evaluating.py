"""The commands for scoring the methods and searching the settings."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from cfdb.cli.app import app, note, recommender
from cfdb.cli.bundles import options_of, taking
from cfdb.cli.output import Format, Style, show_frame
from cfdb.errors import InvalidInput
from cfdb.ranking.options import ListOptions
from cfdb.sources.registry import METHODS


def holding_out(
    split: Annotated[
        str | None, Option(help="time, random or per-user. Default: time, if there are times.")
    ] = None,
    test_share: Annotated[float | None, Option(help="The share held out. Default: 0.2.")] = None,
    n: Annotated[int | None, Option("-n", help="The length of the lists. Default: 10.")] = None,
    max_users: Annotated[int | None, Option(help="Users to score. Default: 1000.")] = None,
    cases: Annotated[
        int | None, Option(help="Moments to replay. Default: 1000; tune, 300.")
    ] = None,
    seed: Annotated[int | None, Option(help="Draws another split and sample.")] = None,
    liked_from: Annotated[float | None, Option(help="The least rating that is a like.")] = None,
    scratch_schema: Annotated[str | None, Option(help="An empty schema to work in.")] = None,
) -> None: ...


@app.command()
@taking(holding_out, options_of(ListOptions))
def evaluate(
    method: Annotated[list[str] | None, Option(help="Only these methods; repeat it.")] = None,
    report: Annotated[Path | None, Option(help="Write an HTML page with plots here.")] = None,
    style: Format = Style.table,
    **options: Any,
) -> None:
    """Score the methods on held-out ratings and events. Changes nothing."""
    result = recommender().evaluate(method or METHODS, report=report, progress=True, **options)
    show_frame(result.readable() if style == Style.table else result.scores, style)
    if style == Style.table and not result.comparison.empty:
        print()
        show_frame(result.beside_rivals(), style)
    note(f"{result.summary()}\n{result.verdict}".strip())
    if report:
        note(f"Wrote {report}.")


def _grid(text: str) -> tuple[str, list[Any]]:
    name, _, values = text.partition("=")
    try:
        return name, values.split(",") if name == "similarity" else json.loads(f"[{values or '?'}]")
    except ValueError:
        raise InvalidInput(f"Write each --try as in k=20,50,100, not {text!r}.") from None


@app.command()
@taking(holding_out, options_of(ListOptions))
def tune(
    budget: Annotated[float, Option(help="Seconds to spend at most.")] = 120,
    method: Annotated[str, Option(help="The method to tune for.")] = "hybrid",
    metric: Annotated[str | None, Option(help="ndcg or rmse. Default: both.")] = None,
    space: Annotated[
        list[str] | None, Option("--try", help="Only these values, as in k=20,50; repeat it.")
    ] = None,
    store: Annotated[bool, Option(help="Store the winner.")] = True,
    style: Format = Style.table,
    **options: Any,
) -> None:
    """Search the settings, and store the best if its gain is real."""
    options |= {"method": method, "metric": metric, "space": dict(map(_grid, space or []))}
    result = recommender().tune(budget, store=store, progress=True, **options)
    show_frame(result.trials, style)
    note(result.verdict)
