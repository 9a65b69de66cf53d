import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def ratings():
    """120 users in four camps. Each rates 8 of their camp's 12 items high, and 4 others low."""
    random, rows = np.random.default_rng(0), []
    for user in range(120):
        own = np.arange(48) % 4 == user % 4
        for items, count, stars in ((own, 8, (4, 5)), (~own, 4, (1, 2))):
            for item in random.choice(np.flatnonzero(items), count, replace=False):
                rows.append((f"u{user}", f"i{item}", float(random.choice(stars))))
    frame = pd.DataFrame(rows, columns=["user_id", "item_id", "rating"])
    hours = pd.to_timedelta(random.permutation(len(frame)), "h")
    return frame.assign(rated_at=pd.Timestamp("2020-01-01", tz="UTC") + hours)


@pytest.fixture
def loaded(rec, ratings):
    rec.load(ratings, build=False)
    rec.build(learn=False)
    return rec


@pytest.fixture
def fingerprint(sql):
    """The schemas that exist, and the identity of every row of the live one."""

    def take():
        tables = sql("SELECT tablename FROM pg_tables WHERE schemaname = 'cfdb'")
        rows = {
            name: sql(f"SELECT xmin::text, t::text FROM cfdb.{name} t ORDER BY 2")
            for (name,) in tables
        }
        return sql(r"SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_' ORDER BY 1"), rows

    return take
