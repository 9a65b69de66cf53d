"""Times the in-process top 10 of LensKit and implicit. Runs in LensKit's environment.

Takes a Parquet file of ratings and the schema that holds them too.
"""

import os
import sys

import numpy as np
import pandas as pd
import psycopg
from implicit.cpu.als import AlternatingLeastSquares
from lenskit import recommend, topn_pipeline
from lenskit.data import from_interactions_df
from lenskit.knn import EASEScorer, UserKNNScorer
from scipy.sparse import csr_matrix
from turns import answer

ratings = pd.read_parquet(sys.argv[1]).astype({"user_id": int, "item_id": int})


def lenskit(scorer):
    pipeline = topn_pipeline(scorer, n=10)
    pipeline.train(from_interactions_df(ratings[["user_id", "item_id", "rating"]]))
    return lambda user: recommend(pipeline, int(user), n=10)


seen = csr_matrix((np.ones(len(ratings), np.float32), (ratings["user_id"], ratings["item_id"])))
als = AlternatingLeastSquares(64, random_state=0)
als.fit(seen, show_progress=False)
connection = psycopg.connect(os.environ["CFDB_URL"], autocommit=True)


def als_with_query(user):
    """Hides what the database says that the user has seen."""
    query = f"SELECT array_agg(item_id::integer) FROM {sys.argv[2]}.ratings WHERE user_id = %s"
    [items] = connection.execute(query, [user], binary=True).fetchone()
    history = csr_matrix((np.ones(len(items)), items, [0, len(items)]), shape=(1, seen.shape[1]))
    return als.recommend(int(user), history, 10)[0]


answer(
    {
        "user-kNN": lenskit(UserKNNScorer(max_nbrs=50)),
        "EASE": lenskit(EASEScorer()),
        "ALS": lambda user: als.recommend(int(user), seen[int(user)], 10)[0],
        "ALS and a query": als_with_query,
    }
)
