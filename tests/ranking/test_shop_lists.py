"""bought_together, buy_again, similar_items, audience and because."""

import numpy as np
import pandas as pd
import pytest

from cfdb import InvalidInput
from tests.ranking.visits import OPENING, item
from tests.serving.shops import ids

BEFORE_AND_AFTER = pytest.mark.parametrize("built", [False, True])


def settle(rec, built):
    rec.build() if built else rec.refresh()


def buy(rec, baskets):
    """Baskets of (user, day, items)."""
    rec.track_many(
        (user, each, "purchase", 1, OPENING + pd.Timedelta(days=day), number)
        for number, (user, day, items) in enumerate(baskets)
        for each in items
    )


def similar(rec, name, n=10, **options):
    return [row.id for row in rec.similar_items(name, n, **options)]


@BEFORE_AND_AFTER
def test_guests_baskets_give_complements_before_the_bestseller(rec, built):
    rng = np.random.default_rng(0)
    pairs = [("pasta", "sauce"), ("tent", "pegs"), ("razor", "foam"), ("tea", "mug")]
    buy(rec, [
        (None, k / 10, [first, *[second] * (rng.random() < 0.75), *["bananas"] * (rng.random() < 0.45)])
        for k, (first, second) in enumerate(pairs * 60)
    ])  # fmt: skip
    settle(rec, built)
    assert [rec.bought_together(first, 1)[0].item_id for first, _ in pairs] == [b for _, b in pairs]
    assert set(ids(rec.bought_together(["pasta", "tent"], 3))) == {"sauce", "pegs", "bananas"}
    assert {row.source for row in rec.bought_together("unknown")} <= {"hybrid", "baseline"}


def test_variants_of_the_cart_leave_room_for_complements(rec):
    mugs = [f"mug{k}" for k in range(12)]
    for name in [*mugs, *(f"other{k}" for k in range(60))]:
        rec.put_item(name, f"{name.rstrip('0123456789')} ware")
    rng = np.random.default_rng(0)
    buy(
        rec,
        [
            (f"u{k}", 0, ["mug0", *rng.choice(mugs[1:], 5), *["tea"] * (k % 4 == 0)])
            for k in range(80)
        ],
    )
    rec.build()
    assert "tea" in ids(rec.bought_together("mug0", 6))


def test_one_users_visits_cannot_lead_it(rec):
    visits = [(f"u{k}", "pegs") for k in range(9)] + [("bot", "junk")] * 60
    visits += [(f"u{k}", "pegs") for k in range(9)]
    rec.track_many(
        (user, name, "view", 1, OPENING + pd.Timedelta(hours=hour, minutes=minute))
        for hour, (user, other) in enumerate(visits)
        for minute, name in enumerate(("tent", other))
    )
    rec.build()
    assert ids(rec.bought_together("tent", 1)) == ["pegs"]


def test_without_baskets_it_takes_what_came_close_together_in_time(rec):
    hours = [
        (f"u{k % 9}", name, 24 * k + hour)
        for k in range(60)
        for name, hour in [("tent", 0), ("pegs", 0.1), ("soap", 9)]
    ]
    rec.track_many(
        [(user, name, "view", 1, OPENING + pd.Timedelta(hours=at)) for user, name, at in hours]
    )
    rec.build()
    assert ids(rec.bought_together("tent", 1)) == ["pegs"]


def test_milk_comes_back_and_a_kettle_does_not(rec):
    weekly = [
        (f"u{user}", 7 * week + user % 7, ["milk"]) for user in range(20) for week in range(8)
    ]
    once = [(f"u{user}", user, ["kettle"]) for user in range(20)]
    buy(rec, [*weekly, *once, ("ada", 48, ["kettle", "milk", "scarf", "hat"])])
    rec.track("ada", "scarf", "return", at=OPENING + pd.Timedelta(days=49))
    rec.track("ada", "window", "view", at=OPENING + pd.Timedelta(days=49))
    rec.build()
    milk, *others = rec.buy_again("ada")
    assert (milk.item_id, set(ids(others))) == ("milk", {"hat", "kettle"})
    assert milk.score > 5 * others[0].score
    rec.dismiss("ada", "milk")
    rec.rate("ada", "hat", 1)
    rec.track("u1", "milk", "dislike")
    assert ids(rec.buy_again("u1")) == ["kettle"]
    assert ids(rec.buy_again("ada")) == ["kettle"]
    assert rec.buy_again("stranger") == []


def test_counts_can_be_bought_again(rec):
    rec.configure(feedback="implicit")
    rec.rate_many([("ada", "tea", 9), ("ada", "pot", 1), ("bob", "jam", 20)])
    assert ids(rec.buy_again("ada")) == ["tea", "pot"]


