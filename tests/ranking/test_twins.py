"""The ranker is trained on the values that SQL serves."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from cfdb.db.connection import Link
from cfdb.feedback.snapshot import read_snapshot
from cfdb.numeric.cases import cases_at
from cfdb.numeric.log import pair_keys
from cfdb.numeric.matrices import cells
from cfdb.numeric.replay import Replay
from cfdb.ranking import lessons
from cfdb.ranking.candidates import find_candidates
from cfdb.ranking.ranker import Ranker
from cfdb.schema.settings import read_settings
from cfdb.sources.baskets.reading import past_baskets, read_baskets
from cfdb.sources.linear.train import past_model
from cfdb.sources.linear.validation import LinearModel
from cfdb.sources.neighbors.replay import past_lists
from cfdb.sources.registry import SOURCES, VALUES
from cfdb.sources.training import Training
from tests.ranking.visits import visits

SERVED = "cfdb._user_request(%s, cfdb._checked_options(include_seen => true))"
SHORTLIST = """
    SELECT items, logits FROM cfdb._shortlist(cfdb._with_ranker(cfdb._user_request(
        %s, cfdb._checked_options(include_seen => true))))"""


def trained(shop):
    link = Link(shop.connection, shop.rec.schema)
    return Training(link, read_snapshot(link), read_settings(link), None)


def stored_links(shop, ids, query):
    rows, columns, values = zip(*shop.sql(query), strict=True)
    return cells(np.array(values), ids.get_indexer(rows), ids.get_indexer(columns), (len(ids),) * 2)


def served_values(shop, request, asker, items):
    """Each value that the sources of the request give these items."""
    found = []
    for source in SOURCES:
        calls = {
            source.votes: f"cfdb._{source.name}_votes(r) v WHERE item_id = ANY (%s)",
            source.looks_up: f"""unnest(%s::text[]) id,
                LATERAL (SELECT id, * FROM cfdb._{source.name}_values(r, id)) v WHERE true""",
        }
        for values in filter(None, calls):
            query = f"SELECT v.* FROM cfdb._with_ranker({request}) r, {calls[values]} AND %s = ANY (sources)"
            names = ["item_id", "via", *(value.name for value in values)]
            rows = pd.DataFrame(shop.sql(query, [asker, list(items), source.name]), columns=names)
            found.append(rows.drop(columns="via").set_index("item_id").astype(float))
    return pd.concat(found).groupby("item_id").sum()


def replayed_now(shop, built):
    """Every user's request as a case, with the models of the last build as the past."""
    training = trained(shop)
    ids, log = pd.Index(training.item_ids.to_pylist()), training.timed.log
    ratings, cut = training.wide_ratings, len(built.timed.log)
    pairs = pair_keys(ratings.users, ratings.items, ratings.shape)
    is_past = ~np.isin(pairs, log.pairs[cut:][log.is_first[cut:]])
    users = np.arange(ratings.shape[0], dtype=np.int32)
    cases = cases_at(
        log, users, log.first_places[1:], np.full(len(users), len(log)), csr_array(ratings.shape)
    )
    vars(training)["replay"] = Replay(
        ratings.take(is_past), is_past, log, cut, cases, built.timed.clock
    )
    weights = "SELECT item_id, unnest(targets), unnest(weights) FROM cfdb._item_weights"
    training._results[past_model] = LinearModel(stored_links(shop, ids, weights), 1.5, 0, 0)
    training._results[past_lists] = stored_links(shop, ids, "TABLE cfdb.item_neighbors")
    return training, ids


