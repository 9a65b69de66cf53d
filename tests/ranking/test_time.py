"""What the ranker makes of order and time."""

import numpy as np
import pandas as pd
import pytest

from cfdb import InvalidInput
from cfdb.numeric.log import Log
from cfdb.numeric.ratings import Ratings
from cfdb.numeric.replay import cut_and_clock, replay_in_time
from cfdb.numeric.softmax import fit_softmax
from tests.ranking.visits import OPENING, item
from tests.serving.shops import assert_explained, ids

NOW = OPENING + pd.Timedelta(hours=700)


def minutes(count):
    return NOW + pd.Timedelta(minutes=count)


def test_the_list_follows_the_latest_item_in_the_direction_that_people_go(site):
    for first, last in [(20, 120), (120, 20)]:
        rows = site.rec.recommend(
            "stranger", 3, recent=[item(first), item(last)], exclude=[item(last)]
        )
        assert rows[0].item_id == item(last + 1)
        assert_explained(site.rec, "stranger", rows, recent=[item(first), item(last)])


@pytest.mark.parametrize("user", ["u3", "stranger"])
@pytest.mark.parametrize("method", ["hybrid", "item"])
def test_recent_items_count_as_stored_views(site, user, method):
    visit = [item(50), item(51), item(50)]
    unstored = site.rec.recommend(user, 20, recent=visit, method=method)
    assert unstored != site.rec.recommend(user, 20, method=method)
    site.sql("UPDATE cfdb._clock SET latest = 4e9")  # so that the views make nothing hot
    unstored = site.rec.recommend(user, 20, recent=visit, method=method)
    for each in visit:
        site.rec.track(user, each)
    stored = site.rec.recommend(user, 20, method=method)
    assert ids(stored) == ids(unstored)
    assert [row.score for row in stored] == pytest.approx([row.score for row in unstored], rel=1e-4)


def test_recent_is_checked(site):
    with pytest.raises(InvalidInput, match="recent"):
        site.rec.recommend("u3", recent=[""])
    assert site.rec.recommend("u3", recent=[]) == site.rec.recommend("u3")
    assert len(site.rec.recommend("u3", recent=["unknown"] * 2000)) == 10


def test_a_step_that_is_newer_than_the_build_counts(site):
    for number in range(30):
        site.rec.track(f"new{number}", item(70), at=minutes(2 * number))
        site.rec.track(f"new{number}", "sequel", at=minutes(2 * number + 1))
    site.sql("SELECT cfdb.refresh(0)")
    assert "sequel" in ids(site.rec.recommend("stranger", 3, recent=[item(70)]))
    parts = site.rec.explain("stranger", "sequel", recent=[item(70)])
    assert ("follows", item(70)) in [part[:2] for part in parts if part.contribution > 0]
    site.rec.forget("new3")
    site.sql("SELECT cfdb.refresh(0)")
    assert site.sql("SELECT count(DISTINCT user_id) FROM cfdb._new_steps") == [(29,)]


@pytest.fixture
def news(site):
    """The weights that stand where there is too little to learn from."""
    site.sql("DELETE FROM cfdb._ranker WHERE value <> ''")
    return site


@pytest.mark.parametrize("folded", [False, True])
def test_an_item_that_is_an_hour_old_can_lead(news, folded):
    news.rec.track_many([(f"u{user}", "scoop", "view", 1, minutes(user)) for user in range(60)])
    if folded:
        news.sql("SELECT cfdb.refresh(0)")
    assert ids(news.rec.recommend("stranger", 1)) == ["scoop"]


@pytest.mark.parametrize("write", ["events", "ratings", "guests"])
def test_one_account_cannot_make_an_item_hot(news, write):
    before = ids(news.rec.recommend("stranger"))
    for batch in range(10):
        times = [minutes(batch + k / 100) for k in range(100)]
        if write == "ratings":
            news.rec.unrate("bot", "spam")
            news.sql("SELECT cfdb.refresh(0)")
            news.rec.rate("bot", "spam", 5, times[0])
        else:
            news.rec.track_many(
                [("bot" if write == "events" else None, "spam", "like", 1, at) for at in times]
            )
        assert "spam" not in ids(news.rec.recommend("stranger"))
        news.sql("SELECT cfdb.refresh(0)")
    assert len(set(before) & set(ids(news.rec.recommend("stranger")))) >= 9


def test_nor_can_it_cool_the_others(news):
    news.rec.track_many([(f"u{user}", "scoop", "view", 1, minutes(user)) for user in range(30)])
    news.rec.track_many([("bot", f"spam{k}", "view", 1, minutes(31)) for k in range(1000)])
    news.sql("SELECT cfdb.refresh(0)")
    assert ids(news.rec.recommend("stranger", 1)) == ["scoop"]


def test_a_write_years_after_an_import_leaves_the_lists_much_the_same(site):
    before = ids(site.rec.recommend("u3"))
    site.rec.track("someone", item(200))
    site.sql("SELECT cfdb.refresh(0)")
    assert site.sql("SELECT tick FROM cfdb._clock") == [(pytest.approx(0.002),)]
    assert len(set(before) & set(ids(site.rec.recommend("u3")))) >= 6


