from collections.abc import Callable
from typing import Any

from cfdb.sources.follows.steps import learn_links
from cfdb.sources.training import Store, Training, store_nothing


def train(training: Training, report: Callable[[float], None]) -> Store:
    if training.timed is None:
        return store_nothing
    links = learn_links(training.timed.log)

    def store() -> dict[str, Any]:
        for name, matrix in links._asdict().items():
            training.store_links(f"_item_{name}", matrix)
        return {}

    return store
