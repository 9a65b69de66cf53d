"""Every public call through Python, async Python, SQL and the command line, on data of four shapes.

    python -m benchmarks.calls [SHAPE...] [--data KIND...] [--calls NAME...] [--routes ROUTE...] [--all]

Times are in milliseconds: medians for light calls, and single runs for commands and bulk calls. The
floor of a light call is a primary-key SELECT (for a write, an upsert into a plain table), and that
of a command is starting Python and importing the driver.

A bulk call needs a database for each route. So on any shape but "small", it goes through the first
route alone, and counts and the longest calls are left out unless named. `--all` lifts both limits.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import lives, synthetic
from benchmarks.harness import connect, empty_schema, seconds
from benchmarks.routes import ROUTES, timer

# Users, items, ratings.
SHAPES = {
    "small": (200, 300, 5_000),
    "large": (12_000, 8_000, 2_000_000),
    "sparse": (100_000, 30_000, 300_000),
    "dense": (2_000, 200, 180_000),
}
MOST_EVENTS = 500_000
KINDS = "ratings", "events", "counts"
SECONDS_FOR_REPEATS = 0.3
# A light command is nearly all start-up, so each is timed once in a run.
commanded = set()


def median(timed, repeats):
    """Of the milliseconds after a first run, which alone counts if it is the only one or slow."""
    first, times, started = timed(), [], time.monotonic()
    if first is None:
        return None
    while len(times) < repeats and time.monotonic() - started + first / 5 < SECONDS_FOR_REPEATS:
        times.append(timed())
    return 1000 * np.median(times or [first])


def floors():
    with empty_schema("floor") as schema, connect() as connection:
        connection.execute(f"CREATE TABLE {schema}.plain (id int PRIMARY KEY, rating float8)")
        for name, query in {
            "write": f"INSERT INTO {schema}.plain VALUES (1, 4) ON CONFLICT (id) DO UPDATE SET rating = 4",
            "read": f"SELECT * FROM {schema}.plain WHERE id = 1",
        }.items():
            yield f"floor: {name}", {"sql": median(partial(seconds, connection.execute, query), 15)}
    for name, words in {
        "floor: start": ["-c", "import psycopg"],
        "--help": ["-m", "cfdb", "--help"],
        "show-sql": ["-m", "cfdb", "show-sql"],
    }.items():
        start = partial(seconds, subprocess.check_output, [sys.executable, *words])
        yield name, {"command": median(start, 3)}


def time_life(calls, data, is_wanted, routes, bulk_routes):
    """Light calls go through every route in the first database."""
    rows = {call.name: {} for call in calls if is_wanted(call)}
    in_bulk = {
        route for call in calls if is_wanted(call) and not call.repeats for route in call.routes
    }
    for own_route in bulk_routes[:1] + [route for route in bulk_routes[1:] if route in in_bulk]:
        with empty_schema(own_route) as schema, timer(schema, data.light) as time_call:
            for call in calls:
                light_routes = routes if own_route == bulk_routes[0] else []
                is_made = False
                for route in (light_routes if call.repeats else [own_route]) * is_wanted(call):
                    if route == "command" and call.repeats:
                        if call.method in commanded:
                            continue
                        commanded.add(call.method)
                    timed = partial(time_call, route, call)
                    taken = median(timed, 0 if route == "command" else call.repeats)
                    rows[call.name][route], is_made = taken, is_made or taken is not None
                if call.is_needed and not is_made:
                    time_call("python", call)
    return rows


def run(shape, kind, names, routes, is_thorough):
    users, items, size = SHAPES[shape]
    if kind == "events":
        size = min(size, MOST_EVENTS)
    generate = synthetic.generate_events if kind == "events" else synthetic.generate
    rows = generate(users, items, size, 1)

    def is_wanted(call):
        return call.method in names if names else is_thorough or not call.is_long

    with ExitStack() as stack:
        data = lives.Data(rows, stack.enter_context(tempfile.TemporaryDirectory()))
        shop = stack.enter_context(lives.application(rows)) if kind == "ratings" else ()
        calls = list(getattr(lives, f"of_{kind}")(data, *shop))
        if any(map(is_wanted, calls)):
            times = time_life(calls, data, is_wanted, routes, routes if is_thorough else routes[:1])
            show(f"{shape}: {users:,} users, {items:,} items, {size:,} {kind}", times)


def show(title, rows):
    table = pd.DataFrame(list(rows.values()), list(rows), ROUTES, float).dropna(axis=1, how="all")
    print(f"\n{title}\n{table.to_string(float_format='%.2f', na_rep='')}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--data", nargs="+", choices=KINDS)
    parser.add_argument("--calls", nargs="+", metavar="NAME", help="as in Python or SQL")
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=list(ROUTES))
    parser.add_argument("--all", action="store_true")
    given = parser.parse_args()
    if unknown := set(given.shapes) - set(SHAPES):
        parser.error(f"no such shape: {', '.join(sorted(unknown))}")
    show("Floors", dict(floors()))
    for shape in given.shapes or SHAPES:
        is_thorough = given.all or shape == "small"
        for kind in given.data or (KINDS if is_thorough else KINDS[:2]):
            run(shape, kind, given.calls, given.routes, is_thorough)


if __name__ == "__main__":
    main()
