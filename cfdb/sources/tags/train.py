"""Counts each tag's items, and notes unrated items that are too old to be found by age."""

from collections.abc import Callable

from cfdb.sources.training import Store, Training


def train(training: Training, report: Callable[[float], None]) -> Store:
    return lambda: {"unrated_items": training.link.value("SELECT cfdb._survey_tags()")}
