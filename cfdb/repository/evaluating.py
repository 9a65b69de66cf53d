"""Scoring the methods and searching the settings."""

from cfdb.repository.base import Base


class Evaluating(Base):
    pass
