import random

import pytest

from cfdb import InvalidInput
from cfdb.repository import reads


def test_batches_keep_the_order_of_the_pairs(rec, monkeypatch):
    monkeypatch.setattr(reads, "_BATCH", 7)
    rng = random.Random(0)
    pairs = [(rng.randrange(12), f"i{rng.randrange(12)}") for _ in range(60)]
    rec.rate_many([(*pair, rng.randint(1, 5)) for pair in pairs[:40]])
    assert rec.predict_many(pairs).tolist() == [rec.predict(*pair) for pair in pairs]


@pytest.mark.parametrize("pair", [5, None, "ab", (1, 2, 3), (None, "x")])
def test_what_is_no_pair_is_refused(rec, pair):
    with pytest.raises(InvalidInput):
        rec.predict_many([("a", "x"), pair])
