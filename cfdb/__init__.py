"""A collaborative-filtering recommender that lives in PostgreSQL."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cfdb.errors import (
    CfdbError,
    Conflict,
    InvalidInput,
    NotPermitted,
    SchemaMismatch,
    Unavailable,
)
from cfdb.files.report import EventReport, LoadReport
from cfdb.results import CheckReport, Contribution, Neighbor, Prospect, Recommendation, Status

if TYPE_CHECKING:
    from cfdb.evaluation.audit import Audit
    from cfdb.evaluation.evaluate import Evaluation
    from cfdb.evaluation.tune import Tuning
    from cfdb.repository.async_recommender import AsyncRecommender
    from cfdb.repository.recommender import Recommender
    from cfdb.repository.selectable import recommended
    from cfdb.schema.models import Event, Item, Rating, User

__all__ = [
    "AsyncRecommender",
    "Audit",
    "CfdbError",
    "CheckReport",
    "Conflict",
    "Contribution",
    "Evaluation",
    "Event",
    "EventReport",
    "InvalidInput",
    "Item",
    "LoadReport",
    "Neighbor",
    "NotPermitted",
    "Prospect",
    "Rating",
    "Recommendation",
    "Recommender",
    "SchemaMismatch",
    "Status",
    "Tuning",
    "Unavailable",
    "User",
    "recommended",
]

# These load SQLAlchemy or pandas, which `cfdb --help` has no use for.
_LAZY = {
    "Audit": "cfdb.evaluation.audit",
    "Evaluation": "cfdb.evaluation.evaluate",
    "Tuning": "cfdb.evaluation.tune",
    "AsyncRecommender": "cfdb.repository.async_recommender",
    "recommended": "cfdb.repository.selectable",
    "Recommender": "cfdb.repository.recommender",
    **dict.fromkeys(("Event", "Item", "Rating", "User"), "cfdb.schema.models"),
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'cfdb' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
