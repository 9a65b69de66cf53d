"""Runs the detectors on the stored ratings, and says why each finding was made."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cfdb.db.connection import Link
from cfdb.detectors.duplicates import find_duplicates
from cfdb.detectors.gray_sheep import find_gray_sheep
from cfdb.detectors.shilling import find_suspects
from cfdb.feedback.snapshot import Snapshot


def duplicates(link: Link, snapshot: Snapshot) -> pd.DataFrame:
    """The whole catalog takes part, rated or not."""
    titles: dict[str, str | None] = dict(
        link.rows("SELECT item_id, title FROM cfdb.items ORDER BY item_id")
    )
    rated = snapshot.item_ids.to_pylist()
    ids = np.array(list(dict.fromkeys([*rated, *titles])), np.object_)
    ratings = replace(snapshot.counted, shape=(len(snapshot.user_ids), len(ids)))
    names = np.array([titles.get(item) for item in ids], np.object_)
    found = find_duplicates(ratings, names.tolist())
    return pd.DataFrame(
        {
            "item_id": ids[found.items],
            "other_id": ids[found.others],
            "score": found.scores,
            "reason": np.array(found.reasons, np.object_),
            "title": names[found.items],
            "other_title": names[found.others],
        }
    )


def suspects(snapshot: Snapshot) -> pd.DataFrame:
    found = find_suspects(snapshot.everyone)
    targets = snapshot.item_ids.take(found.targets).to_pylist()
    reasons = [
        f"{'clearly' if clear else 'probably'} one of a gang that "
        f"{'pushes' if pushed else 'buries'} item {target} and otherwise rates by lot"
        for clear, pushed, target in zip(found.clear, found.pushed, targets, strict=True)
    ]
    return _by_score(
        user_id=snapshot.user_ids.take(found.users).to_numpy(zero_copy_only=False),
        score=found.scores,
        reason=np.array(reasons, np.object_),
        set_aside=snapshot.set_aside[found.users],
    )


def gray_sheep(snapshot: Snapshot) -> pd.DataFrame:
    found = find_gray_sheep(snapshot.counted)
    reasons = [
        f"agrees {agreement:.2f} with the closest group; the median user, {found.typical:.2f}"
        for agreement in found.agreement
    ]
    return _by_score(
        user_id=snapshot.user_ids.take(found.users).to_numpy(zero_copy_only=False),
        score=found.scores,
        reason=np.array(reasons, np.object_),
    )


def _by_score(**columns: np.ndarray) -> pd.DataFrame:
    frame = pd.DataFrame(columns)
    return frame.sort_values("score", ascending=False, kind="stable", ignore_index=True)
