"""cfdb and its peers are both scored by the nDCG that `evaluate` reports."""

from cfdb.evaluation.metrics import ranking_by_user


def ndcg(lists, test, liked_from, n=10):
    """The mean nDCG@n over the users who have a liked test row; one without a list scores 0.

    `lists` has the columns user_id, item_id and rank (from 1).
    """
    liked = test[test["rating"] >= liked_from].drop_duplicates(["user_id", "item_id"])
    by_user = ranking_by_user(lists[lists["rank"] <= n], liked.assign(relevant=True), n)
    return float(by_user["ndcg"].mean())
