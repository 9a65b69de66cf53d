"""The one definition of nDCG that cfdb and its peers are both scored by."""

import numpy as np
import pandas as pd


def ndcg_by_user(lists, test, liked_from, n=10):
    """nDCG@n with binary gain for every user who has a liked test row.

    `lists` has the columns user_id, item_id and rank (from 1). A user without a list scores 0.
    """
    relevant = test.loc[test["rating"] >= liked_from, ["user_id", "item_id"]].drop_duplicates()
    discount = 1 / np.log2(np.arange(n) + 2)
    hits = lists[lists["rank"] <= n].merge(relevant, on=["user_id", "item_id"])
    gains = pd.Series(discount[hits["rank"].to_numpy(int) - 1], index=hits["user_id"])
    wanted = relevant.groupby("user_id").size()
    ideal = np.cumsum(discount)[np.minimum(wanted.to_numpy(), n) - 1]
    return gains.groupby(level=0).sum().reindex(wanted.index, fill_value=0.0) / ideal


def ndcg(lists, test, liked_from, n=10):
    """The mean of `ndcg_by_user`."""
    return float(ndcg_by_user(lists, test, liked_from, n).mean())
