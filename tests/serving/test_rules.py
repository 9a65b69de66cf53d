"""What where, exclude_tags, boost, pin and max_per promise on every list of items."""

import asyncio
import json
import math
from collections import Counter

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import create_engine, select

from cfdb import AsyncRecommender, InvalidInput, recommended
from tests.serving.shops import ITEMS, METHODS, catalog, day, empty_shop, ids, item, purchases

FAN = "u0"

# A call, its arguments before n, and its options.
LISTS = {
    **{method: ("recommend", [FAN], {"method": method}) for method in METHODS},
    "rating": ("recommend", [FAN], {"rank_by": "rating"}),
    "stranger": ("recommend", ["stranger"], {}),
    "repeats": ("recommend", [FAN], {"include_seen": True}),
    "fresh": ("recommend", [FAN], {"freshness": 0.5, "diversity": 0.5}),
    "visitor": ("recommend_for", [{item(1): 5, item(5): 5, item(2): 1}], {}),
    "trending": ("trending", [], {}),
    "bestsellers": ("trending", [], {"kind": "purchase", "days": 1000}),
    "together": ("bought_together", [[item(0), item(4)]], {}),
    "again": ("buy_again", [FAN], {}),
    "similar": ("similar_items", [item(0)], {}),
    "neighbors": ("similar_items", [item(0)], {"method": "item"}),
}
every_list = pytest.mark.parametrize("name", LISTS)


def tags_of(number):
    steps = {"sale": 5, "rare": 47, "bulky": 3}
    return [f"genre-{number % 4}", *(tag for tag, step in steps.items() if number % step == 1)]


def attributes_of(number):
    """Some lack a brand, some prices are text, and colors are a list."""
    price = str(number) if number % 20 == 7 else number
    colors = [["red"], ["red", "blue"], ["green", "green"], [], "blue"][number % 5]
    return {"price": price, "colors": colors} | ({"brand": f"b{number % 7}"} if number % 9 else {})


TAGS = {item(number): tags_of(number) for number in range(ITEMS)}
ATTRIBUTES = {item(number): attributes_of(number) for number in range(ITEMS)}
SOLD_OUT = item(11)


def listed(value):
    return value if isinstance(value, list) else [] if value is None else [value]


CONDITIONS = {
    "$.price <= 60": lambda has: isinstance(has["price"], int) and has["price"] <= 60,
    "$.price.double() > 126": lambda has: int(has["price"]) > 126,
    '$.price == "27"': lambda has: has["price"] == "27",
    '$.brand != "b1"': lambda has: has.get("brand", "b1") != "b1",
    '!($.brand == "b1")': lambda has: has.get("brand") != "b1",
    '!exists($.brand) || $.colors == "blue"': lambda has: (
        "brand" not in has or "blue" in listed(has["colors"])
    ),
    '$.brand like_regex "^B[23]$" flag "i"': lambda has: has.get("brand") in ("b2", "b3"),
    '$.brand == "\'); DROP TABLE items; --"': lambda has: False,
}


@pytest.fixture(scope="module")
def stocked(cfdb_server):
    """The ratings of the other shops, and each user's likes as purchases in three baskets."""
    ratings = purchases(implicit=False)
    bought = ratings[ratings["rating"] > 3].drop(columns=["rating", "rated_at"])
    trips = bought.groupby("user_id").cumcount() % 3
    with empty_shop(cfdb_server) as shop:
        shop.rec.configure(k=20)
        described = {"tags": TAGS.values(), "attributes": map(json.dumps, ATTRIBUTES.values())}
        shop.rec.load_items(
            catalog().assign(**{key: list(each) for key, each in described.items()})
        )
        shop.rec.load(ratings, build=False)
        shop.rec.put_item(SOLD_OUT, available=False)
        shop.rec.load_events(
            bought.assign(
                kind="purchase",
                basket_id=bought["user_id"] + "-" + trips.astype(str),
                happened_at=(100 * trips + bought["user_id"].str[1:].astype(int)).map(day),
            )
        )
        yield shop


