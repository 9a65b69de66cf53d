"""Finds items that are one product under two ids.

Titles give the prior odds and the raters adjust them. Two copies of a product draw the same kind
of user, yet hardly anyone rates both; a sequel draws the same kind too, and its fans rate both.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from cfdb.detectors.taste_map import MAP, item_map, popularity_rank
from cfdb.detectors.titles import Likeness, Match, match_titles
from cfdb.numeric.matrices import Floats, Singles, marks
from cfdb.numeric.ratings import Ratings

# Log odds of being one product, when none, one or both of the titles give the year.
TITLE_ODDS = {
    Likeness.SAME: (4.0, 2.0, 6.0),
    Likeness.EDITION: (3.0, 1.5, 4.0),
    Likeness.SLIP: (0.5, 0.0, 3.0),
    Likeness.LETTER: (0.5, 0.0, 2.0),
    Likeness.NOTE: (-2.0, -2.0, 1.5),
    Likeness.SUBTITLE: (-3.0, -3.0, -1.0),
}


class DuplicatesConfig(NamedTuple):
    """Like TITLE_ODDS, chosen by judgment, but for the cost caps. All odds are logarithms."""

    telling_letters: int = 12  # Shorter titles are a letter apart by chance: "Blur" and "Blue".
    odds_per_letter: float = 0.4  # Taken off for each letter short of that.
    untitled_odds: float = -12.0  # Of a pair that has only its audience in common.
    rate_both: float = 0.03  # The share of the smaller audience that rates both copies.
    # Some catalogs do show both copies to everyone, so shared raters count only so much against.
    overlap_odds: tuple[float, float] = (-3.5, 12.0)
    taste_weight: float = 5.0  # Of the likeness of the two audiences.
    min_audience: int = 20  # That an item without a title needs.
    max_untitled: int = 4000  # Cost cap: the most rated items, whose copies are sought
    max_users: int = 2000  # among the ratings of the most active users.


CONFIG = DuplicatesConfig()


class Duplicate(NamedTuple):
    item: int  # has at least as many raters as the other
    other: int
    score: float
    reason: str


def find_duplicates(ratings: Ratings, titles: Sequence[str | None]) -> list[Duplicate]:
    """The pairs that are more likely than not one product, the likeliest first. `titles` has one
    entry per item. Two titled items are never paired on audience alone: so would two sizes of a
    shirt be."""
    raters = marks(ratings.by_item)
    audience = np.diff(raters.indptr)
    places = np.zeros((len(titles), 1), np.float32)
    if len(ratings):
        places = _audience_places(raters)

    candidates = dict.fromkeys(
        _untitled_lookalikes(raters, places, titles), (CONFIG.untitled_odds, "same audience")
    )
    for pair, match in match_titles(titles).items():
        candidates[pair] = _title_odds(match), match.likeness.value
    pairs = np.array(list(candidates), np.int32).reshape(-1, 2)
    swap = audience[pairs[:, 0]] < audience[pairs[:, 1]]
    items, others = np.where(swap[:, None], pairs[:, ::-1], pairs).T

    shared = raters[items].multiply(raters[others]).sum(axis=1).astype(np.int64)
    odds = np.array([prior for prior, _ in candidates.values()])
    # By chance, a user rates an item in proportion to how much else they rate.
    activity = raters.sum(axis=0).astype(np.float64)
    crowding = activity @ (activity - 1) / max(raters.nnz, 1) ** 2
    odds += _overlap_odds(shared, crowding * audience[items] * audience[others], audience[others])
    odds += _taste_odds(places[items], places[others])
    order = np.lexsort((others, items, -odds))
    likeness, found = [reason for _, reason in candidates.values()], []
    for pair in order[odds[order] > 0]:
        item, other = items[pair], others[pair]
        counts = f"{audience[item]} and {audience[other]} raters, {shared[pair]} shared"
        found.append(Duplicate(item, other, expit(odds[pair]), f"{likeness[pair]}; {counts}"))
    return found


def _audience_places(raters: csr_array) -> Singles:
    """Where each item's raters stand on the map of tastes, going by what else they rated.

    The items' own places would not do: that nobody rates both copies drives those apart.
    """
    audience = raters.sum(axis=1)[:, None]
    places = item_map(raters.T, popularity_rank(audience[:, 0]))
    weighted = raters.multiply((raters.sum(axis=0) + MAP.damping) ** -1).tocsr()
    tastes = raters.T @ places
    centers = weighted @ tastes - weighted.sum(axis=1)[:, None] * places
    lengths = np.linalg.norm(centers, axis=1, keepdims=True) + 1e-9
    return np.asarray(centers / lengths * audience / (audience + MAP.damping))


def _title_odds(match: Match) -> float:
    odds = TITLE_ODDS[match.likeness][match.years]
    if match.likeness is Likeness.LETTER:
        odds -= CONFIG.odds_per_letter * max(CONFIG.telling_letters - match.letters, 0)
    return odds


def _overlap_odds(shared: Floats, chance: Floats, smaller: Floats) -> Floats:
    """Log odds from the number who rated both, taken as Poisson under either hypothesis.

    `chance` is the number expected of unrelated items, and `smaller` the smaller audience.
    """
    if_one = CONFIG.rate_both * np.minimum(smaller, chance) + 1e-9
    if_two = smaller * -np.expm1(-chance / np.maximum(smaller, 1)) + 1e-9
    odds = if_two - if_one + shared * np.log(if_one / if_two)
    return np.asarray(np.clip(odds, *CONFIG.overlap_odds))


def _taste_odds(places: Singles, others: Singles) -> Floats:
    """Positive when the audiences are alike; near zero when either is too small to tell."""
    lengths = np.linalg.norm(places, axis=1) * np.linalg.norm(others, axis=1)
    return np.asarray(CONFIG.taste_weight * ((places * others).sum(axis=1) - 0.5 * lengths))


def _untitled_lookalikes(
    raters: csr_array, places: Singles, titles: Sequence[str | None]
) -> Iterator[tuple[int, int]]:
    """Each well-known item without a title, with the item most likely to be its copy."""
    audience = np.diff(raters.indptr)
    known = np.argsort(-audience, kind="stable")[: CONFIG.max_untitled]
    known = known[audience[known] >= CONFIG.min_audience]
    untitled = [row for row, item in enumerate(known) if not titles[item]]
    if not untitled:
        return
    panel = raters[known][
        :, np.argsort(-raters.sum(axis=0), kind="stable")[: CONFIG.max_users]
    ].toarray()
    sizes = panel.sum(axis=1)
    for row, shared in zip(untitled, panel[untitled] @ panel.T, strict=True):
        chance = sizes[row] * sizes / panel.shape[1]
        odds = _overlap_odds(shared, chance, np.minimum(sizes[row], sizes))
        odds += _taste_odds(places[known[[row]]], places[known])
        odds[row] = -np.inf
        if odds.max() > 0:
            item, other = sorted(known[[row, odds.argmax()]].tolist())
            yield item, other
