"""What the rules of a list cost, beside the default `recommend`, on Online Retail.

python -m benchmarks.rules
"""

import json

import numpy as np

from benchmarks import datasets
from benchmarks.harness import connect, row, scratch, seconds, show

USERS, WARM_UP = 110, 10
SHARES = {"rare": 0.01, "sale": 0.1, "bulky": 0.25}


def catalog(lines):
    """The prices are the set's own. A brand is a title's first word, and the rest is drawn by lot."""
    items, random = datasets.catalog("online_retail"), np.random.default_rng(0)
    items = items.join(lines.groupby("item_id")["price"].median(), "item_id", how="inner")
    tags = [[tag for tag, share in SHARES.items() if random.random() < share] for _ in items.index]
    attributes = [
        {"price": price, "brand": str(title).split(" ")[0], "depot": int(random.integers(3))}
        for price, title in zip(items["price"], items["title"], strict=True)
    ]
    return items.assign(
        tags=[each if "rare" in each else [*each, "common"] for each in tags],
        attributes=list(map(json.dumps, attributes)),
    )


def cases(items):
    def leaving(share):
        return {"where": f"$.price > {items['price'].quantile(1 - share):.2f}"}

    usual = {"boost": {"sale": 2}, "pin": items["item_id"][:2].tolist(), "max_per": {"brand": 2}}
    return {
        **{f"where, leaving {share:.0%}": leaving(share) for share in (0.5, 0.2, 0.1, 0.01)},
        "exclude_tags, leaving 75%": {"exclude_tags": ["bulky"]},
        "exclude_tags, leaving 1%": {"exclude_tags": ["common"]},
        "boost of 2 on 10%": {"boost": {"sale": 2}},
        "boost of 100 on 1%": {"boost": {"rare": 100}},
        "three boosts": {"boost": {"rare": 5, "sale": 2, "bulky": 0.5}},
        "two pins": {"pin": usual["pin"]},
        "max_per, one of each brand": {"max_per": {"brand": 1}},
        "max_per, leaving six items": {"max_per": {"depot": 2}},
        "all five, leaving 1%": usual | leaving(0.01) | {"exclude_tags": ["bulky"]},
    }


def run(rec):
    lines = datasets.purchase_lines("online_retail")
    items = catalog(lines)
    rec.load_items(items.drop(columns="price"))
    rec.load_events(datasets.events(lines).assign(kind="purchase"))
    with connect() as connection:
        connection.execute(f"TRUNCATE {rec.schema}._top_lists")  # Every list is scored live.
    calls = {"default": rec.recommend}
    for name, rules in cases(items).items():
        calls[name] = lambda user, rules=rules: rec.recommend(user, **rules)
    calls["bestsellers of a week"] = lambda _: rec.trending(kind="purchase")

    users = np.random.default_rng(0).choice(lines["user_id"].unique(), USERS, False).tolist()
    times = {name: [] for name in calls}
    for turn, user in enumerate(users):
        # The calls take turns to go first, since the later ones find warm caches.
        for name in np.roll(list(calls), turn):
            times[name].append(1000 * seconds(calls[name], user))
    medians = {name: np.median(each[WARM_UP:]) for name, each in times.items()}
    default = medians.pop("default")
    for name, median in medians.items():
        yield row(name, median, default, "ms", 1 if name.startswith("bestsellers") else 0.5)


if __name__ == "__main__":
    with scratch("rules") as recommender:
        show(run(recommender))
