"""What a load returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LoadReport:
    read: int
    added: int
    replaced: int
    skipped: int  # repeats of a pair, and cells marked as missing
    removed: int
