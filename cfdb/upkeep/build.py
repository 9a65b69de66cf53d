"""Recomputes every cache from the ratings."""

from cfdb.db.connection import Link
from cfdb.db.publishing import publishing
from cfdb.db.vacuum import vacuum
from cfdb.detectors.defense import defend
from cfdb.feedback.snapshot import read_snapshot
from cfdb.neighbors.lists import as_matrix, rebuild_lists
from cfdb.progress import stage
from cfdb.schema.settings import read_settings
from cfdb.statistics.check import wrong_totals
from cfdb.upkeep.refresh import fold, refresh


def build(
    link: Link,
    *,
    learn: bool = True,
    use_times: bool = True,
    scheduler: str | None = None,
    progress: bool = False,
) -> None:
    with stage("Reading ratings", progress):
        fold(link)
        with link.transaction("REPEATABLE READ"):
            link.run("SELECT cfdb._repair_follows(), cfdb._repair_tallies()")
        fold(link)
        with link.transaction("REPEATABLE READ READ ONLY", scans=True):
            snapshot = read_snapshot(link)
            outdated = bool(wrong_totals(link, snapshot))
        if outdated:
            with link.transaction():
                link.run("SELECT cfdb._settle_totals()")
        if read_settings(link)["shilling_defense"]:
            outdated |= defend(link, snapshot)
        if outdated:
            snapshot = read_snapshot(link)
    lists = rebuild_lists(link, snapshot, scheduler=scheduler, progress=progress)
    if learn:
        from cfdb.upkeep.models import learn_models

        item_lists = as_matrix(lists["item"]) if lists else None
        del lists
        snapshot = snapshot.without_caches()
        learn_models(link, snapshot, item_lists, use_times, progress)
    del snapshot
    with publishing(link):
        link.run("SELECT cfdb._register_missing(), cfdb._drop_vanished_user_rows()")
        # Stored lists may have been scored from a cache that this build has repaired.
        link.run("UPDATE cfdb._global_totals SET edition = edition + 1 WHERE singleton")
    refresh(link, may_rebuild=False)
    vacuum(link, ["_queue", "_user_totals", "_item_totals"])
