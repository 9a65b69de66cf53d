"""Finds items that are one product under two ids.

Titles give the prior odds and the raters adjust them. Two copies of a product draw the same kind
of user, yet hardly anyone rates both; a sequel draws the same kind too, and its fans rate both.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from cfdb.detectors.taste_map import DAMPING, fame_rank, item_map
from cfdb.detectors.titles import Likeness, Match, match_titles
from cfdb.numeric.matrices import Floats, Indices, Singles, marks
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
# Titles shorter than this are a letter apart by chance: "Blur" and "Blue".
TELLING_LETTERS = 12
ODDS_PER_LETTER = 0.4
UNTITLED_ODDS = -12.0
UNTITLED_REASON = "same audience"
# The share of the smaller audience that rates both copies of a product.
RATE_BOTH = 0.03
# Some catalogs do show both copies to everyone, so shared raters count only so much against.
OVERLAP_ODDS_RANGE = (-3.5, 12.0)
TASTE_WEIGHT = 5.0
# Without a title, only this many of the most rated items have audience enough to tell.
MAX_UNTITLED = 4000
MIN_AUDIENCE = 20
# Their copies are sought among the ratings of this many of the most active users.
PANEL = 2000


@dataclass(frozen=True)
class Duplicates:
    """One entry per pair, the likeliest first. `items` has at least as many raters as `others`."""

    items: Indices
    others: Indices
    scores: Floats
    reasons: list[str]


def find_duplicates(ratings: Ratings, titles: Sequence[str | None]) -> Duplicates:
    """The pairs that are more likely than not one product. `titles` has one entry per item.

    Two titled items are never paired on audience alone: so would two sizes of a shirt be.
    """
    raters = marks(ratings.by_item)
    audience = np.diff(raters.indptr)
    places = np.zeros((len(titles), 1), np.float32)
    if len(ratings):
        places = _audience_places(raters)

    candidates = dict.fromkeys(
        _untitled_lookalikes(raters, places, titles), (UNTITLED_ODDS, UNTITLED_REASON)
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
    order = order[odds[order] > 0]
    likeness = [reason for _, reason in candidates.values()]
    reasons = [
        f"{likeness[p]}; {audience[items[p]]} and {audience[others[p]]} raters, {shared[p]} shared"
        for p in order
    ]
    return Duplicates(items[order], others[order], expit(odds[order]), reasons)


def _audience_places(raters: csr_array) -> Singles:
    """Where each item's raters stand on the map of tastes, going by what else they rated.

    The items' own places would not do: that nobody rates both copies drives those apart.
    """
    audience = raters.sum(axis=1)[:, None]
    places = item_map(raters.T, fame_rank(audience[:, 0]))
    weighted = raters.multiply((raters.sum(axis=0) + DAMPING) ** -1).tocsr()
    tastes = raters.T @ places
    centers = weighted @ tastes - weighted.sum(axis=1)[:, None] * places
    lengths = np.linalg.norm(centers, axis=1, keepdims=True) + 1e-9
    return np.asarray(centers / lengths * audience / (audience + DAMPING))


def _title_odds(match: Match) -> float:
    odds = TITLE_ODDS[match.likeness][match.years]
    if match.likeness is Likeness.LETTER:
        odds -= ODDS_PER_LETTER * max(TELLING_LETTERS - match.letters, 0)
    return odds


def _overlap_odds(shared: Floats, chance: Floats, smaller: Floats) -> Floats:
    """Log odds from the number who rated both, taken as Poisson under either hypothesis.

    `chance` is the number expected of unrelated items, and `smaller` the smaller audience.
    """
    if_one = RATE_BOTH * np.minimum(smaller, chance) + 1e-9
    if_two = smaller * -np.expm1(-chance / np.maximum(smaller, 1)) + 1e-9
    odds = if_two - if_one + shared * np.log(if_one / if_two)
    return np.asarray(np.clip(odds, *OVERLAP_ODDS_RANGE))


def _taste_odds(places: Singles, others: Singles) -> Floats:
    """Positive when the audiences are alike; near zero when either is too small to tell."""
    lengths = np.linalg.norm(places, axis=1) * np.linalg.norm(others, axis=1)
    return np.asarray(TASTE_WEIGHT * ((places * others).sum(axis=1) - 0.5 * lengths))


def _untitled_lookalikes(
    raters: csr_array, places: Singles, titles: Sequence[str | None]
) -> Iterator[tuple[int, int]]:
    """Each well-known item without a title, with the item most likely to be its copy."""
    audience = np.diff(raters.indptr)
    known = np.argsort(-audience, kind="stable")[:MAX_UNTITLED]
    known = known[audience[known] >= MIN_AUDIENCE]
    untitled = [row for row, item in enumerate(known) if not titles[item]]
    if not untitled:
        return
    panel = raters[known][:, np.argsort(-raters.sum(axis=0), kind="stable")[:PANEL]].toarray()
    sizes = panel.sum(axis=1)
    for row, shared in zip(untitled, panel[untitled] @ panel.T, strict=True):
        chance = sizes[row] * sizes / panel.shape[1]
        odds = _overlap_odds(shared, chance, np.minimum(sizes[row], sizes))
        odds += _taste_odds(places[known[[row]]], places[known])
        odds[row] = -np.inf
        if odds.max() > 0:
            item, other = sorted(known[[row, odds.argmax()]].tolist())
            yield item, other