def test_sql_and_the_replay_give_the_same_values_and_logits(site):
    built, shop = trained(site), site
    assert built.timed
    later = visits(740).iloc[len(visits()) :]
    known = shop.sql("SELECT user_id, item_id FROM cfdb.events")
    later = later[later["user_id"].isin({user for user, _ in known})]
    later = later[~later.set_index(["user_id", "item_id"]).index.isin(known)]
    later = later.drop_duplicates(["user_id", "item_id"])
    for row in later.itertuples():
        shop.rec.track(
            row.user_id,
            row.item_id,
            row.kind,
            at=row.happened_at,
            basket=None if pd.isna(row.basket_id) else row.basket_id,
        )
        shop.sql("SELECT cfdb.refresh(0)")
    training, ids = replayed_now(shop, built)
    past = training.replay

    rows = shop.sql(
        "SELECT value, scale, finds, weights FROM cfdb._ranker WHERE list = 'recommend'"
    )
    learned = {value: row[1:] for value in VALUES for row in rows if row[0] == value.name}
    found = find_candidates(
        training, past, past.cases, "recommend", {v: row[1] for v, row in learned.items() if row[1]}
    )
    ranker = Ranker(
        {v: row[0] for v, row in learned.items()}, np.array([row[2] for row in learned.values()])
    )
    logits = ranker.logits(past, past.cases, found)

    users, compared, shared = training.snapshot.user_ids.to_pylist(), set(), []
    for user in [*later["user_id"].unique()[-15:], *users[:15]]:
        part = slice(*found.cells.indptr[users.index(user) :][:2])
        items = ids[found.cells.indices[part]]
        served = served_values(shop, SERVED, user, items).loc[items]
        for value, numbers in found.values.items():
            assert served[value.name].to_numpy() == pytest.approx(
                numbers[part], rel=0.02, abs=2e-4
            ), (user, value)
            compared |= {value.name} if numbers[part].any() else set()
        [(best, their_logits)] = shop.sql(SHORTLIST, [user])
        twin = pd.Series(logits[part], items).reindex(best)
        shared.append(twin.notna()[:20].mean())
        assert twin.dropna().to_numpy() == pytest.approx(
            np.array(their_logits)[twin.notna()], abs=0.05
        )
    assert np.mean(shared) > 0.93  # SQL picks from only the strongest votes.
    offered = {value.name for each in SOURCES if "recommend" in each.lists for value in each.values}
    assert offered - compared == {
        "user_neighbors",
        "trending",
        "above_mean",
        "below_mean",
        *("given", "fame", "shortfall", "shelf_text"),
    }


AGAIN = "cfdb._purchases_request(%s, cfdb._checked_options())"
TOGETHER = "cfdb._basket_request(%s, cfdb._checked_options(), 'together')"


@pytest.mark.parametrize("name", ["again", "together"])
def test_so_they_do_for_the_lists_of_a_shop(site, name):
    training, ids = replayed_now(site, trained(site))
    past, baskets = training.replay, training.once(read_baskets)
    training._results[past_baskets] = baskets
    if name == "again":
        cases = replace(past.cases, seen=csr_array(past.cases.seen.shape, dtype=np.float32))
        askers, query = training.snapshot.user_ids.to_pylist(), AGAIN
    else:
        cases = lessons._carts(past, baskets, len(baskets.times) - 20)
        askers, query = [list(ids[row.indices]) for row in cases.seen], TOGETHER
    found, compared = find_candidates(training, past, cases, name), set()
    for case, asker in enumerate(askers[:40]):
        part = slice(*found.cells.indptr[case:][:2])
        items = ids[found.cells.indices[part]]
        served = served_values(site, query, asker, items)
        # SQL leaves out what was bought and then disliked.
        kept = items.isin(served.index[(served["bought"] > 0) | (name != "again")])
        for value, numbers in found.values.items():
            if value.is_learned:
                expected = pytest.approx(numbers[part][kept], rel=0.02, abs=2e-3)
                assert served.loc[items[kept], value.name].to_numpy() == expected, (asker, value)
                compared |= {value.name} if numbers[part][kept].any() else set()
    own = {"again": "purchases", "together": "baskets"}[name]
    assert compared > {value.name for each in SOURCES if each.name == own for value in each.values}
