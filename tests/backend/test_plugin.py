"""The pytest plugin, as another project's suite meets it."""

import os
from urllib.parse import urlencode

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

pytest_plugins = ["pytester"]

SUITE = """
import psycopg, pytest

def database(recommender):
    with recommender._link() as link:
        return link.value("SELECT current_database()")

seen = []

@pytest.fixture(autouse=True)
def starts_clean(recommender):
    status = recommender.status()
    assert (status.users, status.items, status.ratings, status.pending) == (0, 0, 0, 0)
    assert recommender.settings()["k"] != 3
    assert recommender.recommend("bob") == []
    seen.append(database(recommender))

def test_writes(recommender):
    recommender.configure(k=3)
    recommender.rate_many([("ada", "dune", 5), ("cy", "dune", 4)])

def test_changes_the_schema(recommender):
    assert seen[0] == seen[1]
    recommender.uninstall()

def test_asks_for_the_url_late(recommender, request):
    with psycopg.connect(request.getfixturevalue("cfdb_url")) as connection:
        connection.execute("SELECT cfdb.rate('ada', 'dune', 5)")
    assert recommender.status().ratings == 1

def test_has_the_url(recommender, cfdb_url):
    assert seen[-1] in cfdb_url

def test_last():
    assert len(set(seen)) == 4
"""


def run(pytester, suite, *options):
    pytester.makepyfile(suite)
    return pytester.runpytest_subprocess("-p", "no:hypothesispytest", "-p", "no:anyio", *options)


@pytest.mark.parametrize("form", ["query", "keywords", "service"])
def test_a_given_server_keeps_its_data(pytester, monkeypatch, rec, cfdb_url, stored, form):
    rec.rate("ada", "kept", 5)
    parts = conninfo_to_dict(cfdb_url)
    services = pytester.makefile(".conf", "[dev]", *(f"{k}={v}" for k, v in parts.items()))
    url = {
        "query": "postgresql://?" + urlencode(parts),
        "keywords": make_conninfo(**parts),
        "service": "service=dev",
    }[form]
    monkeypatch.setenv("CFDB_TEST_URL", url)
    monkeypatch.setenv("PGSERVICEFILE", str(services))
    monkeypatch.setenv("PGDATABASE", parts["dbname"])
    result = run(pytester, SUITE, *([] if form == "query" else ["-k", "writes"]))
    assert stored() == ["kept"]
    result.assert_outcomes(passed=5 if form == "query" else 1)
    result.stdout.fnmatch_lines(["cfdb: the server at CFDB_TEST_URL"])


def test_a_connection_that_lands_elsewhere_stops_the_run(
    pytester, monkeypatch, rec, cfdb_url, stored
):
    rec.rate("ada", "kept", 5)
    monkeypatch.setenv("CFDB_TEST_URL", cfdb_url)
    pytester.makeconftest(  # as a pooler does that sends every name to one database
        f"""
        import psycopg

        connect = psycopg.connect
        psycopg.connect = lambda *_, autocommit=False, **__: connect({cfdb_url!r}, autocommit=autocommit)
        """
    )
    result = run(pytester, SUITE, "-k", "writes")
    assert stored() == ["kept"]
    result.stdout.fnmatch_lines(["*reached the database*left alone*"])


def test_an_embedded_server_where_docker_is_absent(pytester, monkeypatch):
    monkeypatch.delenv("CFDB_TEST_URL", raising=False)
    pytester.makeconftest("import sys; sys.modules['docker'] = None")
    result = run(pytester, SUITE, "-k", "writes or schema")
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["cfdb: an embedded server"])


@pytest.mark.skipif(not os.environ.get("CFDB_TEST_IMAGE"), reason="CFDB_TEST_IMAGE is not set")
def test_a_container(pytester, monkeypatch):
    monkeypatch.delenv("CFDB_TEST_URL", raising=False)
    result = run(pytester, SUITE, "-k", "writes or schema")
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines([f"cfdb: a container of {os.environ['CFDB_TEST_IMAGE']}"])


def test_other_suites_are_left_alone(pytester):
    suite = """
        import sys

        def test_nothing_was_loaded():
            assert "cfdb.testing" in sys.modules
            assert not {"docker", "psycopg", "sqlalchemy", "testcontainers"} & set(sys.modules)
    """
    result = run(pytester, suite)
    result.assert_outcomes(passed=1)
    result.stdout.no_fnmatch_line("cfdb: *")
