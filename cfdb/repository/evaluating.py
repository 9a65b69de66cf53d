"""Scoring the methods and searching the settings."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

from cfdb.choices import refuse_unknown
from cfdb.db.names import checked_schema
from cfdb.errors import InvalidInput
from cfdb.evaluation.plan import Argument, Plan
from cfdb.ranking.options import ListOptions
from cfdb.repository.arguments import flag, integer, list_of, number, text, typed
from cfdb.repository.base import Base
from cfdb.sources.registry import METHODS

if TYPE_CHECKING:
    from cfdb.evaluation.evaluate import Evaluation
    from cfdb.evaluation.tune import Tuning


class HoldoutOptions(ListOptions, total=False):
    split: Literal["random", "per-user", "time"] | None  # None is time, if the data has times
    test_share: float
    n: int  # the length of the lists
    max_users: int | None  # None scores everyone
    cases: int  # how many moments of a replay are scored, with one or more for each user
    seed: int
    liked_from: float | None  # the least test rating that a list should find
    scratch_schema: str | None  # an empty schema to work in, for a role that may not create one


def _plan(methods: Iterable[str], options: HoldoutOptions) -> Plan:
    refuse_unknown(options, HoldoutOptions.__annotations__)
    max_users, liked_from = options.get("max_users", 1000), options.get("liked_from")
    schema = options.get("scratch_schema")
    given = {name: value for name, value in options.items() if name in ListOptions.__annotations__}
    given.pop("method", None)
    return Plan(
        tuple(dict.fromkeys(methods)),
        options.get("split"),
        number(options.get("test_share", 0.2), "test_share"),
        integer(options.get("n", 10), "n"),
        None if max_users is None else integer(max_users, "max_users"),
        integer(options.get("seed", 0), "seed"),
        None if liked_from is None else number(liked_from, "liked_from"),
        None if schema is None else checked_schema(schema),
        integer(options.get("cases", 1000), "cases"),
        {name: Argument(value, sql_type) for name, value, sql_type in typed({}, given)},
    )


def _candidate(value: Any, name: str) -> str | float | None:
    if value is None or isinstance(value, str):
        return value
    found = number(value, name)
    return int(found) if found.is_integer() else found


class Evaluating(Base):
    def evaluate(
        self,
        methods: str | Iterable[str] = METHODS,
        *,
        report: str | os.PathLike[str] | None = None,
        progress: bool = False,
        **options: Unpack[HoldoutOptions],
    ) -> "Evaluation":
        """Scores the methods, and the baseline, on held-out ratings and events, with any options of
        a list. It works on a scratch copy and changes nothing. `report` names an HTML file to write."""
        from cfdb.evaluation.evaluate import evaluate
        from cfdb.evaluation.report import check_destination, write_report

        methods = options.get("method") or methods
        named = [methods] if isinstance(methods, str) else list_of(text)(methods, "methods")
        plan = _plan([*named, "baseline"], options)
        if report is not None:
            check_destination(Path(report))
        with self._link() as link:
            result = evaluate(link, plan, progress)
        if report is not None:
            write_report(result, self.schema, Path(report))
        return result

    def tune(
        self,
        budget: float = 120,
        *,
        metric: Literal["ndcg", "rmse"] | None = None,
        space: Mapping[str, Iterable[Any]] | None = None,
        store: bool = True,
        progress: bool = False,
        **options: Unpack[HoldoutOptions],
    ) -> "Tuning":
        """Searches settings for at most `budget` seconds, and stores the best if its gain holds on
        other users. With no `metric`, both count. `space` gives the values to try, by setting."""
        from cfdb.evaluation.tune import tune

        if not isinstance(space, Mapping | None):
            raise InvalidInput("space must map settings to values, such as {'k': [20, 50]}.")
        grid = {name: list_of(_candidate)(each, name) for name, each in (space or {}).items()}
        options.setdefault("cases", 300)  # Every trial replays them.
        plan = _plan([text(options.get("method", "hybrid"), "method")], options)
        budget, store = number(budget, "budget"), flag(store, "store")
        with self._link() as link:
            return tune(link, plan, grid, metric, budget, store=store, progress=progress)
