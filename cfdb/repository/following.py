"""Mirroring the application's own tables."""

from cfdb.repository.base import Base


class Following(Base):
    pass
