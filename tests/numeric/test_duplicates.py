import numpy as np
import pytest

from benchmarks.synonyms import split_items
from cfdb.detectors.duplicates import find_duplicates
from tests.numeric.crowds import crowd, frame, indexed, real

pytestmark = pytest.mark.filterwarnings("error")


def unrated(*titles):
    ratings, _, _ = indexed(frame([], [], []), item_ids=range(len(titles)))
    return find_duplicates(ratings, titles)


def proposed(ratings, titles):
    """The reason for each pair of ids. `titles` maps ids to titles."""
    ids = sorted({*ratings["item_id"], *titles})
    found = find_duplicates(indexed(ratings, item_ids=ids)[0], [titles.get(item) for item in ids])
    assert np.all(np.diff([pair.score for pair in found]) <= 0)
    return {frozenset((ids[item], ids[other])): reason for item, other, _, reason in found}


@pytest.mark.parametrize(
    "titles",
    [
        ("The Matrix (1999)", "MATRIX, THE (1999)"),
        ("A Few Good Men", "Few Good Men, A"),
        ("Amélie", "Amelie (2001)"),
        ("Spider-Man", "Spiderman"),
        ("Fast & Furious", "Fast and Furious"),
        ("Rocky II", "Rocky 2"),
        ("Dune (Hardcover)", "Dune - Paperback"),
        ("Blade Runner (1982)", "Blade Runner: Director's Cut (1982)"),
        ("Alien", "Alien (25th Anniversary Edition)"),
        ("Pride and Prejudice", "Pride and Prejduice"),
        ("The Shawshank Redemption", "The Shawshank Redemtion"),
        ("Seven (1995)", "Seven (Sieben) (1995)"),
        ("Война и мир", "ВОЙНА И МИР!"),
        ("千と千尋の神隠し", "千と千尋の神隠し [DVD]"),
    ],
)
def test_titles_of_one_product(titles):
    found = unrated(*titles)
    assert [pair[:2] for pair in found] == [(0, 1)]
    assert 0.5 < found[0].score <= 1


@pytest.mark.parametrize(
    "titles",
    [
        ("Rocky", "Rocky II", "Rocky III", "Rocky V"),
        ("Dune", "Dune: Part Two", "Dune (Part 2 Special Edition)"),
        ("Kill Bill: Vol. 1 (2003)", "Kill Bill: Vol. 2 (2003)", "Kill Bill (2003)"),
        ("Blade Runner", "Blade Runner: Black Out", "Blade Runner 2049"),
        ("Alien", "Aliens"),
        ("Psycho (1960)", "Psycho (1998)"),
        ("iPhone 13", "iPhone 14", "iPhone 14 Pro", "iPhone 14+"),
        ("Linen Shirt, Size M", "Linen Shirt, Size L", "Linen Shirt, Size XL", "Linen Shirt"),
        ("Linen Shirt (Red)", "Linen Shirt (Blue)", "Linen Shirt"),
        ("Rechargeable Batteries AA", "Rechargeable Batteries AAA"),
        ("Copper Cable 1.5 m", "Copper Cable 15 m"),
        ("Vitamin A", "Vitamin C", "Vitamin"),
        ("Learning C", "Learning C++", "Learning C#"),
        ("東京物語", "東京夜曲", "東京物話"),
        ("काम", "कम", "कीमा"),
        (None, None, "", "", "?", "!"),
        ("Untitled",) * 50,
        (),
    ],
)
def test_titles_of_different_products(titles):
    assert unrated(*titles) == []


@pytest.fixture(scope="module")
def split():
    """A crowd in which every other rater of one item went to its copy."""
    ratings = crowd(users=1500, genres=15)
    ratings.loc[ratings.index[ratings["item_id"] == "item-20"][::2], "item_id"] = "copy"
    return ratings


def test_the_raters_tell_a_copy_from_a_sequel(split):
    titles = {item: f"Film {item[5:]}" for item in set(split["item_id"])}
    titles |= {"item-20": "Dune", "copy": "Dune: A Novel"}
    titles |= {"item-1": "Tron", "item-2": "Tron: Legacy"}
    ((pair, reason),) = proposed(split, titles).items()
    assert pair == {"item-20", "copy"}
    assert reason.startswith("same title but for a subtitle") and reason.endswith("0 shared")


def test_untitled_copies_are_found_by_their_audience(split):
    assert set(proposed(split, {})) == {frozenset(("item-20", "copy"))}


def test_two_sizes_are_not_joined_by_their_audience(split):
    titles = {item: f"Product {item[5:]}" for item in set(split["item_id"])}
    assert proposed(split, titles | {"item-20": "Shirt, Size M", "copy": "Shirt, Size L"}) == {}


def test_the_better_known_item_comes_first():
    ratings, _, _ = indexed(frame(["ada", "bob", "cy"], ["a", "b", "b"], 5))
    found = find_duplicates(ratings, ["Heat", "heat"])
    assert [pair[:2] for pair in found] == [(1, 0)]


@pytest.mark.parametrize("name", ["ml-latest-small", "movietweetings-100k"])
def test_split_items_are_found_in_real_catalogs(name):
    data = real(name)
    ratings, items, planted = split_items(data.ratings, data.items, seed=0)
    found = set(proposed(ratings, dict(zip(items["item_id"], items["title"], strict=True))))
    right = found & {frozenset(pair) for pair in planted.to_numpy()}
    assert len(right) >= 0.9 * max(len(found), len(planted))