@pytest.fixture
def shop(stocked):
    with stocked.connection.transaction(force_rollback=True):
        yield stocked


def ask(shop, name, n, **rules):
    """Pairs of item and score."""
    call, arguments, options = LISTS[name]
    return [row[:2] for row in getattr(shop.rec, call)(*arguments, n, **options, **rules)]


def same(rows):
    return [(each, pytest.approx(score, rel=1e-7, abs=1e-9)) for each, score in rows]


def by_rating(name):
    return LISTS[name][2].get("rank_by") == "rating"


def filtered(rows, where=None, exclude_tags=()):
    return [
        (each, score)
        for each, score in rows
        if (not where or CONDITIONS[where](ATTRIBUTES[each]))
        and not {*TAGS[each]} & {*exclude_tags}
    ]


def boosted(rows, boost, setback):
    least = 0.02 * min((score for _, score in rows[:10] if score > 0), default=1)

    def lifted(each, score):
        factor = math.prod(boost.get(tag, 1) for tag in TAGS[each])
        if factor <= 1 or score < setback:
            return score * factor if score > 0 else score / factor
        if score < 0:
            return (factor - 1) * least * (1 + score / 2)
        return score * factor if score >= least else score + (factor - 1) * least

    return sorted(((row[0], lifted(*row)) for row in rows), key=lambda row: (-row[1], row[0]))


def reference(name, rows, offered, boost=None, pin=(), max_per=None):
    """The rules, applied to the whole of a filtered list."""
    if boost:
        has_no_setback = LISTS[name][0] == "trending" or name == "baseline"
        rows = boosted(rows, boost, 0 if has_no_setback else -1)
    scores, counts, kept = dict(rows), Counter(), []
    pins = [each for each in dict.fromkeys(pin) if each in offered]
    for each in pins + [each for each in scores if each not in pins]:
        values = {
            (key, value) for key in max_per or {} for value in listed(ATTRIBUTES[each].get(key))
        }
        if each in pins or all(counts[key, value] < max_per[key] for key, value in values):
            counts.update(values)
            kept.append(each)
    if not by_rating(name):
        best = scores[kept[len(pins)]] if len(kept) > len(pins) else 0
        scores |= {each: best + 1 / place for place, each in enumerate(pins, 1)}
    return [(each, scores[each]) for each in kept]


SOME_TAGS = st.sampled_from(["sale", "rare", "bulky", "genre-0", "genre-2", "unknown"])
FILTERS = st.fixed_dictionaries(
    {},
    optional={
        "where": st.sampled_from([*CONDITIONS]),
        "exclude_tags": st.lists(SOME_TAGS, max_size=2),
    },
)
RULES = st.fixed_dictionaries(
    {
        "boost": st.dictionaries(
            SOME_TAGS, st.sampled_from([2, 0.5, 32, 1024, 2**-10]), max_size=3
        ),
        "pin": st.lists(st.sampled_from([*TAGS, "unknown"]), max_size=4),
        "max_per": st.dictionaries(st.sampled_from(["brand", "colors", "size"]), st.integers(1, 4)),
    }
)


@every_list
def test_any_page_is_that_of_the_whole_list_under_the_rules(shop, name):
    call, arguments, _ = LISTS[name]
    whole = ask(shop, name, 1000)
    assert len(whole) >= 10
    # A pin need not be in the list by merit, but must not be seen, or be what the list is about.
    about = {each for argument in arguments for each in listed(argument) if isinstance(each, str)}
    pinnable = dict(whole) if call.startswith("recommend") else TAGS.keys() - about - {SOLD_OUT}

    @settings(max_examples=20)
    @given(FILTERS, RULES, st.integers(1, 12), st.sampled_from([0, 0, 2, 45]))
    def check(filters, rules, n, offset):
        rules["boost"] = None if by_rating(name) else rules["boost"]
        # Freshness and diversity weigh an item against the others that pass.
        rows = ask(shop, name, 1000, **filters) if name == "fresh" else filtered(whole, **filters)
        offered = dict(filtered([(each, 0) for each in pinnable], **filters))
        page = ask(shop, name, n, offset=offset, **filters, **rules)
        assert page == same(reference(name, rows, offered, **rules)[offset : offset + n])

    check()


