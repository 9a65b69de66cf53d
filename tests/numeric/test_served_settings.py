"""The blend is learned for the neighbors that the settings make."""

import numpy as np

from tests.numeric.crowds import frame


def test_user_neighbors_get_weight_only_under_settings_that_make_them_useful(rec):
    """Clubs of ten share a reading list, so five neighbors know it and fifty mostly do not."""
    rng = np.random.default_rng(0)
    lists = np.array([rng.permutation(200) < 12 for _ in range(60)])
    users, items = np.nonzero(lists[np.arange(600) % 60] & (rng.random((600, 200)) < 0.67))
    rec.configure(k=5)
    rec.load(frame(users, items, 5))

    def kinds():
        best = rec.recommend("0", 1)[0].item_id
        return {part.kind for part in rec.explain("0", best)}

    assert "user" in kinds()
    rec.configure(k=200)
    rec.build()
    assert "user" not in kinds()
