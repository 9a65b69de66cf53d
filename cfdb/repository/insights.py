"""Finding duplicates, fake profiles and gray sheep."""

from cfdb.repository.base import Base


class Insights(Base):
    pass
