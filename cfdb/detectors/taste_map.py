"""A rough, quick map of which items go together, shared by the detectors."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cfdb.numeric.matrices import Floats, Singles, leading_axes


class TasteMapConfig(NamedTuple):
    dimensions: int = 16  # Cost cap.
    bands: int = 40  # Chosen: groups of equally popular items.
    damping: float = 10.0  # Chosen: ratings at which a user or an item counts half.


MAP = TasteMapConfig()


def popularity_rank(popularity: Floats) -> Floats:
    """Each item's place, as a share of the rated items. Ties share one; the unrated exceed 1."""
    _, level, tied = np.unique(-popularity, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(tied) - tied / 2)[level] / np.count_nonzero(popularity))


def popularity_bands(rank: Floats) -> NDArray[np.intp]:
    """Numbers from 0 that equally popular items share."""
    return np.unique(np.floor(MAP.bands * np.sqrt(rank)), return_inverse=True)[1]


def item_map(chosen: csr_array, rank: Floats) -> Singles:
    """A place for each item, near the items that share its audience.

    `chosen` is a users-by-items pattern. The places of equally popular items average to zero, and
    a place's length grows from 0 to about 1 with the item's number of raters.
    """
    popularity = chosen.sum(axis=0)[:, None]
    item_scale = (popularity + MAP.damping) ** -0.5
    user_scale = 1 / (chosen.sum(axis=1)[:, None] + MAP.damping)
    band = popularity_bands(rank)
    bands = csr_array((np.ones(len(band), np.float32), (band, np.arange(len(band)))))

    def centered(places: Singles) -> Singles:
        return np.asarray(places - (bands @ places / bands.sum(axis=1)[:, None])[band])

    def through_users(places: Singles) -> Singles:
        return centered(item_scale * (chosen.T @ (user_scale * (chosen @ (item_scale * places)))))

    places = leading_axes(through_users, len(rank), MAP.dimensions)
    # Bounded lengths, so that one item, such as the target of an attack, cannot pass for a taste.
    places /= np.linalg.norm(places, axis=1, keepdims=True) + 1e-9
    return centered(places * (popularity / (popularity + MAP.damping)) ** 2)
