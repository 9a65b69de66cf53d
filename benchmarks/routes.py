"""One description of a call, and the four ways to make it."""

import asyncio
import json
import math
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial

import pandas as pd
from psycopg import ClientCursor, errors

from benchmarks.harness import connect, seconds
from cfdb import AsyncRecommender, InvalidInput, Recommender

ROUTES = "python", "async", "sql", "command"
# SQL alone rebuilds lists one by one. A call that takes longer is stopped, and shown as inf.
SQL_SECONDS = 20
VIEWS = "status", "settings", "suspects", "gray_sheep", "placements"
WITHOUT_COMMAND = "rate_many", "track_many", "followed_rows"


@dataclass
class Call:
    method: str
    arguments: object = ()  # or a function from the number of earlier times to the arguments
    options: dict = field(default_factory=dict)
    note: str = ""
    repeats: int = 15  # for each route; with 0, each route needs a database of its own
    routes: tuple = ROUTES
    is_needed: bool = False  # by later calls
    is_long: bool = False
    made: int = 0

    @property
    def name(self):
        return f"{self.method} {self.note}".strip()

    def next_arguments(self):
        self.made += 1
        return self.arguments(self.made) if callable(self.arguments) else self.arguments


def _query(connection, schema, method, arguments, options):
    """None where only Python can make the call."""
    if method in VIEWS:
        return f"TABLE {schema}.{method}"
    if method == "configure":
        arguments, options = [json.dumps(options)], {}
    elif method == "recommend_for":
        arguments = [list(arguments[0]), list(arguments[0].values())]
    elif method in ("rate_many", "track_many", "predict_many"):
        arguments = list(map(list, zip(*arguments[0], strict=True)))
    elif "because" in options:
        method, options = "recommend_with_reasons", {}
    exists = "SELECT FROM pg_proc WHERE pronamespace = %s::regnamespace AND proname = %s"
    if not connection.execute(exists, [schema, method]).rowcount:
        return None
    places = ["%s"] * len(arguments) + [f'"{name}" => %s' for name in options]
    values = [json.dumps(each) if isinstance(each, dict) else each for each in options.values()]
    query = f"SELECT * FROM {schema}.{method}({', '.join(places)})"
    return ClientCursor(connection).mogrify(query, [*arguments, *values])


def _words(value):
    if isinstance(value, dict):
        return [f"{name}={each}" for name, each in value.items()]
    return value if isinstance(value, list) else [str(value).replace("True", "true")]


def _command_seconds(schema, method, arguments, options):
    words = [sys.executable, "-m", "cfdb", "--schema", schema, method.replace("_", "-")]
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        if method == "predict_many":
            pd.DataFrame(arguments[0], columns=["user_id", "item_id"]).to_csv(file.name)
            arguments = [file.name]
        elif method == "configure":
            arguments, options = [options], {}
        elif method == "uninstall":
            options = {"yes": True}
        words += [word for each in arguments for word in _words(each)]
        for name, value in options.items():
            flag = name.replace("_", "-")
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}")
            else:
                given = json.dumps(value) if name == "variants" else value
                words += [f"--{flag}={word}" for word in _words(given)]
        return seconds(subprocess.run, words, check=True, capture_output=True)


@contextmanager
def timer(schema, own_user):
    """Gives a function that makes a call and returns its seconds, or None if the route lacks it."""
    with ExitStack() as stack:
        rec = stack.enter_context(Recommender(schema=schema))
        connection, loop = stack.enter_context(connect()), stack.enter_context(asyncio.Runner())
        waiting = AsyncRecommender(schema=schema)
        stack.callback(lambda: loop.run(waiting.close()))
        connection.execute(f"SET statement_timeout = '{SQL_SECONDS}s'")
        claims = json.dumps({"sub": own_user})
        connection.execute("SELECT set_config('request.jwt.claims', %s, false)", [claims])

        async def awaited(call):
            """Timed inside the loop, as in a server, whose loop is already running."""
            started = loop.get_loop().time()
            await call()
            return loop.get_loop().time() - started

        def time_call(route, call):
            method, options = call.method, call.options
            if route not in call.routes or (route == "command" and method in WITHOUT_COMMAND):
                return None
            arguments = call.next_arguments()
            if route == "python":
                try:
                    return seconds(getattr(rec, method), *arguments, **options)
                except InvalidInput as error:
                    if "budget" not in str(error):
                        raise
                    return math.inf  # No trial of `tune` fitted into its time.
            if route == "async":
                return loop.run(awaited(partial(getattr(waiting, method), *arguments, **options)))
            if route == "command":
                return _command_seconds(schema, method, arguments, options)
            query = _query(connection, schema, method, arguments, options)
            try:
                return query and seconds(lambda: connection.execute(query).fetchall())
            except errors.QueryCanceled:
                return math.inf

        yield time_call
