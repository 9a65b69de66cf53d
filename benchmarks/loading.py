"""Loading and building MovieLens 1M, and loading events, beside the do-it-yourself ways.

With a number as its argument, it only loads that many events.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import similaripy
from scipy.sparse import csr_array
from sqlalchemy import create_engine

from benchmarks import datasets
from benchmarks.harness import connect, empty_schema, row, scratch, seconds, show

ROUNDS = 3
K = 50

CONVENTIONAL = """
    CREATE TABLE {0}.users (user_id text COLLATE "C" PRIMARY KEY);
    CREATE TABLE {0}.items (item_id text COLLATE "C" PRIMARY KEY);
    CREATE TABLE {0}.ratings (
        user_id text COLLATE "C" REFERENCES {0}.users, item_id text COLLATE "C" REFERENCES {0}.items,
        rating float8 NOT NULL, rated_at timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (user_id, item_id));
    CREATE INDEX ON {0}.ratings (item_id);
    CREATE TABLE {0}.user_neighbors (
        id text COLLATE "C", neighbor_id text COLLATE "C", similarity real, PRIMARY KEY (id, neighbor_id));
    CREATE TABLE {0}.item_neighbors (LIKE {0}.user_neighbors INCLUDING ALL)"""


def copy_in(connection, table, data):
    with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv, HEADER)") as copy:
        copy.write(data)


def create_conventional(connection, schema, ratings):
    """The tables, with the users and items already in."""
    connection.execute(CONVENTIONAL.format(schema))
    for side in ("user", "item"):
        ids = ratings[f"{side}_id"].unique().tolist()
        connection.execute(f"INSERT INTO {schema}.{side}s SELECT unnest(%s::text[])", [ids])


def as_matrix(ratings):
    (users, user_ids), (items, item_ids) = (
        pd.factorize(ratings[n]) for n in ("user_id", "item_id")
    )
    return csr_array((ratings["rating"].to_numpy("f4"), (users, items))), user_ids, item_ids


def similaripy_lists(matrix):
    # Each row finds itself too.
    return similaripy.cosine(matrix, k=K + 1, verbose=False, format_output="coo")


def build_by_hand(connection, engine, schema):
    query = f"SELECT user_id, item_id, rating FROM {schema}.ratings"
    matrix, user_ids, item_ids = as_matrix(pd.read_sql(query, engine))
    with connection.transaction():
        for side, rows, ids in (("user", matrix, user_ids), ("item", matrix.T.tocsr(), item_ids)):
            found, ids = similaripy_lists(rows), pa.array(ids)
            kept = (found.row != found.col) & (found.data > 0)
            columns = [ids.take(found.row[kept]), ids.take(found.col[kept]), found.data[kept]]
            sink = pa.BufferOutputStream()
            pa.csv.write_csv(pa.table(columns, names=["id", "neighbor_id", "similarity"]), sink)
            connection.execute(f"TRUNCATE {schema}.{side}_neighbors")
            copy_in(connection, f"{schema}.{side}_neighbors", memoryview(sink.getvalue()))


def write_log(path, size):
    """A shop's log in order of time, where a few users and items have most of the events."""
    random = np.random.default_rng(0)
    kinds = random.choice(3, size, p=[0.9, 0.07, 0.03])
    log = {
        "user_id": (random.random(size) ** 2 * size / 20).astype(int),
        "item_id": (random.random(size) ** 3 * size / 200).astype(int),
        "kind": pa.array(["view", "cart", "purchase"]).take(kinds),
        "happened_at": np.sort(random.integers(1_700_000_000, 1_730_000_000, size)).astype("M8[s]"),
        "basket_id": pa.array(np.arange(size) // 100, mask=kinds < 2),
    }
    pa.csv.write_csv(pa.table(log), path)
    return ", ".join(log)


def load_events(size):
    with (
        tempfile.TemporaryDirectory() as folder,
        connect() as connection,
        scratch("events") as rec,
        empty_schema("plain") as plain,
    ):
        columns = write_log(path := Path(folder, "events.csv"), size)
        connection.execute(f"CREATE TABLE {plain}.events (LIKE {rec.schema}.events INCLUDING ALL)")
        ours = seconds(rec.load_events, path, build=False)
        theirs = seconds(copy_in, connection, f"{plain}.events ({columns})", path.read_bytes())
    return row(f"load_events of {size:,} rows against COPY with indexes", ours, theirs, "s", 1)


def run():
    ratings = datasets.load("ml-1m").ratings
    engine = create_engine("postgresql+psycopg://", creator=lambda: connect())
    times = {"load": [], "copy": [], "build": [], "by hand": []}
    with tempfile.TemporaryDirectory() as folder, connect() as connection:
        path = Path(folder, "ratings.csv")
        ratings.to_csv(path, index=False)
        for _ in range(ROUNDS):
            with scratch("load") as rec, empty_schema("plain") as plain:
                create_conventional(connection, plain, ratings)
                table = f"{plain}.ratings (user_id, item_id, rating)"
                times["copy"].append(seconds(copy_in, connection, table, path.read_bytes()))
                connection.execute(f"VACUUM ANALYZE {plain}.ratings")
                times["load"].append(seconds(rec.load, path, build=False))
                times["by hand"].append(seconds(build_by_hand, connection, engine, plain))
                times["build"].append(seconds(rec.build, learn=False))
    best = {name: min(values) for name, values in times.items()}
    return [
        row("load(build=False) against COPY with keys", best["load"], best["copy"], "s", 3),
        row(
            "build(learn=False) against read_sql + similaripy + COPY",
            best["build"],
            best["by hand"],
            "s",
            2,
        ),
        load_events(1_000_000),
    ]


if __name__ == "__main__":
    show([load_events(int(sys.argv[1]))] if sys.argv[1:] else run())
