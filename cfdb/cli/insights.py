"""The commands for finding duplicates, fake profiles and gray sheep."""

import json
from typing import TYPE_CHECKING

from cfdb.cli.app import app, recommender
from cfdb.cli.output import Format, Style, show_frame, show_record

if TYPE_CHECKING:
    import pandas as pd

    from cfdb.evaluation.audit import Audit

EXAMPLES = 5


@app.command()
def duplicates(style: Format = Style.table) -> None:
    """Items that seem to be one product. Merges nothing."""
    show_frame(recommender().duplicates(), style)


@app.command()
def suspects(style: Format = Style.table) -> None:
    """Profiles that seem made to push or bury an item."""
    show_frame(recommender().suspects(), style)


@app.command()
def gray_sheep(style: Format = Style.table) -> None:
    """Users whom no group predicts."""
    show_frame(recommender().gray_sheep(), style)


@app.command()
def audit(style: Format = Style.table) -> None:
    """Duplicates, suspects, gray sheep, cold users and items, and how alike the lists are."""
    report = recommender().audit()
    frames = {name: getattr(report, name) for name in ("duplicates", "suspects", "gray_sheep")}
    if style == Style.json:
        rows = {name: json.loads(frame.to_json(orient="records")) for name, frame in frames.items()}
        show_record(vars(report) | rows, style)
    elif style == Style.csv:
        show_record(vars(report) | {name: len(frame) for name, frame in frames.items()}, style)
    else:
        _tell(report)


def _tell(report: "Audit") -> None:
    from cfdb.evaluation.audit import FAVORITES, FEW_RATINGS, LIST_LENGTH

    _section("Duplicates", report.duplicates, "Join a pair: cfdb merge-items OTHER_ID ITEM_ID")
    _section("Suspects", report.suspects, "Builds set the clear cases aside; cfdb trust overrules.")
    _section("Gray sheep", report.gray_sheep, "Their predictions are the least certain.")
    print(f"""\
Users: {report.users:,}
  {report.cold_users:,} have feedback on fewer than {FEW_RATINGS} items.
  {report.set_aside:,} are set aside.

Available items: {report.items:,}
  {report.cold_items:,} have feedback from fewer than {FEW_RATINGS} users.
  {report.unreachable_items:,} have no feedback, text or tags, so no taste leads to them.

The top {LIST_LENGTH} of {report.sampled_users:,} users
  {report.items_shown:,} different items are shown.
  The {FAVORITES} most shown take {report.favorites_share:.0%} of the places; diversity lowers that.
  {report.filler_share:.0%} of the places are not personal.""")


def _section(heading: str, found: "pd.DataFrame", advice: str) -> None:
    print(f"{heading}: {len(found):,}")
    if len(found):
        show_frame(found.head(EXAMPLES), Style.table)
        if len(found) > EXAMPLES:
            print(f"See them all: cfdb {heading.lower().replace(' ', '-')}")
        print(advice)
    print()
