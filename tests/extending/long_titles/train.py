"""A toy source: everyone wants the items with the longest titles."""


def train(training, report):
    users = training.snapshot.user_ids.to_pylist()

    def store():
        training.link.run(
            """INSERT INTO cfdb._title_lengths SELECT asker, item_id, length(title)
               FROM unnest(%s::text[]) asker, cfdb.items WHERE title IS NOT NULL""",
            [users],
        )
        return {}

    return store
