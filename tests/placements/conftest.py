import pytest

from tests.events.test_events import visits
from tests.operations.conftest import login  # noqa: F401


@pytest.fixture
def shop(rec):
    rec.track_many(visits(30))
    rec.refresh()
    rec.put_placement("home", n=4, variants={"old": {"method": "baseline"}, "new": {}})
    return rec
