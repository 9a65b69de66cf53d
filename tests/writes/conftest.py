import threading

import pytest

from cfdb.db.connection import Link
from tests.writes.truth import crowd


@pytest.fixture
def crowded(rec):
    """A few users with short lists, so that most writes move someone in or out of one."""
    rec.configure(k=2, shrinkage=1)
    rec.rate_many(crowd())
    return rec


@pytest.fixture
def before_each_statement(monkeypatch):
    """Has `action(statement)` called before each statement that cfdb's Python sends, except for
    those that the action itself causes. That puts another client at every step of a build."""

    def install(action):
        execute, acting = Link._execute, set()

        def interleaved(link, statement, *arguments):
            if (thread := threading.get_ident()) not in acting:
                acting.add(thread)
                try:
                    action(statement)
                finally:
                    acting.remove(thread)
            return execute(link, statement, *arguments)

        monkeypatch.setattr(Link, "_execute", interleaved)
        return monkeypatch.undo

    return install
