"""Every public call, in the order of a database's life: one of ratings, one of events and one of counts."""

from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.harness import connect, empty_schema
from benchmarks.routes import Call
from cfdb.sources.registry import METHODS

TUNE_SECONDS = 20
FOLLOWED_ROWS = 20_000

single = partial(Call, repeats=0)
needed = partial(single, is_needed=True)
long = partial(single, is_long=True)
few = partial(Call, repeats=3)
own = partial(Call, routes=("sql",))


class Data:
    """A table of ratings or events as files, and whom and what the calls ask about."""

    def __init__(self, rows, folder):
        self.rows, self.folder = rows, Path(folder)
        self.users, self.items = (
            rows[name].astype(str).value_counts().index.tolist() for name in ("user_id", "item_id")
        )
        self.light, self.heavy = (self.users[int(len(self.users) * at)] for at in (0.75, 0.01))
        self.item = self.items[len(self.items) // 100]
        self.sample = self.users[len(self.users) // 40 :: len(self.users) // 20][:20]
        self.source, self.catalog = self.folder / "source.parquet", self.folder / "catalog.parquet"
        rows.to_parquet(self.source)
        numbers = pd.Series([int(item[1:]) for item in self.items])
        pd.DataFrame(
            {
                "item_id": self.items,
                "title": [f"Style{number % 97} kind{number % 53} {number}" for number in numbers],
                "tags": [[f"shelf{number % 20}"] for number in numbers],
                "brand": "brand" + (numbers % 30).astype(str),
                "price": numbers % 100,
            }
        ).to_parquet(self.catalog)

    def of_both(self, method, rest=(), options=None, note=""):
        for kind, user in (("light", self.light), ("heavy", self.heavy)):
            yield Call(method, [user, *rest], options or {}, f"{note} ({kind} user)".strip())

    def opening(self, load):
        yield needed("migrate")
        yield needed(load, [self.source], {"build": False})
        yield needed("load_items", [self.catalog], {"attributes": ["brand", "price"]})
        yield needed("build")


@contextmanager
def application(rows):
    """A table to follow and a role to grant to, which has the name of the table's schema."""
    with empty_schema("shop") as name, connect() as connection:
        connection.execute(
            f"""CREATE TABLE {name}.reviews (user_id text, item_id text, rating float8, title text,
                                             PRIMARY KEY (user_id, item_id));
                CREATE ROLE {name}"""
        )
        try:
            with connection.cursor().copy(f"COPY {name}.reviews FROM STDIN") as copy:
                for user, item, rating, _ in rows.head(FOLLOWED_ROWS).itertuples(index=False):
                    copy.write_row((user, item, rating, item))
            yield f"{name}.reviews", name
        finally:
            connection.execute(f"DROP OWNED BY {name}; DROP ROLE {name}")


def _lists(data):
    """What ratings and events both answer."""
    item, some = data.item, data.items[:10]
    yield from data.of_both("recommend")
    for name, value in {
        "freshness": 0.5,
        "diversity": 0.5,
        "tags": ["shelf3"],
        "where": "$.price < 10",
        "boost": {"shelf3": 2},
        "pin": [item],
        "max_per": {"brand": 1},
        "recent": some[:3],
        "offset": 100,
    }.items():
        yield from data.of_both("recommend", (), {name: value}, name)
    yield Call("recommend", ["nobody"], note="(stranger)")
    yield Call("recommend_for", [{item: 5}])
    yield few("recommend_many", [data.sample], note="20")
    yield few("recommend_many", [data.sample], {"because": True}, "20 because")
    yield from data.of_both("explain", [item])
    yield from data.of_both("because", [some])
    yield Call("similar_items", [item])
    yield Call("trending")
    yield Call("audience", [item])
    yield Call("status")


def of_ratings(data, reviews, role):
    users, items, item = data.users, data.items, data.item
    yield from data.opening("load")
    yield from _lists(data)
    for method in METHODS:
        if method != "hybrid":
            yield from data.of_both("recommend", (), {"method": method}, method)
    yield from data.of_both("recommend", (), {"rank_by": "rating"}, "by rating")
    yield from data.of_both("predict", [item])
    yield Call("predict_many", [[(user, item) for user in data.sample]], note="20")
    yield from data.of_both("similar_users")
    yield Call("settings")
    yield from (own("my_recommend"), own("my_ratings"))
    yield from (own(name, [item]) for name in ("my_predict", "my_similar_items"))
    yield needed("precompute", [users[-200:]], note="200")
    yield Call("recommend", [users[-1]], note="stored")

    for kind, user in (("light", data.light), ("heavy", data.heavy)):
        yield Call("rate", lambda n, u=user: [u, item, 1 + n % 5], note=f"({kind} user)")
    yield few("rate_many", lambda n: [[(u, item, 1 + n % 5) for u in data.sample]], note="20")
    yield few("unrate", lambda n: data.rows.iloc[n, :2].tolist())
    yield Call("dismiss", lambda n: [data.light, items[n]])
    yield few("my_rate", lambda n: [items[n], 4], routes=("sql",))
    yield few("my_unrate", lambda n: [items[n]], routes=("sql",))
    yield own("my_dismiss", lambda n: [items[-n]])
    yield Call("put_item", [item], {"title": "A title"})
    yield Call("trust", [data.light, True])
    middle, halfway = len(users) // 2, len(items) // 2
    yield few("merge_users", lambda n: [users[middle + n], users[middle]])
    yield few("merge_items", lambda n: [items[halfway + n], items[halfway]])
    yield few("delete_item", lambda n: [items[halfway - n]])
    yield few("forget", lambda n: [users[middle - n]])

    yield single("refresh")
    yield from (long("build", (), {"learn": False}, "without learning"), long("check"))
    yield long("configure", (), {"k": 40}, "k")
    yield from map(single, ("suspects", "gray_sheep", "duplicates"))
    yield long("audit")
    yield single("export", [data.folder / "ratings.parquet"])
    yield single("export_items", [data.folder / "items.parquet"])
    yield long("evaluate")
    budget = {"budget": TUNE_SECONDS, "store": False}  # It takes that long by any route.
    yield long("tune", (), budget, f"for {TUNE_SECONDS} s", routes=("python",))
    yield needed("follow", [reviews], {"rating": "rating"}, f"up to {FOLLOWED_ROWS:,} rows")
    yield single("follow_items", [reviews], {"title": "title"})
    yield Call("followed_rows", [data.light])
    yield long("refresh", note="after following")
    yield single("unfollow", [reviews])
    yield single("grant", [role, "write"])
    yield single("uninstall")


def of_events(data):
    item, user, items = data.item, data.light, data.items
    variants = {"control": {"method": "baseline"}, "personal": {}}
    yield from data.opening("load_events")
    yield from _lists(data)
    yield Call("trending", (), {"kind": "purchase", "days": 30}, "bestsellers")
    yield Call("bought_together", [[item]])
    yield Call("bought_together", [items[:5]], note="cart of 5")
    yield from data.of_both("buy_again")
    yield from (own("my_bought_together", [[item]]), own("my_buy_again"))
    yield Call("put_placement", ["home"], {"variants": variants}, is_needed=True)
    yield Call("placements")
    yield Call("variant_of", ["home", user])
    yield Call("serve", lambda n: ["home", data.users[-n]])
    yield own("my_serve", ["home"])
    yield Call("track", lambda n: [data.users[-n], items[n], "purchase"])
    yield own("my_track", [item])
    yield few("track_many", [[(each, item) for each in data.sample] * 50], note="1,000")
    yield Call("recommend", [data.sample[0]], note="with events unfolded")
    yield Call("results", ["home"])
    yield single("refresh")
    yield single("delete_placement", ["home"])
    yield few("forget", lambda n: [data.users[len(data.users) // 2 + n]])
    yield single("export_events", [data.folder / "events.parquet"])
    yield from (long(name, routes=("python",)) for name in ("check", "evaluate"))
    # Last, since it has every event weighed again.
    yield few("put_kind", lambda n: [f"kind{n}"], {"weight": 2})


def of_counts(data):
    setup = partial(needed, routes=("python",))
    yield setup("migrate")
    yield setup("configure", (), {"feedback": "implicit"}, "feedback")
    yield setup("load", [data.source])
    yield from data.of_both("recommend")
    yield from data.of_both("record", [data.item])
    yield own("my_record", [data.item])
