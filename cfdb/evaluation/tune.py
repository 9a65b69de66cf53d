"""Searches the settings on half of the sampled users, and checks the winner on the other half."""

import json
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cfdb.choices import require_choice
from cfdb.db.connection import Link
from cfdb.errors import InvalidInput
from cfdb.evaluation.deadline import OutOfTime, TimedLink
from cfdb.evaluation.holdout import Holdout, hold_out
from cfdb.evaluation.metrics import Z
from cfdb.evaluation.plan import Plan
from cfdb.evaluation.scratch import undone
from cfdb.evaluation.served import predicts
from cfdb.evaluation.split import with_split
from cfdb.evaluation.trials import PREDICTION_ONLY, Outcome, Panel, gain, values
from cfdb.progress import stage
from cfdb.schema.settings import Settings, read_settings
from cfdb.upkeep.configure import configure

Space = Mapping[str, Sequence[Any]]

# adjusted_cosine needs a worker, so it is tried only on request.
SPACE: Space = {
    "similarity": ("cosine", "pearson", "jaccard", "agreement"),
    "k": (10, 25, 50, 100, 200),
    "shrinkage": (0, 3, 10, 30, 100, 300),
    "damping": (0, 2, 5, 10, 25),
    "neighbor_damping": (0, 0.1, 0.3, 1, 3, 10),
}
# Training cannot be interrupted, so the copy is kept small enough for it to fit the budget. Each
# trial of a replay also writes the test rows.
_ROWS_A_SECOND = 10_000
_REPLAYED_ROWS_A_SECOND = 2_000
# Trials use fewer users, down to a minimum, where this many would not fit the budget.
_TRIALS_WANTED = 30
_PILOT_USERS = 20
_LEAST_USERS = 100


@dataclass(frozen=True, repr=False, eq=False)
class Tuning:
    changes: dict[str, Any]  # empty when the settings stay
    stored: bool
    trials: pd.DataFrame  # the settings and scores of each trial, the starting point first
    # Scores on the users who were kept from the search, if it had a winner.
    before: dict[str, float]
    after: dict[str, float]
    verdict: str

    def __repr__(self) -> str:
        return f"{self.trials.to_string(index=False, float_format='{:.4g}'.format)}\n{self.verdict}"


def tune(
    live: Link,
    plan: Plan,
    space: Space,
    metric: str | None,
    budget: float,
    *,
    store: bool,
    progress: bool,
) -> Tuning:
    """An empty `space` is the usual one."""
    if not budget > 0:
        raise InvalidInput(f"budget must be a positive number of seconds, not {budget}.")
    started = time.monotonic()
    deadline = started + budget
    plan = with_split(live, plan)
    [(ratings, events)] = live.call(
        "SELECT n, (SELECT count(*) FROM cfdb.events) FROM cfdb.global_stats"
    )
    metrics = _metrics(metric, read_settings(live), plan.methods[0], ratings > 0)
    space = space or {
        name: SPACE[name] for name in SPACE if name not in PREDICTION_ONLY or "rmse" in metrics
    }
    _check_values(live, space)
    pace = _REPLAYED_ROWS_A_SECOND if plan.replays else _ROWS_A_SECOND
    user_share = min(pace * budget / max(ratings + events, 1), 1)

    search, checked = None, None
    with (
        suppress(OutOfTime),
        hold_out(TimedLink(live, deadline), plan, progress, user_share) as holdout,
        stage("Trying settings", progress) as report,
    ):
        search_users, check_users = _panels(holdout, metrics, deadline)
        search = _Search(
            live.for_schema(holdout.scratch.schema), holdout.settings, space, search_users
        )
        # The check is two measurements, and storing the winner costs about one more trial.
        reserved_trials = 2 * len(check_users.test) / len(search_users.test) + 1
        search.run(deadline, reserved_trials, lambda: report((time.monotonic() - started) / budget))
        if search.changes:
            before = check_users.measure(holdout.scratch, search.start)
            configure(holdout.scratch, json.dumps(search.changes))
            checked = before, check_users.measure(holdout.scratch, search.best)
    if search is None or (len(search.trials) < 2 and not search.finished):
        raise InvalidInput(
            f"The budget of {budget:g} seconds ran out before any setting could be tried. Raise it."
        )
    tuning = _conclude(search, checked, store)
    if tuning.stored:
        configure(live, json.dumps(tuning.changes), progress)
    return tuning


def _metrics(
    asked: str | None, settings: Settings, method: str, has_ratings: bool
) -> tuple[str, ...]:
    possible = ("ndcg", "rmse") if has_ratings and predicts(settings, method) else ("ndcg",)
    if asked is None:
        return possible
    require_choice(asked, ("ndcg", "rmse"), "metric")
    if asked not in possible:
        cause = f"under {settings['feedback']} feedback" if has_ratings else "where there are none"
        raise InvalidInput(f"{method} predicts no ratings {cause}. Tune for ndcg.")
    return (asked,)


