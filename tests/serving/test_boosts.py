"""Tags, freshness and diversity."""

import pytest

from cfdb import InvalidInput
from tests.serving.shops import (
    DAYS,
    METHODS,
    assert_explained,
    assert_ordered,
    day,
    genre,
    ids,
    item,
    scores,
)

FAN = "u0"


def test_tags_lead_to_an_unrated_item(shop):
    shop.rec.put_item("fitting", tags=["genre-0"])
    shop.rec.put_item("foreign", tags=["cookery"])
    rows = [row for row in shop.rec.recommend(FAN, 30) if not row.item_id.startswith("i")]
    assert [(row.item_id, row.source) for row in rows] == [("fitting", "hybrid")]
    assert ("tag", "genre-0") in [part[:2] for part in shop.rec.explain(FAN, "fitting")]
    assert_explained(shop.rec, FAN, rows)
    assert "fitting" not in ids(shop.rec.recommend("u1", 15))


def test_bad_ratings_count_against_a_new_item(open_shop):
    rec = open_shop(built=False).rec
    for name, rating in [("unrated", None), ("liked", 5), ("disliked", 1)]:
        rec.put_item(name, tags=["genre-0"])
        if rating:
            rec.rate("critic", name, rating)
    rec.refresh()
    assert ids(rec.recommend(FAN, among=["unrated", "liked", "disliked"]))[-1] == "disliked"


def test_among_orders_a_shelf_of_any_age_by_its_text(shop):
    shop.rec.put_item("dusty", tags=["genre-0"], created_at=day(-1))
    shop.rec.put_item("another", tags=["genre-1"], created_at=day(-1))
    shop.sql("INSERT INTO cfdb.items SELECT n, NULL, '{other}' FROM generate_series(1, 60) n")
    shop.rec.refresh()
    assert shop.rec.recommend(FAN, among=["1", "another", "dusty"])[0][::2] == ("dusty", "hybrid")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("user", [FAN, "stranger"])
def test_boosted_lists_page_and_are_explained(open_shop, method, user):
    rec = open_shop().rec
    for number in range(100, 140, 3):
        rec.put_item(item(number), created_at=day(DAYS - number + 100))
    rec.put_item("new", tags=["genre-0"])
    options = {"method": method, "freshness": 0.6, "diversity": 0.7, "exclude": [item(4)]}
    rows = rec.recommend(user, 1000, **options)
    plain = scores(rec.recommend(user, 1000, method=method, exclude=[item(4)]))
    assert_ordered(rows)
    assert sorted(ids(rows)) == sorted(plain)
    assert ids(rows) != list(plain)
    assert all(row.score >= plain[row.item_id] for row in rows)
    for offset, n in [(0, 3), (3, 10), (95, 20)]:
        assert rec.recommend(user, n, offset=offset, **options) == rows[offset : offset + n]
    assert_explained(rec, user, rows[::30], **options)
    assert "freshness" in {part.kind for part in rec.explain(user, "new", **options)}


def test_freshness_lifts_new_items_but_no_bad_ones(open_shop):
    rec = open_shop().rec
    for name, rating, born in [("good", 5, DAYS), ("bad", 3, DAYS), ("old", 5, 0)]:
        rec.put_item(name, created_at=day(born))
        rec.rate_many([(f"u{user}", name, rating, day(DAYS)) for user in range(4, 40, 4)])
    rec.refresh()
    plain, fresh = (scores(rec.recommend(FAN, 1000, freshness=amount)) for amount in (0, 0.7))
    assert "good" not in list(plain)[:5]
    assert list(fresh).index("good") < min(10, list(plain).index("good"))
    assert fresh["bad"] == plain["bad"]
    assert plain["old"] < fresh["old"] < fresh["good"]


def test_freshness_gives_a_new_item_without_votes_a_place(shop):
    shop.rec.put_item("new")
    for user in (FAN, "stranger"):
        assert "new" not in ids(shop.rec.recommend(user))
        assert "new" in ids(shop.rec.recommend(user, freshness=1))


def test_diversity_makes_room_for_a_second_taste(open_shop):
    rec = open_shop().rec
    basket = {item(number): 5 for number in (1, 5, 9, 13, 0, 4, 8, 12, 16, 20, 24)}
    plain, diverse = (
        ids(rec.recommend_for(basket, method="linear", diversity=each)) for each in (0, 1)
    )
    assert set(map(genre, plain)) == {0}
    assert set(map(genre, diverse)) == {0, 1}


def test_diversity_leans_away_from_the_favorites(open_shop):
    shop = open_shop()
    audience = dict(shop.sql("SELECT item_id, n FROM cfdb.item_stats"))
    plain, diverse = (
        shop.rec.recommend_many([f"u{user}" for user in range(8)], 5, diversity=amount)
        for amount in (0, 1)
    )
    assert diverse["item_id"].map(audience).mean() < plain["item_id"].map(audience).mean()


@pytest.mark.parametrize("option", ["freshness", "diversity"])
def test_boosts_are_checked(open_shop, option):
    rec = open_shop().rec
    for amount in (-0.1, 1.1, float("nan")):
        with pytest.raises(InvalidInput, match=f"{option} must be from 0 to 1"):
            rec.recommend(FAN, **{option: amount})
    with pytest.raises(InvalidInput, match="rank by relevance"):
        rec.recommend(FAN, rank_by="rating", **{option: 0.5})


def test_boosts_cope_with_no_data_and_distant_times(rec, sql):
    assert rec.recommend("ada", freshness=1, diversity=1) == []
    sql("INSERT INTO cfdb.items VALUES ('x', NULL, '{a, NULL}', true, 1, '9999-01-01')")
    sql(
        "INSERT INTO cfdb.ratings VALUES ('ada', 'y', 5, '0002-01-01'), ('bo', 'x', 5, '9999-01-01')"
    )
    rec.put_item("y", tags=["a"])
    (row,) = rec.recommend("ada", freshness=1, diversity=1)
    assert 0 < row.score < 100
