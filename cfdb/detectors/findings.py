"""Runs the detectors on the stored ratings, and says why each finding was made."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from cfdb.db.connection import Link, Row
from cfdb.detectors.duplicates import find_duplicates
from cfdb.detectors.gray_sheep import find_gray_sheep
from cfdb.detectors.shilling import find_gangs
from cfdb.feedback.snapshot import Snapshot


def duplicates(link: Link, snapshot: Snapshot) -> pd.DataFrame:
    """The whole catalog takes part, rated or not."""
    titles: dict[str, str | None] = dict(
        link.rows("SELECT item_id, title FROM cfdb.items ORDER BY item_id")
    )
    ids = list(dict.fromkeys([*snapshot.item_ids.to_pylist(), *titles]))
    ratings = replace(snapshot.counted, shape=(len(snapshot.user_ids), len(ids)))
    names = [titles.get(item) for item in ids]
    rows = [
        (ids[item], ids[other], score, reason, names[item], names[other])
        for item, other, score, reason in find_duplicates(ratings, names)
    ]
    return _by_score(rows, "item_id", "other_id", "score", "reason", "title", "other_title")


def suspects(snapshot: Snapshot) -> pd.DataFrame:
    rows = {}
    for gang in find_gangs(snapshot.everyone):
        reason = (
            f"{'clearly' if gang.clear else 'probably'} one of a gang that "
            f"{'pushes' if gang.pushed else 'buries'} item {snapshot.item_ids[gang.target]} "
            "and otherwise rates by lot"
        )
        for user, score in zip(gang.users, gang.scores, strict=True):
            rows[user] = snapshot.user_ids[user].as_py(), score, reason, snapshot.set_aside[user]
    in_order = [rows[user] for user in sorted(rows)]
    return _by_score(in_order, "user_id", "score", "reason", "set_aside").astype(
        {"set_aside": bool}
    )


def gray_sheep(snapshot: Snapshot) -> pd.DataFrame:
    found = find_gray_sheep(snapshot.counted)
    reasons = [
        f"agrees {agreement:.2f} with the closest group; the median user, {found.typical:.2f}"
        for agreement in found.agreement
    ]
    rows = zip(snapshot.user_ids.take(found.users).to_pylist(), found.scores, reasons, strict=True)
    return _by_score(rows, "user_id", "score", "reason")


def _by_score(rows: Iterable[Row], *columns: str) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=columns).astype({"score": float})
    return frame.sort_values("score", ascending=False, kind="stable", ignore_index=True)
