"""Times RecTools' SASRec for one user at a time. Runs in RecTools' environment.

Takes a Parquet file of ratings. The model has the library's default size. Its speed does not depend
on what it has learned, so it trains on a few batches only.
"""

import sys

import pandas as pd
from pytorch_lightning import Trainer
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from turns import answer


def brief_trainer():
    off = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    return Trainer(max_steps=2, accelerator="cpu", **dict.fromkeys(off, False))


ratings = pd.read_parquet(sys.argv[1])
ratings[Columns.Weight] = 1
ratings[Columns.Datetime] = pd.to_datetime(ratings["rated_at"], unit="s")
data = Dataset.construct(ratings[Columns.Interactions])
model = SASRecModel(get_trainer_func=brief_trainer).fit(data)
# `recommend` prepares all of the data that it is given, so it gets only the asker's rows.
histories = dict(iter(ratings[Columns.Interactions].groupby("user_id")))
answer(
    {
        "SASRec": lambda user: model.recommend(
            [user], Dataset.construct(histories[user]), k=10, filter_viewed=True
        )
    }
)