def test_likes_that_come_during_a_build_are_counted_once(site):
    site.rec.track_many([(f"u{user}", "scoop", "view", 1, minutes(user)) for user in range(9)])
    site.sql("SELECT cfdb.refresh(0)")
    heat = "SELECT fast, slow, born FROM cfdb._item_heat WHERE item_id = 'scoop'"
    expected = site.sql(heat)
    site.sql("DELETE FROM cfdb._item_heat WHERE item_id = 'scoop'; DELETE FROM cfdb._new_likes")
    for _ in range(2):
        site.sql("SELECT cfdb._note_likes_since(%s)", [minutes(-1)])
    assert site.sql(heat) == [pytest.approx(expected[0])]


def test_a_stored_list_is_used_only_within_the_lag_that_the_build_allows(site):
    def is_looked_up():
        return site.rec.recommend("u3")[0].score == 99

    site.rec.precompute(["u3"])
    site.sql("UPDATE cfdb._top_lists SET scores = array_fill(99, ARRAY[50])")
    site.sql("UPDATE cfdb._model SET harmless_lag = 0")
    assert is_looked_up()
    site.rec.track("someone", item(1))
    assert not is_looked_up()
    site.sql("UPDATE cfdb._model SET harmless_lag = 0.01")
    assert is_looked_up()


def test_on_news_a_build_allows_less_lag_than_on_a_steady_shelf(site, rec, sql):
    rng = np.random.default_rng(0)
    rows = np.arange(8000)
    stories = rows // 40 - rng.geometric(0.5, len(rows))
    times = OPENING + pd.to_timedelta(rows, "min")
    rec.load_events(
        pd.DataFrame(
            {
                "user_id": rng.integers(900, size=len(rows)),
                "item_id": stories,
                "happened_at": times,
                "kind": "view",
            }
        )
    )
    lag = "SELECT harmless_lag FROM cfdb._model"
    assert sql(lag)[0][0] <= 0.001 and site.sql(lag) == [(0.01,)]
    assert set(ids(rec.recommend("stranger", 3))) <= set(map(str, stories[-60:]))


def random_log(times, users=40):
    rng, size = np.random.default_rng(1), len(times)
    who, what = (
        rng.integers(users, size=size).astype(np.int32),
        rng.integers(90, size=size).astype(np.int32),
    )
    pairs = np.unique(np.column_stack([who, what]), axis=0)
    ratings = Ratings(*pairs.T, np.ones(len(pairs)), (users, 90), implicit=True)
    yes = np.ones(size, bool)
    return Log(
        who, what, np.array(times, float), np.ones(size, np.float32), yes, yes, yes, yes, ratings
    )


def test_times_are_usable_unless_nearly_all_are_those_of_loads():
    assert cut_and_clock(random_log(range(2000)))[0] == 1700
    assert cut_and_clock(random_log([0] * 1900 + [*range(1, 101)]))[0] == 1900
    assert cut_and_clock(random_log([0] * 1990 + [*range(1, 11)])) is None
    assert cut_and_clock(random_log([0] * 1000 + [1] * 1000)) is None


def test_a_replay_hides_each_answer_from_its_case_and_from_the_past():
    log = random_log(np.arange(2000) // 3, users=400)
    replay = replay_in_time(log.scale, log, *cut_and_clock(log))
    cases, written = replay.cases, replay.log
    assert 0 < np.sum(cases.upto == replay.cut) < len(cases)
    assert cases.answers.sum(axis=1).all()
    assert (cases.times <= written.times[cases.upto - 1][cases.histories.users]).all()
    past = set(zip(replay.past.users, replay.past.items, strict=True))
    assert past == set(zip(replay.past_log.users, replay.past_log.items, strict=True))
    assert (cases.answers * cases.seen).nnz < 0.1 * cases.answers.nnz


def test_the_softmax_recovers_the_weights_that_made_the_choices():
    rng, truth = np.random.default_rng(0), np.array([2, -1, 0])
    features = rng.normal(size=(3000, 8, 3)).astype(np.float32)
    offsets = rng.normal(size=(3000, 8)).astype(np.float32)
    picks = (features @ truth + offsets + rng.gumbel(size=(3000, 8))).argmax(axis=1)
    chosen = np.eye(8, dtype=np.float32)[picks].ravel()
    given = features.reshape(-1, 3), offsets.ravel(), np.arange(3001) * 8, chosen
    assert fit_softmax(*given, np.zeros(3), np.ones(3)) == pytest.approx(truth, abs=0.1)
    assert fit_softmax(*given, np.ones(3), np.full(3, 1e8)) == pytest.approx(1, abs=0.01)


def test_one_accounts_burst_does_not_set_the_pace():
    log = random_log([*range(0, 4_000_000, 1000), *range(4_000_000, 4_001_000)], users=400)
    log.users[4000:] = 0
    cut, clock = cut_and_clock(log)
    assert cut < 3600 and clock.span == pytest.approx(4e6, rel=0.05)


def test_a_first_event_that_weighs_nothing_does_not_hide_the_like_after_it():
    log = random_log(range(3))
    log.users[:], log.items[:], log.values[0] = 0, 0, 0
    assert log.new_likes.tolist() == [1]


def test_one_view_makes_nothing_a_strangers_candidate_whatever_the_weights(site):
    site.sql("UPDATE cfdb._ranker SET weights = '{-3,0,0,0,0,0}' WHERE value = 'popularity'")
    site.rec.track("one", "junk", at=minutes(1))
    for _ in ("before the fold", "after it"):
        assert "junk" not in ids(site.rec.recommend("stranger", 30))
        site.sql("SELECT cfdb.refresh(0)")
