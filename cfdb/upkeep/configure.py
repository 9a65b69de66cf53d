"""Changes settings, and the caches that depend on them, in one transaction."""

from cfdb.db.connection import Link
from cfdb.db.publishing import publishing
from cfdb.upkeep.refresh import fold


def configure(link: Link, changes: str, progress: bool = False) -> None:
    """`changes` is a JSON object."""
    if link.outside_transaction:
        fold(link)
    with link.transaction():
        lists_stale, models_stale, totals_stale = link.rows(
            "SELECT * FROM cfdb._store_settings(%s::jsonb)", [changes]
        )[0]
        had_model, has_ratings = link.rows(
            "SELECT EXISTS (SELECT FROM cfdb._model), EXISTS (SELECT FROM cfdb._strengths)"
        )[0]
        if totals_stale and link.value("SELECT cfdb._settle_totals()"):
            lists_stale = models_stale = True
        if models_stale:
            link.run("SELECT cfdb._clear_models()")
        if had_model and models_stale:
            from cfdb.upkeep.build import build

            build(link, progress=progress)
        elif lists_stale and has_ratings:
            from cfdb.feedback.snapshot import read_snapshot
            from cfdb.neighbors.lists import rebuild_lists

            rebuild_lists(link, read_snapshot(link), progress=progress)
        elif lists_stale:
            with publishing(link):
                link.run("SELECT cfdb._rebuild_user_lists(), cfdb._rebuild_item_lists()")
