"""The settings, as Python sees them. Their defaults and checks are in SQL."""

from typing import TypedDict, cast

from cfdb.connection import Link


class Settings(TypedDict):
    feedback: str
    scale: tuple[float, float] | None
    k: int
    similarity: str
    shrinkage: float
    damping: float
    neighbor_damping: float
    agreement_function: str | None
    write_budget: float
    half_life: float | None
    shilling_defense: bool
    min_similarity: float
    own_user_from: str


def read_settings(link: Link) -> Settings:
    names = list(Settings.__annotations__)
    row = link.call(f"SELECT {', '.join(names)} FROM cfdb.settings")[0]
    stored = dict(zip(names, row, strict=True))
    return cast(Settings, stored | {"scale": stored["scale"] and tuple(stored["scale"])})
