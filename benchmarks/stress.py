"""Eight connections write at once, beside builds and a transaction left open.

Users and items are shared, but each pair belongs to one connection, apart from a few that all
write in one-statement transactions. A plain table would therefore give no deadlock and only one
error: SERIALIZABLE's "read/write dependencies", which can strike even a transaction that only
writes. cfdb adds none, as such a writer reads only settings and aliases. Every other error is cfdb's.
"""

import os
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import psycopg

from benchmarks.harness import scratch
from cfdb import Recommender

CONNECTIONS = 8
LEVELS = ["READ COMMITTED"] * 3 + ["REPEATABLE READ", "SERIALIZABLE"]
UPSERT = """INSERT INTO {}.ratings (user_id, item_id, rating) VALUES (%s, %s, %s)
            ON CONFLICT (user_id, item_id) DO UPDATE SET rating = excluded.rating"""
PAIR = "WHERE user_id = %s AND item_id = %s"


@dataclass
class Outcome:
    writes: int = 0
    builds: int = 0
    plain_errors: int = 0
    faults: list = field(default_factory=list)


class Writer:
    """Keeps a ledger of what it has committed; None is a removed rating."""

    def __init__(self, number, connection, schema, users, items):
        self.number, self.connection, self.schema = number, connection, schema
        self.users, self.items = users, items
        self.rng = random.Random(number)
        self.ledger, self.outcome = {}, Outcome()

    def run(self, writes):
        self.connection.add_notice_handler(
            lambda notice: self.outcome.faults.append(notice.message_primary)
        )
        while self.outcome.writes < writes:
            level = self.rng.choice(LEVELS)
            try:
                self.rng.choices([self.transaction, self.contest, self.guest], [18, 1, 1])[0](level)
            except psycopg.Error as error:
                if level == "SERIALIZABLE" and "dependencies" in str(error):
                    self.outcome.plain_errors += 1
                else:
                    self.outcome.faults.append(f"{level}: {error}")
        return self

    def execute(self, statement, *parameters):
        self.outcome.writes += 1
        return self.connection.execute(statement.format(self.schema), parameters)

    def transaction(self, level):
        written = {}
        with self.connection.transaction(force_rollback=self.rng.random() < 0.1) as whole:
            self.connection.execute(f"SET TRANSACTION ISOLATION LEVEL {level}")
            for _ in range(self.rng.choice([1, 1, 2, 5])):
                if self.rng.random() < 0.8:
                    written |= self.write()
                    continue
                with self.connection.transaction(force_rollback=self.rng.random() < 0.5) as part:
                    change = self.write()
                written |= {} if part.force_rollback else change
        self.ledger |= {} if whole.force_rollback else written

    def write(self):
        item = 0 if self.rng.random() < 0.3 else self.rng.randrange(self.items)
        user = self.rng.randrange((self.number - item) % CONNECTIONS, self.users, CONNECTIONS)
        pair, rating, kind = (f"u{user}", f"i{item}"), self.rng.randint(1, 5), self.rng.random()
        if kind < 0.7:
            self.execute(UPSERT if kind < 0.4 else "SELECT {}.rate(%s, %s, %s)", *pair, rating)
            return {pair: rating}
        if kind < 0.85:
            self.execute("DELETE FROM {}.ratings " + PAIR, *pair)
            return {pair: None}
        updated = self.execute("UPDATE {}.ratings SET rating = %s " + PAIR, rating, *pair)
        return {pair: rating} if updated.rowcount else {}

    def contest(self, level):
        self.execute(UPSERT, "contested", f"i{self.rng.randrange(3)}", self.rng.randint(1, 5))

    def guest(self, level):
        """A visitor rates the hot item, and is then merged, distrusted or forgotten."""
        guest, member = f"guest{self.number}-{self.outcome.writes}", f"member{self.number}"
        self.execute("SELECT {}.rate(%s, 'i0', 5)", guest)
        if self.rng.random() < 0.5:
            self.execute("SELECT {}.merge_users(%s, %s)", guest, member)
            self.ledger[member, "i0"] = 5
        else:
            self.execute("SELECT {}.trust(%s, %s)", member, self.rng.random() < 0.5)
            self.execute("SELECT {}.forget(%s)", guest)


def leave_open(url, schema, seconds, outcome):
    with psycopg.connect(url) as idle, psycopg.connect(url, autocommit=True) as watcher:
        idle.execute(UPSERT.format(schema), ["u0", "idle", 5])
        idle.execute(UPSERT.format(schema), ["idle", "i0", 5])
        blocked = "SELECT query FROM pg_stat_activity WHERE %s = ANY (pg_blocking_pids(pid))"
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            time.sleep(0.1)
            for (query,) in watcher.execute(blocked, [idle.info.backend_pid]):
                outcome.faults.append(f"waited for the open transaction: {query}")


def stress(url, schema, writes=20_000, open_seconds=60, users=600, items=300, learn=True):
    outcome, finished = Outcome(), threading.Event()

    def write(number):
        with psycopg.connect(url, autocommit=True) as connection:
            return Writer(number, connection, schema, users, items).run(writes / CONNECTIONS)

    def keep_building():
        while not finished.is_set():
            outcome.faults.extend(rec.check().problems)  # Before the build would hide them.
            rec.build(learn)
            outcome.builds += 1
            finished.wait(open_seconds / 30)

    with Recommender(url, schema) as rec, ThreadPoolExecutor(CONNECTIONS + 2) as pool:
        rec.configure(k=5)
        others = [pool.submit(leave_open, url, schema, open_seconds, outcome)]
        others.append(pool.submit(keep_building))
        try:
            writers = list(pool.map(write, range(CONNECTIONS)))
        finally:
            finished.set()
        for other in others:
            other.result()
        outcome.faults += rec.check().problems
        rec.refresh()
        report = rec.check()

    expected = {("u0", "idle"): 5, ("idle", "i0"): 5}
    for writer in writers:
        expected |= {pair: rating for pair, rating in writer.ledger.items() if rating}
        outcome.writes += writer.outcome.writes
        outcome.plain_errors += writer.outcome.plain_errors
        outcome.faults += writer.outcome.faults
    outcome.faults += report.problems + _differences(url, schema, expected)
    if report.pending:
        outcome.faults.append(f"{report.pending} changes are pending after refresh")
    return outcome


def _differences(url, schema, expected):
    with psycopg.connect(url) as connection:
        rows = connection.execute(f"SELECT user_id, item_id, rating FROM {schema}.ratings")
        found = {((user, item), rating) for user, item, rating in rows if user != "contested"}
        guests = connection.execute(
            f"""SELECT user_id FROM {schema}.users WHERE user_id ^@ 'guest'
                UNION SELECT id FROM {schema}._user_moves, unnest(holders || user_id) id
                      WHERE id ^@ 'guest'
                UNION SELECT id FROM {schema}._user_holders, unnest(holders || user_id) id
                      WHERE id ^@ 'guest'"""
        ).fetchall()
    return [f"not as committed: {row}" for row in found ^ set(expected.items())] + [
        f"{guest} was not erased" for (guest,) in guests
    ]


if __name__ == "__main__":
    with scratch("stress") as recommender:
        result = stress(os.environ["CFDB_URL"], recommender.schema)
    print(f"{result.writes} writes from {CONNECTIONS} connections, beside {result.builds} builds")
    print(f"errors that a plain table gives too: {result.plain_errors}")
    print(f"faults of cfdb: {len(result.faults)}", *result.faults[:20], sep="\n")
    sys.exit(bool(result.faults))
