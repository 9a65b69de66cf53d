"""A top 10 by predicted rating beside scoring the whole catalog: `python -m benchmarks.by_rating [SHAPE...]`.

The shapes are those of benchmarks/calls.py. The target is for "sparse", the default, which has 30,000 items.
"""

import sys

import numpy as np

from benchmarks import synthetic
from benchmarks.calls import SHAPES
from benchmarks.harness import connect, milliseconds, row, scratch, show

USERS, WARM_UP = 23, 3
EVERY_ITEM = """
    SELECT rating FROM (SELECT array_agg(item_id) AS ids FROM {0}.items) catalog,
         unnest({0}.predict_many(array_fill(%s::text, ARRAY[cardinality(ids)]), ids)) rating
    ORDER BY rating DESC LIMIT 10"""
LIST = "SELECT score FROM {0}.recommend(%s, rank_by => 'rating', include_seen => true)"


def compare(schema, users):
    """The median milliseconds of each query, which must give the same scores."""
    answers = {LIST: [], EVERY_ITEM: []}
    with connect() as connection:

        def times(query):
            def ask(user):
                answers[query].append(connection.execute(query.format(schema), [user]).fetchall())

            return milliseconds(ask, users, WARM_UP)

        medians = [np.median(times(query)) for query in answers]
    np.testing.assert_allclose(*answers.values(), atol=1e-9)
    return medians


def run(shape):
    ratings = synthetic.generate(*SHAPES[shape], 1)
    activity = ratings["user_id"].astype(str).value_counts()
    groups = {
        "any user": activity,
        "the busiest 2%": activity.head(max(USERS, len(activity) // 50)),
    }
    with scratch(shape) as rec:
        rec.load(ratings)
        for name, group in groups.items():
            times = compare(rec.schema, group.sample(USERS, random_state=0).index)
            yield row(f"{shape}, {name}: by rating against predict_many", *times, "ms", 10)


if __name__ == "__main__":
    for each in sys.argv[1:] or ["sparse"]:
        show(run(each))
