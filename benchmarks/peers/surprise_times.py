"""Times Surprise's SVD++ fit and item-kNN predictions. Runs in Surprise's environment.

Takes train and test Parquet files; prints seconds as JSON.
"""

import json
import sys
import time

import pandas as pd
from surprise import Dataset, KNNBaseline, Reader, SVDpp

train, test = (pd.read_parquet(path)[["user_id", "item_id", "rating"]] for path in sys.argv[1:3])
scale = Reader(rating_scale=(train["rating"].min(), train["rating"].max()))
trainset = Dataset.load_from_df(train, scale).build_full_trainset()

fit = None
if "--no-svdpp" not in sys.argv:
    started = time.perf_counter()
    SVDpp(cache_ratings=True, random_state=0).fit(trainset)
    fit = time.perf_counter() - started

knn = KNNBaseline(sim_options={"name": "pearson_baseline", "user_based": False}, verbose=False)
knn.fit(trainset)
pairs = list(test.itertuples(index=False, name=None))
started = time.perf_counter()
knn.test(pairs)
print(json.dumps({"svd++ fit": fit, "item-knn predictions": time.perf_counter() - started}))
