"""What a load returns."""

from dataclasses import dataclass, field, replace
from typing import Self


@dataclass(frozen=True)
class LoadReport:
    read: int
    added: int
    replaced: int
    skipped: int  # every other row that was read, such as a repeat or one marked as missing
    removed: int
    columns_used: dict[str, str] = field(default_factory=dict, compare=False)  # by role
    columns_left: list[str] = field(default_factory=list, compare=False)

    def stored(self, added: int, replaced: int, removed: int = 0) -> Self:
        skipped = self.read - added - replaced
        return replace(self, added=added, replaced=replaced, skipped=skipped, removed=removed)


@dataclass(frozen=True)
class EventReport(LoadReport):
    skipped_for: dict[str, int] = field(default_factory=dict)  # rows by reason
    # These two count the source's events, whether new or already stored.
    kinds: dict[str, int] = field(default_factory=dict)
    guests: int = 0
