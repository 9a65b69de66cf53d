"""The code in the release's README and manual runs as printed, on today's cfdb."""

import ast
import asyncio
import json
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

import cfdb.embedded
from cfdb import AsyncRecommender, Recommender
from tests.release import shop

RATINGS = "user,item,rating ada,brazil,4 bob,brazil,5 bob,dune,5 bob,heat,4 cy,alien,3 cy,heat,5"


class Base(DeclarativeBase):
    pass


class Product(Base):
    __tablename__ = "products"
    id: Mapped[int] = mapped_column(primary_key=True)


class Order(Base):
    __tablename__ = "orders"
    customer_id: Mapped[int] = mapped_column(primary_key=True)
    product_id: Mapped[int] = mapped_column(primary_key=True)


@pytest.fixture
def blocks(release):
    def read(page, language):
        return re.findall(rf"```{language}\n(.*?)```", (release / page).read_text(), re.DOTALL)

    return read


@pytest.fixture
def commands(blocks, command):
    """Runs the `cfdb` lines of a page, and gives what each printed."""

    def run(page):
        lines = "".join(blocks(page, "sh")).splitlines()
        return [command(line[5:]) for line in lines if line.startswith("cfdb ")]

    return run


@pytest.fixture
def engine(connect):
    engine = sa.create_engine("postgresql+psycopg://", creator=lambda: connect(autocommit=False))
    Base.metadata.create_all(engine)
    return engine


def execute(code, **scope):
    exec(code, scope)
    return SimpleNamespace(**scope)


def test_readme(blocks, commands, command, folder, monkeypatch, capsys):
    monkeypatch.delenv("CFDB_URL", raising=False)
    (folder / "ratings.csv").write_text("\n".join(RATINGS.split()))
    (python,), (statements,) = blocks("README.md", "python"), blocks("README.md", "sql")
    try:
        _, listed = commands("README.md")
        assert "dune" in listed and "brazil" not in listed

        execute(python).rec.close()
        listed, predicted = capsys.readouterr().out.splitlines()
        assert listed.startswith("[Recommendation(item_id='heat'") and 3 <= float(predicted) <= 5

        psql = [sys.executable, "-m", "cfdb", "psql", "-qAt", "-v", "ON_ERROR_STOP=1"]
        rows = subprocess.check_output(psql, input=statements, text=True, timeout=100)
        assert [row.split("|")[0] for row in rows.splitlines()] == ["heat"]

        command("stop")
        assert not cfdb.embedded.stop(".cfdb")
    finally:
        cfdb.embedded.stop(".cfdb")


def test_command_line_page(commands, rec, cfdb_url, folder, monkeypatch):
    monkeypatch.setenv("CFDB_URL", cfdb_url)
    plays = RATINGS.replace("rating", "plays").replace(",", "\t").replace(" ", "\n")
    (folder / "plays.tsv").write_text(plays)
    rec.put_item("dune", tags=["scifi"])
    *_, listed, for_visitor = commands("docs/python.md")
    assert [row["item_id"] for row in json.loads(listed)] == ["dune"]
    assert "brazil" in for_visitor and "dune" not in for_visitor
    settings = rec.settings()
    assert (settings["feedback"], settings["k"], settings["half_life"]) == ("implicit", 30, 90)


def test_sql_page(blocks, rec, sql):
    sql("CREATE TABLE products AS SELECT 'dune' AS sku, 'Dune' AS name")
    rec.put_item("dune", tags=["scifi"])
    rec.rate_many([("bob", "solaris", 5), ("bob", "dune", 5), ("bob", "heat", 5)])
    (statements,) = blocks("docs/sql.md", "sql")
    _, rows = map(sql, statements.split("\n\n"))
    assert [name for name, _ in rows] == ["Dune"]


def test_a_rating_in_the_orders_transaction_and_a_join(blocks, rec, sql, engine):
    in_transaction, _, joined, _ = blocks("docs/applications.md", "python")
    execute(in_transaction, Session=Session, engine=engine, Order=Order, Recommender=Recommender)
    assert sql("TABLE orders") == [(7, 42)]
    assert sql("SELECT user_id, item_id, rating FROM cfdb.ratings") == [("7", "42", 5)]

    sql("INSERT INTO products VALUES (42), (43), (44)")
    rec.put_item(43, tags=["camping"])
    rec.rate_many([(8, 42, 5), (8, 43, 5), (8, 44, 5)])
    names = {"select": sa.select, "cast": sa.cast, "BigInteger": sa.BigInteger, "Product": Product}
    query = execute(joined, customer=SimpleNamespace(id=7), **names).query
    with Session(engine) as session:
        assert [product.id for product, _ in session.execute(query)] == [43]


