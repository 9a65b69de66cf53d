"""Writes on MovieLens 1M: one at a time, then from 8 processes with the worker running."""

import multiprocessing
import time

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
    worker,
)
from benchmarks.loading import as_matrix, similaripy_lists

WRITERS = 8
WRITES = 100_000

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


def plain_rate(rec, writes):
    with empty_schema("plain") as plain, connect() as connection:
        connection.execute(
            f"""CREATE TABLE {plain}.ratings AS TABLE {rec.schema}.ratings;
                ALTER TABLE {plain}.ratings ADD PRIMARY KEY (user_id, item_id),
                    ALTER rated_at SET DEFAULT now();
                CREATE INDEX ON {plain}.ratings (item_id)"""
        )
        return writes_a_second(plain, writes)


def latencies(rec, ratings, seed):
    writes = new_ratings(ratings, 520, seed)
    rate = np.median(single_writes(rec, writes)[0])
    return rate, np.median(milliseconds(rec.recommend, [user for user, _, _ in writes]))


def run():
    ratings = datasets.load("ml-1m").ratings
    matrix = as_matrix(ratings)[0]
    with scratch("write") as rec:
        rec.load(ratings)
        refit = 1000 * min(seconds(similaripy_lists, matrix) for _ in range(5))
        times, exact = single_writes(rec, new_ratings(ratings, 1020, 0))
        print(f"user lists exact on return: {exact:.1%}; p99 {np.percentile(times, 99):.0f} ms")

        writes = new_ratings(ratings, WRITES, 1)
        plain = plain_rate(rec, writes)
        with worker(rec) as ages:
            ours = writes_a_second(rec.schema, writes)
            while rec.status().pending:
                time.sleep(0.2)
        assert rec.check().ok
        size, (rate, recommend) = megabytes(rec.schema), latencies(rec, ratings, 2)

        with scratch("fresh") as fresh, connect() as connection:
            rows = connection.execute(f"SELECT user_id, item_id, rating FROM {rec.schema}.ratings")
            fresh.load(type(ratings)(rows.fetchall(), columns=ratings.columns))
            fresh_size, (fresh_rate, fresh_recommend) = (
                megabytes(fresh.schema),
                latencies(fresh, ratings, 2),
            )
    return [
        row("rate against similaripy's refit", np.median(times), refit, "ms", 20),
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


if __name__ == "__main__":
    show(run())
