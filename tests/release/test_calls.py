"""Every Python call, SQL function and command that the release's manual names still works as it
says. Results may gain fields and columns, and calls may gain arguments."""

import inspect
import json
import re
import threading
import uuid
from pkgutil import resolve_name

import pandas as pd
import psycopg
import pytest

import cfdb
from cfdb import AsyncRecommender, Recommender
from tests.release import shop

# The leading arguments of each call, in order, with their defaults.
SIGNATURES = {
    "__init__": "target=None schema='cfdb'",
    "recommend": "user n=10",
    "recommend_for": "ratings n=10",
    "recommend_many": "users=None n=10",
    "trending": "n=10",
    "predict": "user item method='hybrid'",
    "predict_many": "pairs method='hybrid'",
    "similar_users": "user n=10",
    "similar_items": "item n=10",
    "explain": "user item method='hybrid' neighbors=False",
    "rate": "user item rating at=None",
    "rate_many": "rows",
    "unrate": "user item",
    "record": "user item count=1 at=None",
    "dismiss": "user item",
    "put_item": "item title=None tags=None available=None weight=None created_at=None",
    "delete_item": "item",
    "forget": "user",
    "followed_rows": "user",
    "merge_users": "source into",
    "merge_items": "source into",
    "trust": "user",
    "load": "source build=True mode='update'",
    "load_items": "source",
    "build": "learn=True",
    "run_worker": "stop",
    "precompute": "users=None",
    "evaluate": "methods",
    "tune": "budget=120",
    "follow": "table user='user_id' item='item_id' rating at where via via_column",
    "follow_items": "table item='item_id' title tags available where",
    "unfollow": "table",
    "grant": "role level",
    "export": "path",
    "export_items": "path",
    **dict.fromkeys(["configure", "settings", "refresh", "status", "check", "migrate"], ""),
    **dict.fromkeys(["uninstall", "duplicates", "suspects", "gray_sheep", "audit", "close"], ""),
}
STATUS = (
    "users, items, ratings, set_aside, pending, pending_age, needs_worker, worker_running, "
    "model_age, writes_since_model, lock_holder, unusable_rows, follow_problem"
)
SETTINGS = (
    "feedback, scale, k, similarity, shrinkage, damping, neighbor_damping, agreement_function, "
    "half_life, shilling_defense, min_similarity, write_budget"
)
FILTERS = {"tags": ["film"], "among": ["dune", "heat", "alien"], "exclude": ["alien"], "offset": 1}
OPTIONS = {"method": "user", "rank_by": "relevance", "k": 5, "include_seen": False}
BOOSTS = {"freshness": 0.1, "diversity": 0.1}
RATINGS = "SELECT user_id, item_id, rating FROM cfdb.ratings WHERE user_id = %s ORDER BY 2"


@pytest.fixture
def films(rec):
    """For ada and for everyone, dune comes before heat."""
    liked = {"ada": "brazil", "bob": "brazil dune heat", "cy": "brazil dune", "dee": "dune alien"}
    rec.rate_many([(user, item, 5) for user in liked for item in liked[user].split()])
    rec.rate("eve", "jaws", 1)
    for item in ("brazil", "dune", "heat", "alien"):
        rec.put_item(item, title=item.title(), tags=["film"])
    rec.refresh()


def test_arguments_keep_their_names_order_and_defaults():
    for name, documented in SIGNATURES.items():
        assert callable(getattr(AsyncRecommender, name))
        _, *taken = inspect.signature(getattr(Recommender, name)).parameters.values()
        for place, argument in enumerate(documented.split()):
            found = taken[place]
            assert found.kind == found.POSITIONAL_OR_KEYWORD, (name, argument)
            assert argument in (found.name, f"{found.name}={found.default!r}"), name


