"""What `serve` shows, to whom, and what it logs."""

import asyncio
import json
from collections import Counter

import psycopg
import pytest

from cfdb import AsyncRecommender, InvalidInput, NotPermitted, Recommender
from tests.serving.shops import ids

LOG = "SELECT placement, experiment, variant, user_id, item_ids FROM cfdb.impressions ORDER BY shown_at"


def test_it_shows_the_variants_list_and_logs_it(shop, sql):
    logged = []
    for user in ["u1", "u2", "u3", "u4", "u5", "u6", "stranger"]:
        variant = shop.variant_of("home", user)
        method = {"old": "baseline", "new": "hybrid"}[variant]
        rows = shop.serve("home", user)
        assert rows == shop.recommend(user, 4, method=method)
        logged.append(("home", 1, variant, user, ids(rows)))
    assert {each[2] for each in logged} == {"old", "new"}
    for_guest = ids(shop.recommend("stranger", 4, method="baseline"))
    assert ids(shop.serve("home")) == for_guest
    assert sql(LOG) == [*logged, ("home", 1, "old", None, for_guest)]
    assert shop.results("home")["users"].sum() == 7


def test_calls_and_layers_of_options(shop):
    shop.put_placement("page", "similar_items", n=3)
    assert [row[:2] for row in shop.serve("page", items="camp1")] == shop.similar_items("camp1", 3)
    assert [row.source for row in shop.serve("page", items="camp1", n=2, pin=["cook1"])] == [
        "pin",
        "hybrid",
    ]
    assert shop.serve("page", items="camp1", method="item")[0].source == "item"
    first, second, third, *rest = ids(shop.trending(6))
    shop.put_placement("hot", variants={"a": {"call": "trending", "n": 3}}, n=9, exclude=[first])
    assert ids(shop.serve("hot", "ada", [second], exclude=[third], n=1)) == rest
    shop.put_placement("visit", n=3)
    visit = {"recent": ["cook1"], "exclude": ["cook1"]}
    assert shop.serve("visit", items=["cook1"]) == shop.recommend("stranger", 3, **visit)
    shop.put_placement("mixed", variants={"a": {"call": "trending"}, "b": {}}, method="item")
    assert shop.serve("mixed", n=2, freshness=0.5) == shop.trending(2)


def test_shares_hold_and_only_a_change_starts_an_experiment(shop, sql):
    def assigned():
        query = "SELECT cfdb.variant_of('x', id::bigint) FROM generate_series(1, 2000) id"
        return [variant for (variant,) in sql(query)]

    variants = {"z": {"share": 3}, "a": {"n": 2}}
    assert shop.put_placement("x", variants=variants) == 1
    before = assigned()
    assert 440 < Counter(before)["a"] < 560
    shop.serve("x", 1)
    assert shop.put_placement("x", variants=variants) == 1 and assigned() == before
    assert shop.put_placement("x", variants=variants | {"a": {"n": 3}}) == 2
    assert 650 < sum(old != new for old, new in zip(before, assigned(), strict=True)) < 850
    assert list(shop.results("x")["variant"]) == ["z", "a"]
    assert [shop.results("x", experiment=number)["users"].sum() for number in (1, 2)] == [1, 0]
    assert shop.placements()[["placement", "experiment"]].values.tolist() == [["home", 1], ["x", 2]]
    shop.delete_placement("x")
    assert list(shop.placements()["placement"]) == ["home"] and sql(LOG) == []


def test_a_visitor_keeps_their_variant_on_signing_in(shop):
    other = next(
        n for n in range(99) if shop.variant_of("home", n) != shop.variant_of("home", "ada")
    )
    variant = shop.variant_of("home", other)
    shop.serve("home", other)
    shop.merge_users(other, "ada")
    shop.serve("home", "ada")
    assert shop.variant_of("home", "ada") == variant
    assert shop.results("home").set_index("variant").loc[variant, ["users", "shown"]].tolist() == [
        1,
        2,
    ]


