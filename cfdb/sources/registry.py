"""Every source. Its folder here has its name, and holds:

- `votes.sql`, with the functions that its entry below promises;
- `tables.py`, if it stores anything;
- `train.py`, if it learns, with a `Trainer` called `train`;
- `replay.py`, with a `Replayer` called `replay`. Without it, its values keep their first weights.
"""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True)
class Value:
    """One number about an item. Until a build has learned better, the ranker adds
    `weight * asinh(value / scale)`. Both are chosen: `scale` is a usual size on small data."""

    name: str
    weight: float
    scale: float
    is_learned: bool = True
    finds: bool = True  # whether a high vote makes an item a candidate


@dataclass(frozen=True)
class Source:
    name: str
    # cfdb._NAME_votes(r) gives rows of item_id, via and these, which are summed by item.
    votes: tuple[Value, ...] = ()
    # Quicker for thousands of votes: cfdb._NAME_links(r) stands in for it, with rows of via, an array
    # of items, one of their weights, strongest first, and a factor for each value.
    has_links: bool = False
    # cfdb._NAME_values(r, id) gives rows of via and these for one candidate.
    looks_up: tuple[Value, ...] = ()
    itemizes: bool = False  # whether those can be several rows, which are summed
    proposes: bool = False  # whether cfdb._NAME_proposals(r) names candidates
    lists: tuple[str, ...] = ("recommend",)  # out of LISTS
    when: str = "true"  # SQL on the request r: whether the ranker runs it
    is_method: bool = False  # whether `method=` can ask for its first vote alone
    predicts: bool = False  # whether prediction/blend.sql knows that method too
    explained_as: str | None = None
    # All that its trainer reads, if it runs no SQL itself. It then runs beside the other trainers.
    learns_from: Literal["ratings", "log"] | None = None

    @property
    def kind(self) -> str:
        return self.explained_as or self.name

    @property
    def values(self) -> tuple[Value, ...]:
        return self.votes + self.looks_up

    def has(self, module: str) -> bool:
        return (Path(__file__).parent / self.name / f"{module}.py").exists()

    def function(self, name: str) -> Any:
        """The function of this name, in the module of this name."""
        return getattr(import_module(f"cfdb.sources.{self.name}.{name}"), name)


LISTS = ("recommend", "together", "again", "similar")
_AND_CARTS = LISTS[:2]

# fmt: off
SOURCES = (
    Source("linear", (Value("linear", 1, 0.05), Value("linear_recent", 0.4, 0.02)),
           lists=_AND_CARTS, when="r.warm", has_links=True, is_method=True, learns_from="log"),
    Source("factors", is_method=True, predicts=True, learns_from="ratings"),
    # It finds neighbors within the call, so it serves data that nothing has been learned from.
    Source("user", (Value("user_neighbors", 0.7, 0.2),),
           when="r.warm AND NOT r.built", is_method=True, predicts=True),
    Source("item", is_method=True, predicts=True),
    Source("neighbors", (Value("neighbors", 0.5, 0.3), Value("neighbors_recent", 0.4, 0.15)),
           lists=_AND_CARTS, when="r.warm", has_links=True, explained_as="item"),
    Source("visit", (Value("viewed", 1.5, 0.15), Value("given", 1.5, 0.05, is_learned=False)),
           when="r.warm AND (r.user_id IS NULL OR r.items <> r.seen AND NOT r.items[:10] <@ r.seen)",
           explained_as="item"),
    Source("dislikes", (Value("dislikes", 2, 0.03, is_learned=False, finds=False),),
           when="NOT r.implicit AND r.neutral > ANY (r.ratings)", explained_as="item"),
    Source("follows", (Value("follows_last", 0.3, 0.05), Value("follows_second", 0.1, 0.05),
                       Value("follows", 0.5, 0.05), Value("precedes", 0.2, 0.05), Value("nearby", 0.2, 0.02)),
           lists=_AND_CARTS, when="r.warm AND r.span IS NOT NULL", has_links=True, learns_from="log"),
    Source("repeats", (Value("own", 0, 1, finds=False), Value("own_weight", 3, 3, finds=False),
                       Value("own_visits", 0.3, 1, finds=False), Value("own_last", 0, 1, finds=False),
                       Value("own_recent", 0, 0.3, finds=False), Value("own_lately", 0, 0.3, finds=False)),
           proposes=True, when="r.items <> r.hidden"),
    Source("text", looks_up=(Value("text", 0.5, 0.2), Value("shelf_text", 6, 0.7, is_learned=False)),
           itemizes=True, proposes=True, lists=(*_AND_CARTS, "similar"),
           when="r.terms IS NOT NULL"),
    Source("popularity", looks_up=(Value("popularity", 0.3, 0.05), Value("above_mean", 0.2, 0.05),
                                   Value("below_mean", -0.5, 0.05),
                                   Value("fame", -1.2, 1, is_learned=False)),
           proposes=True),
    Source("hot", looks_up=(Value("hot_now", 0.3, 1), Value("hot_lately", 0.2, 1),
                            Value("hot_season", 0.2, 3), Value("newness", 0.1, 0.1)),
           proposes=True, lists=("recommend", "again"), when="r.span IS NOT NULL"),
    Source("shortfall", looks_up=(Value("shortfall", -2.5, 0.01, is_learned=False),),
           when="r.usual_rating IS NOT NULL"),
    Source("trending", (Value("trending", 1, 0.05),), when="NOT r.warm AND r.span IS NULL"),
    Source("baskets", (Value("close_baskets", 2, 0.05), Value("baskets", 1, 0.05)), lists=("together",)),
    Source("sales", looks_up=(Value("sales", 0, 0.01), Value("recent_sales", 0, 0.01),
                              Value("bestseller", -0.15, 0.03, is_learned=False)),
           proposes=True, lists=("together", "again")),
    Source("purchases", (Value("bought", 1, 1), Value("bought_share", 0.3, 0.1),
                         Value("bought_lately", 0.2, 0.3), Value("bought_season", 0.2, 0.5),
                         Value("repeat_rate", 1, 0.15),
                         Value("bought_last", 0, 1, finds=False), Value("bought_fresh", 0, 0.3, finds=False),
                         Value("too_soon", -0.5, 0.5, finds=False), Value("overdue", -0.1, 1, finds=False)),
           lists=("again",)),
    Source("fans", (Value("fans", 0.7, 0.03),), lists=("similar",), learns_from="ratings"),
)
# fmt: on

VALUES = tuple(value for source in SOURCES for value in source.values)
METHODS = ("hybrid", *(source.name for source in SOURCES if source.is_method), "baseline")
PREDICTING_METHODS = ("hybrid", *(source.name for source in SOURCES if source.predicts), "baseline")
LEARNED_METHODS = (
    "hybrid",
    *(each.name for each in SOURCES if each.is_method and each.has("train")),
)
