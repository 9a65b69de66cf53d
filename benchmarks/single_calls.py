"""The calls that take long or cannot be repeated, in the order of one database's life."""

import asyncio
import json
import math
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from psycopg import ClientCursor, errors

from benchmarks.harness import command_seconds, connect, empty_schema, seconds
from cfdb import AsyncRecommender, Recommender

ROUTES = "python", "async", "sql", "command"
TUNE_SECONDS = 20
# SQL alone rebuilds lists one by one. A call that takes longer is stopped, and shown as inf.
SQL_SECONDS = 20


def life(ratings, folder, reviews, role):
    """For each call: its name, the Python method, and its arguments."""
    users, items = (ratings[name].astype(str).unique().tolist() for name in ("user_id", "item_id"))
    source, catalog = Path(folder, "source.parquet"), Path(folder, "catalog.parquet")
    ratings.to_parquet(source)
    pd.DataFrame({"item_id": items, "title": [f"Item {i}" for i in items]}).to_parquet(catalog)
    return [
        ("migrate", "migrate", [], {}),
        ("load", "load", [source], {"build": False}),
        ("build", "build", [], {}),
        ("load_items", "load_items", [catalog], {}),
        ("unrate", "unrate", ratings.iloc[0, :2].tolist(), {}),
        ("merge_users", "merge_users", users[1:3], {}),
        ("merge_items", "merge_items", items[1:3], {}),
        ("delete_item", "delete_item", [items[3]], {}),
        ("forget", "forget", [users[3]], {}),
        ("refresh", "refresh", [], {}),
        ("build(learn=False)", "build", [], {"learn": False}),
        ("configure(k)", "configure", [], {"k": 40}),
        ("check", "check", [], {}),
        ("precompute 200", "precompute", [users[-200:]], {}),
        *((name, name, [], {}) for name in ("suspects", "gray_sheep", "duplicates", "audit")),
        ("export", "export", [Path(folder, "ratings.parquet")], {}),
        ("export_items", "export_items", [Path(folder, "items.parquet")], {}),
        ("evaluate", "evaluate", [], {}),
        (f"tune for {TUNE_SECONDS} s", "tune", [], {"budget": TUNE_SECONDS, "store": False}),
        ("follow 20,000 rows", "follow", [reviews], {"rating": "rating"}),
        ("follow_items", "follow_items", [reviews], {"title": "title"}),
        ("refresh after following", "refresh", [], {}),
        ("unfollow", "unfollow", [reviews], {}),
        ("grant", "grant", [role, "write"], {}),
        ("uninstall", "uninstall", [], {}),
    ]


def sql_form(connection, schema, method, arguments, options):
    """The call's query, or None where only Python can make it."""
    if method == "configure":
        arguments, options = [json.dumps(options)], {}
    if method in ("suspects", "gray_sheep"):
        return f"TABLE {schema}.{method}"
    if not connection.execute("SELECT to_regproc(%s)", [f"{schema}.{method}"]).fetchone()[0]:
        return None
    places = ["%s"] * len(arguments) + [f"{name} => %s" for name in options]
    query = f"SELECT {schema}.{method}({', '.join(places)})"
    return ClientCursor(connection).mogrify(query, [*arguments, *options.values()])


@contextmanager
def timer(route, schema):
    """Gives a function that makes a call and returns its seconds, or None if the route lacks it."""
    with Recommender(schema=schema) as rec, connect() as connection, asyncio.Runner() as loop:
        waiting = AsyncRecommender(schema=schema)

        def time_call(method, arguments, options):
            if route == "command":
                return command_seconds(schema, method, arguments, options)
            if route == "async":
                return seconds(loop.run, getattr(waiting, method)(*arguments, **options))
            if route == "python":
                return seconds(getattr(rec, method), *arguments, **options)
            if query := sql_form(connection, schema, method, arguments, options):
                connection.execute(f"SET statement_timeout = '{SQL_SECONDS}s'")
                try:
                    return seconds(connection.execute, query)
                except errors.QueryCanceled:
                    return math.inf
            if method in ("migrate", "load", "build", "load_items", "uninstall"):
                getattr(rec, method)(*arguments, **options)
            return None

        yield time_call
        loop.run(waiting.close())


@contextmanager
def application(ratings):
    """A table to follow and a role to grant to, which has the name of the table's schema."""
    with empty_schema("shop") as name, connect() as connection:
        connection.execute(
            f"""CREATE TABLE {name}.reviews (user_id text, item_id text, rating float8, title text,
                                             PRIMARY KEY (user_id, item_id));
                CREATE ROLE {name}"""
        )
        try:
            with connection.cursor().copy(f"COPY {name}.reviews FROM STDIN") as copy:
                for user, item, rating, _ in ratings.head(20_000).itertuples(index=False):
                    copy.write_row((user, item, rating, item))
            yield f"{name}.reviews", name
        finally:
            connection.execute(f"DROP OWNED BY {name}; DROP ROLE {name}")


def time_single_calls(ratings, folder):
    """Each route makes every call once, on a database of its own."""
    with application(ratings) as (reviews, role):
        calls = life(ratings, folder, reviews, role)
        rows = [{"call": name} for name, *_ in calls]
        for route in ROUTES:
            with empty_schema(route) as schema, timer(route, schema) as time_call:
                for row, (_, *call) in zip(rows, calls, strict=True):
                    if (taken := time_call(*call)) is not None:
                        row[route] = 1000 * taken
    return rows
