"""Granting access and exporting."""

from cfdb.repository.base import Base


class Operating(Base):
    pass