@BEFORE_AND_AFTER
def test_fans_who_hate_the_other_item_do_not_make_it_similar(rec, built):
    rec.rate_many(
        [(f"u{k}", name, stars) for k in range(20) for name, stars in [("book", 5), ("film", 1)]]
    )
    rec.rate_many([(f"u{k}", "sequel", 5) for k in range(12)])
    settle(rec, built)
    assert similar(rec, "book") == ["sequel"]
    assert similar(rec, "book", method="item") == ["film", "sequel"]


@BEFORE_AND_AFTER
def test_one_huge_account_does_not_fool_it(rec, built):
    baskets = [(f"u{k}", 0, ["tent", *["pegs"] * (k < 2)]) for k in range(30)]
    buy(rec, [*baskets, ("guest", 0, ["tent", "pegs", *(f"junk{k}" for k in range(200))])])
    settle(rec, built)
    first, second = rec.similar_items("pegs", 2)
    assert first.id == "tent" and first.similarity > 1.3 * second.similarity


def test_thin_evidence_scores_low_and_text_fills_the_list(site):
    rec = site.rec
    rec.put_item("rare", "Blue series7", ["aisle 1"])
    rec.put_item("blank")
    rec.track_many([("u3", "rare"), ("u3", "blank")])
    rec.refresh()
    assert set(similar(rec, "rare", 5)) <= {item(number) for number in range(42, 48)}
    assert len(similar(rec, "rare", 30)) == 30
    thin = [row for row in rec.similar_items("blank") if row.id != "rare"]
    assert thin[0].similarity < rec.similar_items(item(100))[0].similarity / 2
    assert rec.similar_items("unknown") == []


def test_an_audience_likes_what_is_similar_and_lacks_the_item(site):
    rec, wanted = site.rec, item(100)
    rows = rec.audience(wanted, 20)
    assert rows == sorted(rows, key=lambda row: (-row.score, row.user_id)) and len(rows) == 20
    assert rec.audience(wanted, 5) == rows[:5]

    def mean_place(users):
        lists = rec.recommend_many(users, 100)
        return (
            lists[lists["item_id"] == wanted]
            .set_index("user_id")["rank"]
            .reindex(users)
            .fillna(101)
            .mean()
        )

    assert (
        mean_place([row.user_id for row in rows]) < mean_place([f"u{k}" for k in range(20)]) * 0.7
    )
    bought, dismissed, forgotten = (row.user_id for row in rows[:3])
    rec.track(bought, wanted, "purchase")
    rec.dismiss(dismissed, wanted)
    rec.forget(forgotten)
    assert not {bought, dismissed, forgotten} & {row.user_id for row in rec.audience(wanted, 1000)}


def test_raters_who_have_long_been_silent_come_last_in_an_audience(site):
    rec = site.rec
    for user, at in [("gone", "2020-01-01"), ("here", "2024-01-29")]:
        rec.rate_many([(user, item(number), 5, at) for number in (1, 2, 3)])
    found = dict(rec.audience(item(0), 1000))
    assert found["here"] > 3 * found["gone"]


def test_a_reason_is_the_history_item_that_explain_weighs_most(site):
    rec, given = site.rec, set()
    for row in rec.recommend("u3", 8):
        parts = pd.DataFrame(rec.explain("u3", row.item_id))
        parts = parts[~parts["kind"].isin(["text", "tag"])].groupby("via")["contribution"].sum()
        assert rec.because("u3", row.item_id) == {row.item_id: parts.idxmax()}
        given.add(parts.idxmax())
    frame = rec.recommend_many(["u3", "stranger"], 8, because=True)
    assert frame.drop(columns="because").equals(rec.recommend_many(["u3", "stranger"], 8))
    assert frame["because"][:8].tolist() == list(rec.because("u3", frame["item_id"][:8]).values())
    assert frame["because"][:8].nunique() >= len(given) and frame["because"][8:].isna().all()
    assert rec.because("u3", []) == {}


def test_bad_arguments_are_refused(site):
    rec = site.rec
    for call, cause in [
        (lambda: rec.similar_items("i001", method="user"), "method"),
        (lambda: rec.bought_together([""]), "item_ids"),
        (lambda: rec.buy_again("u3", -1), "n must"),
        (lambda: rec.audience("i001", -1), "n must"),
        (lambda: rec.because("u3", range(1001)), "item_ids"),
        (lambda: rec.buy_again("u3", method="item"), "method"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            call()
    assert len(rec.bought_together([])) == 10
