"""Finding duplicates, fake profiles and gray sheep. Each reads all ratings and changes nothing."""

from typing import TYPE_CHECKING

from cfdb.repository.base import Base

if TYPE_CHECKING:
    import pandas as pd

    from cfdb.evaluation.audit import Audit


class Insights(Base):
    def duplicates(self) -> "pd.DataFrame":
        """Pairs of items that seem to be one product, the likeliest first. `item_id` has more
        ratings, so `merge_items(other_id, item_id)` joins them."""
        from cfdb.detectors import findings
        from cfdb.feedback.snapshot import read_snapshot

        with self._link() as link:
            return findings.duplicates(link, read_snapshot(link))

    def suspects(self) -> "pd.DataFrame":
        """Profiles that seem made to push or bury an item, and whether each is set aside now."""
        from cfdb.detectors import findings
        from cfdb.feedback.snapshot import read_snapshot

        with self._link() as link:
            return findings.suspects(read_snapshot(link))

    def gray_sheep(self) -> "pd.DataFrame":
        """Users whom no group predicts."""
        from cfdb.detectors import findings
        from cfdb.feedback.snapshot import read_snapshot

        with self._link() as link:
            return findings.gray_sheep(read_snapshot(link))

    def audit(self) -> "Audit":
        """All three, with cold users and items, and how concentrated the lists are."""
        from cfdb.evaluation.audit import audit

        with self._link() as link:
            return audit(link)