def test_import_paths(release):
    exported = re.search(r"__all__ = \[(.*?)\]", (release / "cfdb/__init__.py").read_text(), re.S)
    for name in re.findall(r"\w+", exported[1]):
        assert hasattr(cfdb, name)
    for name in ("InvalidInput", "Unavailable", "SchemaMismatch", "NotPermitted", "Conflict"):
        assert issubclass(getattr(cfdb, name), cfdb.CfdbError)
    for path, table in {
        "cfdb:User": "users",
        "cfdb:Item": "items",
        "cfdb:Rating": "ratings",
        "cfdb.schema.models:Dismissal": "dismissals",
        "cfdb.schema.models:ItemAlias": "item_aliases",
    }.items():
        model = resolve_name(path)
        assert model.__table__.fullname == f"cfdb.{table}"
        assert all(hasattr(model, column) for column in shop.STORED[table].split(", "))


def test_python_reads(rec, films):
    best = rec.recommend("ada", 1)[0]
    assert best[:4] == (best.item_id, best.score, best.source, best.title)
    assert (best.item_id, best.source, best.title) == ("dune", "hybrid", "Dune")
    for rows in (
        rec.recommend("ada", 5, **FILTERS, **OPTIONS, **BOOSTS),
        rec.recommend_for({"brazil": 5}, 5, **FILTERS, **OPTIONS, **BOOSTS),
        rec.trending(5, **FILTERS),
        rec.similar_items("brazil", 5, **FILTERS),
    ):
        assert [row[0] for row in rows] == ["heat"]
    frame = rec.recommend_many(["ada"], 5, **FILTERS, **OPTIONS, **BOOSTS)
    assert list(frame)[:5] == ["user_id", "item_id", "score", "source", "rank"]
    assert frame["item_id"].tolist() == ["heat"]

    for near, expected in [(rec.similar_users("ada"), "cy"), (rec.similar_items("heat"), "brazil")]:
        assert near[0][:2] == (near[0].id, near[0].similarity) and near[0].id == expected
    parts = rec.explain("ada", "dune", "user", True)
    assert parts[0][:3] == (parts[0].kind, parts[0].via, parts[0].contribution)
    assert {part.via for part in parts if part.kind == "user"} == {"bob", "cy"}
    for method in ("hybrid", "user", "item", "factors", "baseline"):
        predicted = rec.predict("ada", "jaws", method)
        parts = rec.explain("ada", "jaws", method, rank_by="rating")
        assert sum(part.contribution for part in parts) == pytest.approx(predicted)
        assert rec.predict_many([("ada", "jaws")], method).tolist() == [pytest.approx(predicted)]


def test_python_writes(rec, sql):
    key = uuid.uuid4()
    rec.rate(7, key, 4, "2024-01-02")
    rec.rate("7", str(key), 1, 1.6e9)  # earlier, so it does not stand
    rec.rate_many(pd.DataFrame({"user_id": 8, "item_id": ["a", "b", "c"], "rating": 3}))
    assert (rec.unrate(8, "a"), rec.unrate(8, "a")) == (True, False)
    rec.delete_item("b")
    rec.merge_items("c", "z")
    rec.merge_users(8, 7)
    assert sql(RATINGS, ["7"]) == [("7", str(key), 4), ("7", "z", 3)]
    rec.put_item("d", "Dune", ["film"], False, 2, "2020-01-01")
    rec.put_item("d", available=True)
    stored = "SELECT title, tags, available, weight FROM cfdb.items WHERE item_id = 'd'"
    assert sql(stored) == [("Dune", ["film"], True, 2)]
    rec.dismiss(7, "d")
    assert [row.item_id for row in rec.recommend(7)] == ["a"]
    rec.trust(7, False)
    assert rec.status().set_aside == 1
    assert rec.forget(7) == rec.followed_rows(7) == {}
    assert sql(RATINGS, ["7"]) == []
    with pytest.raises(cfdb.InvalidInput):
        rec.rate(7, "d", float("nan"))