def test_what_is_ignored_fades_and_comes_back(shop, sql):
    shop.put_placement("hot", "trending", n=4)
    shop.put_placement("fixed", "trending", n=4, fade=False)
    plain, personal = ids(shop.trending(4)), shop.recommend("u1")
    assert [ids(shop.serve("hot", "u1")) for _ in range(5)] == [plain] * 5
    later = [ids(shop.serve("hot", "u1")) for _ in range(4)]
    assert later[0] != plain and not set(later[-1]) & set(plain)
    assert all(len(set(each)) == 4 for each in later)
    assert shop.recommend("u1") == personal
    assert ids(shop.serve("hot", "u2")) == ids(shop.serve("fixed", "u1")) == plain
    shop.track("u1", plain[0], "click")
    assert set(ids(shop.serve("hot", "u1"))) & set(plain) == {plain[0]}
    assert set(ids(shop.serve("hot", "u1", among=plain))) == set(plain)
    sql("UPDATE cfdb.impressions SET shown_at = shown_at - interval '8 days'")
    assert shop.serve("hot", "u1") == shop.trending(4)


def test_rules_are_stored_and_layered(shop, sql, cfdb_url, command):
    for number in range(12):
        shop.put_item(
            f"camp{number}", tags=["camp"], attributes={"brand": number % 3, "price": number}
        )
        shop.put_item(f"cook{number}", tags=[f"shelf{number % 2}"], attributes={"price": number})
    rules = {
        "where": "$.price > 1",
        "boost": {"camp": 1000},
        "max_per": {"brand": 1},
        "pin": ["cook5"],
    }
    expected = shop.recommend("stranger", 6, exclude_tags=["shelf0"], **rules)
    assert [each[:4] for each in ids(expected)] == ["cook", *["camp"] * 3, "cook", "cook"]
    assert shop.put_placement("sale", n=6, exclude_tags=["shelf0"], **rules) == 1
    assert shop.serve("sale") == expected
    words = "put-placement sale -n 6 --exclude-tags shelf0 --boost camp=1000 --max-per brand=1 --pin cook5"
    again = command("--url", cfdb_url, *words.split(), "--where", "$.price > 1")
    assert "Experiment 1 " in again[2]
    assert ids(shop.serve("sale", exclude_tags=["shelf1"])) == ids(expected[1:4])
    assert (
        len(
            sql(
                """SELECT FROM cfdb.serve('sale', exclude_tags => '{shelf1}', max_per => '{"brand": 2}')"""
            )
        )
        == 6
    )
    assert "cook5" not in ids(shop.serve("sale", items=["cook5"]))

    shop.put_placement("sale", variants={"a": rules | {"call": "trending", "kind": "purchase"}})
    assert shop.serve("sale") == shop.trending(kind="purchase", **rules)
    for name, bad in [("where", "price > 1"), ("boost", {"camp": 0}), ("max_per", {"brand": 0.5})]:
        with pytest.raises(InvalidInput, match=name):
            shop.put_placement("bad", variants={"a": {name: bad}})


def test_pins_do_not_fade(shop):
    shop.put_placement("hot", "trending", n=4, pin=["cook3", "camp3"])
    first, *_, last = (ids(shop.serve("hot", "u1")) for _ in range(9))
    assert first[:2] == last[:2] == ["cook3", "camp3"]
    assert not set(first[2:]) & set(last[2:])


def test_it_joins_the_callers_transaction(shop, connect, sql):
    connection = connect(autocommit=False)
    inside = Recommender(connection)
    inside.recommend("u1")
    assert connection.execute("SELECT pg_current_xact_id_if_assigned()").fetchone() == (None,)
    inside.serve("home", "u1")
    connection.rollback()
    connection.execute("SET LOCAL synchronous_commit = on")
    with pytest.raises(InvalidInput):
        inside.serve("nowhere", "u1")
    for _ in range(20):
        inside.serve("home", "u2")
    shop.serve("home", "u2")  # It does not wait for the open transaction.
    assert connection.execute("SHOW synchronous_commit").fetchone() == ("on",)
    assert len(sql(LOG)) == 1
    connection.commit()
    assert [row[3] for row in sql(LOG)] == ["u2"] * 21


