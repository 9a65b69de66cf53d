"""A short list by rating skips most items, and must equal the head of the list that scores them all."""

import random

import pytest

from cfdb.sources.factors import train
from tests.serving.shops import DAYS, GENRES, ITEMS, USERS, day, ids, item

PREDICTING = ["hybrid", "hybrid", "user", "item", "factors", "baseline"]


def user(rng):
    return f"u{rng.randrange(USERS)}"


def change_something(shop, rng, turn):
    """Each change makes some stored bound wrong or tight."""
    rec, known, new = shop.rec, item(rng.randrange(ITEMS)), f"new{rng.randrange(3)}"
    match turn % 6:
        case 0:
            rec.rate_many([(user(rng), known, 5, day(rng.randrange(DAYS))) for _ in range(60)])
        case 1:
            rec.rate_many([(user(rng), new, 5) for _ in range(20)])
        case 2:  # Items without ratings tie.
            for number in range(8):
                rec.put_item(f"unrated{number}", tags=["genre-0"])
            shop.sql("DELETE FROM cfdb.ratings WHERE item_id = %s", [known])
        case 3:
            rec.rate_many([(user(rng), known, 5) for _ in range(40)] + [("typo", known, -1e6)])
            rec.refresh()
        case 4:
            rec.put_item(known, available=False)
            rec.configure(half_life=100)
        case 5:
            rec.refresh()
    shop.sql(
        "UPDATE cfdb._model SET factor_rating = %s, item_rating = %s, new_item_intercept = %s",
        [rng.choice([0, 0.5, 0.9, 1]), rng.choice([0, 0.5]), rng.choice([3, 3, 6])],
    )


def some_options(rng):
    tag, items = f"genre-{rng.randrange(GENRES)}", [item(n) for n in rng.sample(range(ITEMS), 70)]
    filters = [{"tags": [tag]}, {"exclude_tags": [tag]}, {"among": items}, {"exclude": items}]
    return {
        "rank_by": "rating",
        "method": rng.choice(PREDICTING),
        "include_seen": rng.random() < 0.5,
        **rng.choice([{}, {}, {}, *filters]),
    }


@pytest.mark.parametrize("built", [True, False])
@pytest.mark.parametrize("seed", range(2))
def test_a_short_list_heads_the_list_of_every_item(open_shop, built, seed):
    shop, rng = open_shop(built=built), random.Random(seed)
    for turn in range(6):
        change_something(shop, rng, turn)
        for asker in ["stranger", *(user(rng) for _ in range(11))]:
            options = some_options(rng)
            everything = shop.rec.recommend(asker, 1000, **options)
            for n in (1, rng.randint(2, 6)):
                assert shop.rec.recommend(asker, n, **options) == everything[:n], (asker, options)
        pairs = [(asker, each) for each in ids(everything)]
        predicted = shop.rec.predict_many(pairs, options["method"])
        assert predicted.tolist() == [row.score for row in everything]


def test_past_the_cap_short_histories_are_refitted_instead_of_stored(rec, sql, monkeypatch):
    monkeypatch.setattr(train, "_MOST_USERS", 5)
    rng = random.Random(0)
    rec.rate_many(
        (f"u{user}", f"i{number}", 5 if (user + number) % 2 else 1)
        for user in range(200)
        for number in rng.sample(range(20), 12 if user < 100 else 9)
    )
    rec.build()
    assert set(sql("SELECT user_id FROM cfdb._user_factors")) == {(f"u{n}",) for n in range(100)}
    best = rec.recommend("u101", 10, method="factors", rank_by="rating", include_seen=True)
    assert set(ids(best)) == {f"i{number}" for number in range(0, 20, 2)}
