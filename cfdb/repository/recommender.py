"""The one class that applications use."""

import os
from typing import Self

from cfdb import embedded
from cfdb.db.names import DEFAULT_SCHEMA
from cfdb.repository.admin import Admin
from cfdb.repository.evaluating import Evaluating
from cfdb.repository.exporting import Exporting
from cfdb.repository.following import Following
from cfdb.repository.insights import Insights
from cfdb.repository.placing import Placing
from cfdb.repository.reads import Reads
from cfdb.repository.tracking import Tracking
from cfdb.repository.writes import Writes


class Recommender(
    Reads, Writes, Tracking, Admin, Insights, Evaluating, Following, Exporting, Placing
):
    """A recommender in one schema of a PostgreSQL database.

    The target is a URL (by default CFDB_URL) or a SQLAlchemy Engine, and then each call commits by
    itself. Or it is a SQLAlchemy Connection or Session, or a psycopg or Django connection, and then
    calls join the caller's transaction and never end it.
    """

    @classmethod
    def embedded(cls, folder: str | os.PathLike[str], schema: str = DEFAULT_SCHEMA) -> Self:
        """A migrated recommender on a private PostgreSQL in that folder."""
        recommender = cls(embedded.start(folder), schema)
        recommender.migrate()
        return recommender

    def close(self) -> None:
        """Closes the connections that this recommender opened."""
        self._lender.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
