"""The usual answers to a shop's questions. Each takes a frame of user_id, item_id, basket and at."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array


def _table(rows, columns, width, values=1.0):
    return csr_array(
        (np.broadcast_to(values, len(rows)), (rows, columns)), shape=(rows.max() + 1, width)
    )


def _tops(scores, ids, n):
    lists = []
    for row in range(scores.shape[0]):
        part = slice(*scores.indptr[row : row + 2])
        order = np.lexsort((scores.indices[part], -scores.data[part]))[:n]
        lists.append(list(ids[scores.indices[part][order]]))
    return lists


def shared_baskets(lines, seeds, n):
    """For each seed, the items that were in most of its baskets; bestsellers break ties and fill up."""
    items, ids = pd.factorize(lines["item_id"])
    baskets = (_table(pd.factorize(lines["basket"])[0], items, len(ids)) > 0).astype(float)
    sales, places = baskets.sum(axis=0), ids.get_indexer(seeds)
    counts = baskets.T.tocsr()[places] @ baskets * (places >= 0)[:, None]
    best = np.argsort(-sales)[: n + 1]
    filler = csr_array(np.ones((len(seeds), 1))) @ _table(0 * best, best, len(ids), 1e-12)
    scores = csr_array(counts + filler)
    scores.data += 1e-9 * sales[scores.indices]
    lists = _tops(scores, ids, n + 1)
    return [
        [each for each in found if each != seed][:n]
        for seed, found in zip(seeds, lists, strict=True)
    ]


def own_frequency(lines, users, n):
    """What each user bought in most baskets, the latest first among equals."""
    pairs = lines.groupby(["user_id", "item_id"]).agg(times=("basket", "nunique"), at=("at", "max"))
    best = (
        pairs.sort_values(["times", "at"], ascending=False).reset_index().groupby("user_id").head(n)
    )
    return best.groupby("user_id")["item_id"].agg(list)[users].tolist()


def tifu_knn(lines, users, n, neighbors, within, between, own_share, groups=7):
    """Hu, He, Gao and Zhang 2020: decayed frequencies, mixed with those of the nearest users."""
    lines = lines.drop_duplicates(["basket", "item_id"])
    (owners, names), (items, ids) = pd.factorize(lines["user_id"]), pd.factorize(lines["item_id"])
    back = lines.groupby("user_id")["at"].rank(method="dense", ascending=False) - 1
    count = back.groupby(lines["user_id"]).transform("max") + 1
    size = np.ceil(count / groups)
    weights = within ** (back % size) / size * between ** (back // size) / np.minimum(count, groups)
    vectors = _table(owners, items, len(ids), weights.to_numpy())
    asked = names.get_indexer(users)
    distances = (vectors * vectors).sum(axis=1) - 2 * (vectors[asked] @ vectors.T).toarray()
    distances[np.arange(len(asked)), asked] = np.inf
    nearest = np.argpartition(distances, neighbors)[:, :neighbors]
    votes = _table(
        np.repeat(np.arange(len(asked)), neighbors), nearest.ravel(), len(names), 1 / neighbors
    )
    mixed = own_share * _table(np.arange(len(asked)), asked, len(names)).toarray()
    mixed[:, : votes.shape[1]] += (1 - own_share) * votes.toarray()
    scores = (vectors.T @ mixed.T.astype(np.float32)).T
    return [list(ids[np.argpartition(-row, n)[:n]]) for row in scores]


def tf_idf(lines, catalog, users, shelf, n):
    """The shelf by the cosine of title and tags with everything that each user has bought."""
    tags = catalog["tags"] if "tags" in catalog else [[]] * len(catalog)
    words = catalog["title"].str.lower().str.findall(r"\w+") + pd.Series(list(tags), catalog.index)
    terms = words.reset_index(drop=True).explode().dropna()
    columns, names = pd.factorize(terms)
    vectors = _table(terms.index.to_numpy(), columns, len(names))
    vectors = vectors @ diags_array(np.log(len(catalog) / (vectors > 0).sum(axis=0)))
    vectors = csr_array(diags_array(1 / np.sqrt((vectors * vectors).sum(axis=1) + 1e-12)) @ vectors)
    ids, own = pd.Index(catalog["item_id"]), lines[lines["user_id"].isin(users)]
    own = own[own["item_id"].isin(ids)].drop_duplicates(["user_id", "item_id"])
    histories = _table(
        pd.Index(users).get_indexer(own["user_id"]),
        ids.get_indexer(own["item_id"]),
        vectors.shape[0],
    )
    return _tops(
        csr_array(histories @ vectors @ vectors[ids.get_indexer(shelf)].T), pd.Index(shelf), n
    )
