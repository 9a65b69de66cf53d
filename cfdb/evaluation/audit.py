"""One look at the known problems of collaborative filtering in the stored data."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfdb.db.connection import Link
from cfdb.detectors import findings
from cfdb.feedback.snapshot import read_snapshot

FEW_RATINGS = 5
SAMPLED_USERS = 500
LIST_LENGTH = 10
FAVORITES = 10

_COUNTS = "users", "cold_users", "items", "cold_items", "unreachable_items", "set_aside"
_COLD = f"""
    SELECT users.*, items.*, (SELECT count(*) FROM cfdb._set_aside)
    FROM (SELECT count(*), count(*) FILTER (WHERE coalesce(n, 0) < {FEW_RATINGS})
          FROM cfdb.users FULL JOIN cfdb._live_user_totals USING (user_id)) users,
         (SELECT count(*), count(*) FILTER (WHERE coalesce(n, 0) < {FEW_RATINGS}),
                 count(*) FILTER (WHERE n IS NULL AND tags = '{{}}' AND NOT EXISTS (
                     SELECT FROM cfdb.items
                     WHERE item_id = listed.item_id AND concat(title, description) <> ''))
          FROM cfdb._catalog listed LEFT JOIN cfdb._live_item_totals USING (item_id)
          WHERE available) items"""

_SHOWN = f"""
    SELECT count(*), count(*) FILTER (WHERE source = 'baseline')
    FROM cfdb.recommend_many(%s::text[], {LIST_LENGTH}) GROUP BY item_id ORDER BY 1 DESC"""


@dataclass(frozen=True)
class Audit:
    """A cold user has ratings or events on fewer than FEW_RATINGS items, and a cold item from fewer
    users than that. Only available items are counted."""

    duplicates: pd.DataFrame
    suspects: pd.DataFrame
    gray_sheep: pd.DataFrame
    users: int
    cold_users: int
    items: int
    cold_items: int
    unreachable_items: int  # with no feedback, title, description or tags
    set_aside: int
    # The rest describes the default lists of a sample of users.
    sampled_users: int
    items_shown: int
    favorites_share: float  # of all places, taken by the FAVORITES most shown items
    filler_share: float


def audit(link: Link) -> Audit:
    snapshot = read_snapshot(link)
    order = np.random.default_rng(0).permutation(len(snapshot.user_ids))
    sample = snapshot.user_ids.take(order[:SAMPLED_USERS]).to_pylist()
    shown, filler = np.array(link.rows(_SHOWN, [sample]), np.int64).reshape(-1, 2).T
    places = max(int(shown.sum()), 1)
    counts = dict(zip(_COUNTS, link.rows(_COLD)[0], strict=True))
    return Audit(
        duplicates=findings.duplicates(link, snapshot),
        suspects=findings.suspects(snapshot),
        gray_sheep=findings.gray_sheep(snapshot),
        **counts,
        sampled_users=len(sample),
        items_shown=len(shown),
        favorites_share=int(shown[:FAVORITES].sum()) / places,
        filler_share=int(filler.sum()) / places,
    )
