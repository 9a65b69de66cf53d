"""The settings. One line here adds a setting to the tables, the view, `configure` and its checks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict, cast

from cfdb.limits import MAX_NEIGHBORS, MAX_RATING
from cfdb.schema.specs import Spec

if TYPE_CHECKING:
    from cfdb.db.connection import Link

MEASURES = ("cosine", "pearson", "adjusted_cosine", "jaccard", "agreement")
_ANY_SIZE = (0, MAX_RATING)


@dataclass(frozen=True)
class Setting(Spec):
    # Which caches a change outdates, besides the stored top lists.
    outdates: Literal["lists", "totals", "models"] | None = None


# fmt: off
class Settings(TypedDict):
    """In the order of the view's columns, so a new one goes last."""

    feedback: Annotated[str, Setting(
        "text", "explicit for ratings, implicit for counts", "'explicit'",
        choices=("explicit", "implicit"), outdates="models")]
    scale: Annotated[tuple[float, float] | None, Setting(
        "float8[]", "The lowest and highest rating; others are refused", outdates="models")]
    k: Annotated[int, Setting(
        "integer", "How many neighbors each user and item keeps", "50", (1, MAX_NEIGHBORS), outdates="lists")]
    similarity: Annotated[str, Setting(
        "text", "The measure that picks neighbors",
        "CASE feedback WHEN 'implicit' THEN 'jaccard' ELSE 'cosine' END", choices=MEASURES, outdates="lists")]
    shrinkage: Annotated[float, Setting(
        "float8", "Distrusts a similarity that rests on few ratings", "10", _ANY_SIZE, outdates="lists")]
    damping: Annotated[float, Setting(
        "float8", "Distrusts a bias that rests on few ratings", "5", _ANY_SIZE)]
    neighbor_damping: Annotated[float, Setting(
        "float8", "Distrusts a prediction that rests on few neighbors", "1", _ANY_SIZE)]
    agreement_function: Annotated[str | None, Setting(
        "text", "Your SQL function for similarity=agreement", outdates="lists")]
    write_budget: Annotated[float, Setting(
        "float8", "The most neighbor work in one commit; 0 only queues", "1200000", _ANY_SIZE)]
    half_life: Annotated[float | None, Setting(
        "float8", "Days after which a user's own feedback counts half", between=(1e-6, 1e6))]
    shilling_defense: Annotated[bool, Setting(
        "boolean", "Builds set fake profiles aside", "true", outdates="totals")]
    min_similarity: Annotated[float, Setting(
        "float8", "Leaves out weaker neighbors, to search faster", "0", _ANY_SIZE, outdates="lists")]
    own_user_from: Annotated[str, Setting(
        "text", "Where a session at the own level names its user", "'request.jwt.claims->sub'")]
    event_retention: Annotated[float | None, Setting(
        "float8", "Days of events to keep", between=(1e-6, 1e6))]
    impression_retention: Annotated[float, Setting(
        "float8", "Days of impressions to keep", "90", (1e-6, 1e6))]
    store_user_lists: Annotated[bool | None, Setting(
        "boolean", "Store users' neighbors, or compute them on read; unset, builds decide", outdates="lists")]
# fmt: on


SETTINGS = Setting.of_fields(Settings)


def read_settings(link: "Link") -> Settings:
    names = [setting.name for setting in SETTINGS]
    row = link.call(f"SELECT {', '.join(names)} FROM cfdb.settings")[0]
    stored = dict(zip(names, row, strict=True))
    return cast(Settings, stored | {"scale": stored["scale"] and tuple(stored["scale"])})
