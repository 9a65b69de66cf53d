"""What every method promises, with stars and with counts, before and after the models exist."""

import pytest

from cfdb import InvalidInput
from tests.serving.shops import (
    ITEMS,
    METHODS,
    assert_explained,
    assert_ordered,
    genre,
    ids,
    item,
    scores,
)

pytestmark = pytest.mark.parametrize("method", METHODS)

FAN = "u0"
BASKET = {item(number): 5 for number in (1, 5, 9, 13, 17, 21)}


def share_of_genre(rows, wanted):
    return sum(genre(row.item_id) == wanted for row in rows) / len(rows)


def test_a_list_is_unseen_and_personal_where_the_method_can_be(shop, method):
    rows = shop.rec.recommend(FAN, 8, method=method)
    assert len(rows) == 8
    assert not shop.history(FAN).keys() & ids(rows)
    assert {row.source for row in rows} == {method if shop.is_personal(method) else "baseline"}
    assert (share_of_genre(rows, 0) == 1) == shop.is_personal(method)


def test_pages_and_prefixes_are_parts_of_one_order(shop, method):
    for options in shop.orders(method):
        everything = shop.rec.recommend(FAN, 1000, **options)
        assert len(set(ids(everything))) == len(everything) == ITEMS - len(shop.history(FAN))
        if options["rank_by"] == "relevance":  # Ratings are ordered before they are clipped.
            assert_ordered(everything)
        for offset, n in [(0, 0), (0, 3), (3, 40), (100, 50)]:
            page = shop.rec.recommend(FAN, n, offset=offset, **options)
            assert page == everything[offset : offset + n]


def test_filters_apply_before_the_limit(shop, method):
    for options in shop.orders(method):
        everything = shop.rec.recommend(FAN, 1000, **options)
        among, tagged = everything[::9], [row for row in everything if genre(row.item_id) in (1, 2)]
        for filters, expected in [
            ({"exclude": ids(everything[:30])}, everything[30:]),
            ({"among": [*ids(among), *ids(among), *shop.history(FAN), "unknown"]}, among),
            ({"among": []}, []),
            ({"tags": ["genre-1", "genre-2"]}, tagged),
        ]:
            assert shop.rec.recommend(FAN, 7, **filters, **options) == expected[:7]
        assert len(shop.rec.recommend(FAN, 1000, include_seen=True, **options)) == ITEMS


def test_sql_answers_as_python_does(shop, method):
    for options in shop.orders(method):
        rows = shop.rec.recommend(FAN, 4, offset=1, **options)
        expected = [(*row[:3], rank) for rank, row in enumerate(rows, 2)]
        named = 'method => %(method)s, rank_by => %(rank_by)s, "offset" => 1'
        assert shop.sql(f"SELECT * FROM cfdb.recommend('{FAN}', 4, {named})", options) == expected
        frame = shop.rec.recommend_many([FAN], 4, offset=1, **options)
        assert [row[1:] for row in frame.itertuples(index=False)] == expected


def test_explanations_add_up_to_the_score(shop, method):
    for options in shop.orders(method):
        for user in (FAN, "stranger"):
            rows = shop.rec.recommend(user, 1000, **options)
            assert_explained(shop.rec, user, [*rows[::50], rows[-1]], **options)


def test_explanations_name_other_users_only_when_asked(shop, method):
    best = shop.rec.recommend(FAN, 1, method=method)[0].item_id
    parts = shop.rec.explain(FAN, best, method)
    vias = {part.via for part in parts if part.kind not in ("text", "tag")}
    assert vias <= {None, *shop.history(FAN)}
    named = shop.rec.explain(FAN, best, method, neighbors=True)
    assert all(part.via.startswith("u") for part in named if part.kind == "user")


def test_a_prediction_is_the_score_by_rating_or_is_refused(shop, method):
    if len(shop.orders(method)) == 1:
        with pytest.raises(InvalidInput, match="relevance"):
            shop.rec.predict(FAN, item(0), method)
        return
    rows = shop.rec.recommend(FAN, 1000, method=method, rank_by="rating")[::-20]
    pairs = [(FAN, row.item_id) for row in rows] + [("stranger", "unknown")]
    *known, unknown = shop.rec.predict_many(pairs, method)
    assert known == pytest.approx([row.score for row in rows])
    assert 1 < unknown < 5


def test_a_visitor_is_served_as_a_new_user_with_the_same_ratings(shop, method):
    for rated, rating in BASKET.items():
        shop.rec.rate("newcomer", rated, rating)
    # Set aside, the newcomer is not the visitor's closest neighbor.
    shop.rec.trust("newcomer", False)
    shop.rec.refresh()
    # The ranker leans toward a visitor's items on purpose.
    for options in shop.orders(method)[method == "hybrid" :]:
        assert shop.rec.recommend_for(BASKET, **options) == shop.rec.recommend(
            "newcomer", **options
        )


