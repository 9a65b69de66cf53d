import random

import pandas as pd
import pytest

from cfdb import InvalidInput
from cfdb.repository import reads


def test_batches_keep_the_order_of_the_pairs(rec, monkeypatch):
    monkeypatch.setattr(reads, "_BATCH", 7)
    rng = random.Random(0)
    pairs = [(rng.randrange(12), f"i{rng.randrange(12)}") for _ in range(60)]
    rec.rate_many([(*pair, rng.randint(1, 5)) for pair in pairs[:40]])
    assert rec.predict_many(pairs).tolist() == [rec.predict(*pair) for pair in pairs]


@pytest.mark.parametrize("pair", [5, None, "ab", (1, 2, 3), (None, "x"), {"u": 1, "i": 2}])
def test_what_is_no_pair_is_refused(rec, pair):
    with pytest.raises(InvalidInput):
        rec.predict_many([("a", "x"), pair])


def test_a_frames_columns_are_taken_by_name(rec, sql):
    rec.rate_many(pd.DataFrame({"rating": [5, 1], "item_id": ["x", "y"], "user_id": ["a", "b"]}))
    assert sql("SELECT user_id, item_id, rating FROM cfdb.ratings ORDER BY 1") == [
        ("a", "x", 5),
        ("b", "y", 1),
    ]
    pairs = pd.DataFrame({"movie": ["x"], "userId": ["a"]})
    assert rec.predict_many(pairs).tolist() == [rec.predict("a", "x")] != [rec.predict("x", "a")]
