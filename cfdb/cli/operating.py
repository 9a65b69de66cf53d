"""The commands for granting access and exporting."""

from enum import StrEnum
from pathlib import Path

from cfdb.cli.app import app, note, recommender


class Level(StrEnum):
    own = "own"
    recommend = "recommend"
    write = "write"
    administer = "administer"
    none = "none"


@app.command()
def grant(role: str, level: Level) -> None:
    """Set what a database role may do."""
    recommender().grant(role, level.value)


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
