"""cfdb connects as the application's engine does, or not at all."""

import ssl

import psycopg
import psycopg2
import pytest
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import create_engine, event, make_url
from sqlalchemy.ext.asyncio import create_async_engine

from cfdb import AsyncRecommender, InvalidInput, Recommender, Unavailable

pytestmark = pytest.mark.anyio


@pytest.fixture
def url(cfdb_url):
    return lambda driver: make_url(cfdb_url).set(drivername=f"postgresql+{driver}")


@pytest.fixture
def writers(sql):
    """The role, application name and time zone under which each rating was written."""
    sql(
        """CREATE TABLE writers (role text, application text, zone text);
           CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
               INSERT INTO public.writers VALUES (
                   current_setting('role'), current_setting('application_name'), current_setting('timezone'));
               RETURN NULL;
           END $$;
           CREATE TRIGGER note AFTER INSERT ON cfdb.ratings FOR EACH ROW EXECUTE FUNCTION note()"""
    )
    return lambda: sql("SELECT * FROM writers")


def with_a_listener(engine, role):
    @event.listens_for(engine, "connect")
    def prepare(connection, record):
        connection.cursor().execute("SET timezone = 'Asia/Tokyo'")
        connection.cursor().execute(f'SET ROLE "{role}"')


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_an_engines_arguments_and_listeners_apply(driver, url, writers, sql, hang_up):
    [(role,)] = sql("SELECT current_user")
    arguments = {"dbname": url(driver).database, "application_name": "shop"}
    engine = create_engine(url(driver).set(database="absent"), connect_args=arguments)
    with_a_listener(engine, role)
    with Recommender(engine) as rec:
        rec.rate("ada", "dune", 5)
        hang_up()
        rec.rate("ada", "heat", 5)
    engine.dispose()
    assert writers() == [(role, "shop", "Asia/Tokyo")] * 2


@pytest.mark.parametrize("driver", ["psycopg", "asyncpg"])
async def test_an_async_engines_arguments_and_listeners_apply(driver, url, writers, sql):
    [(role,)] = sql("SELECT current_user")
    arguments = {"application_name": "shop"}
    if driver == "asyncpg":
        arguments = {"server_settings": arguments, "statement_cache_size": 0, "timeout": 5}
    engine = create_async_engine(url(driver), connect_args=arguments)
    with_a_listener(engine.sync_engine, role)
    async with AsyncRecommender(engine) as rec:
        await rec.rate("ada", "dune", 5)
        await rec.rate_many([("ada", "heat", 5)])
    await engine.dispose()
    assert writers() == [(role, "shop", "Asia/Tokyo")] * 2


async def test_an_asyncpg_url_may_name_ssl(url, stored):
    address = url("asyncpg").update_query_dict(
        {"ssl": "prefer", "prepared_statement_cache_size": "0"}
    )
    targets = address, address.render_as_string(hide_password=False), create_async_engine(address)
    for item, target in enumerate(targets):
        async with AsyncRecommender(target) as rec:
            await rec.rate("ada", item, 5)
    assert stored() == ["0", "1", "2"]


async def test_required_encryption_is_never_dropped(url, sql, stored):
    if sql("SELECT inet_server_addr() IS NULL OR current_setting('ssl')::boolean") == [(True,)]:
        pytest.skip("needs a server on TCP that cannot encrypt")
    engine = create_engine(url("psycopg2"), connect_args={"sslmode": "require"})
    with pytest.raises(Unavailable, match="SSL"):
        Recommender(engine).rate("ada", "dune", 5)
    engine = create_async_engine(url("asyncpg"), connect_args={"ssl": ssl.create_default_context()})
    for target in (engine, url("asyncpg").update_query_dict({"ssl": "require"})):
        with pytest.raises(Unavailable, match="SSL"):
            await AsyncRecommender(target).rate("ada", "dune", 5)
    assert stored() == []


def test_a_creator_is_used_or_refused(cfdb_url, url, stored):
    ours = create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(cfdb_url))
    Recommender(ours).rate("ada", "dune", 5)
    ours.dispose()
    arguments = conninfo_to_dict(cfdb_url)
    other = create_engine(url("psycopg2"), creator=lambda: psycopg2.connect(**arguments))
    with pytest.raises(InvalidInput, match="creator"):
        Recommender(other).rate("ada", "heat", 5)
    with other.connect() as joined, pytest.raises(InvalidInput, match=r"postgresql\+psycopg://"):
        Recommender(joined).rate("ada", "heat", 5)
    other.dispose()
    assert stored() == ["dune"]


def test_a_setting_that_cannot_be_applied_is_named(url):
    with pytest.raises(InvalidInput, match="direct_tls"):
        Recommender(url("asyncpg").update_query_dict({"direct_tls": "true"}))


def test_writes_that_come_with_a_connection_are_not_committed(engine, stored):
    @event.listens_for(engine, "checkout")
    def write(connection, *_):
        connection.execute("SELECT cfdb.rate('ada', 'unfinished', 5)")

    with pytest.raises(InvalidInput, match="uncommitted"):
        Recommender(engine).status()
    assert stored() == []


async def test_an_async_engines_schema_translate_map_applies(url, sql):
    engine = create_async_engine(url("asyncpg"))
    mapped = engine.execution_options(schema_translate_map={"cfdb": "tenant"})
    async with AsyncRecommender(mapped) as rec:
        await rec.migrate()
        await rec.rate("ada", "dune", 5)
    assert sql("SELECT item_id FROM tenant.ratings") == [("dune",)]
