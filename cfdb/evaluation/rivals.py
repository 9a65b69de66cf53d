"""The lists that anyone could make without cfdb, from the same past. Each comes in a few variants."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cfdb.evaluation.holdout import LONGEST_WINDOW_DAYS
from cfdb.evaluation.plan import Plan

BESTSELLERS, HAD_BEFORE = "recent bestsellers", "what they had before"
_HOURS = {
    "1 hour": 1,
    "1 day": 24,
    "7 days": 24 * 7,
    f"{LONGEST_WINDOW_DAYS} days": 24 * LONGEST_WINDOW_DAYS,
}


class Rivals:
    """Ask it in time order."""

    def __init__(self, timeline: pd.DataFrame, catalog: pd.DataFrame, plan: Plan) -> None:
        wanted = timeline[timeline["item_id"].isin(catalog.index)]
        self._ids, self._times = catalog.index, wanted["at"].to_numpy()
        self._items = self._ids.get_indexer(pd.Index(wanted["item_id"]))
        self._place = {item: place for place, item in enumerate(self._ids)}
        self._raters = catalog["raters"].to_numpy() / (catalog["raters"].max() + 1)
        self._counts = np.zeros((len(_HOURS), len(catalog)))
        self._spans = [(0, 0)] * len(_HOURS)
        self._page = slice(plan.offset, plan.offset + plan.n)

    def lists(
        self,
        at: pd.Timestamp,
        past: pd.DataFrame,
        repeat: bool,
        among: list[str] | None,
        exclude: list[str],
    ) -> Iterator[tuple[str, list[str]]]:
        self._slide(at.to_datetime64())
        # A longer window breaks ties and fills up, and then the training rows do.
        ties = self._counts[-1] + self._raters
        if among is None:
            places = np.setdiff1d(np.flatnonzero(ties), self._places(exclude), assume_unique=True)
        else:
            places = np.sort(self._places(among))
        fractions, stop = ties[places] / (ties.max() + 1), self._page.stop
        for window, counts in zip(_HOURS, self._counts, strict=True):
            keys = -(counts[places] + fractions)
            best = np.argpartition(keys, stop)[:stop] if stop < len(keys) else np.arange(len(keys))
            best = best[np.lexsort((best, keys[best]))][self._page]
            yield f"{BESTSELLERS} ({window})", self._ids[places[best]].tolist()
        if repeat:
            own = self._places(past.loc[past["wanted"], "item_id"].tolist())[::-1].tolist()
            often = [place for place, _ in Counter(own).most_common()]
            for order, found in ("latest", list(dict.fromkeys(own))), ("most often", often):
                yield f"{HAD_BEFORE} ({order})", self._ids[found[self._page]].tolist()

    def _places(self, items: list[str]) -> NDArray[np.intp]:
        """Of those that a list could hold."""
        return np.array([self._place[item] for item in items if item in self._place], np.intp)

    def _slide(self, now: np.datetime64) -> None:
        for place, hours in enumerate(_HOURS.values()):
            start, stop = self._times.searchsorted([now - np.timedelta64(hours, "h"), now])
            old_start, old_stop = self._spans[place]
            np.add.at(self._counts[place], self._items[old_stop:stop], 1)
            np.add.at(self._counts[place], self._items[old_start:start], -1)
            self._spans[place] = start, stop
