"""Placements: what `serve` costs, whether the intervals hold, and speed on a large log.

python -m benchmarks.placements [serving] [coverage] [large]
"""

import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import httpx
import numpy as np

from benchmarks import datasets
from benchmarks.harness import connect, megabytes, row, seconds, show, stock_server
from cfdb import Recommender

EXPERIMENTS, VISITORS, CHANCE = 500, 1500, 0.05
HEAVY_SHARE, HEAVY_VISITS = 0.003, 200
IMPRESSIONS, USERS = 10_000_000, 500_000


def serving(rec, connection):
    """The list and `serve` take turns to go first, since the second finds warm caches."""
    ratings = datasets.load("ml-1m").ratings
    rec.load(ratings)
    users = np.random.default_rng(0).choice(ratings["user_id"].unique(), 300, False).tolist()
    rec.put_placement("home", variants={"a": {}, "b": {}})
    unhurried = connect(options="-c synchronous_commit=off")

    def in_sql(connection):
        return [
            lambda user, call=call: connection.execute(f"SELECT * FROM {call}", [user]).fetchall()
            for call in ("cfdb.serve('home', %s)", "cfdb.recommend(%s)")
        ]

    clients = {
        "Python": [lambda user: rec.serve("home", user), rec.recommend],
        "SQL": in_sql(unhurried),
        "SQL with a durable commit of its own": in_sql(connection),
    }

    def compare(name):
        for client, calls in clients.items():
            times = np.empty((len(users), 2))
            for turn, user in enumerate(users):
                for which in (turn % 2, 1 - turn % 2):
                    times[turn, which] = 1000 * seconds(calls[which], user)
            ours, alone = np.median(times[20:], axis=0)
            yield row(f"serve from {client}, {name}", ours, alone, "ms", 1 / 1.3)

    yield from compare("live, first visits")
    for user in users * 17:
        rec.serve("home", user)
    yield from compare("live, after 20 ignored lists")
    rec.precompute(users)
    yield from compare("stored, after 20 ignored lists")
    connection.execute("TRUNCATE cfdb.impressions")
    yield from compare("stored, first visits")
    unhurried.close()


def true_rate(chance, heavy_share):
    """Of a purchase on any visit. Ordinary users' visits are geometric, with a mean of 2."""
    ordinary = 1 - (1 - chance) / (1 + chance)
    return (1 - heavy_share) * ordinary + heavy_share * (1 - (1 - chance) ** HEAVY_VISITS)


def experiment(rec, connection, random, effect, heavy_share):
    """cfdb assigns the variants, attributes the purchases and computes the results. On each daily
    visit a user buys a shown item by chance, and as often one that was not shown."""
    name = f"trial{random.integers(2**62)}"
    rec.put_placement(name, n=0, variants={"a": {}, "b": {}}, window_hours=1)
    assigning = "SELECT array_agg(cfdb.variant_of(%s, id::text)) FROM generate_series(0, %s) id"
    variants = np.array(connection.execute(assigning, [name, VISITORS - 1]).fetchone()[0])
    is_heavy = random.random(VISITORS) < heavy_share
    visits = np.where(is_heavy, HEAVY_VISITS, random.geometric(0.5, VISITORS))
    users = np.repeat(np.arange(VISITORS), visits)
    chances = np.where(variants[users] == "b", CHANCE * (1 + effect), CHANCE)
    lots, amounts = random.random(len(users)), random.lognormal(3, 0.7, len(users))
    bought = np.where(lots < chances, "shown", np.where(lots > 1 - CHANCE, "other", ""))
    connection.execute(
        """WITH visits AS (
               SELECT *, now() - row_number() OVER (PARTITION BY id) * interval '8 hours' AS at
               FROM unnest(%b::integer[], %b::text[], %b::text[], %b::float8[])
                    visit (id, variant, item, amount)
           ), shown AS (
               INSERT INTO cfdb.impressions SELECT %s, 1, variant, id, '{shown}', at FROM visits
           )
           INSERT INTO cfdb.events (user_id, item_id, kind, value, happened_at)
           SELECT id, item, 'purchase', amount, at + '5 minutes' FROM visits WHERE item <> ''""",
        [users.tolist(), variants[users].tolist(), bought.tolist(), amounts.tolist(), name],
    )
    return rec.results(name).iloc[1]


