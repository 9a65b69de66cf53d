"""The commands that read and write files."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from cfdb.cli.app import app, note, recommender
from cfdb.cli.bundles import numbers_by_name, taking
from cfdb.cli.output import Format, Style, show_record
from cfdb.errors import InvalidInput

Column = Annotated[str | None, Option(help="The column's name, or its position from 1.")]
Columns = Annotated[list[str] | None, Option(help="A column; repeat it for several.")]


def file_options(
    encoding: Annotated[str | None, Option(help="Default: UTF-8.")] = None,
    delimiter: Annotated[str | None, Option(help="Default: guessed.")] = None,
    header_row: Annotated[int | None, Option(help="From 1; 0 for no header.")] = None,
    sheet: Annotated[str | None, Option(help="Of an Excel workbook.")] = None,
    member: Annotated[str | None, Option(help="The file in a zip.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark.")] = None,
    time_format: Annotated[str | None, Option(help="A pattern, s, ms, us, ns or excel.")] = None,
    missing: Annotated[list[str] | None, Option(help="A cell that means no value.")] = None,
    literal_ids: Annotated[bool, Option("--literal-ids", help="Take ids as written.")] = False,
) -> None: ...


def rating_options(
    layout: Annotated[str | None, Option(help="long, users-by-items or items-by-users.")] = None,
    values: Annotated[list[str] | None, Option(help="CELL=NUMBER; repeat it.")] = None,
    user: Column = None,
    item: Column = None,
    rating: Column = None,
    at: Column = None,
    as_user: Annotated[str | None, Option(help="Whose ratings all rows are.")] = None,
    ignore: Annotated[list[str] | None, Option(help="A column to leave out.")] = None,
) -> None: ...


def event_options(
    user: Column = None,
    item: Column = None,
    kind: Annotated[str | None, Option(help="A column, or the kind of all rows.")] = None,
    value: Column = None,
    at: Column = None,
    basket: Column = None,
    event_id: Column = None,
    kinds: Annotated[list[str] | None, Option(help="CELL=KIND; repeat it.")] = None,
    ignore: Annotated[list[str] | None, Option(help="A column to leave out.")] = None,
) -> None: ...


def item_options(
    item: Column = None,
    title: Column = None,
    tags: Columns = None,
    available: Column = None,
    weight: Annotated[
        str | None, Option(help="The column of weights for similarity=agreement. It is no boost.")
    ] = None,
    created_at: Column = None,
    description: Column = None,
    attributes: Columns = None,
) -> None: ...


def _existing(file: Path) -> Path:
    """A mistyped name should not leave a new database behind."""
    if not file.exists():
        raise InvalidInput(f"There is no file {file}. Check the path.")
    return file


@app.command()
@taking(rating_options, file_options)
def load(
    file: Path,
    build: Annotated[bool, Option(help="Build afterwards.")] = True,
    mode: Annotated[
        str, Option(help="update named pairs, add to counts, or replace all.")
    ] = "update",
    feedback: Annotated[str | None, Option(help="Set explicit or implicit first.")] = None,
    style: Format = Style.table,
    **options: Any,
) -> None:
    """Load ratings or counts from a file."""
    if "values" in options:
        options["values"] = numbers_by_name(options["values"], "+=1")
    source, opened = _existing(file), recommender(create=True)
    options["mode"] = mode
    before = opened.settings()["feedback"]
    switches = feedback not in (None, before)
    if switches:
        opened.configure(feedback=feedback)
    try:
        report = opened.load(source, build, progress=True, **options)
    except BaseException as error:
        for line in getattr(error, "__notes__", ()):
            note(line)
        if switches and not opened.status().ratings:
            opened.configure(feedback=before)
        raise
    show_record(asdict(report), style)


@app.command()
@taking(event_options, file_options)
def load_events(
    file: Path,
    build: Annotated[bool, Option(help="Build afterwards.")] = True,
    style: Format = Style.table,
    **options: Any,
) -> None:
    """Load events from a log or an order export."""
    if not all("=" in pair for pair in options.get("kinds", [])):
        raise InvalidInput("Write each of --kinds as a cell, = and a kind, such as 4=purchase.")
    options["kinds"] = dict(pair.rsplit("=", 1) for pair in options.get("kinds", []))
    source = _existing(file)
    report = recommender(create=True).load_events(source, build, progress=True, **options)
    show_record(asdict(report), style)


@app.command()
@taking(item_options, file_options)
def load_items(file: Path, style: Format = Style.table, **options: Any) -> None:
    """Load titles, tags and other fields of items from a file."""
    source = _existing(file)
    show_record(asdict(recommender(create=True).load_items(source, **options)), style)


@app.command()
def export(file: Path) -> None:
    """Write the ratings to a .csv, .parquet, .jsonl or .xlsx file."""
    note(f"Wrote {recommender().export(file):,} ratings.")


@app.command()
def export_items(file: Path) -> None:
    """Write the catalog to a .csv, .parquet, .jsonl or .xlsx file."""
    note(f"Wrote {recommender().export_items(file):,} items.")


@app.command()
def export_events(file: Path) -> None:
    """Write the events to a .csv, .parquet, .jsonl or .xlsx file."""
    note(f"Wrote {recommender().export_events(file):,} events.")
