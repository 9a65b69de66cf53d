"""The commands for placements, experiments and the dashboard."""

import json
from typing import Annotated, Any

from typer import Argument, Option

from cfdb.cli.app import app, chosen, database_url, note, recommender
from cfdb.cli.bundles import options_of, repeated, taking
from cfdb.cli.output import Format, Style, printable, show_frame, show_rows
from cfdb.errors import InvalidInput, Unavailable
from cfdb.placements.calls import CALLS, ServedOptions
from cfdb.results import Recommendation

Fade = Annotated[bool | None, Option(help="Move down what the user keeps ignoring.")]


@app.command()
@taking(options_of(ServedOptions))
def put_placement(
    name: str,
    call: Annotated[
        str, Option(help=f"One of {', '.join(call.name for call in CALLS)}.")
    ] = "recommend",
    variants: Annotated[
        str | None, Option(help='JSON, the control first: {"a": {}, "b": {"method": "item"}}.')
    ] = None,
    window_hours: Annotated[float, Option(help="How long a list gets the credit.")] = 24,
    n: Annotated[int | None, Option("-n", help="How many.")] = None,
    fade: Fade = None,
    **options: Any,
) -> None:
    """Store a list's call and options under a name. A change starts a new experiment."""
    try:
        given = None if variants is None else json.loads(variants)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"--variants must be JSON: {error}.") from None
    number = recommender().put_placement(name, call, given, window_hours, n=n, fade=fade, **options)
    note(f"Experiment {number} is running.")


@app.command()
def delete_placement(name: str) -> None:
    """Delete a placement with its experiments and impressions."""
    recommender().delete_placement(name)


@app.command()
def placements(style: Format = Style.table) -> None:
    """Each placement with its current experiment."""
    frame = recommender().placements()
    if style != Style.json:
        frame = frame.assign(
            **{name: frame[name].map(json.dumps) for name in ("options", "variants")}
        )
    show_frame(frame, style)


@app.command()
@taking(options_of(ServedOptions))
def serve(
    placement: str,
    user: Annotated[str | None, Argument(help="Default: a guest.")] = None,
    items: Annotated[list[str] | None, repeated("The items of the page or cart")] = None,
    n: Annotated[int | None, Option("-n", help="How many.")] = None,
    fade: Fade = None,
    style: Format = Style.table,
    **options: Any,
) -> None:
    """A placement's list for a user. Logs what was shown."""
    rows = recommender().serve(placement, user, items or None, n=n, fade=fade, **options)
    show_rows(Recommendation._fields, rows, style)


@app.command()
def variant_of(placement: str, user: str) -> None:
    """The variant that a user gets."""
    print(printable(recommender().variant_of(placement, user)))


@app.command()
def results(
    placement: str,
    kind: Annotated[str, Option(help="The kind of event that counts.")] = "purchase",
    experiment: Annotated[int | None, Option(help="Default: the current one.")] = None,
    style: Format = Style.table,
) -> None:
    """Each variant's rate and value, and their lift over the control."""
    frame = recommender().results(placement, kind, experiment)
    show_frame(frame.astype(object).where(frame.notna(), None), style)


@app.command()
def dashboard(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8321,
) -> None:
    """Serve read-only web pages on this machine, until stopped."""
    try:
        from cfdb.dashboard.server import listen
    except ModuleNotFoundError:
        raise Unavailable('The dashboard is an extra: pip install "cfdb[dashboard]".') from None

    with listen(database_url(), chosen.schema, port) as (address, run):
        print(address, flush=True)
        note("Open that address in a browser. Ctrl-C stops the dashboard.")
        run()