def coverage(_, connection):
    rec = Recommender(connection)
    for seed, (effect, heavy) in enumerate((e, h) for h in (0, HEAVY_SHARE) for e in (0, 0.3)):
        random, covered = np.random.default_rng(seed), np.zeros(2)
        lift = true_rate(CHANCE * (1 + effect), heavy) / true_rate(CHANCE, heavy) - 1
        for number in range(EXPERIMENTS):
            with connection.transaction(force_rollback=True):
                found = experiment(rec, connection, random, effect, heavy).fillna(np.inf)
            covered += [
                found.lift_low <= lift <= found.lift_high,
                found.value_lift_low <= effect <= found.value_lift_high,
            ]
            if number % 10 == 0:
                connection.execute(
                    "TRUNCATE cfdb.impressions, cfdb.events, cfdb._tally_log, cfdb._event_log"
                )
        for name, share in zip(("rate", "value"), covered / EXPERIMENTS, strict=True):
            print(
                f"lift in {name}, {'an' if effect else 'no'} effect, {'a few' if heavy else 'no'} heavy "
                f"users: {share:.1%} covered, {'met' if 0.93 <= share <= 0.97 else 'MISSED'}",
                flush=True,
            )
    return []


# Lists of six over 30 days. The busiest user has a thousandth of them.
FILL = """
    WITH shown AS (
        INSERT INTO cfdb.impressions
        SELECT 'home', 1, CASE id %% 2 WHEN 0 THEN 'a' ELSE 'b' END, id,
               (%(items)s::text[])[first:first + 5], at
        FROM (SELECT (%(users)s * random() ^ 2)::integer AS id, 1 + (random() * 990)::integer AS first,
                     %(start)s::timestamptz + interval '30 days' * (place::float8 / %(total)s) AS at
              FROM generate_series(%(first)s::integer, %(last)s::integer) place) visits
        RETURNING *)
    INSERT INTO cfdb.events (user_id, item_id, kind, happened_at)
    SELECT user_id, item_ids[1], CASE WHEN random() < 0.2 THEN 'purchase' ELSE 'click' END, shown_at
    FROM shown WHERE random() < 0.05"""


def large(rec, connection):
    """One experiment holds all the impressions, and one in twenty leads to a click or a purchase."""
    data = datasets.load("ml-100k")
    rec.load(data.ratings)
    rec.load_items(data.items)
    rec.put_placement("home", n=6, variants={"a": {"method": "baseline"}, "b": {}})
    fill = {"items": data.items["item_id"][:1000].tolist(), "users": USERS, "total": IMPRESSIONS}
    fill["start"] = datetime.now(UTC) - timedelta(30)
    connection.execute("SELECT setseed(0)")
    before, step = megabytes("cfdb"), IMPRESSIONS // 2
    for first in range(0, IMPRESSIONS, step):
        connection.execute(FILL, fill | {"first": first, "last": first + step - 1})
    size = connection.execute("SELECT pg_total_relation_size('cfdb.impressions')").fetchone()[0]
    print(f"one impression: {size / IMPRESSIONS:.0f} bytes of disk", flush=True)
    took = seconds(connection.execute, "SELECT cfdb.refresh(0)")
    print(f"folding and tallying them all at once: {took:.0f} s", flush=True)
    connection.execute("VACUUM ANALYZE")
    print(f"{megabytes('cfdb') - before:.0f} MB in all", flush=True)
    for user in range(0, USERS, USERS // 1000):  # Some users always wait for their tally.
        rec.serve("home", user)
    assert rec.results("home")["shown"].sum() == IMPRESSIONS + 1000

    def median(call, *arguments):
        return np.median([seconds(call, *arguments) for _ in range(5)])

    for kind in ("purchase", "click"):
        yield row(f"results for {kind}", median(rec.results, "home", kind), 1, "s", 1)
    command = [sys.executable, "-m", "cfdb", "dashboard", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as dashboard:
        try:
            address = httpx.URL(dashboard.stdout.readline().strip())
            client = httpx.Client(timeout=60, trust_env=False)
            client.get(address)
            pages = """/ /search?q=star /user?id=0 /user?id=7 /item?id=50 /placements
                /placement?name=home /placement?name=home&kind=click /audit"""
            for page in pages.split():
                took = median(lambda page: client.get(address.join(page)).raise_for_status(), page)
                yield row(f"page {page}", took, 1, "s", 1)
            started = time.perf_counter()
            while "Run it again" not in client.get(address.join("/audit")).text:
                time.sleep(1)
            print(f"the audit was done {time.perf_counter() - started:.0f} s later")
        finally:
            dashboard.terminate()


PARTS = {"serving": serving, "coverage": coverage, "large": large}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        with stock_server(), connect() as connection, Recommender() as rec:
            rec.migrate()
            show(PARTS[name](rec, connection))
