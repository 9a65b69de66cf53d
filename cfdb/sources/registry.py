"""Every source of votes. Its folder here has its name, and holds:

- `votes.sql`, with `cfdb._NAME_votes(r cfdb._request)`, which gives rows of `(item_id, via, value)`;
- `tables.py`, if it stores anything;
- `train.py`, if it learns, with a `Trainer` called `train`.
"""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cfdb.sources.training import Trainer


@dataclass(frozen=True)
class Source:
    name: str
    is_method: bool = False  # whether `method=` can ask for it alone
    predicts: bool = False  # whether prediction/blend.sql knows that method too
    weight: float = 0  # in hybrid, unless ranking/blend.sql gives it another
    explained_as: str | None = None

    @property
    def kind(self) -> str:
        return self.explained_as or self.name

    @property
    def learns(self) -> bool:
        return (Path(__file__).parent / self.name / "train.py").exists()

    def trainer(self) -> "Trainer":
        trainer: Trainer = import_module(f"cfdb.sources.{self.name}.train").train
        return trainer


SOURCES = (
    Source("linear", is_method=True),
    Source("factors", is_method=True, predicts=True),
    Source("user", is_method=True, predicts=True),
    Source("item", is_method=True, predicts=True),
    Source("new_items", explained_as="item"),
    Source("tags", weight=1, explained_as="tag"),
    Source("popularity"),
    Source("trending"),
)

METHODS = ("hybrid", *(source.name for source in SOURCES if source.is_method), "baseline")
PREDICTING_METHODS = ("hybrid", *(source.name for source in SOURCES if source.predicts), "baseline")
LEARNED_METHODS = ("hybrid", *(source.name for source in SOURCES if source.learns))
