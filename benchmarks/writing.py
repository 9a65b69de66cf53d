"""Writes on MovieLens 1M with its times.

    python -m benchmarks.writing [single] [writers] [bytes]

`single` rates one at a time, `writers` from 8 processes with the worker running, and `bytes` counts the
WAL of single ratings on a stock PostgreSQL of its own.
"""

import multiprocessing
import sys
import time
from contextlib import contextmanager

import numpy as np

from benchmarks import datasets
from benchmarks.harness import (
    connect,
    empty_schema,
    megabytes,
    milliseconds,
    row,
    scratch,
    seconds,
    show,
    stock_server,
    wal_megabytes,
    worker,
)
from benchmarks.loading import as_matrix, similaripy_lists

WRITERS = 8
WRITES = 100_000
SINGLE_WRITES = 1020

UPSERT = """INSERT INTO {}.ratings (user_id, item_id, rating) VALUES (%s, %s, %s)
            ON CONFLICT (user_id, item_id) DO UPDATE SET rating = excluded.rating, rated_at = now()"""


def new_ratings(ratings, count, seed):
    """Any user as likely as another; items as popular as they are; ratings as common as they are."""
    random = np.random.default_rng(seed)
    columns = ratings["user_id"].unique(), ratings["item_id"], ratings["rating"]
    picked = [column.take(random.integers(len(column), size=count)).tolist() for column in columns]
    return list(zip(*picked, strict=True))


def single_writes(rec, writes):
    """Each write's milliseconds, and the share that left no user list pending."""
    times, exact = [], []
    with connect() as connection:
        for write in writes:
            times.append(1000 * seconds(rec.rate, *write))
            query = f"""SELECT NOT EXISTS (SELECT FROM {rec.schema}._queue WHERE side = 'user')
                               AND NOT EXISTS (SELECT FROM {rec.schema}._changes)"""
            exact.append(connection.execute(query).fetchone()[0])
            if not exact[-1]:
                rec.refresh()
    return np.array(times[20:]), np.mean(exact)


def write_all(schema, writes):
    with connect() as connection:
        for write in writes:
            connection.execute(UPSERT.format(schema), write)


def writes_a_second(schema, writes):
    with multiprocessing.get_context("spawn").Pool(WRITERS) as pool:
        pool.starmap(write_all, [(schema, [])] * WRITERS * 4)
        shares = [(schema, writes[each::WRITERS]) for each in range(WRITERS)]
        return len(writes) / seconds(pool.starmap, write_all, shares, 1)


@contextmanager
def plain_ratings(rec):
    """A schema with the same ratings in a plain indexed table."""
    with empty_schema("plain") as plain, connect() as connection:
        connection.execute(
            f"""CREATE TABLE {plain}.ratings AS TABLE {rec.schema}.ratings;
                ALTER TABLE {plain}.ratings ADD PRIMARY KEY (user_id, item_id),
                    ALTER rated_at SET DEFAULT now();
                CREATE INDEX ON {plain}.ratings (item_id)"""
        )
        yield plain


def latencies(rec, ratings, seed):
    writes = new_ratings(ratings, 520, seed)
    rate = np.median(single_writes(rec, writes)[0])
    return rate, np.median(milliseconds(rec.recommend, [user for user, _, _ in writes]))


def single(ratings):
    matrix = as_matrix(ratings)[0]
    with scratch("write") as rec:
        rec.load(ratings)
        refit = 1000 * min(seconds(similaripy_lists, matrix) for _ in range(5))
        times, exact = single_writes(rec, new_ratings(ratings, SINGLE_WRITES, 0))
        print(f"user lists exact on return: {exact:.1%}; p99 {np.percentile(times, 99):.0f} ms")
        # A new rating takes a smaller search only while its user's list has slack left.
        users = ratings["user_id"].unique()[:: ratings["user_id"].nunique() // 50]
        writes = new_ratings(ratings, 6 * len(users), 3)
        runs = [(users[place // 6], *write[1:]) for place, write in enumerate(writes)]
        again = single_writes(rec, runs)[0]
        assert rec.check().ok
    return [
        row("rate against similaripy's refit", np.median(times), refit, "ms", 25),
        row("the same, each user rating six in a row", np.median(again), refit, "ms", 25),
    ]


def wal_bytes(ratings):
    """Each count starts at a checkpoint, after which a page's first change logs the whole page."""
    with stock_server(), scratch("write") as rec, connect() as connection:
        rec.load(ratings)
        with plain_ratings(rec) as plain:
            connection.execute(f"CREATE INDEX ON {plain}.ratings (rated_at)")  # as cfdb's has
            connection.execute("VACUUM ANALYZE")
            for seed, images in enumerate(["on", "off"]):
                connection.execute(f"ALTER SYSTEM SET full_page_writes = {images}")
                connection.execute("SELECT pg_reload_conf()")
                sizes = []
                for schema in (rec.schema, plain):
                    connection.execute("CHECKPOINT")
                    before = wal_megabytes()
                    write_all(schema, new_ratings(ratings, SINGLE_WRITES, seed))
                    sizes.append(1000 * (wal_megabytes() - before) / SINGLE_WRITES)
                yield row(f"WAL against a plain table, page images {images}", *sizes, "kB", 1 / 4)


def writers(ratings):
    with scratch("write") as rec:
        rec.load(ratings)
        writes = new_ratings(ratings, WRITES, 1)
        with plain_ratings(rec) as schema:
            plain = writes_a_second(schema, writes)
        with worker(rec) as ages:
            ours = writes_a_second(rec.schema, writes)
            while rec.status().pending:
                time.sleep(0.2)
        assert rec.check().ok
        size, (rate, recommend) = megabytes(rec.schema), latencies(rec, ratings, 2)

        with scratch("fresh") as fresh, connect() as connection:
            rows = connection.execute(
                f"SELECT user_id, item_id, rating, rated_at FROM {rec.schema}.ratings"
            )
            fresh.load(type(ratings)(rows.fetchall(), columns=ratings.columns))
            fresh_size, (fresh_rate, fresh_recommend) = (
                megabytes(fresh.schema),
                latencies(fresh, ratings, 2),
            )
    return [
        row("8 writers against a plain table", 1000 / ours, 1000 / plain, "ms a write", 1 / 3),
        row("oldest pending change against the limit", max(ages), 120, "s", 1),
        row("size after the writes against a fresh build", size, fresh_size, "MB", 1 / 1.5),
        row("rate after the writes against a fresh build", rate, fresh_rate, "ms", 1 / 1.5),
        row(
            "recommend after the writes against a fresh build",
            recommend,
            fresh_recommend,
            "ms",
            1 / 1.5,
        ),
    ]


PARTS = {"single": single, "writers": writers, "bytes": wal_bytes}


def run(parts=PARTS):
    ratings = datasets.log("ml1m").rename(columns={"at": "rated_at"})[datasets.COLUMNS]
    return [each for name in parts for each in PARTS[name](ratings)]


if __name__ == "__main__":
    show(run(sys.argv[1:] or PARTS))
