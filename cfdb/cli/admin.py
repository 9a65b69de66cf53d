"""The commands that set up and keep the database."""

import json
import logging
import os
import signal
import threading
from dataclasses import asdict
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from cfdb import embedded
from cfdb.access.levels import Level
from cfdb.choices import refuse_unknown
from cfdb.cli.app import EMBEDDED_FOLDER, app, chosen, database_url, note, recommender
from cfdb.cli.metrics import prometheus
from cfdb.cli.output import Format, Style, printable, show_record
from cfdb.errors import InvalidInput
from cfdb.schema.settings import SETTINGS, Settings

# \b keeps the lines of a paragraph apart.
_SETTINGS_HELP = "\b\n" + "\n".join(f"{each.name:<22}{each.meaning}" for each in SETTINGS)


@app.command()
def migrate() -> None:
    """Create or upgrade the schema."""
    recommender().migrate()


@app.command()
def show_sql() -> None:
    """Print the functions, views and triggers that migrate installs."""
    from cfdb.db.names import checked_schema
    from cfdb.install.routines import render

    print(render(checked_schema(chosen.schema)))


@app.command()
def uninstall(yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False) -> None:
    """Remove cfdb and all its data from the database."""
    if not yes:
        typer.confirm("Delete all of cfdb's ratings, events and tables?", abort=True, err=True)
    recommender().uninstall()


@app.command()
def grant(role: str, level: Level) -> None:
    """Set what a database role may do."""
    recommender().grant(role, level)


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InvalidInput(f"Write each setting as NAME=VALUE, such as k=30, not {text!r}.")
    try:
        is_pair = name == "scale" and "," in value
        return name, json.loads(f"[{value.strip('[]()')}]" if is_pair else value.lower() or "null")
    except ValueError:
        return name, value


@app.command(epilog=_SETTINGS_HELP)
def configure(
    changes: Annotated[list[str], Argument(metavar="NAME=VALUE...")], style: Format = Style.table
) -> None:
    """Change settings, such as k=30 or scale=1,5. NAME= restores the default."""
    given = dict(map(_setting, changes))
    refuse_unknown(given, Settings.__annotations__)
    opened = recommender()
    opened.configure(progress=True, **given)
    show_record(opened.settings(), style)


@app.command()
def settings(style: Format = Style.table) -> None:
    """Show the settings."""
    show_record(recommender().settings(), style)


@app.command()
def build(
    learn: Annotated[bool, Option(help="Train the models too.")] = True,
    scheduler: Annotated[str | None, Option(help="A Dask cluster for the search.")] = None,
) -> None:
    """Recompute statistics, neighbors and models."""
    recommender().build(learn, scheduler=scheduler, progress=True)


@app.command()
def refresh() -> None:
    """Apply all pending writes."""
    recommender().refresh()


@app.command()
def precompute(
    users: Annotated[list[str] | None, Argument(help="Default: everyone.")] = None,
) -> None:
    """Store top lists, so that recommend is a lookup."""
    note(f"Stored {recommender().precompute(users or None, progress=True)} lists.")


@app.command()
def status(
    style: Annotated[
        Literal["table", "json", "csv", "prometheus"],
        Option("--format", help="How to print the result."),
    ] = "table",
) -> None:
    """Show sizes, the backlog and the model's age."""
    found = recommender().status()
    if style == "prometheus":
        print(*prometheus(found, chosen.schema), sep="\n")
    else:
        show_record(asdict(found), Style(style))


@app.command()
def check(style: Format = Style.table) -> None:
    """Compare every cache with a fresh computation."""
    report = recommender().check()
    problems = report.problems if style == Style.json else len(report.problems)
    show_record({"ok": report.ok, "pending": report.pending, "problems": problems}, style)
    if not report.ok:
        for line in [*report.problems, "Run `cfdb build` to repair."]:
            note(printable(line))
        raise typer.Exit(1)


@app.command()
def worker(
    interval: Annotated[float, Option(min=0.01, help="Seconds between looks.")] = 0.2,
    rebuild_share: Annotated[float, Option(min=0, help="Rebuild after this share changed.")] = 0.05,
) -> None:
    """Clear the backlog and rebuild in the background, until stopped."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("cfdb").setLevel(logging.INFO)
    stopping, first = threading.Event(), threading.Lock()

    def stop_once(*_: object) -> None:
        # A second signal can interrupt this handler while `set` holds the event's lock.
        if first.acquire(blocking=False):
            stopping.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop_once)
    recommender(pooled=True).run_worker(stopping, interval, rebuild_share)
    # Python would wait for the threads of a search that is still running.
    os._exit(0)


@app.command(context_settings={"ignore_unknown_options": True})
def psql(arguments: Annotated[list[str] | None, Argument()] = None) -> None:
    """Open psql on the database, passing on any arguments."""
    from psycopg.conninfo import make_conninfo

    from cfdb.db.targets import connection_arguments

    connection, environment = connection_arguments(database_url()), dict(os.environ)
    if "password" in connection:  # Command lines are visible to every user of the machine.
        environment["PGPASSWORD"] = connection.pop("password")
    program = str(embedded.program("psql"))
    os.execve(
        program, [program, "-d", make_conninfo(**connection), *(arguments or [])], environment
    )


@app.command()
def stop() -> None:
    """Stop the embedded PostgreSQL in ./.cfdb. Its data stays."""
    note("Stopped." if embedded.stop(EMBEDDED_FOLDER) else "It was not running.")
