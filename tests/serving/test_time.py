"""What is liked lately, and what the asker liked long ago."""

import pytest

from tests.serving.shops import DAYS, assert_explained, day, genre, ids, item


def test_a_late_hit_trends_and_greets_strangers(shop):
    shop.rec.rate_many([(f"u{user}", "hit", 5, day(DAYS)) for user in range(22)])
    assert ids(shop.rec.trending(1)) == ["hit"]
    if shop.built:  # It has learned that in this shop, time says nothing.
        return
    greeting = shop.rec.recommend("stranger", 1000)
    plain = shop.rec.recommend("stranger", 1000, method="baseline")
    assert ids(greeting).index("hit") < ids(plain).index("hit")
    assert {row.source for row in greeting} == {"baseline"}


def test_a_late_flop_does_not_trend(open_shop):
    rec = open_shop().rec
    rec.rate_many([(f"u{user}", "flop", 1, day(DAYS)) for user in range(60)])
    assert "flop" not in ids(rec.trending(100))


def test_trending_filters_and_pages(open_shop):
    rec = open_shop().rec
    tagged = [row for row in rec.trending(1000) if genre(row.item_id) == 2]
    assert rec.trending(4, tags=["genre-2"], offset=3) == tagged[3:7]


@pytest.mark.parametrize("method", ["hybrid", "item", "linear"])
def test_half_life_favors_the_later_taste(open_shop, method):
    rec = open_shop().rec
    rec.rate_many([("convert", item(number), 5, day(0)) for number in range(0, 40, 4)])
    rec.rate_many([("convert", item(number), 5, day(300)) for number in (1, 5, 9)])
    assert 0 in {genre(each) for each in ids(rec.recommend("convert", 3, method=method))}
    rec.configure(half_life=30)
    rows = rec.recommend("convert", 3, method=method)
    assert {genre(each) for each in ids(rows)} == {1}
    assert_explained(rec, "convert", rows, method=method)