@every_list
def test_a_boost_lifts_an_item_from_the_far_end(shop, name):
    if by_rating(name):
        with pytest.raises(InvalidInput, match="boost would falsify"):
            ask(shop, name, 3, boost={"sale": 2})
        return
    last = [each for each, score in ask(shop, name, 1000) if score >= -1][-1]
    shop.sql("UPDATE cfdb.items SET tags = tags || '{promoted}' WHERE item_id = %s", [last])
    assert ask(shop, name, 1, boost={"promoted": 1e6})[0][0] == last


@every_list
def test_a_pin_leads_unless_it_is_not_on_offer(shop, name):
    first, *_, excluded, last = (each for each, _ in ask(shop, name, 1000))
    rows = ask(shop, name, 2, pin=[SOLD_OUT, "unknown", excluded, last, last], exclude=[excluded])
    assert [each for each, _ in rows] == [last, first]


@pytest.mark.parametrize("where", CONDITIONS)
def test_a_condition_selects_what_it_says(shop, where):
    expected = {each for each, has in ATTRIBUTES.items() if CONDITIONS[where](has)} - {SOLD_OUT}
    assert set(ids(shop.rec.trending(1000, where=where))) == expected


@pytest.mark.parametrize("name", [name for name in LISTS if LISTS[name][0] == "recommend"])
def test_explanations_name_the_rules_and_add_up(shop, name):
    _, (user,), options = LISTS[name]
    pin = filtered(ask(shop, name, 1000), "$.price <= 60", ["rare"])[-1][0]
    rules = {
        "pin": [pin],
        "max_per": {"brand": 3},
        "where": "$.price <= 60",
        "exclude_tags": ["rare"],
    }
    rules |= {} if by_rating(name) else {"boost": {"sale": 300, "bulky": 0.5}}
    rows = ask(shop, name, 1000, **rules)

    def ruled(target):
        parts = shop.rec.explain(user, target, **options, **rules)
        total = sum(part.contribution for part in parts)
        return {part[:2] for part in parts if part.kind in rules}, total

    for each, score in [*rows[:4], rows[-1]]:
        expected = {("boost", tag) for tag in TAGS[each] if tag in rules.get("boost", {})}
        expected |= {("pin", None)} if each == pin else set()
        assert ruled(each) == (expected, pytest.approx(score, abs=1e-7))
    assert {("where", None), ("exclude_tags", "rare")} <= ruled(item(95))[0]
    uncapped = ask(shop, name, 1000, **rules | {"max_per": None})
    dropped = next(each for each, _ in uncapped if each not in dict(rows))
    assert ("max_per", "brand") in ruled(dropped)[0]


def test_a_pin_follows_a_merge_and_spares_what_the_user_has_seen_or_dismissed(shop):
    *_, dismissed, merged, kept = ids(shop.rec.recommend(FAN, 1000))
    shop.rec.dismiss(FAN, dismissed)
    shop.rec.merge_items(merged, kept)
    first, second = shop.rec.recommend(FAN, 2, pin=[min(shop.history(FAN)), dismissed, merged])
    assert (first.item_id, first.source, second.source) == (kept, "pin", "hybrid")


def test_a_stored_list_obeys_the_rules(shop):
    choices = [{"where": "$.price <= 60"}, {"exclude_tags": ["bulky"]}, {"boost": {"genre-2": 1e4}}]
    choices += [{"pin": [item(138)]}, {"max_per": {"colors": 1}}]
    shop.sql("DELETE FROM cfdb._top_lists")
    live = [ask(shop, "hybrid", 5, **rules) for rules in choices]
    assert shop.rec.precompute([FAN]) == 1
    assert [ask(shop, "hybrid", 5, **rules) for rules in choices] == list(map(same, live))


def test_a_catalog_too_large_to_scan_gives_the_same_lists(shop):
    rules = {"where": "$.price.double() > 126", "boost": {"sale": 50}}
    before = ask(shop, "hybrid", 20, **rules)
    shop.sql("UPDATE pg_class SET reltuples = 1e6 WHERE oid = 'cfdb.items'::regclass")
    assert ask(shop, "hybrid", 20, **rules) == same(before)


