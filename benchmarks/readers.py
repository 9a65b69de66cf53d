"""32 readers on MovieLens 1M: quiet with stored lists, then beside writers and a build."""

import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import datasets
from benchmarks.harness import connect, row, scratch, show
from benchmarks.writing import new_ratings
from cfdb import Recommender

READERS = 32
SECONDS = 5


def read_by_sql(query, users, start):
    with connect() as connection:
        connection.execute(query, [users[0]])
        time.sleep(max(0, start - time.time()))
        reads = 0
        while time.time() < start + SECONDS:
            assert connection.execute(query, [users[reads % len(users)]]).fetchall()
            reads += 1
        return reads


def read_by_python(schema, users):
    with Recommender(schema=schema) as rec:
        for user in users:
            assert len(rec.recommend(user)) == 10
        return len(users)


def run():
    ratings = datasets.load("ml-1m").ratings
    users = ratings["user_id"].unique().tolist()
    shares = [users[each::READERS] for each in range(READERS)]
    with scratch("read") as rec:
        rec.load(ratings)
        rec.precompute()
        rec.close()
        with multiprocessing.get_context("fork").Pool(READERS) as pool:

            def rate_of(query):
                start = time.time() + 2
                return (
                    sum(pool.starmap(read_by_sql, [(query, s, start) for s in shares], 1)) / SECONDS
                )

            keyed = rate_of(f"SELECT * FROM {rec.schema}.users WHERE user_id = %s")
            stored = rate_of(f"SELECT * FROM {rec.schema}.recommend(%s)")

            def write(seed):
                for each in new_ratings(ratings, 100, seed):
                    rec.rate(*each)

            with ThreadPoolExecutor(3) as threads:
                others = [
                    threads.submit(write, 0),
                    threads.submit(write, 1),
                    threads.submit(rec.build),
                ]
                reads = 0
                while not all(job.done() for job in others):
                    reads += sum(pool.starmap(read_by_python, [(rec.schema, s) for s in shares], 1))
                for job in others:
                    job.result()
        rec.refresh()
        assert rec.check().ok
        print(f"{reads} reads beside two writers and a build, with no error")
    return [
        row("stored lists against a primary-key SELECT", 1000 / stored, 1000 / keyed, "ms", 1 / 4)
    ]


if __name__ == "__main__":
    show(run())
