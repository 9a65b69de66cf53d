"""Every public call through Python, async Python, SQL and the command line, on data of four shapes.

Times are in milliseconds: medians for light calls, and single runs for commands and bulk calls. The
floor of a light call is a primary-key SELECT through the same client (for a write, an upsert into a
plain table). The floor of a bulk call is one scan of the ratings, and that of `tune` is its budget.
The floor of a command is starting Python and importing the driver.
"""

import asyncio
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd

from benchmarks import synthetic
from benchmarks.harness import command_seconds, connect, scratch, seconds
from benchmarks.single_calls import time_single_calls
from cfdb import AsyncRecommender

# Users, items, ratings.
SHAPES = {
    "small": (200, 300, 5_000),
    "large": (12_000, 8_000, 2_000_000),
    "sparse": (100_000, 30_000, 300_000),
    "dense": (2_000, 200, 180_000),
}
METHODS = ["hybrid", "user", "item", "linear", "factors", "baseline"]
REPEATS = 15


def light_calls(user, item, users):
    """For each name: the Python method, its arguments, and the SQL call. Each can be repeated."""
    calls = {
        f"recommend {m}": (
            "recommend",
            [user],
            {"method": m},
            f"recommend('{user}', method => '{m}')",
        )
        for m in METHODS
    }
    for name, value in (("rank_by", "rating"), ("freshness", 0.5), ("diversity", 0.5)):
        calls[f"recommend {name}"] = (
            "recommend",
            [user],
            {name: value},
            f"recommend('{user}', {name} => '{value}')",
        )
    for name, arguments in {
        "predict": [user, item],
        "explain": [user, item],
        "similar_users": [user],
        "similar_items": [item],
        "trending": [],
    }.items():
        calls[name] = name, arguments, {}, f"{name}({', '.join(map(repr, arguments))})"
    return calls | {
        "recommend unknown": ("recommend", ["nobody"], {}, "recommend('nobody')"),
        "recommend_for": (
            "recommend_for",
            [{item: 5}],
            {},
            f"recommend_for('{{{item}}}', '{{5}}')",
        ),
        "recommend_many 20": ("recommend_many", [users], {}, f"recommend_many(ARRAY{users})"),
        "predict_many 20": (
            "predict_many",
            [[(each, item) for each in users]],
            {},
            f"predict_many(ARRAY{users}, ARRAY{[item] * len(users)})",
        ),
        "status": ("status", [], {}, "status"),
        "settings": ("settings", [], {}, "settings"),
        "rate": ("rate", [user, item, 4], {}, f"rate('{user}', '{item}', 4)"),
        "rate_many": (
            "rate_many",
            [[(user, item, 3)]],
            {},
            f"rate_many('{{{user}}}', '{{{item}}}', '{{3}}')",
        ),
        "dismiss": ("dismiss", [user, item], {}, f"dismiss('{user}', '{item}')"),
        "put_item": ("put_item", [item], {"title": "A"}, f"put_item('{item}', title => 'A')"),
        "trust": ("trust", [user, True], {}, f"trust('{user}', true)"),
    }


def median(call, repeats=REPEATS):
    call()
    times, started = [], time.monotonic()
    while len(times) < repeats and (not times or time.monotonic() - started < 1):
        times.append(1000 * seconds(call))
    return np.median(times)


def command(schema, method, arguments, options):
    if method == "rate_many":  # Its command is `load`.
        return None
    with tempfile.NamedTemporaryFile(suffix=".csv") as pairs:
        if method == "predict_many":
            frame = pd.DataFrame(arguments[0], columns=["user_id", "item_id"])
            frame.to_csv(pairs.name, index=False)
            arguments = [pairs.name]
        return 1000 * command_seconds(schema, method, arguments, options)


def count_calls(user, item, users):
    """The same under implicit feedback."""
    return {
        "recommend from counts": ("recommend", [user], {}, f"recommend('{user}')"),
        "record": ("record", [user, item], {}, f"record('{user}', '{item}')"),
    }


def time_floors(rec):
    with connect() as connection:
        connection.execute(f"CREATE TABLE {rec.schema}.plain (id int PRIMARY KEY, rating float8)")
        upsert = f"INSERT INTO {rec.schema}.plain VALUES (1, 4) ON CONFLICT (id) DO UPDATE SET rating = 4"
        select = f"SELECT * FROM {rec.schema}.plain WHERE id = 1"
        yield {"call": "floor: write", "sql": median(lambda: connection.execute(upsert))}
        yield {"call": "floor: read", "sql": median(lambda: connection.execute(select))}
        scan = f"SELECT user_id, avg(rating) FROM {rec.schema}.ratings GROUP BY 1"
        yield {"call": "floor: scan", "sql": median(lambda: connection.execute(scan).fetchall())}
    start = [sys.executable, "-c", "import psycopg"]
    yield {"call": "floor: start", "command": median(lambda: subprocess.run(start, check=True))}
    usage = [sys.executable, "-m", "cfdb", "--help"]
    yield {"call": "--help", "command": median(lambda: subprocess.check_output(usage))}


def time_light_calls(rec, ratings, calls):
    activity = ratings["user_id"].astype(str).value_counts()
    item = str(ratings["item_id"].iloc[len(ratings) // 2])
    sample = activity.sample(20, random_state=0).index.tolist()
    with connect() as connection, asyncio.Runner() as loop:
        waiting = AsyncRecommender(schema=rec.schema)
        for kind, share in (("light", 0.75), ("heavy", 0.01)):
            user = activity.index[int(share * len(activity))]
            for name, (method, arguments, options, sql) in calls(user, item, sample).items():
                if kind == "heavy" and user not in arguments:
                    continue

                def call(owner, method=method, arguments=arguments, options=options):
                    return getattr(owner, method)(*arguments, **options)

                query = f"SELECT * FROM {rec.schema}.{sql}"
                yield {
                    "call": name + (f", {kind} user" if user in arguments else ""),
                    "python": median(lambda call=call: call(rec)),
                    "async": median(lambda call=call: loop.run(call(waiting))),
                    "sql": median(lambda query=query: connection.execute(query).fetchall()),
                    "command": command(rec.schema, method, arguments, options),
                }
        loop.run(waiting.close())


def run(shapes=tuple(SHAPES)):
    for shape in shapes:
        ratings = synthetic.generate(*SHAPES[shape], 1)
        with scratch(shape) as rec:
            rec.load(ratings)
            rows = [*time_floors(rec), *time_light_calls(rec, ratings, light_calls)]
        with scratch(shape) as rec:
            rec.configure(feedback="implicit")
            rec.load(ratings)
            rows += time_light_calls(rec, ratings, count_calls)
        with tempfile.TemporaryDirectory() as folder:
            rows += time_single_calls(ratings, folder)
        table = pd.DataFrame(rows).set_index("call").astype(float).dropna(axis=1, how="all")
        print(
            f"\n{shape} {SHAPES[shape]}\n{table.to_string(float_format='%.2f', na_rep='')}",
            flush=True,
        )


if __name__ == "__main__":
    run(tuple(sys.argv[1:]) or tuple(SHAPES))