def test_python_files_and_upkeep(rec, folder):
    rec.configure(feedback="implicit", k=30)
    rec.configure(k=None)
    assert set(SETTINGS.split(", ")) <= set(rec.settings()) and rec.settings()["k"] == 50
    rec.record("ada", "dune", 2, "2020-01-01")
    (folder / "plays.csv").write_text("Plays\nwho;what;n;day\nada;dune;1,5;02/01/2024\n")
    columns = {"user": "who", "item": 2, "rating": "n", "at": "day", "header_row": 2}
    text = {"delimiter": ";", "decimal": ",", "encoding": "latin-1", "time_format": "%d/%m/%Y"}
    report = rec.load("plays.csv", False, "add", progress=False, **columns, **text)
    assert (report.read, report.added, report.replaced, report.skipped) == (1, 0, 1, 0)
    rec.export("ratings.xlsx")
    assert pd.read_excel("ratings.xlsx")["rating"].tolist() == [3.5]
    rec.record("bob", "heat")
    assert rec.load("ratings.xlsx", mode="replace", sheet=None).removed == 1

    frame = pd.DataFrame([["dune", "Dune", "a|b", "yes", 2, "2020-01-01"]], columns=list("uvwxyz"))
    rec.load_items(frame, item=1, title=2, tags=3, available=4, weight=5, created_at=6)
    rec.export_items("items.jsonl")
    assert json.loads((folder / "items.jsonl").read_text())["tags"] == ["a", "b"]

    rec.build(False, scheduler=None, progress=False)
    assert rec.precompute(["ada"]) == 1
    status = rec.status()
    assert all(hasattr(status, field) for field in STATUS.split(", "))
    assert (status.ratings, status.pending, rec.check().ok) == (1, 0, True)


def test_python_findings_tuning_and_worker(rec, cfdb_url, films):
    rec.put_item("dune2", "DUNE")
    found = rec.duplicates()
    assert found[["item_id", "other_id"]].to_numpy().tolist() == [["dune", "dune2"]]
    assert {"score", "reason"} <= set(found) and len(rec.audit().duplicates) == 1
    assert {"user_id", "score", "reason", "set_aside"} <= set(rec.suspects())
    assert {"user_id", "score", "reason"} <= set(rec.gray_sheep())

    rec.rate_many(list(shop.tastes()))
    holdout = {"split": "per-user", "test_share": 0.3, "n": 5, "max_users": 20, "seed": 1}
    search = {"method": "user", "metric": "ndcg", "space": {"k": [20]}, "store": False}
    tuned = rec.tune(300, liked_from=4, scratch_schema=None, **holdout, **search)
    assert len(tuned.trials) == 2 and tuned.verdict and not tuned.stored
    assert all(isinstance(part, dict) for part in (tuned.changes, tuned.before, tuned.after))

    stop = threading.Event()
    stop.set()
    rec.run_worker(stop)
    rec.uninstall()
    with Recommender(cfdb_url) as gone, pytest.raises(cfdb.SchemaMismatch):
        gone.status()


def test_sql_reads(rec, sql, films):
    filters = (
        """tags => '{film}', among => '{dune,heat,alien}', exclude => '{alien}', "offset" => 1"""
    )
    options = f"""method => 'user', rank_by => 'relevance', k => 5, include_seen => false,
                  freshness => 0.1, diversity => 0.1, {filters}"""
    listed = "item_id, score, source, rank"
    for columns, call, first in [
        (listed, f"recommend('ada', 5, {options})", "heat"),
        (listed, "recommend(user_id => 'ada', n => 1)", "dune"),
        (listed, f"recommend_for('{{brazil}}', '{{5}}', 5, {options})", "heat"),
        (listed, "recommend_for(item_ids => '{brazil}', ratings => '{5}', n => 1)", "dune"),
        (listed, f"trending(1, {filters})", "heat"),
        (f"user_id, {listed}", f"recommend_many('{{ada}}', 5, {options})", "ada"),
        (f"user_id, {listed}", "recommend_many(user_ids => '{ada}', n => 1)", "ada"),
        ("kind, via, contribution", "explain('ada', 'heat', 'user', true, k => 5)", "user"),
        ("neighbor_id, similarity", "similar_users('ada', 1)", "cy"),
        ("neighbor_id, similarity", f"similar_items('brazil', 5, {filters})", "heat"),
    ]:
        (row,) = sql(f"SELECT {columns} FROM cfdb.{call}")
        assert row[0] == first, call
        assert sql(f"SELECT * FROM cfdb.{call}")[0][: len(row)] == pytest.approx(row), call
    predicted = pytest.approx(rec.predict("ada", "jaws", "item"))
    assert (
        sql("""
        SELECT cfdb.predict('ada', 'jaws', 'item'), cfdb.predict_many('{ada}', '{jaws}', 'item'),
               cfdb.predict(user_id => 'ada', item_id => 'jaws', method => 'item'),
               cfdb.predict_many(user_ids => '{ada}', item_ids => '{jaws}', method => 'item')""")
        == [(predicted, [predicted]) * 2]
    )
    with pytest.raises(psycopg.Error) as refused:
        sql("SELECT * FROM cfdb.recommend('ada', -1)")
    assert refused.value.sqlstate == "22023"