def _check_values(link: Link, space: Space) -> None:
    """Refuses a bad value now, not minutes into the search."""
    for name, grid in space.items():
        require_choice(name, (*SPACE, "half_life"), "A setting to search")
        for value in grid:
            link.call(
                """SELECT cfdb._check_settings(s, jsonb_populate_record(s, %s::jsonb))
                   FROM cfdb.settings s""",
                [json.dumps({name: value})],
            )


def _panels(holdout: Holdout, metrics: tuple[str, ...], deadline: float) -> tuple[Panel, Panel]:
    """The users to search on, and up to twice as many others to check the winner on."""
    places, sides = divmod(pd.factorize(holdout.test["user_id"])[0], 2)
    # Where nearly all rows are events, one half may have no rating to predict.
    if len(metrics) > 1 and len(set(sides[holdout.test["rating"].notna()])) < 2:
        metrics = ("ndcg",)

    def panel(side: int, users: float) -> Panel:
        test = holdout.test[(sides == side) & (places < users)]
        return Panel(holdout, test, metrics)

    # The first run warms the server's caches, and the second gives the pace. A replay is long
    # enough to do both.
    for _ in range(1 if holdout.plan.replays else 2):
        began = time.monotonic()
        panel(0, _PILOT_USERS).measure(holdout.scratch, {})
    now = time.monotonic()
    users = max(_PILOT_USERS * (deadline - now) / (now - began) / _TRIALS_WANTED, _LEAST_USERS)
    panels = panel(0, users), panel(1, 2 * users)
    for each in panels:
        if ("ndcg" in metrics and each.likes.empty) or ("rmse" in metrics and each.rated.empty):
            raise InvalidInput("Too few users have a held-out like to tune on. Load more.")
    return panels


class _Search:
    """Changes one setting at a time, and keeps a change that gains more than a standard error."""

    def __init__(self, scratch: Link, settings: Settings, space: Space, panel: Panel) -> None:
        self._scratch, self._space, self._panel = scratch, space, panel
        self.start: dict[str, Any] = {name: dict(settings)[name] for name in space}
        self.best = self.start
        self.trials: list[dict[str, Any]] = []
        self.finished = False
        self._tried = [self.start]
        self._turns = Counter[str]()

    @property
    def changes(self) -> dict[str, Any]:
        return {name: value for name, value in self.best.items() if value != self.start[name]}

    def run(self, deadline: float, reserved_trials: float, tick: Callable[[], None]) -> None:
        """Leaves the scratch copy as it was, and time for the check."""
        link = TimedLink(self._scratch, deadline)
        with suppress(OutOfTime), undone(link):
            began = time.monotonic()
            leader = self._panel.measure(link, self.start)
            self.trials.append({**self.start, **values(leader), "kept": True})
            while step := self._next_step():
                tick()
                reserve = reserved_trials * (time.monotonic() - began)
                link.deadline = min(link.deadline, deadline - reserve)
                began = time.monotonic()
                leader = self._try(link, step, leader)
            self.finished = True

    def _try(self, link: Link, step: dict[str, Any], leader: Outcome) -> Outcome:
        settings = self.best | step
        self._tried.append(settings)
        self._turns.update(step.keys())
        # Undoing a trial brings the best settings' neighbors back without a rebuild.
        with undone(link):
            configure(link, json.dumps(step))
            outcome = self._panel.measure(link, settings)
        kept = gain(leader, outcome).exceeds(1)
        self.trials.append({**settings, **values(outcome), "kept": kept})
        if not kept:
            return leader
        self.best = settings
        configure(link, json.dumps(step))
        return outcome

    def _next_step(self) -> dict[str, Any] | None:
        """Settings take turns, each with its nearest untried value."""
        for name in sorted(self._space, key=self._turns.__getitem__):
            grid, now = self._space[name], self.best[name]
            here = grid.index(now) if now in grid else len(grid) // 2
            for place in sorted(range(len(grid)), key=lambda place: (abs(place - here), -place)):
                if self.best | {name: grid[place]} not in self._tried:
                    return {name: grid[place]}
        return None


def _conclude(search: _Search, checked: tuple[Outcome, Outcome] | None, store: bool) -> Tuning:
    trials = pd.DataFrame(search.trials)
    winner = " ".join(f"{name}={value}" for name, value in search.changes.items())
    ending = "" if search.finished else " The budget ended the search early."
    if checked is None:
        reason = f"no time was left to check {winner}" if winner else "no trial did clearly better"
        return Tuning({}, False, trials, {}, {}, f"The settings stay: {reason}.{ending}")
    before, after = map(values, checked)
    real = gain(*checked).exceeds(Z)
    scores = ", ".join(f"{name} {before[name]:.4f} to {after[name]:.4f}" for name in before)
    if real:
        verdict = f"{'Stored' if store else 'Found'} {winner}"
    else:
        verdict = f"The settings stay: the gain of {winner} may be chance"
    verdict += f" ({scores} on users kept from the search).{ending}"
    return Tuning(search.changes if real else {}, real and store, trials, before, after, verdict)