def test_bad_input_is_refused(shop, sql):
    shop.put_placement("page", "similar_items")
    put, serve = shop.put_placement, shop.serve
    for refused, message in [
        (lambda: put(""), "name must be"),
        (lambda: put("x", "forget"), "call must be one of"),
        (lambda: put("x", colour=1), "Unknown option"),
        (lambda: put("x", n=201), "n must be"),
        (lambda: put("x", window_hours=0), "window_hours"),
        (lambda: put("x", "trending", rank_by="rating"), "no option of trending"),
        (lambda: put("x", variants={}), "1 to 20"),
        (lambda: put("x", variants=["a"]), "variants must map"),
        (lambda: put("x", variants={"a": {}, "b": {"method": "luck"}}), "method must be"),
        (lambda: put("x", variants={"a": {"share": 0}}), "share"),
        (lambda: put("x", variants={"a": {"share": float("nan")}}), "share|json"),
        (lambda: put("x", variants={"a": {"tags": "tents"}}), "a list"),
        (lambda: serve("x"), "no placement 'x'"),
        (lambda: serve("home", ""), "user_id"),
        (lambda: serve("page", "u1"), "one item"),
        (lambda: serve("page", items=["camp1"], rank_by="rating"), "no option of similar_items"),
        (lambda: shop.results("home", experiment=2), "no experiment 2"),
        (lambda: shop.delete_placement("x"), "no placement"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            refused()
    for variants in ("[]", '{"a": 1}', '{"a": {}, "a": {}}', '{"a": {"colour": 1}}'):
        with pytest.raises(psycopg.errors.InvalidParameterValue):
            sql("SELECT cfdb.put_placement('x', variants => %s)", [variants])
    assert list(shop.placements()["placement"]) == ["home", "page"] and sql(LOG) == []


def test_sql_async_and_the_command_line(shop, sql, cfdb_url, command):
    def run(*arguments):
        status, out, _ = command("--url", cfdb_url, *arguments)
        assert status == 0
        return json.loads(out) if "--format=json" in arguments else out

    async def awaited():
        async with AsyncRecommender(cfdb_url) as rec:
            return await rec.serve("x", 7), await rec.results("x")

    sql("""SELECT cfdb.put_placement('x', 'trending', '{"z": {}, "a": {}}', n => 2)""")
    run("put-placement", "x", "--call=trending", '--variants={"z": {}, "a": {}}', "-n2")
    best = ids(shop.trending(2))
    for arguments in ("'x'", "'x', 7", "'x', gen_random_uuid()"):
        assert sql(f"SELECT item_id, rank FROM cfdb.serve({arguments})") == list(
            zip(best, [1, 2], strict=True)
        )
    assert [row["item_id"] for row in run("serve", "x", "7", "--no-fade", "--format=json")] == best
    assert run("variant-of", "x", "7").strip() == shop.variant_of("x", 7)
    rows, results = asyncio.run(awaited())
    assert (ids(rows), results["users"].sum(), results["shown"].sum()) == (best, 2, 4)
    control, _ = run("results", "x", "--format=json")
    assert (control["variant"], control["lift"]) == ("z", None)
    assert "nan" not in run("results", "x")
    run("delete-placement", "home")
    assert [(row["experiment"], row["options"]) for row in run("placements", "--format=json")] == [
        (1, {"n": 2})
    ]


def test_access_levels(shop, sql, login):
    role, url = login()
    with Recommender(url) as rec, psycopg.connect(url, autocommit=True) as browser:
        shop.grant(role, "own")
        browser.execute("""SET request.jwt.claims = '{"sub": "u1"}'""")
        assert browser.execute("SELECT * FROM cfdb.my_serve('home')").rowcount == 4
        with pytest.raises(NotPermitted):
            rec.serve("home", "u2")
        shop.grant(role, "recommend")
        assert len(rec.serve("home", "u2")) == 4
        for call in (rec.results, rec.put_placement, rec.delete_placement):
            with pytest.raises(NotPermitted):
                call("home")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            browser.execute("TABLE cfdb.impressions")
        shop.grant(role, "write")
        assert rec.results("home")["users"].sum() == 2 and rec.put_placement("home") == 2
    assert [row[3] for row in sql(LOG)] == ["u1", "u2"]


def test_status_for_prometheus(shop, cfdb_url, command):
    shop.track("ada", "camp1", "wish")
    status, out, _ = command("--url", cfdb_url, "status", "--format", "prometheus")
    lines = out.splitlines()
    samples = dict(line.split('{schema="cfdb"} ') for line in lines[1::2])
    assert status == 0 and lines[::2] == [f"# TYPE {name} gauge" for name in samples]
    values = {name.removeprefix("cfdb_"): float(value) for name, value in samples.items()}
    assert values["events"] == shop.status().events and values["pending_age_seconds"] >= 0
    assert [values[name] for name in ("unknown_kinds", "worker_running", "follow_problem")] == [
        1,
        0,
        0,
    ]
