"""What following a shop's orders costs the shop, beside the same checkouts without cfdb.

    python -m benchmarks.guest [--seconds 300] [--together] [CASE...]

Online Retail's first 200,000 lines are followed and built, and the next orders then arrive at five a
second. A case is `counts` or `events`, with the worker, or with `-alone` (no worker) or `-snapshot`
(an unrelated snapshot stays open). Each has a stock PostgreSQL of its own, as WAL is per cluster.
"""

import argparse
import multiprocessing
import random
import time
from contextlib import ExitStack
from itertools import islice

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.harness import (
    connect,
    megabytes,
    milliseconds,
    row,
    seconds,
    show,
    stock_server,
    wal_megabytes,
    worker,
)
from cfdb import Recommender

FOLLOWED = 200_000
ORDERS_A_SECOND = 5
CASES = [f"{form}{way}" for form in ("counts", "events") for way in ("", "-alone", "-snapshot")]

TABLES = """
    CREATE TABLE orders (id text PRIMARY KEY, customer text, placed_at timestamptz NOT NULL);
    CREATE INDEX ON orders (customer);
    CREATE TABLE lines (id bigserial PRIMARY KEY, order_id text NOT NULL REFERENCES orders,
                        product text NOT NULL, quantity integer NOT NULL);
    CREATE INDEX ON lines (order_id);
    CREATE INDEX ON lines (product)"""


def open_shop(connection):
    """Stores the first lines, and returns the later orders."""
    lines = datasets.purchase_lines("online_retail")
    lines["at"] = pd.to_datetime(lines["at"], unit="s", utc=True)
    past = lines[:FOLLOWED]
    connection.execute(TABLES)
    for table, rows in {
        "orders": past.drop_duplicates("basket")[["basket", "user_id", "at"]],
        "lines (order_id, product, quantity)": past[["basket", "item_id", "quantity"]],
    }.items():
        with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv)") as copy:
            copy.write(rows.to_csv(index=False, header=False))
    later = lines[~lines["basket"].isin(past["basket"].unique())]
    orders = [
        (
            (basket, order["user_id"].iloc[0], order["at"].iloc[0]),
            order[["basket", "item_id", "quantity"]].to_numpy().tolist(),
        )
        for basket, order in later.groupby("basket", sort=False)
    ]
    return orders, past["user_id"].unique()[::10].tolist()


def checkout(connection, order, lines):
    with connection.transaction():
        connection.execute("INSERT INTO orders VALUES (%s, %s, %s)", order)
        for line in lines:
            connection.execute("INSERT INTO lines VALUES (DEFAULT, %s, %s, %s)", line)


def trade(connection, orders, duration):
    """The median checkout, and how long all took, which is longer if the shop fell behind."""
    time.sleep(random.random())  # Cases that run together would order in step.
    started, times = time.monotonic(), []
    for number, order in enumerate(islice(orders, duration * ORDERS_A_SECOND)):
        time.sleep(max(started + number / ORDERS_A_SECOND - time.monotonic(), 0))
        times.append(1000 * seconds(checkout, connection, *order))
    return {"checkout": np.median(times), "seconds": time.monotonic() - started}


def follow(rec, form):
    rec.migrate()
    if form == "counts":
        rec.configure(feedback="implicit")
        options = {"rating": "quantity"}
    else:
        options = {"kind": "purchase", "value": "quantity", "basket": "order_id"}
    rec.follow("lines", "customer", "product", at="placed_at", via="orders", **options)
    rec.build()


def list_time(rec, users):
    """Of a list scored live, which naming `k` ensures. A stored one would flatter the start."""
    k = rec.settings()["k"]
    return np.median(milliseconds(lambda user: rec.recommend(user, k=k), users))


def measure(case, duration, barrier):
    form, _, way = case.partition("-")
    with stock_server(), connect() as connection, Recommender() as rec, ExitStack() as stack:
        orders, users = open_shop(connection)
        if form != "plain":
            follow(rec, form)
        connection.execute("VACUUM ANALYZE")
        barrier.wait(900)  # Another case's first build would slow this one.
        if way == "snapshot":
            before = {"size before": megabytes(rec.schema), "list before": list_time(rec, users)}
        barrier.wait(900)  # So would its worker as it starts.
        ages = stack.enter_context(worker(rec)) if form != "plain" and way != "alone" else []
        if way == "snapshot":
            reader = stack.enter_context(connect())
            reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        connection.execute("CHECKPOINT")
        barrier.wait(900)
        wal = wal_megabytes()
        found = trade(connection, orders, duration)
        found |= {"wal": wal_megabytes() - wal, "age": max(ages, default=0)}
        barrier.wait(900)
        if way == "snapshot":
            found |= before | {"size": megabytes(rec.schema), "list": list_time(rec, users)}
    print(case, {name: round(float(value), 2) for name, value in found.items()}, flush=True)
    return found


def compare(case, ours, plain):
    if case.endswith("snapshot"):
        yield row(f"{case}: size against before", ours["size"], ours["size before"], "MB", 1 / 1.5)
        yield row(f"{case}: a list against before", ours["list"], ours["list before"], "ms", 1 / 2)
        return
    yield row(f"{case}: median checkout", ours["checkout"], plain["checkout"], "ms", 1 / 3)
    yield row(f"{case}: WAL", ours["wal"], plain["wal"], "MB", 1 / 10)
    if not case.endswith("alone"):
        yield row(f"{case}: oldest pending change against the limit", ours["age"], 120, "s", 1)


def run(cases, duration, together):
    context, at_once = multiprocessing.get_context("spawn"), 1 + len(cases) if together else 1
    with context.Manager() as manager, context.Pool(at_once) as pool:
        barrier = manager.Barrier(at_once)
        runs = [(case, duration, barrier) for case in ("plain", *cases)]
        plain, *results = pool.starmap(measure, runs, 1)
    return [each for pair in zip(cases, results, strict=True) for each in compare(*pair, plain)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--together", action="store_true", help="quicker, with noisier times")
    given = parser.parse_args()
    if unknown := set(given.cases) - set(CASES):
        parser.error(f"unknown cases {sorted(unknown)}; choose from {CASES}")
    show(run(given.cases, given.seconds, given.together))
