"""Predictions and lists. SQL computes them all."""

from collections.abc import Iterable, Mapping, Set, Sized
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Unpack

from cfdb.choices import refuse_unknown
from cfdb.errors import InvalidInput
from cfdb.ranking.options import (
    ExplainOptions,
    Filters,
    Id,
    ListOptions,
    SimilarOptions,
    TrendingOptions,
)
from cfdb.repository.arguments import entries, flag, one_or_many
from cfdb.repository.base import Base
from cfdb.results import Contribution, Neighbor, Prospect, Recommendation

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray

_BATCH = 2500

_WITH_TITLES = """
    SELECT r.item_id, score, source, (SELECT title FROM cfdb.items WHERE item_id = r.item_id)
    FROM {} r"""


class Reads(Base):
    def predict(self, user: Id, item: Id, method: str = "hybrid") -> float:
        """The rating that the user would give the item. Unknown ids get the baseline."""
        pair = {"user_id": user, "item_id": item, "method": method}
        return float(self._call("predict", pair)[0][0])

    def predict_many(
        self, pairs: "Iterable[tuple[Id, Id]] | pd.DataFrame", method: str = "hybrid"
    ) -> "NDArray[np.float64]":
        """The predictions for (user, item) pairs, in their order. Thousands of pairs are shared
        among up to four connections, unless the call joins the caller's own."""
        import numpy as np

        given = list(entries(pairs, "pairs"))
        if not all(isinstance(pair, Sized) and len(pair) == 2 for pair in given) or any(
            isinstance(pair, str | Mapping | Set) for pair in given
        ):
            raise InvalidInput("Each of pairs must be a user and an item.")
        # SQL looks at each user once for each batch that they are in.
        order = sorted(range(len(given)), key=lambda place: str(given[place][0]))
        batches = [order[start : start + _BATCH] for start in range(0, len(order), _BATCH)]
        predictions = np.empty(len(given))

        def predict(places: list[int]) -> None:
            users, items = zip(*(given[place] for place in places), strict=True)
            asked = {"user_ids": users, "item_ids": items, "method": method}
            predictions[places] = self._call("predict_many", asked)[0][0]

        if len(batches) > 1 and self._lender.serves_threads:
            with ThreadPoolExecutor(4) as threads:
                list(threads.map(predict, batches))
        else:
            for batch in batches:
                predict(batch)
        return predictions

    def recommend(
        self, user: Id, n: int = 10, **options: Unpack[ListOptions]
    ) -> list[Recommendation]:
        """The best n items, best first, ties by id. Filters apply before the limit."""
        refuse_unknown(options, ListOptions.__annotations__)
        return self._list("recommend", {"user_id": user, "n": n}, options)

    def recommend_for(
        self, ratings: Mapping[Any, float], n: int = 10, **options: Unpack[ListOptions]
    ) -> list[Recommendation]:
        """The same for a visitor, leaning toward items like those given. Stores nothing."""
        refuse_unknown(options, ListOptions.__annotations__)
        if not isinstance(ratings, Mapping):
            raise InvalidInput("ratings must map items to ratings, such as {'dune': 5}.")
        history = {"item_ids": ratings.keys(), "ratings": ratings.values(), "n": n}
        return self._list("recommend_for", history, options)

    def recommend_many(
        self,
        users: Iterable[Id] | None = None,
        n: int = 10,
        *,
        because: bool = False,
        **options: Unpack[ListOptions],
    ) -> "pd.DataFrame":
        """The lists of many users, or of everyone. `because` adds that column."""
        import pandas as pd

        refuse_unknown(options, ListOptions.__annotations__)
        columns = [
            "user_id",
            "item_id",
            "score",
            "source",
            "rank",
            *["because"] * flag(because, "because"),
        ]
        function = "recommend_with_reasons" if because else "recommend_many"
        return pd.DataFrame(
            self._call(function, {"n": n}, {"user_ids": users, **options}), columns=columns
        )

    def trending(self, n: int = 10, **options: Unpack[TrendingOptions]) -> list[Recommendation]:
        """What is liked lately. With `kind` or `days`, plain bestsellers: the score is a count of
        users."""
        refuse_unknown(options, TrendingOptions.__annotations__)
        return self._list("trending", {"n": n}, options)

    def similar_users(self, user: Id, n: int = 10) -> list[Neighbor]:
        """The most similar users, out of the k that are kept."""
        return [Neighbor(*row) for row in self._call("similar_users", {"user_id": user, "n": n})]

    def similar_items(
        self, item: Id, n: int = 10, **options: Unpack[SimilarOptions]
    ) -> list[Neighbor]:
        """What a product's page should show, from its fans and its text."""
        refuse_unknown(options, SimilarOptions.__annotations__)
        rows = self._call("similar_items", {"item_id": item, "n": n}, options)
        return [Neighbor(*row) for row in rows]

    def bought_together(
        self, items: Id | Iterable[Id], n: int = 10, **filters: Unpack[Filters]
    ) -> list[Recommendation]:
        """What goes into the same basket as one item or a cart."""
        refuse_unknown(filters, Filters.__annotations__)
        return self._list("bought_together", {"item_ids": one_or_many(items), "n": n}, filters)

    def buy_again(self, user: Id, n: int = 10, **filters: Unpack[Filters]) -> list[Recommendation]:
        """The user's own purchases, likeliest first."""
        refuse_unknown(filters, Filters.__annotations__)
        return self._list("buy_again", {"user_id": user, "n": n}, filters)

    def audience(self, item: Id, n: int = 10) -> list[Prospect]:
        """The users who are likeliest to want the item."""
        return [Prospect(*row) for row in self._call("audience", {"item_id": item, "n": n})]

    def because(self, user: Id, items: Id | Iterable[Id]) -> dict[str, str | None]:
        """For each item, the one in the user's history that counts most toward it, if any does."""
        return dict[str, str | None](
            self._call("because", {"user_id": user, "item_ids": one_or_many(items)})
        )

    def explain(
        self,
        user: Id,
        item: Id,
        method: str = "hybrid",
        neighbors: bool = False,
        **options: Unpack[ExplainOptions],
    ) -> list[Contribution]:
        """Rows that add up to the item's score in `recommend` with the same options or, by
        rating, to `predict`. Other users are named only with `neighbors`."""
        refuse_unknown(options, ExplainOptions.__annotations__)
        chosen = {"method": method, "neighbors": neighbors, **options}
        rows = self._call("explain", {"user_id": user, "item_id": item}, chosen)
        return [Contribution(*row) for row in rows]

    def _list(
        self, function: str, required: Mapping[str, Any], options: Mapping[str, Any]
    ) -> list[Recommendation]:
        rows = self._call(function, required, options, _WITH_TITLES)
        return [Recommendation(*row) for row in rows]
