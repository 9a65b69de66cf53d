"""Takes the scratch recommender through the test period, and collects the lists of each case."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from cfdb.db.connection import Link
from cfdb.evaluation.holdout import Holdout
from cfdb.evaluation.rivals import Rivals
from cfdb.evaluation.schedule import steps
from cfdb.evaluation.scratch import Compactor
from cfdb.evaluation.served import served_list
from cfdb.evaluation.split import write_period
from cfdb.upkeep.build import build
from cfdb.upkeep.refresh import refresh

# Cost caps. After each stretch of the period, neighbor lists catch up if a method reads them.
_STRETCHES_A_BUILD = 3
_MOST_BUILDS = 4
_ROWS_FOR_BUILDS = 1_200_000  # that all builds together may read
_STEPS_TO_COMPACT = 20

Report = Callable[[float], None]


def build_count(holdout: Holdout) -> int:
    """How many builds a full evaluation makes, with the first."""
    rows = holdout.sizes.train_ratings + holdout.sizes.train_events
    return min(max(_ROWS_FOR_BUILDS // rows, 1), _MOST_BUILDS) if holdout.plan.replays else 1


def case_lists(
    link: Link,
    holdout: Holdout,
    test: pd.DataFrame,
    builds: int = 1,
    rivals: Rivals | None = None,
    report: Report = lambda share: None,
) -> pd.DataFrame:
    """The rows case, repeat, method, item_id, source, rank for the cases in `test`.

    New items and repeats each get a list of their own, unless the plan asks for one that mixes them.
    A replay leaves its rows in the scratch recommender.
    """
    plan, rows, cases = holdout.plan, [], test[test["case"] >= 0]
    cases = cases.drop_duplicates(["case", "repeat"])[["case", "repeat", "user_id", "at"]]
    offered = set(holdout.catalog.index)
    for done, (case, repeat, user, at) in enumerate(_when_due(link, holdout, cases, builds)):
        report(done / len(cases))
        past = holdout.pasts.get(user, test[:0])
        if plan.replays:
            past = past[past["at"] < at]
        had = past["item_id"].unique().tolist()
        among, exclude = None, []
        if repeat and not plan.mixes_repeats:
            among = [item for item in had if item in offered]
        elif not plan.mixes_repeats:
            exclude = had
        lists = {each: served_list(link, plan, each, user, among, exclude) for each in plan.methods}
        if rivals is not None:
            for name, items in rivals.lists(at, past, repeat, among, exclude):
                lists[name] = [(item, name) for item in items]
        for method, listed in lists.items():
            rows += [(case, repeat, method, *row, rank) for rank, row in enumerate(listed, 1)]
    frame = pd.DataFrame(rows, columns=["case", "repeat", "method", "item_id", "source", "rank"])
    return frame.astype({"case": int, "repeat": bool})


def _when_due(
    link: Link, holdout: Holdout, cases: pd.DataFrame, builds: int
) -> Iterator[tuple[int, bool, str, pd.Timestamp]]:
    """Gives each case once everything strictly earlier has been written."""
    if holdout.timeline is None:
        yield from cases.itertuples(index=False, name=None)
        return
    plan, compactor = holdout.plan, Compactor(link)
    times = holdout.timeline.loc[holdout.timeline["held"], "at"].to_numpy()
    cases = cases.set_axis(pd.Index(times.searchsorted(cases["at"].to_numpy())))
    places = np.linspace(0, len(times), builds * _STRETCHES_A_BUILD, endpoint=False, dtype=int)
    pauses = [int(place) for place in places if len(cases) and place <= cases.index.max()]
    building = set(times[places[::_STRETCHES_A_BUILD]])
    for count, (start, stop, due) in enumerate(steps(times, pauses, cases)):
        if stop > start:
            write_period(link, times[start].item(), times[stop].item())
        if due is None and stop > 0:
            if times[stop] in building:
                build(link, learn=plan.needs_models)
            elif plan.needs_neighbors:
                refresh(link)
        if stop > 0 and (due is None or count % _STEPS_TO_COMPACT == 0):
            compactor.run()
        if due is not None:
            yield from due.itertuples(index=False, name=None)