@pytest.mark.parametrize("applied", [False, True])
def test_the_next_list_follows_a_new_users_ratings(shop, method, applied):
    assert {row.source for row in shop.rec.recommend("newcomer", method=method)} == {"baseline"}
    shop.rec.rate_many([("newcomer", *entry) for entry in BASKET.items()])
    if applied:
        shop.rec.refresh()
    rows = shop.rec.recommend("newcomer", 5, method=method)
    assert not BASKET.keys() & ids(rows)
    assert (share_of_genre(rows, 1) == 1) == shop.is_personal(method)


def test_the_next_list_follows_a_known_users_change_of_taste(shop, method):
    wanted = [item(number) for number in range(1, 80, 4)]
    shop.sql("DELETE FROM cfdb.ratings WHERE user_id = %s", [FAN])
    shop.rec.rate_many([(FAN, each, 5) for each in wanted])
    rows = shop.rec.recommend(FAN, 5, method=method)
    assert not set(wanted) & set(ids(rows))
    assert (share_of_genre(rows, 1) == 1) == shop.is_personal(method)


def test_an_item_newer_than_the_model_is_offered(shop, method):
    shop.rec.rate_many([(f"u{user}", "novel", 5) for user in range(4, 160, 4)])
    shop.rec.refresh()
    reach = 20 if method in ("hybrid", "user", "item", "baseline") else 1000
    rows = [row for row in shop.rec.recommend(FAN, reach, method=method) if row.item_id == "novel"]
    assert len(rows) == 1
    assert_explained(shop.rec, FAN, rows, method=method)


def test_dislikes_do_not_pull_in_their_look_alikes(open_shop, method):
    for built in (False, True):
        rec = open_shop(built=built).rec
        dislikes = dict.fromkeys(BASKET, 1)
        rows = rec.recommend_for(dislikes, method=method)
        assert len(rows) == 10
        assert {row.source for row in rows} == {"baseline"}
        if method != "baseline":
            assert share_of_genre(rows, 1) == 0
        mixed = rec.recommend_for(dislikes | {item(2): 5, item(6): 5}, method=method)
        if built and method != "baseline":
            assert share_of_genre(mixed, 1) == 0


def test_hidden_deleted_and_dismissed_items_go_at_once(shop, method):
    before = ids(shop.rec.recommend(FAN, 5, method=method))
    hidden, deleted, dismissed = before[:3]
    shop.rec.put_item(hidden, available=False)
    shop.rec.delete_item(deleted)
    shop.rec.dismiss(FAN, dismissed)
    for options in shop.orders(method):
        left = ids(shop.rec.recommend(FAN, 1000, include_seen=True, **options))
        assert len(left) == ITEMS - 3
        assert not {hidden, deleted, dismissed} & set(left)
        assert set(ids(shop.rec.recommend(FAN, among=before, **options))) == set(before[3:])
    assert ids(shop.rec.recommend("stranger", among=before[:3], method=method)) == [dismissed]


def test_a_user_set_aside_is_still_served(shop, method):
    shop.rec.trust(FAN, False)
    shop.rec.refresh()
    assert shop.rec.status().set_aside == 1
    rows = shop.rec.recommend(FAN, 8, method=method)
    assert not shop.history(FAN).keys() & ids(rows)
    assert (share_of_genre(rows, 0) == 1) == shop.is_personal(method)


def test_an_alias_stands_for_its_item(shop, method):
    rec, (best, second) = shop.rec, ids(shop.rec.recommend(FAN, 2, method=method))
    rec.merge_items("old-best", best)
    rec.merge_items("old-second", second)
    assert ids(rec.recommend(FAN, among=["old-best"], method=method)) == [best]
    assert ids(rec.recommend(FAN, 1, exclude=["old-best"], method=method)) == [second]
    assert rec.explain(FAN, "old-best", method) == rec.explain(FAN, best, method)
    visitors = [scores(rec.recommend_for({each: 5}, method=method)) for each in ("old-best", best)]
    assert visitors[0] == visitors[1]
    shop.sql("INSERT INTO cfdb.ratings VALUES (%s, 'old-second', 5)", [FAN])
    assert not {second, "old-second"} & set(ids(rec.recommend(FAN, 1000, method=method)))


def test_a_short_list_by_rating_heads_the_whole_ranking(open_shop, method):
    for built in (True, False):
        shop = open_shop(built=built)
        shop.sql("INSERT INTO cfdb._gray_sheep VALUES ('u1', 0.9) ON CONFLICT DO NOTHING")
        for options in shop.orders(method)[1:]:
            for user in ["stranger", *(f"u{number}" for number in range(12))]:
                everything = shop.rec.recommend(user, ITEMS, include_seen=True, **options)
                for n in (1, 12):
                    assert (
                        shop.rec.recommend(user, n, include_seen=True, **options) == everything[:n]
                    )