def test_an_item_that_has_no_row_yet_has_no_tags_or_attributes(shop):
    shop.rec.track(FAN, "unlisted")

    def is_offered(**rules):
        return "unlisted" in dict(ask(shop, "repeats", 1000, **rules))

    assert is_offered(exclude_tags=["sale"]) and is_offered(where='!($.brand == "b1")')
    assert not is_offered(where="$.price > 0")


BAD = {
    "where": [
        *("", "price < 5", "$.price <", "$.price", "$ ? (@.price < 5)", "$.brand == 'b1'", 5),
        *("$price < 5", "true; DROP TABLE items", "$.a == 1 || " * 400 + "true == true"),
        *("$.**.**.price == 1", "$[0,0][0,0].price == 1", '$.brand like_regex "("'),
        "exists($.* ? (exists($.* ? (exists($.* ? (@ == 1))))))",
        *(
            f'$.a like_regex "{slow}"'
            for slow in ("(a{99}){99}", r"(a*)*\\1", r"a\u007b9}", "a?" * 60)
        ),
        '$.a == "like_regex " && $.b like_regex "(a{99}){99}"',
    ],
    "exclude_tags": ["sale", [5]],
    "boost": [
        *(["sale"], {"sale": 0}, {"sale": -1}, {"sale": "2"}, {"sale": None}, {"sale": True}),
        *({"sale": math.nan}, {"sale": 1e7}, dict.fromkeys(map(str, range(1001)), 2)),
    ],
    "pin": [item(1), [""], [None], range(1001)],
    "max_per": [2, {"brand": 0}, {"brand": 1.5}, {"brand": [2]}],
}


@pytest.mark.parametrize("option", BAD)
def test_a_bad_rule_is_refused_by_name(stocked, option):
    for bad in BAD[option]:
        with pytest.raises(InvalidInput, match=rf"\b{option}\b"):
            stocked.rec.recommend(FAN, **{option: bad})


def test_every_interface_takes_the_rules(stocked, cfdb_server, command):
    schema, pin = stocked.rec.schema, ids(stocked.rec.recommend(FAN, 1000, tags=["rare"]))[-1]
    rules = {"where": "$.price > 0", "exclude_tags": ["bulky"], "pin": [pin]}
    rules |= {"boost": {"sale": 50, "a=b": 2}, "max_per": {"brand": 1}}
    expected = ids(stocked.rec.recommend(FAN, 6, **rules))
    assert len(expected) == 6 and expected != ids(stocked.rec.recommend(FAN, 6))

    named = f""""where" => '$.price > 0', exclude_tags => '{{bulky}}', pin => '{{{pin}}}',
                boost => '{{"sale": 50}}', max_per => '{{"brand": 1}}'"""
    in_sql = stocked.sql(f"SELECT item_id FROM cfdb.recommend('{FAN}', 6, {named})")
    assert [each for (each,) in in_sql] == expected
    assert stocked.rec.recommend_many([FAN], 6, **rules)["item_id"].tolist() == expected

    async def awaited():
        async with AsyncRecommender(cfdb_server, schema) as rec:
            return await rec.recommend(FAN, 6, **rules)

    assert ids(asyncio.run(awaited())) == expected

    engine = create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(cfdb_server))
    with engine.connect() as connection:
        table = recommended(FAN, 6, schema=schema, **rules)
        assert connection.scalars(select(table.c.item_id)).all() == expected
    engine.dispose()

    words = ["--url", cfdb_server, "--schema", schema, "recommend", FAN, "-n", "6", "--format=json"]
    words += ["--where", "$.price > 0", "--exclude-tags", "bulky", "--pin", pin]
    words += ["--boost", "sale=50", "--boost", "a=b=2", "--max-per", "brand=1"]
    printed = command(*words)[1]
    assert [row["item_id"] for row in json.loads(printed)] == expected
    assert "such as sale=2" in command(*words, "--boost", "sale")[2]