def test_sql_columns(sql):
    documented = shop.STORED | {
        "user_neighbors": "user_id, neighbor_id, similarity",
        "item_neighbors": "item_id, neighbor_id, similarity",
        "settings": SETTINGS,
        "status": STATUS,
    }
    for name, columns in documented.items():
        rows = sql(f"SELECT {columns} FROM cfdb.{name}")
        assert len(rows) == 1 or name not in ("settings", "status")


def test_sql_writes(sql):
    key = uuid.uuid4()
    for call in [
        """configure('{"feedback": "implicit", "k": 30}')""",
        "rate('7', 'a', 1, '2024-01-01')",
        "rate(user_id => 7::bigint, item_id => 1::bigint, rating => 4, at => '2024-01-01')",
        "record('7', 'a', 2, '2024-01-02')",
        f"record(user_id => '{key}'::uuid, item_id => 'a', count => 5, at => '2024-01-03')",
        f"""merge_users(source => '{key}', "into" => '7')""",
        "rate_many('{7,7}', '{b,c}', '{1,1}', '{2024-01-01,2024-01-01}')",
        "rate_many(user_ids => '{8}', item_ids => '{a}', ratings => '{1}', times => NULL)",
        "merge_items('b', 'z')",
        "delete_item(item_id => 'c')",
        "put_item('d', 'Dune', '{film}', true, 2, '2020-01-01')",
        "put_item(item_id => 'e', title => 'E', tags => '{}', available => false, weight => 1)",
        "dismiss('7', 'd')",
        "trust('7', true)",
        "forget(user_id => '8')",
    ]:
        sql(f"SELECT cfdb.{call}")
    assert sql("SELECT cfdb.unrate(7, 1), cfdb.unrate('7', '1')") == [(True, False)]
    assert sql(RATINGS, ["7"]) == [("7", "a", 8), ("7", "z", 1)]
    assert sql("SELECT cfdb.refresh(1e8), cfdb.refresh(max_work => 1e8)") == [(0, 0)]
    assert sql("SELECT user_id, trusted FROM cfdb.users") == [("7", True)]
    assert sql("SELECT item_id FROM cfdb.recommend(7::bigint)") == [("1",)]
    assert sql("SELECT cfdb.precompute(user_ids => '{7}'), cfdb.precompute()") == [(1, 0)]


def test_sql_following_and_grants(sql, roles):
    sql(shop.TABLES)
    sql("""
        INSERT INTO products VALUES ('a', 'Tent', '{camping}', 1);
        INSERT INTO orders VALUES (1, 'ann');
        INSERT INTO lines VALUES (1, 1, 'a', 2);
        SELECT cfdb.follow_items('products', item => 'sku', title => 'name', tags => 'labels',
                                 available => 'stock', "where" => 'stock < 9');
        SELECT cfdb.follow("table" => 'lines', "user" => 'customer', item => 'sku', at => 'placed',
                           rating => 'quantity', via => 'orders', via_column => 'order_id',
                           "where" => 'quantity > 0')""")
    sql("SELECT cfdb.refresh()")
    assert ("public.lines", 1) in [
        row[:2] for row in sql("SELECT * FROM cfdb.followed_rows('ann')")
    ]
    sql("SELECT cfdb.unfollow('lines')")
    assert sql("SELECT table_name FROM cfdb.follows") == [("products",)]
    assert sql("SELECT title, rating FROM cfdb.ratings JOIN cfdb.items USING (item_id)") == [
        ("Tent", 2)
    ]
    for level, granted in [("write", [("write",)]), ("none", [])]:
        sql("SELECT cfdb.grant(%s::text, %s::text)", [roles + "write", level])
        assert sql("SELECT level FROM cfdb.grants") == granted


