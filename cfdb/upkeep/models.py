"""Trains every source that learns, and publishes all their models together."""

from scipy.sparse import csr_array

from cfdb.db.connection import Link
from cfdb.db.publishing import publishing
from cfdb.db.vacuum import make_room
from cfdb.detectors.gray_sheep import find_gray_sheep
from cfdb.feedback.snapshot import Snapshot
from cfdb.numeric.matrices import first_in_rows
from cfdb.progress import stage
from cfdb.ranking.train import train_ranker
from cfdb.schema.columns import Holds
from cfdb.schema.settings import SETTINGS, read_settings
from cfdb.schema.tables import holding
from cfdb.sources.registry import SOURCES
from cfdb.sources.training import Training


def learn_models(
    link: Link, snapshot: Snapshot, item_lists: csr_array | None, use_times: bool, progress: bool
) -> None:
    settings = read_settings(link)
    with stage("Indexing text", progress), publishing(link):
        link.written += link.value("SELECT cfdb._reindex_text()")
    if item_lists is not None:
        item_lists = first_in_rows(item_lists, -item_lists.data, settings["k"])
    training, stores = Training(link, snapshot, settings, item_lists, use_times), []
    for source in SOURCES:
        if source.has("train"):
            with stage(f"Learning {source.name}", progress) as report:
                stores.append(source.function("train")(training, report))
    with stage("Learning the ranker", progress):
        stores.append(train_ranker(training))
    sheep = find_gray_sheep(training.ratings)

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
