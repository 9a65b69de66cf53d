"""The global options, and the recommender that they name."""

import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from cfdb import embedded
from cfdb.errors import InvalidInput

if TYPE_CHECKING:
    from cfdb import Recommender

EMBEDDED_FOLDER = Path(".cfdb")
# Lets -1 be a rating and not an unknown option.
NEGATIVE_NUMBERS = {"ignore_unknown_options": True}
# The modules that register commands, and the heading of each in --help.
HEADINGS = {
    "cfdb.cli.files": "Load and export",
    "cfdb.cli.following": "Follow your own tables",
    "cfdb.cli.writes": "Write",
    "cfdb.cli.reads": "List and predict",
    "cfdb.cli.evaluating": "Evaluate",
    "cfdb.cli.placing": "Placements and experiments",
    "cfdb.cli.insights": "Find problems",
    "cfdb.cli.admin": "Set up and run",
}


class _UnderHeadings(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for module, heading in HEADINGS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [
                        (name, command.get_short_help_str(limit=100))
                        for name, command in self.commands.items()
                        if command.callback.__module__ == module
                    ]
                )


app = typer.Typer(
    cls=_UnderHeadings,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@dataclass
class _Chosen:
    url: str | None = None
    schema: str = "cfdb"


chosen = _Chosen()
_opened = ExitStack()


@app.callback()
def options(
    context: typer.Context,
    url: Annotated[
        str | None,
        typer.Option(envvar="CFDB_URL", help="The database. Default: ./.cfdb, embedded."),
    ] = None,
    schema: Annotated[str, typer.Option(envvar="CFDB_SCHEMA", help="cfdb's schema.")] = "cfdb",
) -> None:
    """A collaborative-filtering recommender that lives in PostgreSQL."""
    chosen.url, chosen.schema = url, schema
    context.call_on_close(_opened.close)


def database_url(create: bool = False) -> str:
    if chosen.url:
        return chosen.url
    if not EMBEDDED_FOLDER.exists():
        if not create:
            raise InvalidInput(
                "No database was given. Pass --url, set CFDB_URL, or start with `cfdb load FILE` "
                "or `cfdb load-events FILE`."
            )
        note(f"No --url or CFDB_URL, so creating an embedded PostgreSQL in ./{EMBEDDED_FOLDER}")
    return embedded.start(EMBEDDED_FOLDER)


def recommender(create: bool = False, pooled: bool = False) -> "Recommender":
    """With `create`, a missing embedded database is made and migrated. A command that makes many
    calls wants its connections `pooled`, and any other starts sooner without."""
    from cfdb import Recommender
    from cfdb.db.targets import Unpooled

    url = database_url(create)
    opened = _opened.enter_context(Recommender(url if pooled else Unpooled(url), chosen.schema))
    if create and not chosen.url:
        opened.migrate()
    return opened


def note(message: str) -> None:
    print(message, file=sys.stderr)
