"""Compares the stored totals with those of a snapshot."""

import numpy as np

from cfdb.db.connection import Link
from cfdb.feedback.snapshot import Snapshot, positions

# The live totals of the ratings, and the folded ones of all strengths.
_STORED = """
    SELECT coalesce(array_agg({side}_id), '{{}}'), array_agg(rated), array_agg(rated_total::float8),
           array_agg(folded.n), array_agg(folded.total::float8), array_agg(folded.squares::float8),
           array_agg(likes)
    FROM cfdb._live_{side}_totals LEFT JOIN cfdb._{side}_totals folded USING ({side}_id)"""

_WRONG_EVENTS = """
    SELECT ARRAY(SELECT DISTINCT user_id FROM (
               SELECT user_id, item_id FROM cfdb._wrong_implied_ratings
               WHERE NOT EXISTS (SELECT FROM cfdb._notices WHERE kind = 'all_events')
               EXCEPT SELECT user_id, item_id FROM cfdb._event_log
               EXCEPT SELECT user_id, item_id FROM cfdb._changes) wrong),
           ARRAY(SELECT kind FROM (SELECT kind, count(*) FROM cfdb.events GROUP BY kind) fresh
                 FULL JOIN cfdb._live_kind_totals USING (kind) WHERE count IS DISTINCT FROM n)"""

_GLOBAL = """
    SELECT o.n, o.mean, NOT EXISTS (SELECT FROM cfdb._changes)
           AND NOT EXISTS (SELECT FROM cfdb._queue WHERE task = 'recount'),
           o.liked_from, folded.liked_from, ARRAY[folded.low, folded.high] = cfdb._observed_range(false),
           (coalesce(folded.users, 0), coalesce(folded.items, 0))
           = ((SELECT count(*) FROM cfdb._user_totals), (SELECT count(*) FROM cfdb._item_totals))
    FROM cfdb._overview o LEFT JOIN cfdb._global_totals folded ON true"""

_WRONG_STANDING = """
    SELECT user_id FROM (
        SELECT user_id FROM cfdb.users WHERE NOT trusted
        UNION SELECT user_id FROM cfdb._flagged_users, cfdb.settings WHERE shilling_defense
        UNION SELECT user_id FROM cfdb._user_totals WHERE n > cfdb._most_items()
        EXCEPT SELECT user_id FROM cfdb.users WHERE trusted
    ) due FULL JOIN cfdb._set_aside stored USING (user_id)
    WHERE due.user_id IS NULL OR stored.user_id IS NULL
    EXCEPT SELECT id FROM cfdb._notices WHERE side = 'user'"""


def described(cache: str, ids: list[str], fault: str) -> list[str]:
    """One line that names the first few ids, or none if there are none."""
    more = f" and {len(ids) - 5} more" if len(ids) > 5 else ""
    return [f"{cache}: {fault} for {', '.join(map(repr, ids[:5]))}{more}"] if ids else []


def wrong_totals(link: Link, snapshot: Snapshot) -> list[str]:
    """Writes made since the snapshot show up as differences, unless both share a transaction."""
    n, mean, settled, liked_from, folded_from, ranged, sized = link.rows(_GLOBAL)[0]
    everyone = snapshot.everyone
    counts = ~snapshot.set_aside[everyone.users]
    values = everyone.values[counts & ~snapshot.implied]
    misplaced = [user for (user,) in link.rows(_WRONG_STANDING)]
    problems = described("user_stats", misplaced, "counted does not follow from trust")
    pairs, kinds = link.rows(_WRONG_EVENTS)[0]
    problems += described("events", pairs, "the strengths are not those of the events")
    problems += described("events", kinds, "the count is not that of the events")
    if settled:
        levels = link.rows("SELECT rating, n FROM cfdb._rating_levels ORDER BY 1", binary=True)
        if levels != list(zip(*np.unique(values, return_counts=True), strict=True)):
            problems.append("global_stats: the count of each rating is not that of the ratings")
    if n != len(values) or (n and abs(mean - values.mean()) > 1e-9 * np.abs(values).max()):
        problems.append(f"global_stats: n {n} and mean {mean} are not those of the ratings")
    elif not sized or (settled and n and not (ranged and folded_from == liked_from)):
        problems.append(
            "global_stats: the observed scale or the sizes are not those of the ratings"
        )

    rated, strengths = ~snapshot.implied, snapshot.strengths
    terms = [rated, strengths * rated, np.ones(len(rated)), strengths, strengths**2]
    if not settled:
        terms = terms[:2]
    elif len(rated):
        terms.append((snapshot.likings > 0) | rated & (strengths >= (liked_from or 0)))
    for side, owners, kept in (("user", everyone.users, 1), ("item", everyone.items, counts)):
        ids = snapshot.ids(side)
        fresh = np.array([np.bincount(owners, term * kept, len(ids)) for term in terms], np.float64)
        sizes = np.bincount(owners, np.abs(strengths) * kept, len(ids))
        names, *columns = link.rows(_STORED.format(side=side), binary=True)[0]
        places = positions(ids, names)
        stored = np.zeros_like(fresh)
        if names:
            stored[:, places[places >= 0]] = np.array(columns[: len(terms)], float)[:, places >= 0]
        noise = 1e-10 * (np.abs(fresh) + sizes * np.isin(range(len(terms)), (1, 3))[:, None])
        wrong = ids.filter(~(np.abs(stored - fresh) <= noise).all(axis=0)).to_pylist()
        wrong += [names[place] for place in np.flatnonzero(places < 0)]
        problems += described(f"{side}_stats", wrong, "the totals are not those of the ratings")
    return problems
