"""Setting up, loading and keeping the caches. The heavy libraries load on first use."""

import json
import threading
from collections.abc import Iterable
from dataclasses import fields
from typing import Any, Literal, Unpack

from cfdb.access.levels import Level
from cfdb.choices import require_choice
from cfdb.errors import InvalidInput
from cfdb.files.options import EventOptions, ItemOptions, RatingOptions, Source
from cfdb.files.report import EventReport, LoadReport
from cfdb.progress import stage
from cfdb.ranking.options import Id
from cfdb.repository.arguments import identifier, list_of, text
from cfdb.repository.base import Base
from cfdb.results import CheckReport, Status
from cfdb.schema.settings import Settings, read_settings
from cfdb.upkeep.configure import configure
from cfdb.upkeep.precompute import precompute
from cfdb.upkeep.refresh import refresh


class Admin(Base):
    def migrate(self) -> None:
        """Creates or upgrades the schema. Safe to repeat, and to run from many processes."""
        from cfdb.install.migrate import migrate

        with self._lender.lend(self.schema) as link:
            migrate(link)

    def uninstall(self) -> None:
        """Removes cfdb and all its data from the database."""
        from cfdb.install.migrate import uninstall

        with self._lender.lend(self.schema) as link:
            uninstall(link)
        self._schema_checked = False

    def grant(self, role: str, level: Level) -> None:
        """Sets a database role's access, in place of what it had. It lasts through upgrades."""
        with self._link() as link:
            link.call("SELECT cfdb.grant(%s, %s)", [text(role, "role"), text(level, "level")])

    def settings(self) -> Settings:
        with self._link() as link:
            return read_settings(link)

    def configure(self, /, *, progress: bool = False, **settings: Any) -> None:
        """Changes settings, and recomputes the caches that they outdate. None is the default."""
        for name, value in settings.items():
            if isinstance(value, str):
                text(value, name)
        try:
            changes = json.dumps(settings, allow_nan=False, default=lambda value: value.tolist())
        except (ValueError, TypeError, AttributeError):
            raise InvalidInput(
                f"Settings must be finite numbers, text, booleans or pairs, not {settings!r:.200}."
            ) from None
        with self._link() as link:
            configure(link, changes, progress)

    def load(
        self,
        source: Source,
        build: bool = True,
        mode: Literal["update", "add", "replace"] = "update",
        *,
        progress: bool = False,
        **options: Unpack[RatingOptions],
    ) -> LoadReport:
        """Stores the ratings of a file or DataFrame, all or none, in place of the pairs it names.
        "add" adds to stored counts instead, and "replace" also removes the pairs it lacks."""
        from cfdb.files.ratings import read_ratings
        from cfdb.files.store import store_ratings

        settings = self.settings()
        implicit = settings["feedback"] == "implicit"
        require_choice(mode, ("update", "add", "replace"), "mode")
        if mode == "add" and not implicit:
            raise InvalidInput("Only counts can be added to, and feedback is explicit. Omit mode.")
        with stage("Reading the source", progress):
            parsed = read_ratings(source, implicit=implicit, scale=settings["scale"], **options)
        with stage("Storing ratings", progress) as advance, self._link() as link:
            report = store_ratings(link, parsed, mode, implicit, advance)
        del parsed
        if build:
            self._build_after_loading("ratings", progress)
        return report

    def load_events(
        self,
        source: Source,
        build: bool = True,
        *,
        progress: bool = False,
        **options: Unpack[EventOptions],
    ) -> EventReport:
        """Stores the events of a log or an order export, all or none, except those already stored.
        `kind` is a column, or the kind of all rows."""
        from cfdb.files.events import read_events
        from cfdb.files.store_events import store_events

        with self._link() as link:
            defined = [kind for (kind,) in link.call("SELECT kind FROM cfdb.kinds")]
        with stage("Reading the source", progress):
            parsed = read_events(source, defined, **options)
        with stage("Storing events", progress) as advance, self._link() as link:
            report = store_events(link, parsed, advance)
        del parsed
        if build:
            self._build_after_loading("events", progress)
        return report

    def _build_after_loading(self, rows: str, progress: bool) -> None:
        try:
            self.build(progress=progress)
        except BaseException as error:
            # Loading again in the mode "add" would count everything twice.
            error.add_note(f"The {rows} were stored. To finish, run `cfdb build` or call build().")
            raise

    def load_items(self, source: Source, **options: Unpack[ItemOptions]) -> LoadReport:
        """Stores the titles, tags and other fields of a file or DataFrame, all or none."""
        from cfdb.files.items import read_items
        from cfdb.files.store import store_items

        items = read_items(source, **options)
        with self._link() as link:
            return store_items(link, items)

    def build(
        self, learn: bool = True, *, scheduler: str | None = None, progress: bool = False
    ) -> None:
        """Recomputes statistics, neighbors and, with `learn`, the models, while others read and
        write. `scheduler` is the address of a Dask cluster for the neighbor search."""
        from cfdb.upkeep.build import build

        with self._link() as link:
            build(link, learn=learn, scheduler=scheduler, progress=progress)

    def refresh(self) -> None:
        """Applies all pending writes."""
        with self._link() as link:
            refresh(link)

    def precompute(self, users: Iterable[Id] | None = None, *, progress: bool = False) -> int:
        """Stores the top lists of these users or of everyone, so that `recommend` is a lookup.
        Returns how many it stored; lists that are current are left alone."""
        ids = None if users is None else list_of(identifier)(users, "users")
        with self._link() as link:
            return precompute(link, ids, progress)

    def status(self) -> Status:
        columns = ", ".join(field.name for field in fields(Status))
        with self._link() as link:
            return Status(*link.call(f"SELECT {columns} FROM cfdb.status")[0])

    def check(self) -> CheckReport:
        """Compares every cache with a fresh computation. `build` repairs what differs."""
        from cfdb.upkeep.check import check

        with self._link() as link:
            return check(link)

    def run_worker(
        self, stop: threading.Event, interval: float = 0.2, rebuild_share: float = 0.05
    ) -> None:
        """Until `stop` is set, looks for a backlog every `interval` seconds, and rebuilds when
        that share of the ratings has changed. Needs a URL or an engine. A build that it has begun
        goes on in the background after it returns, until that ends or the process does."""
        from cfdb.upkeep.worker import Worker

        if self._lender.joins_caller:
            raise InvalidInput("The worker needs connections of its own. Pass a URL or an engine.")
        Worker(self._link, interval, rebuild_share).run(stop)
