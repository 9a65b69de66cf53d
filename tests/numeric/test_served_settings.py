"""The models are learned under the settings that SQL serves them with."""

import numpy as np
import pytest

from cfdb.db.connection import Link
from cfdb.feedback.snapshot import read_snapshot


@pytest.mark.parametrize(
    "settings", [{"scale": (-4, 12)}, {"scale": (0, 8)}, {}, {"feedback": "implicit"}]
)
def test_numpy_and_sql_agree_on_likes_liking_and_signals(rec, connect, settings):
    """The declared scales are wider than the ratings, one of which is the least like on 0 to 8."""
    values = [1, 1.5, 2, 3, 5.5, 6, 7, 8]
    rec.configure(**settings)
    rec.rate_many([("ada", f"i{place}", value) for place, value in enumerate(values)])
    link = Link(connect(), rec.schema)
    ratings = read_snapshot(link).counted
    served = link.rows(
        """SELECT rating >= r.liked_from, liking, cfdb._signal(liking, r.implicit, 2.5)
           FROM cfdb._user_request('ada', cfdb._checked_options()) r, unnest(r.ratings) rating,
                cfdb._liking(rating, r.implicit, r.neutral, r.slope) liking ORDER BY rating"""
    )
    learned = (
        ratings.is_like(ratings.by_user.data),
        ratings.likings_of(ratings.by_user.data),
        ratings.signals(2.5).data,
    )
    assert np.column_stack(learned) == pytest.approx(np.array(served), abs=1e-6)
