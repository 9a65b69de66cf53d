"""Trains the learned models and publishes those that beat the baseline."""

from dataclasses import replace
from typing import Any

import numpy as np
from pandas.util import hash_array
from scipy.sparse import csr_array

from cfdb.compute.factors import Factors
from cfdb.compute.gray_sheep import find_gray_sheep
from cfdb.compute.linear import LINEAR
from cfdb.compute.matrices import first_in_rows
from cfdb.compute.neighborhood import Neighborhood
from cfdb.compute.ranking_blend import BLEND, RankingModel, learn_ranking
from cfdb.compute.rating_blend import RatingModel, learn_rating_model
from cfdb.compute.ratings import Ratings
from cfdb.connection import Link
from cfdb.ingest import copy
from cfdb.progress import stage
from cfdb.schema.settings import Settings, read_settings
from cfdb.upkeep.lists import _item_weights, runs_in_sql
from cfdb.upkeep.snapshot import Snapshot
from cfdb.vacuum import make_room


def with_keys(snapshot: Snapshot) -> Ratings:
    """The ratings that count, with the hashes of their ids."""
    users, items = (hash_array(np.array(ids)) for ids in (snapshot.user_ids, snapshot.item_ids))
    return replace(snapshot.counted, id_hashes=(users, items))


def _neighborhood(link: Link, snapshot: Snapshot, settings: Settings) -> Neighborhood | None:
    """Only SQL can run an agreement function, and a term that was not validated gets no weight."""
    if runs_in_sql(settings):
        return None
    return Neighborhood(
        settings["similarity"],
        settings["k"],
        settings["shrinkage"],
        settings["min_similarity"],
        _item_weights(link, snapshot),
    )


def learn_models(
    link: Link, snapshot: Snapshot, item_lists: csr_array | None, progress: bool = False
) -> None:
    settings = read_settings(link)
    ratings = with_keys(snapshot)
    with stage("Learning item weights", progress) as report:
        ranking = learn_ranking(ratings, _neighborhood(link, snapshot, settings), report)
    if item_lists is not None:
        item_lists = first_in_rows(item_lists, -item_lists.data, settings["k"])
    with stage("Learning factors", progress) as report:
        rating = learn_rating_model(
            ratings,
            settings["damping"],
            report,
            item_neighbors=item_lists,
            neighbor_damping=settings["neighbor_damping"],
        )
        sheep = find_gray_sheep(ratings)

    make_room(link, ["_item_weights", "_item_factors", "_user_factors"])
    with stage("Storing models", progress), link.transaction():
        link.run("SELECT cfdb._lock_builds(), cfdb._lock_upkeep()")
        now = read_settings(link)
        if (now["feedback"], now["scale"]) != (settings["feedback"], settings["scale"]):
            return
        link.run("SELECT cfdb._fold(), cfdb._clear_models()")
        model = {
            "trained_at": snapshot.read_at,
            "version": snapshot.version,
            "writes": snapshot.writes,
        }
        if ranking.beats_baseline:
            model |= _store_ranking(link, snapshot, ranking)
        if rating.beats_baseline:
            model |= _store_rating(link, snapshot, rating)
        link.run(
            f"INSERT INTO cfdb._model ({', '.join(model)}) VALUES ({', '.join(['%s'] * len(model))})",
            list(model.values()),
        )
        link.run(
            "INSERT INTO cfdb._gray_sheep SELECT unnest(%s::text[]), unnest(%s::float8[])",
            [snapshot.user_ids.take(sheep.users).to_pylist(), sheep.scores.tolist()],
        )
        link.run("SELECT cfdb._drop_vanished_user_rows(), cfdb._survey_tags()")


def _store_ranking(link: Link, snapshot: Snapshot, model: RankingModel) -> dict[str, Any]:
    names, weights = copy.texts(snapshot.item_ids), model.weights

    def fields(start: int, stop: int) -> list[copy.Field]:
        indptr = weights.indptr[start : stop + 1]
        return [
            names[start:stop],
            copy.number_arrays(weights.data, indptr, ">f4"),
            copy.text_arrays(names, weights.indices, indptr),
        ]

    copy.copy_rows(link, "cfdb._item_weights", len(names), 1000, fields)
    return {
        "max_history": BLEND.max_history,
        "signal_power": LINEAR.signal_power,
        "user_relevance": model.user,
        "popular_relevance": model.popular,
        "newcomer_relevance": model.newcomer,
    }


def _store_rating(link: Link, snapshot: Snapshot, model: RatingModel) -> dict[str, Any]:
    factors: Factors = model.factors
    items, users = copy.texts(snapshot.item_ids), copy.texts(snapshot.user_ids)
    # Users set aside were not trained on; their vectors come from their live history.
    trained = np.flatnonzero(~snapshot.set_aside)

    def item_fields(start: int, stop: int) -> list[copy.Field]:
        return [
            items[start:stop],
            copy.numbers(factors.item_offsets[start:stop]),
            copy.vectors(factors.item_vectors[start:stop]),
            copy.vectors(factors.item_variances[start:stop]),
        ]

    def user_fields(start: int, stop: int) -> list[copy.Field]:
        rows = trained[start:stop]
        vectors, priors = factors.user_vectors[rows], factors.user_priors[rows]
        return [users.take(rows), copy.vectors(vectors), copy.vectors(priors)]

    copy.copy_rows(link, "cfdb._item_factors", len(items), 2000, item_fields)
    if not snapshot.everyone.implicit:
        copy.copy_rows(link, "cfdb._user_factors", len(trained), 2000, user_fields)
    return {
        "factor_rating": model.w_factors,
        "item_rating": model.w_item,
        "new_item_intercept": factors.new_item_offset,
        "new_item_vector": factors.new_item_vector.tolist(),
        "new_item_variances": factors.new_item_variance.tolist(),
        "stiffness": factors.precision.tolist(),
        "spread": model.std,
        "new_user_vector": factors.new_user_vector.tolist(),
        "new_user_prior": factors.new_user_prior.tolist(),
        "new_user_stiffness": factors.new_user_precision.tolist(),
    }
