"""Times LensKit's in-process top 10. Runs in LensKit's environment.

Takes a Parquet file of ratings and a JSON list of users; prints each model's milliseconds as JSON.
"""

import json
import sys
import time

import pandas as pd
from lenskit import recommend, topn_pipeline
from lenskit.data import from_interactions_df
from lenskit.knn import EASEScorer, UserKNNScorer

ratings = pd.read_parquet(sys.argv[1]).astype({"user_id": int, "item_id": int})
data = from_interactions_df(ratings[["user_id", "item_id", "rating"]])
times = {}
for name, scorer in {"user-knn": UserKNNScorer(max_nbrs=50), "ease": EASEScorer()}.items():
    pipeline = topn_pipeline(scorer, n=10)
    pipeline.train(data)
    times[name] = []
    for user in json.loads(sys.argv[2]):
        started = time.perf_counter()
        found = recommend(pipeline, int(user), n=10)
        times[name].append(1000 * (time.perf_counter() - started))
        assert len(found) == 10
print(json.dumps(times))
