"""What `track` costs beside an insert into a plain indexed table, on a stock PostgreSQL.

    python -m benchmarks.tracking [calls] [writers] [bytes]

The events are Online Retail's first 200,000 lines, and new ones pair any customer with an item as
popular as it is there.
"""

import multiprocessing
import sys
import time

import numpy as np

from benchmarks import datasets
from benchmarks.harness import (
    connect,
    megabytes,
    row,
    seconds,
    show,
    stock_server,
    wal_megabytes,
    worker,
)
from cfdb import Recommender

WRITERS = 8

PLAIN = """
    CREATE SCHEMA plain;
    CREATE TABLE plain.events (
        id bigserial PRIMARY KEY, user_id text, item_id text NOT NULL, kind text DEFAULT 'view',
        value float8 DEFAULT 1, happened_at timestamptz DEFAULT now());
    CREATE INDEX ON plain.events (user_id, happened_at);
    CREATE INDEX ON plain.events (item_id);
    INSERT INTO plain.events (user_id, item_id) SELECT user_id, item_id FROM cfdb.events"""

INSERT = "INSERT INTO plain.events (user_id, item_id) VALUES (%s, %s)"
TRACK = "SELECT cfdb.track(%s, %s)"
RATE = "SELECT cfdb.rate(%s, %s, 4)"


def pairs(lines, count, seed):
    random = np.random.default_rng(seed)
    users, items = lines["user_id"].unique(), lines["item_id"].to_numpy()
    return list(zip(random.choice(users, count), random.choice(items, count), strict=True))


def add_events(connection, events):
    for table in ("cfdb.events", "plain.events"):
        with connection.cursor().copy(f"COPY {table} (user_id, item_id) FROM STDIN") as copy:
            for event in events:
                copy.write_row(event)


def compare_calls(name, rec, connection, events):
    """The calls take turns, so that each meets the same noise."""

    def insert_as_cfdb_does(*event):
        with rec._link() as link:
            link.call(INSERT, event)

    clients = {
        "SQL": [lambda *event, sql=sql: connection.execute(sql, event) for sql in (TRACK, INSERT)],
        "Python": [rec.track, insert_as_cfdb_does],
    }
    for client, calls in clients.items():
        times = np.array([[1000 * seconds(call, *event) for call in calls] for event in events])
        for level, limit in ((50, 2), (99, 5)):
            ours, plain = np.percentile(times[20:], level, axis=0)
            yield row(f"track from {client}, {name}, p{level}", ours, plain, "ms", 1 / limit)


def calls(rec, connection, lines):
    items = [item for _, item in pairs(lines, 100_000, 0)]
    add_events(connection, [(f"light{n // 10}", item) for n, item in enumerate(items[:10_000])])
    add_events(connection, [("heavy", item) for item in items])
    rec.refresh()
    light = [(f"light{n}", item) for n, item in enumerate(items[:1000])]
    heavy = [("heavy", item) for item in items[:1000]]
    yield from compare_calls("a user with 10 events", rec, connection, light)
    yield from compare_calls("a user with 100,000", rec, connection, heavy)
    add_events(connection, pairs(lines, 1_000_000, 1))
    assert rec.status().pending >= 1_000_000 * 0.8  # Events of one pair may share a row of the log.
    yield from compare_calls("a million queued", rec, connection, pairs(lines, 1000, 2))


def write_all(statement, events):
    with connect() as connection:
        for event in events:
            connection.execute(statement, event)


def milliseconds_a_write(statement, events):
    with multiprocessing.get_context("spawn").Pool(WRITERS) as pool:
        pool.starmap(write_all, [(statement, [])] * WRITERS * 4)
        shares = [(statement, events[each::WRITERS]) for each in range(WRITERS)]
        return 1000 * seconds(pool.starmap, write_all, shares, 1) / len(events)


def writers(rec, connection, lines):
    events = pairs(lines, 100_000, 3)
    plain = milliseconds_a_write(INSERT, events)
    with worker(rec) as ages:
        ours = milliseconds_a_write(TRACK, events)
        while rec.status().pending:
            time.sleep(1)
    assert rec.check().ok
    yield row("8 writers against a plain table", ours, plain, "ms a write", 1 / 2)
    yield row("oldest pending change against the limit", max(ages), 120, "s", 1)


def bytes_each(rec, connection, lines, count=20_000):
    """Single writes after a checkpoint, folded a hundred at a time as the worker would. The neighbor
    lists and models are left out, as the worker paces those."""
    rec.configure(write_budget=0)
    for seed, (name, statement, schema) in enumerate(
        [("plain row", INSERT, "plain"), ("event", TRACK, "cfdb"), ("rating", RATE, "cfdb")], 4
    ):
        connection.execute("VACUUM FULL")
        connection.execute("CHECKPOINT")
        wal, size = wal_megabytes(), megabytes(schema)
        for number, event in enumerate(pairs(lines, count, seed), 1):
            connection.execute(statement, event)
            if number % 100 == 0:
                connection.execute("SELECT cfdb.refresh(0)")
        wal = wal_megabytes() - wal
        connection.execute("VACUUM FULL")
        size = megabytes(schema) - size
        print(f"one {name}: {1e6 * wal / count:.0f} bytes of WAL, {1e6 * size / count:.0f} of disk")
    return []


PARTS = {"calls": calls, "writers": writers, "bytes": bytes_each}


def run(part):
    lines = datasets.purchase_lines("online_retail")[:200_000]
    events = lines[["user_id", "item_id"]]
    with stock_server(), connect() as connection, Recommender() as rec:
        rec.migrate()
        with connection.cursor().copy("COPY cfdb.events (user_id, item_id) FROM STDIN CSV") as copy:
            copy.write(events.to_csv(index=False, header=False))
        connection.execute(PLAIN)
        rec.build(learn=part == "writers")
        connection.execute("VACUUM ANALYZE")
        show(PARTS[part](rec, connection, lines))


if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        run(name)
