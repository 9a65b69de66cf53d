from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.runtime.migration import MigrationContext

from cfdb import InvalidInput, Recommender, SchemaMismatch
from cfdb.schema.tables import VERSION_TABLE, alembic_filter, metadata


def differences(connect, models, **options):
    with sa.create_engine("postgresql+psycopg://", creator=connect).connect() as connection:
        options["include_schemas"] = True
        return compare_metadata(MigrationContext.configure(connection, opts=options), models)


def test_models_and_migrations_agree_and_a_host_sees_neither(connect):
    assert (
        differences(connect, metadata, version_table=VERSION_TABLE, version_table_schema="cfdb")
        == []
    )
    assert differences(connect, sa.MetaData())
    assert differences(connect, sa.MetaData(), include_name=alembic_filter()) == []


def test_concurrent_migrations_of_an_odd_schema_beside_another(cfdb_url, rec):
    with Recommender(cfdb_url, "Odd: a.b") as other, ThreadPoolExecutor() as pool:
        list(pool.map(Recommender.migrate, [other] * 3))
        other.rate("ada", "dune", 5)
        assert (other.status().ratings, rec.status().ratings) == (1, 0)


def test_older_and_newer_schemas(cfdb_url, rec, sql):
    stamp = """CREATE OR REPLACE FUNCTION cfdb._version(OUT version integer, OUT oldest_client integer,
               OUT digest text) LANGUAGE sql AS $$ SELECT {}, {}, 'other' $$"""
    for versions, remedy in [((0, 0), "cfdb migrate"), ((99, 99), "Upgrade cfdb")]:
        sql(stamp.format(*versions))
        with Recommender(cfdb_url) as client, pytest.raises(SchemaMismatch, match=remedy):
            client.status()
    sql(stamp.format(99, 1))
    rec.migrate()
    rec.rate("ada", "dune", 5)
    assert sql("SELECT digest FROM cfdb._version()") == [("other",)]


def test_uninstall_takes_nothing_of_the_applications(cfdb_url, sql):
    with Recommender(cfdb_url, "public") as rec:
        rec.migrate()
        sql("""CREATE FUNCTION rate(money) RETURNS int RETURN 1;
               CREATE TABLE saved (id int, rating ratings)""")
        with pytest.raises(InvalidInput, match="saved"):
            rec.uninstall()
        sql("ALTER TABLE saved DROP rating")
        rec.uninstall()
    left = """SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace UNION
              SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace ORDER BY 1"""
    assert sql(left) == [("rate",), ("saved",)]


def test_alembics_own_commands(cfdb_url, rec, monkeypatch):
    rec.uninstall()
    monkeypatch.setenv("CFDB_URL", cfdb_url)
    config = Config(Path(__file__).parents[2] / "alembic.ini")
    command.upgrade(config, "head")
    command.check(config)
    rec.rate("ada", "dune", 5)
    assert rec.status().ratings == 1


def test_inside_a_hosts_migration(connect, rec, sql, tmp_path):
    rec.uninstall()
    (tmp_path / "versions").mkdir()
    (tmp_path / "env.py").write_text(
        "from alembic import context\n"
        "context.configure(connection=context.config.attributes['connection'])\n"
        "context.run_migrations()"
    )
    (tmp_path / "versions" / "host.py").write_text(
        "from alembic import op\nfrom cfdb import Recommender\n"
        "revision, down_revision = 'host', None\n"
        "def upgrade(): Recommender(op.get_bind()).migrate(); op.execute('CREATE TABLE later ()')"
    )
    engine = sa.create_engine("postgresql+psycopg://", creator=lambda: connect(autocommit=False))
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(tmp_path))
        command.upgrade(config, "head")
    assert sql("SELECT version_num, to_regclass('later')::text FROM alembic_version") == [
        ("host", "later")
    ]
    assert rec.status().ratings == 0
