"""The formulas in naive dense NumPy, sharing no code with cfdb."""

import numpy as np


def _centered(dense, axis):
    counts = np.maximum((~np.isnan(dense)).sum(axis, keepdims=True), 1)
    centered = dense - np.nansum(dense, axis, keepdims=True) / counts
    return np.where(np.abs(centered) <= 1e-9 * np.abs(dense), 0.0, centered)


def _ratio(top, bottom):
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)


def similarities(dense, similarity, shrinkage, weights=None, agree=np.equal):
    """Every pair of rows of `dense` (NaN is unrated), rounded to six places."""
    dense = np.asarray(dense, dtype=float)
    if similarity == "agreement":
        weights = np.ones(dense.shape[1]) if weights is None else np.asarray(weights, dtype=float)
        exact = np.zeros((len(dense), len(dense)))
        for own, rated in enumerate(~np.isnan(dense)):
            exact[own] = np.nan_to_num(agree(dense[:, rated], dense[own, rated])) @ weights[rated]
    elif similarity == "jaccard":
        rated = (~np.isnan(dense)).astype(float)
        shared, n = rated @ rated.T, rated.sum(axis=1)
        exact = _ratio(shared, n[:, None] + n[None, :] - shared + shrinkage)
    else:
        axis = {"cosine": None, "pearson": 1, "adjusted_cosine": 0}[similarity]
        vectors = np.nan_to_num(dense if axis is None else _centered(dense, axis))
        norms = np.sqrt((vectors**2).sum(axis=1))
        exact = _ratio(vectors @ vectors.T, np.outer(norms, norms) + shrinkage)
    return np.rint(exact * 1e6) / 1e6


def top_neighbors(similarities, k):
    """For each row, the k others with the highest positive similarity, ties by index."""
    lists = []
    for own, row in enumerate(similarities):
        order = np.argsort(-row, kind="stable")
        order = order[(row[order] > 0) & (order != own)][:k]
        lists.append([(int(other), float(row[other])) for other in order])
    return lists
