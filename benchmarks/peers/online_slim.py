"""nDCG@10 of rtrec's SLIM in a replay, as JSON: online_slim.py log.parquet items.parquet [--repeats]

Run it with the Python that has `rtrec`. It is fitted in bulk once. After that it is given every row
before the next case, and refits the items of the new rows UPDATES times along the way.
"""

import json
import sys
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
from replayed import BUILDS, LENGTH, gains, schedule
from rtrec.models import SLIM
from rtrec.recommender import Recommender

UPDATES = 20
SHARED = {"min_value": 0, "max_value": 15, "nn_feature_selection": 50}
# Its default penalty with a long memory, and a light one with a short memory.
GRID = ({"alpha": 0.1, "decay_in_days": 180}, {"alpha": 0.001, "decay_in_days": 14})


def replay(log, repeats, settings):
    model, found, fitted = SLIM(**SHARED, **settings), [], 0
    # It looks up every stored pair in a list of the changed items. A set gives the same, sooner.
    to_csc = model.interactions.to_csc
    model.interactions.to_csc = lambda items=None: to_csc(items and set(items))
    rows = pd.DataFrame({"user": log["user_id"], "item": log["item_id"], "tstamp": log["at"]})
    rows["rating"] = log.get("rating", 1.0)
    tuples = list(rows.itertuples(index=False, name=None))
    for start, stop, cases in schedule(log):
        model.add_interactions(tuples[start:stop], record_interactions=start > 0)
        if start == 0:
            model.bulk_fit(progress_bar=False)
            fitted = stop
        elif stop - fitted >= (1 - BUILDS[0]) * len(log) / UPDATES:
            Recommender(model).fit(rows[:0])
            fitted = stop
        # Items that are newer than the last update have no weights yet.
        model.model.item_similarity.resize((model.interactions.max_item_id + 1,) * 2)
        for user, wanted in () if cases is None else cases.groupby("user_id")["item_id"]:
            listed = model.recommend(int(user), top_k=LENGTH, filter_interacted=not repeats)
            found += gains(listed, wanted)
    return np.mean(found)


def main():
    log, repeats = pd.read_parquet(sys.argv[1]), "--repeats" in sys.argv
    with redirect_stdout(sys.stderr):
        scores = {f"rtrec: {settings}": replay(log, repeats, settings) for settings in GRID}
    print(json.dumps(scores, indent=1))


if __name__ == "__main__":
    main()