def test_django(blocks, cfdb_url, sql):
    # Django can be configured only once in a process.
    setting = """
import sys, django
from types import SimpleNamespace
from django.conf import settings
from django.db import models
from psycopg.conninfo import conninfo_to_dict
from cfdb import Recommender

options = conninfo_to_dict(sys.argv[1])
database = {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname")}
settings.configure(DATABASES={"default": database | {"OPTIONS": options}})
django.setup()

class Order(models.Model):
    customer, product = models.TextField(), models.TextField()
    class Meta:
        app_label = "shop"

customer, product = SimpleNamespace(pk=7), SimpleNamespace(pk=42)
"""
    sql("CREATE TABLE shop_order (id serial, customer text, product text)")
    program = setting + blocks("docs/applications.md", "python")[1]
    subprocess.run([sys.executable, "-c", program, cfdb_url], check=True, timeout=100)
    assert sql("SELECT user_id, item_id FROM cfdb.ratings, shop_order") == [("7", "42")]


def test_asyncio(blocks, cfdb_url, sql):
    block = blocks("docs/applications.md", "python")[3]
    code = compile(block, "applications.md", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    asyncio.run(eval(code, {"AsyncRecommender": lambda _: AsyncRecommender(cfdb_url)}))
    assert sql("SELECT user_id, item_id, rating FROM cfdb.ratings") == [("ada", "dune", 5)]


def test_following_page(blocks, cfdb_url, sql):
    sql("""
        CREATE TABLE products (id int PRIMARY KEY, name text, category text, stock int);
        CREATE TABLE reviews (id int PRIMARY KEY, customer_id int, product_id int, stars int,
                              created_at timestamptz DEFAULT now());
        CREATE TABLE orders (id int PRIMARY KEY, customer_id int, status text,
                             placed_at timestamptz DEFAULT now());
        CREATE TABLE order_lines (order_id int REFERENCES orders, product_id int, quantity int);
        INSERT INTO products VALUES (41, 'Tent', 'camping', 1), (42, 'Stove', 'camping', 1);
        INSERT INTO reviews VALUES (1, 8, 42, 4);
        INSERT INTO orders VALUES (1, 7, 'paid'), (2, 7, 'refunded');
        INSERT INTO order_lines VALUES (1, 41, 2), (2, 42, 1)""")
    (block,) = blocks("docs/following.md", "python")
    made = execute(block, Recommender=Recommender, url=cfdb_url)
    with made.stars as stars, made.bought as bought:
        assert [(row.item_id, row.title) for row in bought.recommend(7)] == [("42", "Stove")]
        assert stars.predict(7, 42) == 4
    assert sql("SELECT user_id, item_id, rating FROM bought.ratings") == [("7", "41", 2)]


def test_files_freshness_and_testing_pages(blocks, rec, folder):
    (testing,) = blocks("docs/testing.md", "python")
    execute(testing).test_a_rated_film_is_not_offered_again(rec)

    (folder / "likes.csv").write_text("user,tent,stove\ncy,+,?\ndee,-,+\n")
    for page in ("docs/files.md", "docs/freshness.md"):
        execute(*blocks(page, "python"), rec=rec)
    assert (rec.status().ratings, rec.settings()["write_budget"]) == (6, 0)


@pytest.mark.slow
def test_evaluation_page(blocks, rec, folder):
    rec.rate_many(list(shop.tastes()))
    (block,) = blocks("docs/evaluation.md", "python")
    # The search is narrowed, or it would use much of its five minutes.
    brief = SimpleNamespace(
        evaluate=rec.evaluate, tune=lambda budget: rec.tune(budget, space={"k": [20]}, max_users=20)
    )
    result = execute(block, rec=brief).result
    assert set(result.table.index) == {"hybrid", "item", "baseline"}
    assert {"ndcg", "recall", "precision", "coverage", "novelty", "filler", "rmse", "mae"} <= set(
        result.table
    )
    assert {"method", "metric", "value", "low", "high", "baseline"} <= set(result.scores)
    assert len(result.by_user) and len(result.items) and result.sizes
    assert result.ranked_users <= result.sampled_users <= shop.USERS - result.left_out_users
    assert "<html" in (folder / "report.html").read_text()


def test_alembic_filter(blocks, connect):
    options = {}
    context = SimpleNamespace(configure=lambda _, **given: options.update(given))
    execute(*blocks("docs/operations.md", "python"), context=context)
    with sa.create_engine("postgresql+psycopg://", creator=connect).connect() as connection:
        migration = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(migration, sa.MetaData()) == []


def test_the_shop_in_psql(release, cfdb_url):
    psql = [sys.executable, "-m", "cfdb", "--url", cfdb_url, "psql", "-v", "ON_ERROR_STOP=1"]
    subprocess.run([*psql, "-f", release / "examples/shop.sql"], check=True, timeout=100)
