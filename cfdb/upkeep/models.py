"""Trains every source that learns, and publishes all their models together."""

from contextlib import ExitStack
from functools import partial

from scipy.sparse import csr_array

from cfdb.db.connection import Link
from cfdb.db.publishing import publishing
from cfdb.db.vacuum import make_room
from cfdb.detectors.gray_sheep import find_gray_sheep
from cfdb.feedback.snapshot import Snapshot
from cfdb.numeric.matrices import first_in_rows
from cfdb.numeric.threads import meanwhile
from cfdb.progress import stage
from cfdb.ranking.train import train_ranker
from cfdb.schema.columns import Holds
from cfdb.schema.settings import SETTINGS, read_settings
from cfdb.schema.tables import holding
from cfdb.sources.registry import SOURCES
from cfdb.sources.training import Store, Training

_MOST_SIDE_BY_SIDE = 8_000_000  # Cost cap: more ratings need the memory for one trainer at a time.


def learn_models(
    link: Link, snapshot: Snapshot, item_lists: csr_array | None, use_times: bool, progress: bool
) -> None:
    settings = read_settings(link)
    with stage("Indexing text", progress), publishing(link):
        link.written += link.value("SELECT cfdb._reindex_text()")
    if item_lists is not None:
        item_lists = first_in_rows(item_lists, -item_lists.data, settings["k"])
    training = Training(link, snapshot, settings, item_lists, use_times)
    sheep = find_gray_sheep(
        training.ratings.without_caches()
    )  # before the models take their memory
    stores = _train(training, progress)

    make_room(link, holding(Holds.learned))
    with stage("Storing models", progress), publishing(link, as_build=True):
        before, now = dict(settings), dict(read_settings(link))
        if any(
            now[each.name] != before[each.name] for each in SETTINGS if each.outdates == "models"
        ):
            return
        link.run("SELECT cfdb._clear_models()")
        model = {
            "trained_at": snapshot.read_at,
            "version": snapshot.version,
            "writes": snapshot.writes,
        }
        for store in stores:
            model |= store()
        link.run(
            f"INSERT INTO cfdb._model ({', '.join(model)}) VALUES ({', '.join(['%s'] * len(model))})",
            list(model.values()),
        )
        link.run(
            "INSERT INTO cfdb._gray_sheep SELECT unnest(%s::text[]), unnest(%s::float8[])",
            [snapshot.user_ids.take(sheep.users).to_pylist(), sheep.scores.tolist()],
        )
        link.run("SELECT cfdb._drop_vanished_user_rows()")


def _train(training: Training, progress: bool) -> list[Store]:
    """Much of training keeps only one core busy, so what can run beside the rest does. Only this
    thread uses the connection, so it reads each input before the trainers that need it start."""
    started, stores = {}, []
    with ExitStack() as running:
        # The log comes last, so that it takes no memory while large ratings are factorized.
        for name, read in ("ratings", "wide_ratings"), ("log", "replay"), (None, "replay"):
            getattr(training, read)
            for source in (
                each for each in SOURCES if each.has("train") and each.learns_from == name
            ):
                train = partial(source.function("train"), training)
                if name and len(training.ratings) <= _MOST_SIDE_BY_SIDE:
                    started[source] = running.enter_context(
                        meanwhile(partial(train, lambda share: None))
                    )
                else:
                    with stage(f"Learning {source.name}", progress) as report:
                        stores.append(train(report))
        with stage("Learning the ranker", progress):
            stores.append(train_ranker(training))
        for source, result in started.items():
            with stage(f"Learning {source.name}", progress):
                stores.append(result())
    return stores