def test_commands(command, cfdb_url, rec, sql, films, folder, roles, monkeypatch):
    monkeypatch.setenv("CFDB_URL", cfdb_url)
    sql(shop.TABLES)
    (folder / "pairs.csv").write_text("user_id,item_id\nada,dune\n")
    filters = "--tags film --among dune --among heat --among alien --exclude alien --offset 1"
    options = "--method user --rank-by relevance -k 5 --freshness 0.1 --diversity 0.1"
    for line, field, value in [
        (f"recommend ada -n 5 {filters} {options}", "item_id", "heat"),
        ("recommend ada --include-seen --among brazil", "title", "Brazil"),
        (f"recommend-for brazil=5 {filters} {options}", "item_id", "heat"),
        (f"recommend-many ada {filters} {options}", "item_id", "heat"),
        (f"trending {filters}", "item_id", "heat"),
        (f"similar-items brazil {filters}", "id", "heat"),
        ("similar-users ada -n 1", "id", "cy"),
        ("explain ada heat --method user --neighbors", "via", "bob"),
        ("predict-many pairs.csv", "prediction", pytest.approx(rec.predict("ada", "dune"))),
    ]:
        assert [row[field] for row in json.loads(command(f"{line} --format json"))] == [value], line
    assert float(command("predict ada dune")) == pytest.approx(rec.predict("ada", "dune"), 1e-4)
    assert command("trending --format csv").startswith("item_id,score,source,title")

    for line in f"""migrate
        rate 7 a 4 --at 2024-01-01
        rate 8 b 3
        rate 8 c 3
        rate 8 d 3
        unrate 8 c
        delete-item d
        merge-users 8 7
        merge-items b z
        put-item e --title E --tags film --no-available --weight 2 --created-at 2020-01-01
        dismiss 7 dune
        trust 7 true
        forget eve
        export ratings.parquet
        export-items items.csv
        load-items items.csv
        load ratings.parquet --mode replace --no-build
        follow reviews --user author --item sku --rating stars --at written --where 'stars > 0'
        follow-items products --item sku --title name --tags labels --available stock
        unfollow reviews
        grant {roles}write write
        grant {roles}write none
        configure k=30 scale=1,5
        build
        refresh
        precompute
        check
        duplicates
        suspects
        gray-sheep
        audit --format json
        --schema plays migrate
        --schema plays configure feedback=implicit
        --schema plays record ada dune --count 2""".splitlines():
        command(line)
    assert sql(RATINGS, ["7"]) == [("7", "a", 4), ("7", "z", 3)]
    assert sql("SELECT rating FROM plays.ratings") == [(2,)]
    assert json.loads(command("settings --format json"))["k"] == 30
    assert set(STATUS.split(", ")) <= set(json.loads(command("status --format json")))
    command(f"--url '{cfdb_url}' --schema plays uninstall --yes")
    command("--schema plays status", status=1)
    command("recomend ada", status=2)


@pytest.mark.parametrize(
    ("name", "flags"),
    {
        "worker": "interval rebuild-share",
        "build": "scheduler",
        "evaluate": "method report split test-share max-users seed liked-from scratch-schema format",
        "tune": "budget method metric try no-store split test-share max-users seed liked-from",
        "follow": "via via-column",
        "load": "user item rating at layout missing values encoding delimiter header-row sheet "
        "decimal time-format",
        "load-items": "item title tags available weight created-at",
    }.items(),
)
def test_the_other_documented_flags_are_offered(command, name, flags):
    assert set(flags.split()) <= set(re.findall(r"--([a-z-]+)", command(f"{name} --help")))
