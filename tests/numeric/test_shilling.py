import numpy as np
import pandas as pd
import pytest

from benchmarks.fakes import KINDS, fake_profiles, pick_target
from cfdb.detectors.shilling import find_gangs
from tests.numeric.crowds import crowd, frame, indexed, real

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def honest():
    return crowd()


def suspects(*frames, implicit=False):
    ratings, users, items = indexed(pd.concat(frames), implicit)
    rows = [
        (users[user], score, gang.clear, gang.pushed, items[gang.target])
        for gang in find_gangs(ratings)
        for user, score in zip(gang.users, gang.scores, strict=True)
    ]
    found = pd.DataFrame(rows, columns=["user", "score", "clear", "pushed", "target"])
    return found.astype({"clear": bool, "pushed": bool}).set_index("user")


def set_aside(*frames, implicit=False):
    found = suspects(*frames, implicit=implicit)
    return set(found.index[found["clear"]])


def assert_caught(found, fakes):
    planted = set(fakes["user_id"])
    assert len(found & planted) >= 0.95 * len(planted)
    assert len(found - planted) <= 2


@pytest.mark.parametrize("push", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_an_attack_is_caught_and_its_target_named(honest, kind, push):
    target = pick_target(honest, push, seed=1)
    fakes = fake_profiles(honest, kind, target, push, share=0.03, seed=1)
    found = suspects(honest, fakes)
    assert_caught(set(found.index[found["clear"]]), fakes)
    assert set(zip(found["target"], found["pushed"], strict=True)) == {(target, push)}
    assert found["score"].between(0.5, 1).all()


def test_two_gangs_are_both_caught(honest):
    first = fake_profiles(honest, "average", "item-300", True, share=0.05, seed=1)
    second = fake_profiles(honest, "popular", "item-9", False, share=0.03, seed=2)
    second["user_id"] += "-second"
    assert_caught(set_aside(honest, first, second), pd.concat([first, second]))


def test_a_push_is_caught_under_implicit_feedback(honest):
    fakes = fake_profiles(honest, "random", "item-300", True, share=0.05, seed=1)
    assert_caught(set_aside(honest, fakes, implicit=True), fakes)


def test_the_order_of_rows_does_not_matter(honest):
    attacked = pd.concat([honest, fake_profiles(honest, "average", "item-300", True, 0.03, 1)])
    pd.testing.assert_frame_equal(suspects(attacked), suspects(attacked[::-1]))


@pytest.mark.parametrize("stars", [1, 5])
@pytest.mark.parametrize("size", [0, 3, 10, 60])
def test_honest_newcomers_may_agree_on_a_hit_or_a_flop(honest, size, stars):
    joined = honest["user_id"].isin(honest["user_id"].unique()[:80])
    newcomers = honest[joined].groupby("user_id").head(size)
    verdicts = frame(honest["user_id"][joined].unique(), "premiere", stars)
    assert set_aside(honest[~joined], newcomers, verdicts) == set()


def test_newcomers_may_praise_a_few_famous_items(honest):
    rng = np.random.default_rng(0)
    picks = [["hit", *(f"item-{n}" for n in rng.choice(20, 5, replace=False))] for _ in range(30)]
    assert set_aside(honest, *(frame(f"new-{n}", ids, 5) for n, ids in enumerate(picks))) == set()


def test_users_who_answer_a_survey_and_disagree_are_honest(honest):
    drawn = fake_profiles(honest, "popular", "item-300", True, share=0.1, seed=0)
    asked = drawn.index[drawn["item_id"] == "item-300"]
    drawn.loc[asked[::2], "rating"] = 3
    regulars = frame(honest["user_id"].unique()[:20], "item-300", [5, 3] * 10)
    assert set_aside(honest[honest["item_id"] != "item-300"], regulars, drawn) == set()


def test_a_club_with_one_reading_list_is_not_set_aside():
    ratings = crowd(users=2000, genres=20)
    for seed in range(5):
        read = [f"item-{n}" for n in np.random.default_rng(seed).choice(400, 60, replace=False)]
        assert set_aside(ratings, *(frame(f"member-{n}", read, 5) for n in range(30))) == set()


def wholesalers(ratings, count):
    """Each buys about a third of the catalog, whatever its genre."""
    rng = np.random.default_rng(0)
    popularity = np.sqrt(ratings["item_id"].value_counts())
    picks = (
        rng.choice(popularity.index, size, replace=False, p=popularity / popularity.sum())
        for size in rng.integers(300, 700, count)
    )
    return [frame(f"wholesaler-{n}", items, 12) for n, items in enumerate(picks)]


@pytest.mark.parametrize("count", [15, 100])
def test_wholesalers_are_not_accused_and_do_not_hide_a_gang(count):
    retail = crowd(users=1000, items=1500, genres=10)
    assert suspects(retail, *wholesalers(retail, count), implicit=True).empty
    fakes = fake_profiles(retail, "random", "item-1400", True, share=0.03, seed=1)
    found = set_aside(retail, *wholesalers(retail, count), fakes, implicit=True)
    assert found >= set(fakes["user_id"])


def test_a_build_sets_no_wholesaler_aside(rec):
    retail = crowd(users=300, items=1500, genres=10)
    rec.configure(feedback="implicit", k=5)
    rec.load(pd.concat([retail, *wholesalers(retail, 15)]), build=False)
    rec.build(learn=False)
    assert rec.status().set_aside == 0
    assert rec.suspects().empty


def test_customers_of_a_branch_with_goods_of_its_own_are_not_accused():
    rng = np.random.default_rng(0)
    retail = crowd(users=1000, items=6000, genres=10)
    customers = fake_profiles(
        retail, "random", pick_target(retail, True, seed=1), True, share=0.015, seed=1
    )
    local = [
        frame(customer, [f"local-{n}" for n in rng.choice(25, 6, replace=False)], 1)
        for customer in customers["user_id"].unique()
    ]
    assert_caught(set_aside(retail, customers, implicit=True), customers)
    assert suspects(retail, customers, *local, implicit=True).empty


@pytest.mark.parametrize("seed", range(40, 70))
def test_random_data_has_no_suspects(seed):
    rng = np.random.default_rng(seed)
    activity = rng.lognormal(0, 1, rng.integers(10, 500))
    popularity = np.arange(1.0, rng.integers(3, 300)) ** -rng.choice([0, 0.5, 1])
    chance = np.outer(activity, popularity / popularity.mean()) * rng.choice([0.05, 0.5])
    users, items = np.nonzero(rng.random(chance.shape) < chance)
    stars = np.where(items == 0, 5, rng.integers(1, 6, len(items)))
    assert suspects(frame(users, items, stars)).empty


@pytest.mark.parametrize("users", [0, 1, 300])
def test_identical_users_are_not_suspects(users):
    same = frame(np.repeat(range(users), 20), np.tile(range(20), users), 5)
    assert suspects(same).empty


def test_likes_alone_raise_no_suspicion(honest):
    assert set_aside(honest[honest["rating"] >= 4].assign(rating=1)) == set()


@pytest.mark.parametrize("name", ["ml-latest-small", "movietweetings-100k"])
def test_real_users_stay_and_fakes_among_them_go(name):
    ratings = real(name).ratings
    assert set_aside(ratings) == set()
    target = pick_target(ratings, True, seed=0)
    fakes = fake_profiles(ratings, "popular", target, True, share=0.01, seed=0, filler=0.01)
    assert_caught(set_aside(ratings, fakes), fakes)
