"""Stores top lists, a batch to a transaction."""

from collections.abc import Callable

from cfdb.db.connection import Link
from cfdb.limits import ENTRY_BYTES
from cfdb.progress import stage
from cfdb.upkeep.refresh import refresh

_BATCH = 50


def precompute(link: Link, users: list[str] | None, progress: bool = False) -> int:
    refresh(link)
    if users is None:
        users = link.value("SELECT cfdb._users_to_list(true, NULL)")
    with stage("Storing top lists", progress) as report:
        return store_lists(link, users, report)


def store_lists(
    link: Link, users: list[str], report: Callable[[float], None] = lambda share: None
) -> int:
    stored = 0
    for start in range(0, len(users), _BATCH):
        report(start / len(users))
        stored += link.call("SELECT cfdb.precompute(%s)", [users[start : start + _BATCH]])[0][0]
    link.written += stored * 50 * ENTRY_BYTES
    return stored
